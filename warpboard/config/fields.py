"""Field types that take a value as people write it."""

from typing import Annotated, TypeVar

from pydantic import AfterValidator, BeforeValidator, StringConstraints, ValidationInfo

T = TypeVar("T")
# The context in which a run's own sweep is read. A later limit must not keep it from resuming.
STORED = "stored"


def at_most(limit: int) -> AfterValidator:
    def check(value: int, info: ValidationInfo) -> int:
        if value > limit and info.context != STORED:
            raise ValueError(f"the limit is {limit:,}; write a smaller number")
        return value

    return AfterValidator(check)


def _as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _without_repeats(values: tuple[T, ...]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(values))


def lowered(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


AnyCase = BeforeValidator(lowered)
OneOrMore = Annotated[tuple[T, ...], BeforeValidator(_as_list)]
Distinct = Annotated[OneOrMore[T], AfterValidator(_without_repeats)]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Word = Annotated[str, StringConstraints(pattern=r"^[a-z0-9_-]+$"), AnyCase]
