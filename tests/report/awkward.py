"""Results with markup in every piece of text, and episodes that lack nearly everything."""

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

MARKUP = "</pre></script>'\"><img id=planted src=x><a href='x'>[red]{{ 7 * 7 }}"
TEXT = MARKUP + "\x1b[2J\0\u202e\ud800"
SHOWN = MARKUP + r"\x1b[2J\x00\u202e\ud800"
MODEL = f"chat/../{MARKUP}"
PROBLEM = f"../{MARKUP}"
CODE = f'S = """\n#include <x> // {MARKUP}\n"""\n# é {MARKUP}\x1b\na = 1\nb = 2\n'


def write_awkward_home(home):
    journal = Journal(home)
    run = synthetic.make_run("awkward", 4).model_copy(update={"skipped": {MARKUP: MARKUP}})
    problem = synthetic.make_problem(0).model_copy(
        update={"id": PROBLEM, "source": CODE, "family": MARKUP, "level": None, "variant": None}
    )

    def start(episode_id, model):
        begun = synthetic.make_start(run, model, problem)
        return begun.model_copy(update={"episode_id": episode_id, "prompt": TEXT})

    def end(outcome, **more):
        fields = {"message": TEXT, "stop_reason": "submitted", "submission": "none", **more}
        return EpisodeEnd(outcome=outcome, finished_at=run.finished_at, wall_s=1, **fields)

    verdict = Verdict(
        outcome="correct",
        message=TEXT,
        runtime_us=1,
        baseline_us=4000,
        speedup=4000,
        flags=("weak_baseline",),
        findings=(MARKUP,),
        stalls_pct={MARKUP: 5},
    )
    solved = end("correct", kernel_id="k2", verdict=verdict, submission="model")
    failed = Verdict(outcome="incorrect", message="")
    unseen = Evaluation(kernel_id="k2", turn=2, purpose="submit", variant="large", verdict=failed)
    again = Rescore(
        rescored_at=run.finished_at,
        code_version="0",
        evaluation=unseen.model_copy(update={"variant": None}),
    )
    turns = [*_turn(1, CODE), *_turn(2, CODE.replace("a = 1", f"a = {MARKUP!r}"))]
    for events in (
        [start("marked", MODEL), *turns, solved, again],
        [start("unseen", "chat/b"), *turns, solved.model_copy(update={"evaluations": (unseen,)})],
        [start("silent", "scripted/a"), end("incorrect")],
        [start("outage", "chat/B"), end("infra_error", stop_reason="provider_error")],
        [start("unfinished", "chat/b"), turns[0]],
    ):
        synthetic.store(journal, events)
    journal.write_run(run)


def _turn(number, code):
    call = Call(id=f"c{number}", name=MARKUP, arguments=TEXT)
    result = ToolResult(call_id=call.id, ok=False, text=TEXT, truncated=True, tool_s=0.1)
    kernel = Kernel(kernel_id=f"k{number}", turn=number, code=code)
    said = {"reasoning": TEXT, "text": TEXT, "retries": (MARKUP,)}
    return [
        Reply(turn=number, calls=(call,), usage=Usage(cost_usd=0.5), model_s=1, **said),
        Feedback(turn=number, results=(result,), note=TEXT, kernels=(kernel,)),
    ]
