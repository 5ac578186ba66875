"""What a run tells whoever is watching. Its lines go to the logger `warpboard.flows`."""

from dataclasses import dataclass

from warpboard.agents.spending import RunSpending
from warpboard.config import credentials
from warpboard.errors import UsageError
from warpboard.evaluation.records import Verdict
from warpboard.problems.records import Problem


@dataclass
class Progress:
    """Counts that a run keeps current. Another thread may read them."""

    stage: str = "Checking"
    planned: int | None = None
    done: int = 0
    in_flight: int = 0
    spending: RunSpending | None = None


def problem_title(problem: Problem) -> str:
    return f"{problem.id} ({problem.variant})" if problem.variant else problem.id


def episode_title(model: str, problem: Problem, tier: str, sample: int) -> str:
    return f"{model} on {problem_title(problem)}, {tier} #{sample}"


def summary(verdict: Verdict) -> str:
    return f"{verdict.outcome}, {verdict.speedup:.2f}×" if verdict.speedup else verdict.outcome


def described(error: BaseException) -> str:
    """An exception as one line that is safe to store: a client's errors can quote its key."""
    text = " ".join(str(error).split())
    if variable := credentials.variable_within(text):
        text = f"its text is withheld, since it holds the value of {variable}"
    return text if isinstance(error, UsageError) else f"{type(error).__name__}: {text}"
