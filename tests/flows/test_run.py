"""Runs in this process, on a real Prefect server, with verdicts that take no time."""

import asyncio
import errno
import json
import logging
import subprocess
import sys
import uuid

import pytest
from typer.testing import CliRunner

from tests.agents.fakes import MACHINE, REFERENCE, kernel
from tests.flows.driving import ask_prefect, scripted, sweep_file, until
from warpboard.agents.providers.scripted import Scripted
from warpboard.cli.app import app
from warpboard.config.load import load_sweep
from warpboard.errors import UsageError
from warpboard.evaluation.records import Audit, Finding, Verdict
from warpboard.flows.api import run_sweep
from warpboard.flows.progress import Progress
from warpboard.flows.run import start
from warpboard.warehouse import disk
from warpboard.warehouse.database import query
from warpboard.warehouse.journal import Journal
from warpboard.warehouse.records import Reply

CAREFUL = [("compile_kernel", kernel(50)), ("submit_kernel", kernel(50))]
HASTY = [("submit_kernel", kernel(None))]


@pytest.fixture
def home(tmp_path):
    return tmp_path / "results"


@pytest.fixture
def two_players(tmp_path):
    def sweep(**fields):
        models = [scripted(tmp_path, "careful", *CAREFUL), scripted(tmp_path, "hasty", *HASTY)]
        return sweep_file(tmp_path, **{"models": models, "problems": ["relu", "softmax"]} | fields)

    return sweep


def warpboard(home, *arguments):
    """The exit code, and what the command printed as JSON."""
    arguments = [*map(str, arguments), "--json", "--home", str(home)]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    return result.exit_code, json.loads(result.stdout)


def column(sql, home):
    return [next(iter(row.values())) for row in query(sql, home)]


def history(url, name, tasks):
    """The flow run of this name, and its task runs once that many have ended."""
    (flow_run,) = ask_prefect(url, "/flow_runs/filter", {"flow_runs": {"name": {"any_": [name]}}})
    ended = {
        "flow_runs": {"id": {"any_": [flow_run["id"]]}},
        "task_runs": {"state": {"type": {"any_": ["COMPLETED", "FAILED"]}}},
    }
    until(lambda: ask_prefect(url, "/task_runs/count", ended) >= tasks)
    return flow_run, {it["name"]: it for it in ask_prefect(url, "/task_runs/filter", ended)}


def test_every_cell_is_played_once_and_ranked(evaluator, two_players, home):
    flags = "--tier default --tier all --samples 2 --variant tiny --variant awkward --max-turns 4"
    code, ending = warpboard(home, "run", two_players(), *flags.split(), "--precision", "bf16")

    assert (code, ending["state"], ending["planned_episodes"]) == (0, "finished", 32)
    assert {row["model"] for row in ending["leaderboard"]} == {"scripted/careful", "scripted/hasty"}
    cells = "select distinct model, problem, variant, tier, sample from episodes"
    assert len(query(cells, home)) == len(query("from episodes", home)) == 32
    assert query("select distinct max_turns, precision from episodes", home) == [
        {"max_turns": 4, "precision": "bf16"}
    ]
    assert "scripted/careful" in (home / "report" / "index.html").read_text()


def test_prefect_shows_builds_and_verdicts_under_their_episode_and_the_leaderboard(
    evaluator, two_players, home, prefect_url
):
    name = f"{{braces}} {uuid.uuid4()}"
    run_sweep(two_players(problems=["relu"]), name=name, home=home)

    flow_run, tasks = history(prefect_url, name, tasks=5)
    title = "scripted/careful on relu (tiny), default #0"
    assert flow_run["state_type"] == "COMPLETED"
    assert tasks[title]["state"]["message"] == "correct, 2.00×"
    for child in (f"build: {title}", f"submit: {title}"):
        assert [it["id"] for it in tasks[child]["task_inputs"]["__parents__"]] == [
            tasks[title]["id"]
        ]
    own = {"artifacts": {"flow_run_id": {"any_": [flow_run["id"]]}}}
    (artifact,) = ask_prefect(prefect_url, "/artifacts/filter", own)
    assert artifact["key"] == "leaderboard-sweep"
    assert "scripted/careful" in artifact["data"]


def test_a_failed_episode_costs_itself_alone_leaks_no_key_and_is_resumed(
    evaluator, two_players, home, prefect_url, monkeypatch, caplog
):
    key, name, judge = "not-a-real-key-0123456789", str(uuid.uuid4()), evaluator.judge
    monkeypatch.setenv("EXAMPLE_API_KEY", key)

    async def failing(problem, code, purpose):
        if problem.id == "relu" and code == kernel(50):
            raise RuntimeError(f"refused with {key}")
        return await judge(problem, code, purpose)

    evaluator.judge = failing
    assert run_sweep(two_players(), name=name, home=home).state == "interrupted"

    outcomes = "select outcome from episodes order by all"
    assert column(outcomes, home) == ["correct", "incorrect", "incorrect", "infra_error"]
    flow_run, tasks = history(prefect_url, name, tasks=10)
    assert flow_run["state_type"] == "FAILED"
    seen = json.dumps([flow_run, tasks, ask_prefect(prefect_url, "/logs/filter", {})]) + caplog.text
    stored = "".join(path.read_text() for path in home.glob("journal/**/*.json*"))
    assert "EXAMPLE_API_KEY" in seen
    assert key not in seen + stored

    evaluator.judge = judge
    assert warpboard(home, "resume", name)[0] == 0
    assert column(outcomes, home) == ["correct", "correct", "incorrect", "incorrect"]


def test_a_run_stops_at_its_limit_and_goes_on_only_under_a_higher_one(evaluator, two_players, home):
    sweep = two_players(run_limits={"tokens": 100}, concurrency=1)
    assert warpboard(home, "run", sweep, "--name", "capped")[0] == 1
    assert warpboard(home, "resume", "capped")[0] == 1
    assert query("select outcome, stop_reason, turns from episodes", home) == [
        {"outcome": "infra_error", "stop_reason": "run_limit", "turns": 1}
    ]

    code, ending = warpboard(home, "resume", "capped", "--max-tokens", 10_000)
    assert (code, ending["state"]) == (0, "finished")
    assert column("select sum(input_tokens + output_tokens) from episodes", home) == [600]


def test_a_resumed_run_plays_the_problem_as_it_was_and_only_on_the_same_hardware(
    evaluator, two_players, home, tmp_path
):
    problem = tmp_path / "mine.py"
    problem.write_text(REFERENCE)
    sweep = two_players(problems=[str(problem)], run_limits={"tokens": 1}, concurrency=1)
    run_sweep(sweep, name="moved", home=home)
    problem.unlink()

    evaluator._machine = MACHINE.model_copy(update={"hardware": "Another GPU"})
    with pytest.raises(UsageError, match="was timed on Test GPU and this is Another GPU"):
        warpboard(home, "resume", "moved")
    evaluator._machine = MACHINE
    assert warpboard(home, "resume", "moved", "--max-tokens", 1000)[1]["state"] == "finished"
    assert column("select outcome from episodes order by all", home) == ["correct", "incorrect"]


def test_a_full_disk_stops_the_run_and_keeps_the_replies_on_their_way(
    evaluator, home, tmp_path, monkeypatch
):
    models = [scripted(tmp_path, "careful", *CAREFUL)]
    sweep = sweep_file(tmp_path, models=models, problems=["relu"], samples=4, concurrency=2)
    reply, both_have_asked = Scripted.reply, asyncio.Barrier(2)

    async def together(provider, conversation):
        await both_have_asked.wait()
        return await reply(provider, conversation)

    append, failures = disk.append, [OSError(errno.ENOSPC, "No space left on device")]

    def full_at_the_first_reply(path, content):
        if b'"type":"reply"' in content and failures:
            raise failures.pop()
        append(path, content)

    with monkeypatch.context() as patch, pytest.raises(UsageError, match="No space left"):
        patch.setattr(disk, "append", full_at_the_first_reply)
        patch.setattr(Scripted, "reply", together)
        run_sweep(sweep, name="full", home=home)

    journal = Journal(home)
    logs = [journal.episode("full", it).events() for it in journal.episode_ids("full")]
    assert [sum(isinstance(event, Reply) for event in events) for events in logs] == [1, 1]
    assert journal.read_run("full").state == "interrupted"
    assert warpboard(home, "resume", "full")[0] == 0
    assert column("select turns from episodes", home) == [2, 2, 2, 2]


def test_unsound_problems_are_left_out_with_the_reason(evaluator, two_players, home, caplog):
    async def audit(problem):
        finding = Finding(kind="random", message="It is random.", fatal=problem.id == "relu")
        return Audit(problem=problem.id, variant=problem.variant, findings=(finding,))

    evaluator.audit = audit
    assert run_sweep(two_players(), home=home).skipped == {"relu (tiny)": "It is random."}
    assert "Left out relu (tiny): It is random." in caplog.text
    assert column("select distinct problem from episodes", home) == ["softmax"]
    with pytest.raises(UsageError, match=r"no problem is fit to play.*It is random"):
        run_sweep(two_players(problems=["relu"]), home=home)


def test_only_new_plays_an_added_model_an_added_sample_and_a_changed_setting(
    evaluator, two_players, home
):
    def planned(*flags):
        arguments = ("run", two_players(), "--only-new", *flags)
        forecast = warpboard(home, *arguments, "--dry-run")[1]
        ending = warpboard(home, *arguments)[1]
        assert forecast["episodes"] == ending["planned_episodes"]
        return ending["planned_episodes"], len({row["model"] for row in ending["leaderboard"]})

    assert planned("--model", "scripted/careful") == (2, 1)
    assert planned() == (2, 2)
    assert planned() == (0, 2)
    assert planned("--samples", 2) == (4, 2)
    assert planned("--max-turns", 3) == (4, 2)


def test_overlapping_runs_of_only_new_cells_do_not_pay_twice(evaluator, two_players, home):
    sweep = load_sweep(two_players())

    async def both():
        runs = (start(sweep, home, Progress(), only_new=True) for _ in range(2))
        return await asyncio.gather(*runs)

    first, second = asyncio.run(both())
    assert first.name != second.name
    assert len(query("from episodes", home)) == 4


def test_a_slow_model_gets_its_share_of_the_seats_and_no_more(evaluator, home, tmp_path):
    speeds = {"slow": 99, "quick": 10}
    models = [scripted(tmp_path, it, ("submit_kernel", kernel(speeds[it]))) for it in speeds]
    judge, quick_are_done, seated = evaluator.judge, asyncio.Event(), []

    async def holding_the_slow(problem, code, purpose):
        seated.append(code)
        if seated.count(kernel(10)) == 6:
            quick_are_done.set()
        if code == kernel(99):
            await asyncio.wait_for(quick_are_done.wait(), 60)
        return await judge(problem, code, purpose)

    evaluator.judge = holding_the_slow
    sweep = sweep_file(tmp_path, models=models, problems=["relu"], samples=6, concurrency=4)
    assert run_sweep(sweep, home=home).state == "finished"
    assert seated[:7].count(kernel(99)) == 2


def test_episodes_reach_duckdb_while_the_run_goes_on(evaluator, two_players, home):
    count = "import duckdb, sys; print(len(duckdb.connect(sys.argv[1], True).table('episodes')))"
    read = [sys.executable, "-c", count, home / "warpboard.duckdb"]
    judge, loaded = evaluator.judge, []

    def three_are_loaded():
        return subprocess.run(read, capture_output=True, text=True).stdout == "3\n"

    async def holding_one(problem, code, purpose):
        if problem.id == "relu" and code == kernel(50):
            loaded.append(await asyncio.to_thread(until, three_are_loaded, every_s=2))
        return await judge(problem, code, purpose)

    evaluator.judge = holding_one
    run_sweep(two_players(), home=home)
    assert loaded == [True]


def test_a_report_that_cannot_be_written_does_not_fail_the_run(
    evaluator, two_players, home, caplog
):
    home.mkdir()
    (home / "report").write_text("in the way")
    with caplog.at_level(logging.WARNING):
        assert run_sweep(two_players(), home=home).state == "finished"
    assert "Could not refresh the report" in caplog.text


def test_a_sweep_object_can_be_run_from_inside_an_event_loop(evaluator, two_players, home):
    async def notebook_cell():
        return run_sweep(load_sweep(two_players()), home=home)

    assert asyncio.run(notebook_cell()).planned_episodes == 4


def test_rescoring_keeps_both_verdicts_and_needs_no_model(evaluator, two_players, home, tmp_path):
    run_sweep(two_players(problems=["relu"]), name="old", home=home)
    (tmp_path / "careful.yaml").unlink()

    async def stricter(problem, code, purpose):
        return Verdict(outcome="rejected", message="A newer rule.")

    evaluator.judge = stricter
    _, results = warpboard(home, "rescore", "old")

    changes = [(it["before"]["outcome"], it["after"]["outcome"]) for it in results]
    assert changes == [("correct", "rejected"), ("incorrect", "rejected")]
    verdicts = column("select outcome from evaluations order by all", home)
    assert verdicts == ["correct", "incorrect", "rejected", "rejected"]
    assert column("select outcome from episodes order by all", home) == ["correct", "incorrect"]
