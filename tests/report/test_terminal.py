import shlex

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from benchmarks import synthetic
from tests.report.awkward import MARKUP, SHOWN
from warpboard.cli.app import app
from warpboard.errors import UsageError
from warpboard.problems.select import find_problem, select_problems
from warpboard.report.reproduce import commands
from warpboard.warehouse.database import query


def show(home, *arguments):
    words = ["show", *arguments, "--home", str(home)]
    return CliRunner().invoke(app, words, catch_exceptions=False, env={"COLUMNS": "200"}).stdout


def test_show_gives_the_result_the_turns_and_the_kernel(home):
    row = query("FROM episodes WHERE speedup > 1 AND turns > 1 ORDER BY episode_id", home)[0]
    shown = show(home, row["episode_id"][:10])
    assert shown.startswith(f"{row['problem']} by {row['model']}: correct")
    for piece in (
        f"{row['speedup']:.2f}×",
        f"{row['input_tokens']:,}",
        "Turn 2",
        "+#pragma unroll 2",
    ):
        assert piece in shown
    assert row["system_prompt"] not in shown
    assert row["system_prompt"] in show(home, row["episode_id"], "--prompt")


def test_model_text_does_not_steer_the_terminal(awkward_home):
    shown = show(awkward_home, "marked", "--prompt")
    assert SHOWN in shown
    assert not set(shown) & set("\x1b\0\u202e")


def test_the_kernel_alone_is_written_exactly(awkward_home):
    (row,) = query("FROM kernels WHERE episode_id = 'marked' AND submitted", awkward_home)
    assert show(awkward_home, "marked", "--kernel") == row["code"]


def test_an_unfinished_episode_can_be_shown(awkward_home):
    assert f"{MARKUP} by chat/b: unfinished" in show(awkward_home, "unfinished")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["markd"], "did you mean marked"),
        (["un"], "2 episodes begin with 'un'"),
        (["../x"], "there is no episode"),
        (["silent", "--kernel"], "has no final kernel"),
    ],
)
def test_a_wrong_episode_is_a_usage_error(awkward_home, arguments, message):
    with pytest.raises(UsageError, match=message):
        show(awkward_home, *arguments)


@pytest.mark.parametrize("built_in", [True, False])
def test_the_reproducing_command_asks_eval_for_the_same_problem_and_rules(built_in, tmp_path):
    problem = select_problems([], ["awkward"])[0]
    if not built_in:
        (path := tmp_path / "my problem's.py").write_text(synthetic.make_problem(0).source)
        problem = find_problem(str(path), None, default_variant="standard")
    start = synthetic.make_start(synthetic.make_run("r", 1), "chat/a", problem)
    start = start.model_copy(update={"tf32": True, "backend": "triton"})
    _, line = commands(start, {"judge": {"compile_baseline": False, "run_timeout_s": 5.0}})
    asked = get_command(app).commands["eval"].make_context("eval", shlex.split(line)[2:]).params
    assert (asked["problem"] == problem.id) == built_in
    assert find_problem(asked["problem"], asked["variant"], default_variant="tiny") == problem
    rules = [asked[name] for name in ("backend", "tf32", "compile_baseline", "timeout")]
    assert rules == ["triton", True, False, 5]
