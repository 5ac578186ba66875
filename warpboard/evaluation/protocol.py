"""The evaluator as the rest of warpboard sees it."""

from collections.abc import Mapping
from typing import Protocol

from warpboard.evaluation.records import (
    Audit,
    Build,
    Inspection,
    Instrument,
    Machine,
    Purpose,
    Verdict,
)
from warpboard.problems.records import Problem


class Evaluator(Protocol):
    """Judges kernels under one `JudgeSettings`.

    Calls may overlap freely: the evaluator queues them for its builders and devices. A bad
    candidate, problem or worker is an outcome in the answer, never an exception.
    """

    async def machine(self) -> Machine: ...

    async def build(self, code: str) -> Build:
        """Import the candidate and compile its extensions, without a device."""

    async def judge(self, problem: Problem, code: str, purpose: Purpose) -> Verdict:
        """Build the candidate if need be, and give its verdict."""

    async def inspect(
        self, instrument: Instrument, problem: Problem, code: str, options: Mapping[str, str]
    ) -> Inspection:
        """Apply one instrument. `specs` and `roofline` ignore the problem and the code."""

    async def audit(self, problem: Problem) -> Audit: ...
