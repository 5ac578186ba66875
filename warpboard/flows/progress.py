"""What a run tells whoever is watching. Its lines go to the logger `warpboard.flows`."""

import contextlib
import logging
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from warpboard.agents.spending import RunSpending
from warpboard.config import credentials
from warpboard.errors import UsageError
from warpboard.evaluation.records import Verdict
from warpboard.problems.records import Problem
from warpboard.warehouse.escaping import for_terminal


@dataclass
class Progress:
    """Counts that a run keeps current. Another thread may read them."""

    stage: str = "Checking"
    run_name: str | None = None
    planned: int | None = None
    done: int = 0
    in_flight: int = 0
    unplayable: int = 0
    """Episodes that must wait for a `resume`, such as those of a model that is down."""
    spending: RunSpending | None = None
    held_s: Mapping[str, float] | None = None
    """For how long this machine's GPUs have been held, by cause; None if none judges."""
    _gpus: int = 1
    _start: tuple[float, int, float] | None = None

    def watch(self, held_s: Mapping[str, float], gpus: int) -> None:
        self.held_s, self._gpus = held_s, gpus

    def begin(self) -> None:
        """Rates count from here, so that episodes of an earlier sitting do not raise them."""
        self._start = time.monotonic(), self.done, self._all_held_s()

    @contextlib.contextmanager
    def flying(self) -> Iterator[None]:
        self.in_flight += 1
        try:
            yield
        finally:
            self.in_flight -= 1

    @property
    def gpu_share(self) -> float | None:
        if self._start is None or self.held_s is None:
            return None
        began, _, held_s = self._start
        return min((self._all_held_s() - held_s) / self._gpus / (time.monotonic() - began), 1)

    @property
    def left_s(self) -> float | None:
        """Episodes in flight count as half played."""
        if self._start is None or self.planned is None or self.done <= self._start[1]:
            return None
        began, done, _ = self._start
        reached = self.done + self.in_flight / 2
        left = self.planned - self.unplayable - reached
        return (time.monotonic() - began) / (reached - done) * left

    def _all_held_s(self) -> float:
        return sum(list(self.held_s.values())) if self.held_s else 0


@contextlib.contextmanager
def prefect_silenced() -> Iterator[None]:
    """Prefect would repeat each of our failures, and add a line for each task that Ctrl-C ends."""
    loggers = [logging.getLogger(f"prefect.{runs}") for runs in ("task_runs", "flow_runs")]
    for logger in loggers:
        logger.propagate = False
    try:
        yield
    finally:
        for logger in loggers:
            logger.propagate = True


def problem_title(problem: Problem) -> str:
    return f"{problem.id} ({problem.variant})" if problem.variant else problem.id


def episode_title(model: str, problem: Problem, tier: str, sample: int) -> str:
    return for_terminal(f"{model} on {problem_title(problem)}, {tier} #{sample}")


def summary(verdict: Verdict) -> str:
    return f"{verdict.outcome}, {verdict.speedup:.2f}×" if verdict.speedup else verdict.outcome


def described(error: BaseException) -> str:
    """An exception as one line that is safe to store: a client's errors can quote its key."""
    text = " ".join(str(error).split())
    if variable := credentials.variable_within(text):
        text = f"its text is withheld, since it holds the value of {variable}"
    return text if isinstance(error, UsageError) else f"{type(error).__name__}: {text}"
