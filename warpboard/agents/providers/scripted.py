"""`scripted/`: plays turns from a file. The turn's number picks the reply, so it keeps no state."""

import asyncio
import json
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from pydantic import Field, JsonValue, NonNegativeFloat, ValidationError

from warpboard.agents import prices
from warpboard.agents.providers.protocol import Conversation, ProviderError
from warpboard.agents.text import printable
from warpboard.agents.tools import TOOLS
from warpboard.config.document import read_document
from warpboard.config.fields import OneOrMore
from warpboard.config.model import ModelSettings
from warpboard.decoding import decode
from warpboard.errors import UsageError
from warpboard.evaluation.backends import BackendName
from warpboard.problems.layout import built_in
from warpboard.problems.records import Problem
from warpboard.record import Record
from warpboard.warehouse.records import Call, EpisodeStart, Reply, Tier, Usage

_PLAYERS = Path(__file__).parent.with_name("players")


class _Call(Record):
    tool: str
    kernel: str | None = None
    arguments: dict[str, JsonValue] = Field(default_factory=dict)


class _Turn(Record):
    reasoning: str = ""
    text: str = ""
    calls: OneOrMore[_Call] = ()
    delay_s: NonNegativeFloat = 0
    usage: Usage = Usage()


class _Entry(Record):
    problem: OneOrMore[str] = ("*",)
    backend: OneOrMore[BackendName] = ()
    tier: OneOrMore[Tier] = ()
    sample: OneOrMore[int] = ()
    turns: tuple[_Turn, ...]

    def matches(self, start: EpisodeStart) -> bool:
        wanted = (
            (self.backend, start.backend),
            (self.tier, start.tier),
            (self.sample, start.sample),
        )
        named = any(_names(pattern, start.problem.id) for pattern in self.problem)
        return named and all(not choices or value in choices for choices, value in wanted)


class _Script(Record):
    episodes: tuple[_Entry, ...] = ()
    turns: tuple[_Turn, ...] = ()

    @property
    def calls(self) -> list[_Call]:
        scripts = [self.turns, *(entry.turns for entry in self.episodes)]
        return [call for turns in scripts for turn in turns for call in turn.calls]


class Scripted:
    input_tokens: int | None = None

    def __init__(self, model: ModelSettings, path: Path) -> None:
        self._model = model
        self._path = path
        self._script = _read(path)

    def doubts(self, problems: Sequence[Problem]) -> Iterator[str]:
        """What looks like a slip in the script, for these problems. A missing kernel raises."""
        self._require_kernels()
        if unknown := sorted({call.tool for call in self._script.calls} - TOOLS.keys()):
            yield f"In its script, `tool:` {_some(unknown)} is none of {', '.join(TOOLS)}."
        patterns = dict.fromkeys(it for entry in self._script.episodes for it in entry.problem)
        ids = dict.fromkeys(problem.id for problem in problems)
        unnamed = [it for it in ids if not any(_names(pattern, it) for pattern in patterns)]
        if unnamed and not self._script.turns:
            yield f"Its script has no turns for {_some(unnamed)}, where it will score 0."
        known = [*ids, *built_in()]
        strays = [pattern for pattern in patterns if not any(_names(pattern, it) for it in known)]
        if strays and unnamed:
            yield f"In its script, `problem:` {_some(strays)} matches no problem."

    async def preflight(self) -> None:
        self._require_kernels()

    def _require_kernels(self) -> None:
        """Looks for the kernel files whose names do not depend on the episode."""
        for call in self._script.calls:
            if call.kernel and "{" not in call.kernel and not self._beside(call.kernel).is_file():
                raise UsageError(
                    f"{self._path} names the kernel {call.kernel}, which is not there. "
                    "Give its path from the script's folder."
                )

    async def reply(self, conversation: Conversation) -> Reply:
        start, number = conversation.start, len(conversation.turns) + 1
        matching = (entry.turns for entry in self._script.episodes if entry.matches(start))
        turns = next(matching, self._script.turns)
        turn = turns[number - 1] if number <= len(turns) else _Turn()
        await asyncio.sleep(turn.delay_s)
        cost = prices.cost_usd(self._model, turn.usage)
        return Reply(
            turn=number,
            reasoning=printable(turn.reasoning),
            text=printable(turn.text),
            calls=tuple(
                Call(id=f"call_{number}_{index}", name=call.tool, arguments=self._sent(call, start))
                for index, call in enumerate(turn.calls, 1)
            ),
            usage=turn.usage if cost is None else turn.usage.model_copy(update={"cost_usd": cost}),
            model_s=turn.delay_s,
        )

    async def aclose(self) -> None:
        """There is no connection to close."""

    def _sent(self, call: _Call, start: EpisodeStart) -> str:
        if call.kernel is None:
            return json.dumps(call.arguments)
        name = call.kernel.replace("{backend}", start.backend)
        file = self._beside(name.replace("{problem}", _last_part(start.problem.id)))
        try:
            code = decode(file.read_bytes())
        except OSError as error:
            raise ProviderError(f"The script's kernel {file}: {error.strerror}.") from None
        return json.dumps({**call.arguments, "kernel_code": code})

    def _beside(self, name: str) -> Path:
        return self._path.parent / name


def connect(model: ModelSettings) -> Scripted:
    places = [model.script] if model.script else [Path(model.name), _PLAYERS / f"{model.name}.yaml"]
    for place in places:
        if place.is_file():
            return Scripted(model, place.resolve())
    players = ", ".join(f"scripted/{file.stem}" for file in sorted(_PLAYERS.glob("*.yaml")))
    raise UsageError(
        f"There is no script {places[0].absolute()} for the model {model.label}. "
        f"Name a YAML file of turns as its `script`, or use one of: {players}."
    )


def _read(path: Path) -> _Script:
    document = read_document(path)
    if not document.fields:
        raise UsageError(f"{path} has no turns. Begin it with `turns:` or `episodes:`.")
    try:
        return _Script.model_validate(document.fields)
    except ValidationError as error:
        # A misspelt key also makes the right one missing; the misspelling is the cause.
        first = min(error.errors(), key=lambda found: found["type"] == "missing")
        key = next(step for step in reversed(first["loc"]) if isinstance(step, str))
        raise UsageError(
            f"{document.where(first['loc'])}: `{key}`: {first['msg']}. "
            "The format of a script is in docs/models.md."
        ) from None


def _names(pattern: str, problem_id: str) -> bool:
    names = (problem_id, _last_part(problem_id))
    return any(fnmatchcase(name.lower(), pattern.lower()) for name in names)


def _last_part(problem_id: str) -> str:
    return problem_id.rpartition("/")[2]


def _some(names: Sequence[str]) -> str:
    return repr(names[0]) + (f" and {len(names) - 1} more" if len(names) > 1 else "")
