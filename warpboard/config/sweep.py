"""The plan of a run: models × problems × tiers × samples."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    JsonValue,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_serializer,
    field_validator,
)

from warpboard.config import credentials
from warpboard.config.experiment import Experiments
from warpboard.config.fields import AnyCase, Distinct, OneOrMore, Text, Word, at_most, lowered
from warpboard.config.model import ModelSettings
from warpboard.evaluation.backends import BackendName
from warpboard.evaluation.settings import Direction, JudgeSettings, Precision
from warpboard.record import Record

Tier = Literal["single", "default", "all"]
_MAX_MODELS = 1_000
_SET_AT_THE_TOP = {"backend", "precision", "direction"}


class Limits(Record):
    """A budget. What is left out has no limit."""

    cost_usd: PositiveFloat | None = None
    """Money spent on models."""
    tokens: PositiveInt | None = None
    """Input and output tokens together."""
    seconds: PositiveFloat | None = None
    """Wall time."""


class Sweep(Record):
    """What to play. `Sweep.model_validate(sweep.model_dump(mode="json"))` gives it back."""

    model_config = ConfigDict(coerce_numbers_to_str=True, hide_input_in_errors=True)

    name: Text = "sweep"
    """Shared by the runs of this sweep; by default the name of its file."""
    experiments: Experiments = ()
    """Changes to the prompt or the tools. Each model plays each of them."""
    models: OneOrMore[ModelSettings]
    """Who plays: once read, one entry for each model and experiment."""
    problems: Distinct[Text] = ()
    """Built-in ids, globs, files or folders; by default the whole built-in suite."""
    levels: Distinct[NonNegativeInt] = ()
    """Keeps only the problems of these levels."""
    variants: Distinct[Word] = ()
    """Shape variants to play; by default `standard`, or `tiny` for `cpp`."""
    workloads: Distinct[Text] = ()
    """Which workloads are timed, by number or range, or `all`; by default up to four."""
    holdout_variants: Distinct[Word] = ()
    """Variants that the model never sees, on which its final kernel is also judged."""
    tiers: Annotated[Distinct[Annotated[Tier, AnyCase]], Field(min_length=1)] = ("default",)
    """Which sets of tools to offer."""
    samples: Annotated[PositiveInt, at_most(100_000)] = 1
    """Episodes for each model, problem and tier."""
    max_turns: Annotated[PositiveInt, at_most(100_000)] = 15
    """Model replies in one episode."""
    max_tool_calls: Annotated[PositiveInt, at_most(10**9)] = 60
    """Tool calls in one episode."""
    backend: Annotated[BackendName, AnyCase] = "cuda"
    """The kernel language."""
    precision: Annotated[Precision, AnyCase] = "fp32"
    """The floating-point type of inputs, weights and outputs."""
    direction: Annotated[Direction, AnyCase] = "forward"
    """With `backward`, kernels also compute gradients, and both passes are timed."""
    judge: JudgeSettings = JudgeSettings()
    """The judge's rules and limits. `judge_settings()` adds the three keys above."""
    episode_limits: Limits = Limits()
    """The budget of each episode."""
    run_limits: Limits = Limits()
    """The budget of the whole run."""
    concurrency: Annotated[PositiveInt, at_most(10_000)] = 32
    """Episodes in play at a time."""
    ray_address: Text | None = None
    """A Ray cluster on which to judge; by default this machine judges."""
    judge_url: Annotated[str, AfterValidator(credentials.checked_judge_url)] | None = None
    """Where a `warpboard judge` listens that is to judge. It comes before `ray_address`."""
    notify: Distinct[Annotated[str, AfterValidator(credentials.checked_channel)]] = ()
    """Environment variables that hold Apprise URLs. Each is told how a run ended."""
    env_file: Path | None = None
    """A file of environment variables; by default the `.env` beside the sweep file."""

    @field_validator("models")
    @classmethod
    def _can_be_told_apart(
        cls, given: tuple[ModelSettings, ...], info: ValidationInfo
    ) -> tuple[ModelSettings, ...]:
        if not given:
            raise ValueError("name at least one model")
        shared = info.data.get("experiments", ())
        models = tuple(entry for model in given for entry in model.entries(shared))
        if len(models) > _MAX_MODELS:
            raise ValueError(f"the limit is {_MAX_MODELS:,}, with experiments; split the sweep")
        label, count = Counter(model.label for model in models).most_common(1)[0]
        if count > 1:
            raise ValueError(f"two models are both called {label}; give each its own `label`")
        return models

    @field_validator("judge", mode="before")
    @classmethod
    def _says_each_thing_once(cls, judge: object) -> object:
        fields = judge.model_dump(exclude_defaults=True) if isinstance(judge, Record) else judge
        if not isinstance(fields, dict):
            return fields
        if misplaced := _SET_AT_THE_TOP & fields.keys():
            raise ValueError(f"set {min(misplaced)} at the top of the sweep, not under judge")
        if "libraries" in fields:
            fields = {**fields, "libraries": lowered(fields["libraries"])}
        gpus = fields.get("gpus")
        return {**fields, "gpus": [gpus]} if isinstance(gpus, int | str) else fields

    @field_serializer("judge")
    def _without_repeats(self, judge: JudgeSettings) -> dict[str, JsonValue]:
        return judge.model_dump(mode="json", exclude=_SET_AT_THE_TOP)

    @property
    def judge_address(self) -> str | None:
        return self.judge_url or self.ray_address

    def judge_settings(self) -> JudgeSettings:
        return self.judge.model_copy(update={key: getattr(self, key) for key in _SET_AT_THE_TOP})


def keys_for(judge: JudgeSettings) -> dict[str, object]:
    """The keys of a sweep that is judged with these settings."""
    top = judge.model_dump(include=_SET_AT_THE_TOP)
    return top | {"judge": judge.model_dump(exclude=_SET_AT_THE_TOP)}
