"""An episode's events, arranged as one reads them. The page and the terminal share this."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from warpboard.evaluation.records import Verdict
from warpboard.warehouse.records import (
    Call,
    EpisodeEnd,
    EpisodeStart,
    Evaluation,
    Event,
    Feedback,
    Kernel,
    Reply,
    Rescore,
    ToolResult,
    Usage,
)
from warpboard.warehouse.rows import total_usage


@dataclass(frozen=True)
class Exchange:
    """A call and its answer."""

    name: str
    arguments: str
    result: ToolResult | None


@dataclass(frozen=True)
class Version:
    """A kernel, with the one before it."""

    kernel: Kernel
    previous: Kernel | None


@dataclass(frozen=True)
class Turn:
    reply: Reply
    feedback: Feedback
    exchanges: list[Exchange]
    versions: list[Version]

    @property
    def tool_s(self) -> float:
        return sum(result.tool_s for result in self.feedback.results)

    @property
    def verdict(self) -> Verdict | None:
        return self.feedback.evaluations[-1].verdict if self.feedback.evaluations else None


@dataclass(frozen=True)
class Transcript:
    start: EpisodeStart
    turns: list[Turn]
    end: EpisodeEnd | None
    """None while the episode is in play, or waits to be resumed."""
    rescores: list[Rescore]

    @property
    def verdict(self) -> Verdict | None:
        return self.end.verdict if self.end else None

    @property
    def final_kernel(self) -> Kernel | None:
        wanted = self.end.kernel_id if self.end else None
        kernels = (kernel for turn in self.turns for kernel in turn.feedback.kernels)
        return next((kernel for kernel in kernels if kernel.kernel_id == wanted), None)

    @property
    def unseen(self) -> list[Evaluation]:
        """Verdicts on shape variants that the model was not shown."""
        seen = (None, self.start.problem.variant)
        return [it for it in (self.end.evaluations if self.end else ()) if it.variant not in seen]

    @property
    def usage(self) -> Usage:
        return Usage.model_validate(total_usage([turn.reply.usage for turn in self.turns]))


def transcript_of(events: Sequence[Event]) -> Transcript | None:
    """None if the episode has not stored its start."""
    if not events or not isinstance(start := events[0], EpisodeStart):
        return None
    replies = {event.turn: event for event in events if isinstance(event, Reply)}
    feedbacks = {event.turn: event for event in events if isinstance(event, Feedback)}
    turns, previous = [], None
    for number, reply in replies.items():
        feedback = feedbacks.get(number) or Feedback(turn=number)
        results = {result.call_id: result for result in feedback.results}
        exchanges = [_exchange(call, results.get(call.id)) for call in reply.calls]
        versions = []
        for kernel in feedback.kernels:
            versions.append(Version(kernel, previous))
            previous = kernel
        turns.append(Turn(reply, feedback, exchanges, versions))
    last = [event for event in events if not isinstance(event, Rescore)][-1]
    rescores = [event for event in events if isinstance(event, Rescore)]
    return Transcript(start, turns, last if isinstance(last, EpisodeEnd) else None, rescores)


def _exchange(call: Call, result: ToolResult | None) -> Exchange:
    """A kernel's code is shown once, as that kernel, so the call only names it."""
    try:
        arguments = json.loads(call.arguments)
    except (ValueError, RecursionError):
        return Exchange(call.name, call.arguments, result)
    if not isinstance(arguments, dict):
        return Exchange(call.name, call.arguments, result)
    named = {"kernel_code": f"<{result.kernel_id}>"} if result and result.kernel_id else {}
    listed = (
        f"{key}={named.get(key) or json.dumps(value, ensure_ascii=False)}"
        for key, value in arguments.items()
    )
    return Exchange(call.name, ", ".join(listed), result)
