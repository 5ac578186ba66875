"""Small homes whose every number is chosen by the test."""

import resource
import subprocess
import sys
from contextlib import contextmanager
from datetime import timedelta

from benchmarks import synthetic
from warpboard.evaluation.records import Verdict
from warpboard.warehouse.journal import Journal
from warpboard.warehouse.records import (
    Call,
    EpisodeEnd,
    Evaluation,
    Feedback,
    Kernel,
    Reply,
    Rescore,
    ToolResult,
    Usage,
)

HOSTILE = "=1+1 \ud800 \x00 \x1b]0;title\x07 \x9b2J [bold] <b> 'é' \u202e"
_HOLD = """
import duckdb, sys
connection = duckdb.connect(sys.argv[1], read_only=sys.argv[2] == "True")
connection.execute(sys.argv[3])
print("holding", flush=True)
sys.stdin.read()
connection.close()
"""


def verdict(result, **fields):
    """A correct verdict with this speedup, or a verdict with this outcome."""
    if isinstance(result, str):
        return Verdict(outcome=result, message=result, **fields)
    timed = {"runtime_us": 10 / result, "baseline_us": 10.0, "speedup": result}
    return Verdict(outcome="correct", message="correct", **timed | fields)


def evaluation(result, turn=1, variant=None, **fields):
    made = verdict(result, **fields)
    return Evaluation(
        kernel_id=f"k{turn}", turn=turn, purpose="submit", variant=variant, verdict=made
    )


def rescore(result, turn=1, variant=None, **fields):
    return Rescore(
        rescored_at=synthetic.FIRST_DAY + timedelta(days=30),
        code_version="9.9",
        evaluation=evaluation(result, turn, variant, **fields),
    )


def turn_events(turn, result, text="", cost_usd=0.5):
    usage = Usage(input_tokens=100, output_tokens=10, cost_usd=cost_usd)
    call = Call(id=f"c{turn}", name="benchmark_kernel", arguments=text)
    answer = ToolResult(call_id=call.id, ok=not isinstance(result, str), text=text, tool_s=1)
    return [
        Reply(turn=turn, text=text, reasoning=text, calls=(call,), usage=usage, model_s=3),
        Feedback(
            turn=turn,
            results=(answer,),
            kernels=(Kernel(kernel_id=f"k{turn}", turn=turn, code=f"# {turn}{text}"),),
            evaluations=(evaluation(result, turn),),
        ),
    ]


class Scene:
    """One run of a home, to which a test adds episodes."""

    def __init__(self, home, name="run", day=0, **config):
        self.journal = Journal(home)
        started_at = synthetic.FIRST_DAY + timedelta(days=day)
        self.run = synthetic.make_run(name, 0, started_at).model_copy(update={"config": config})
        self.journal.write_run(self.run)

    def events(
        self,
        model="a",
        problem=0,
        result=1.0,
        *,
        before=(),
        text="",
        cost_usd=0.5,
        holdout=None,
        judged=None,
        of_problem=None,
        **start_fields,
    ):
        """An episode whose turns give the results `before`, and then `result`."""
        task = synthetic.make_problem(problem).model_copy(update=of_problem)
        sample = len(self.journal.episode_ids(self.run.name))
        start = synthetic.make_start(self.run, model, task, sample=sample)
        results = enumerate([*before, result], 1)
        turns = [event for turn in results for event in turn_events(*turn, text, cost_usd)]
        final, last = verdict(result, **judged or {}), len(before) + 1
        end = EpisodeEnd(
            outcome=final.outcome,
            message=final.message,
            stop_reason="submitted",
            submission="model",
            kernel_id=f"k{last}",
            verdict=final,
            evaluations=() if holdout is None else (evaluation(holdout, last, "awkward"),),
            finished_at=start.started_at,
            wall_s=5,
        )
        return [start.model_copy(update=start_fields), *turns, end]

    def write(self, events):
        file = self.journal.episode(self.run.name, events[0].episode_id)
        for event in events:
            file.write(event)
        return file

    def add(self, *args, **kwargs):
        return self.write(self.events(*args, **kwargs))

    def add_each(self, model, results, **kwargs):
        """One episode on each of the problems 0, 1, 2 and so on."""
        return [self.add(model, *numbered, **kwargs) for numbered in enumerate(results)]


@contextmanager
def analyst(home, *, read_only, sql="SELECT 1"):
    """Another process, which keeps the database open."""
    command = [sys.executable, "-c", _HOLD, home / "warpboard.duckdb", str(read_only), sql]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"holding\n"
        yield process


@contextmanager
def files_limited_to(size):
    """The kernel then writes part of what it is given and fails, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
