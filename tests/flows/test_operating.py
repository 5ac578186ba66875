"""What an operator meets week after week, with verdicts that take no time."""

import asyncio
import json
import logging
import re
import shutil
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

from tests.agents.fakes import kernel
from tests.agents.server import Fault, ModelServer, Say
from tests.flows.driving import (
    CAREFUL,
    ask_prefect,
    column,
    outcome_of,
    printed_by,
    scripted,
    sweep_file,
    until,
)
from tests.flows.hook import Hook
from tests.warehouse.homes import Scene
from warpboard.cli.app import app
from warpboard.errors import UsageError
from warpboard.evaluation.records import Audit, Finding
from warpboard.flows import notify
from warpboard.flows.api import run_sweep
from warpboard.warehouse.check import check
from warpboard.warehouse.database import query
from warpboard.warehouse.journal import Journal
from warpboard.warehouse.runs import run_rows

PRICE = {"input_usd_per_mtok": 1000, "output_usd_per_mtok": 1000}
TURNS = [Say(calls=[(tool, {"kernel_code": code})]) for tool, code in CAREFUL]


@pytest.fixture
def home(home, empty_database):
    home.mkdir()
    shutil.copy(empty_database, home)
    return home


@pytest.fixture
def hook(monkeypatch):
    with Hook() as hook:
        monkeypatch.setenv("HOOK", hook.url)
        yield hook


@pytest.fixture
def server(monkeypatch):
    """`server.faults` maps a turn to its fault. Turn 0 is the request before a run."""
    faults = {}
    with ModelServer(
        lambda asked: faults.get(asked.turn, TURNS[asked.turn - 1]),
        preflight=lambda _: faults.get(0, Say("ready")),
    ) as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        server.faults, server.model = faults, server.settings("chat", max_retries=0, price=PRICE)
        yield server


def test_a_model_that_is_down_stops_no_other_but_a_refused_key_does(
    evaluator, server, hook, home, tmp_path
):
    models = [server.model, scripted(tmp_path, "careful", *CAREFUL)]
    sweep = sweep_file(tmp_path, models=models, problems=["relu"], notify="HOOK")
    server.faults[0] = Fault(status=401, code="invalid_api_key")
    with pytest.raises(UsageError, match="refused the key"):
        run_sweep(sweep, home=home)
    server.faults[0] = Fault(status=503)
    code, ending = outcome_of(home, "run", sweep, "--name", "night")
    assert (code, list(ending["failed_models"])) == (1, ["chat/test-model"])
    assert column("select model from episodes", home) == ["scripted/careful"]
    assert "night: chat/test-model keeps failing" in printed_by(home, "runs")

    server.faults.clear()
    code, ending = outcome_of(home, "resume", "night")
    assert (code, ending["failed_models"], len(ending["leaderboard"])) == (0, {}, 2)
    assert hook.headlines == [
        ("failure", "warpboard: A run of sweep failed"),
        ("failure", "warpboard: night has episodes left"),
        ("success", "warpboard: night finished"),
    ]
    assert "secret-path" not in "".join(it.read_text() for it in home.glob("journal/*/*.json"))


def test_a_regression_is_in_the_message_and_a_hook_that_fails_fails_no_run(
    evaluator, hook, home, tmp_path, caplog
):
    problems = ["relu", "softmax", "swiglu", "layer_norm", "cumsum", "rope", "matmul", "top_k"]
    for name, runtime_us in (("good", 10), ("bad", None)):
        model = scripted(tmp_path, "one", ("submit_kernel", kernel(runtime_us)))
        sweep = sweep_file(tmp_path, models=[model], problems=problems, notify="HOOK")
        assert run_sweep(sweep, name=name, home=home).state == "finished"
        hook.status = 500
    assert hook.headlines[-1] == ("warning", "warpboard: bad finished, with a regression")
    assert "scripted/one fell by 0.91 since good" in hook.messages[-1]["message"]
    assert "Could not notify HOOK" in caplog.text and "secret-path" not in caplog.text


def test_a_run_whose_judge_failed_is_no_success_and_its_message_gives_the_cause(home):
    Scene(home, "earlier").add("other", result="problem_error")
    scene = Scene(home, "night", day=1)
    scene.add_each("a", [1.0, "infra_error", "infra_error"])
    message = notify.ending(scene.run, home, only_new=False)
    assert message.kind == "warning"
    assert message.body.startswith("Not scored: 2 of a. infra_error\nEpisodes: 3")


@pytest.mark.parametrize("by", ["warpboard", "Prefect"])
def test_a_run_started_by_hand_is_cancelled_and_then_resumed(
    evaluator, two_players, home, prefect_url, by
):
    name, judge, stuck = str(uuid.uuid4()), evaluator.judge, []

    async def endless(problem, code, purpose):
        stuck.append(code)
        await asyncio.Event().wait()

    def flow_run():
        named = {"flow_runs": {"name": {"any_": [name]}}}
        return ask_prefect(prefect_url, "/flow_runs/filter", named)[0]

    def cancel():
        until(lambda: len(stuck) == 4)
        if by == "warpboard":
            return printed_by(home, "cancel", name)
        state = {"state": {"type": "CANCELLING"}}
        return ask_prefect(prefect_url, f"/flow_runs/{flow_run()['id']}/set_state", state)

    evaluator.judge = endless
    with ThreadPoolExecutor() as pool:
        cancelling = pool.submit(cancel)
        run = run_sweep(two_players(), name=name, home=home)
        cancelling.result()
    assert (run.state, run.cancelled, flow_run()["state_type"]) == (
        "interrupted",
        True,
        "CANCELLED",
    )
    assert re.search(r"cancelled +0/4.*unfinished episodes: 4", printed_by(home, "runs"), re.S)
    with pytest.raises(UsageError, match="nothing to cancel"):
        outcome_of(home, "cancel", name)

    evaluator.judge = judge
    code, ending = outcome_of(home, "resume", name)
    assert (code, ending["cancelled"]) == (0, False)


def test_a_hidden_run_is_off_the_boards_and_its_cells_are_new(evaluator, two_players, home):
    def new_cells():
        return outcome_of(home, "run", two_players(), "--only-new", "--dry-run")[1]["episodes"]

    run_sweep(two_players(), name="bad", home=home)
    run_sweep(two_players(), name="idle", home=home, only_new=True)
    outcome_of(home, "hide", "bad")
    assert (outcome_of(home, "leaderboard")[1], new_cells()) == ([], 4)
    assert len(query("from episodes", home)) == 4 and check(home) == []
    listed = printed_by(home, "runs")
    assert "finished, hidden" in listed and "nothing to play: 1" in listed and "idle" not in listed
    outcome_of(home, "unhide", "bad")
    assert (len(outcome_of(home, "leaderboard")[1]), new_cells()) == (2, 0)


def test_only_new_goes_on_from_stored_turns_and_each_is_paid_for_once(
    evaluator, server, home, tmp_path
):
    sweep = sweep_file(tmp_path, models=[server.model], problems=["relu"], run_limits={"tokens": 1})
    assert run_sweep(sweep, name="first", home=home, only_new=True).state == "interrupted"
    (first,) = run_rows(home)
    assert first["unfinished_episodes"] == 1 and first["unfinished_cost_usd"] > 0

    assert run_sweep(sweep, name="second", home=home, only_new=True).state == "finished"
    assert outcome_of(home, "resume", "first")[0] == 0

    assert [asked.turn for asked in server.finished] == [1, 2]
    (episode,) = query("from episodes", home)
    assert (episode["continued_from"], episode["carried_turns"]) == ("first", 1)
    assert (episode["outcome"], episode["turns"]) == ("correct", 2)
    assert [row["known_cost_usd"] for row in run_rows(home)] == [None, episode["cost_usd"]]
    assert check(home) == []


def test_an_episode_that_fails_twice_at_one_turn_starts_again(evaluator, server, home, tmp_path):
    sweep = sweep_file(tmp_path, models=[server.model], problems=["relu"])
    server.faults[2] = Fault(status=400, code="invalid_request_error")
    for _ in range(3):
        run_sweep(sweep, home=home, only_new=True)
    assert [asked.turn for asked in server.asked if not asked.preflight] == [1, 2, 2, 1, 2]


def test_a_problem_that_could_not_be_audited_waits_for_a_resume(evaluator, two_players, home):
    failures, audit = {"relu": 2, "softmax": 1}, evaluator.audit

    async def failing(problem):
        failures[problem.id] -= 1
        if failures[problem.id] < 0:
            return await audit(problem)
        fault = Finding(kind="infra_error", message="The GPU fell off.", fatal=True)
        return Audit(problem=problem.id, variant=problem.variant, findings=(fault,))

    evaluator.audit = failing
    code, ending = outcome_of(home, "run", two_players(), "--name", "night")
    assert (code, list(ending["skipped"])) == (1, ["relu (tiny)"])
    assert column("select distinct problem from episodes", home) == ["softmax"]
    code, ending = outcome_of(home, "resume", "night")
    assert (code, ending["skipped"], len(query("from episodes", home))) == (0, {}, 4)


def test_resume_plays_what_a_finished_run_has_lost_and_passes_over_a_damaged_episode(
    evaluator, two_players, home, caplog
):
    run_sweep(two_players(), name="night", home=home)
    journal = Journal(home)
    cut, damaged, *_ = (journal.episode("night", it).path for it in journal.episode_ids("night"))
    cut.write_bytes(cut.read_bytes()[:-9])
    damaged.write_bytes(b"?\n" + damaged.read_bytes())

    assert outcome_of(home, "resume", "night")[0] == 1
    assert journal.episodes_over("night") == 3 and f"{damaged} is damaged" in caplog.text
    assert len(outcome_of(home, "rescore", "night")[1]) == 3
    damaged.unlink()
    assert outcome_of(home, "resume", "night")[0] == 0
    assert check(home) == []


def test_a_script_names_problems_in_any_case_and_a_slip_is_pointed_out(
    evaluator, home, tmp_path, caplog
):
    turns = [{"calls": {"tool": "submit_kernel", "arguments": {"kernel_code": kernel(50)}}}]
    entries = [{"problem": name, "turns": turns} for name in ("SwiGLU", "rleu")]
    (tmp_path / "mine.yaml").write_text(json.dumps({"episodes": entries}))
    models = [{"model": "scripted/mine", "script": "mine.yaml", "label": "\x1b[2Jmine"}]
    sweep = sweep_file(tmp_path, models=models, problems=["swiglu", "relu"])
    with caplog.at_level(logging.WARNING):
        printed = printed_by(home, "run", sweep, "--dry-run")
    assert "no turns for 'relu'" in caplog.text and "'rleu' matches no problem" in caplog.text
    run_sweep(sweep, name="night", home=home)
    assert column("select problem from episodes where outcome = 'correct'", home) == ["swiglu"]
    rescored = CliRunner().invoke(app, ["rescore", "night", "--home", str(home)])
    printed += rescored.stdout
    (line,) = (it for it in rescored.stderr.splitlines() if "on swiglu" in it)
    assert line.startswith("[2/2 done")  # the episode with no kernel is passed over at once
    assert "\x1b" not in printed + caplog.text and printed.count("\\x1b[2Jmine") >= 2
