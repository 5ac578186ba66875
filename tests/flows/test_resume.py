"""One run is killed and resumed again and again, with the real command, judge and SDK."""

import os
import random
import signal
import sqlite3
import threading
import time
from contextlib import closing

import pytest

from tests.agents.server import ModelServer, Say
from tests.flows.driving import PLAYERS, command, family, survivors, sweep_file, until
from warpboard.warehouse.database import query
from warpboard.warehouse.journal import Journal
from warpboard.warehouse.records import Reply

NAME = "night"
SEED = 1
KILLS = 10
REQUESTS = 16  # two models, two problems, four turns
# Every column that does not hold a time or a name made from one.
RESULTS = {
    "episodes": "outcome, stop_reason, submission, turns, input_tokens, output_tokens",
    "turns": "it.turn, it.text, it.input_tokens, it.output_tokens",
    "tool_calls": "it.turn, it.tool, it.arguments, it.ok",
    "kernels": "it.kernel_id, it.code",
    "evaluations": "it.kernel_id, it.purpose, it.outcome",
}


class RationedModel:
    """Answers while its ration lasts. Later requests stay open until their sender is dead."""

    def __init__(self):
        self.answered = []
        self.ration = REQUESTS
        self.held = threading.Event()
        self.sender_is_dead = threading.Event()
        self._lock = threading.Lock()

    def allow(self, answers):
        self.held, self.sender_is_dead, self.ration = threading.Event(), threading.Event(), answers

    def __call__(self, asked):
        problem = "softmax" if "torch.softmax" in asked.prompt else "swiglu"
        with self._lock:
            answering, self.ration = self.ration > 0, max(0, self.ration - 1)
            if answering:
                self.answered.append((asked.model, problem, asked.turn))
        if not answering:
            self.held.set()
            self.sender_is_dead.wait()
        wrong = (asked.model, problem) == ("second", "softmax")
        code = (PLAYERS / "cpp" / f"{problem}_{'running_sum' if wrong else 'plain'}.py").read_text()
        calls = [
            ("compile_kernel", {"kernel_code": code}),
            ("get_gpu_specs", {}),
            ("run_correctness", {"kernel_id": "k1"}),
            ("submit_kernel", {"kernel_id": "k1"}),
        ]
        return Say(text=f"Turn {asked.turn}.", calls=[calls[asked.turn - 1]])


@pytest.fixture
def model(monkeypatch, tmp_path):
    rationed = RationedModel()
    with ModelServer(rationed) as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        names = ("chat/first", "chat/second")
        models = [server.settings("chat") | {"model": name} for name in names]
        sweep_file(tmp_path, models=models, problems=["softmax", "swiglu"], concurrency=2)
        yield rationed
        rationed.sender_is_dead.set()


def results(home):
    def rows(table, columns):
        own = "" if table == "episodes" else f"join {table} as it using (episode_id)"
        sql = f"select episodes.model, episodes.problem, {columns} from episodes {own} order by all"
        return query(sql, home)

    return {table: rows(table, columns) for table, columns in RESULTS.items()}


def stored_replies(journal):
    logs = (journal.episode(NAME, it).events() for it in journal.episode_ids(NAME))
    return sum(isinstance(event, Reply) for events in logs for event in events)


def kill_points():
    """After how many more answers, and then: in the tools that follow, or in the next request."""
    chance = random.Random(SEED)
    answers = chance.sample([0, 1, 1, 1, 1, 1, 2, 2, 2, 3], KILLS)
    return [(it, it == 0 or chance.random() < 0.3, chance.uniform(0, 0.4)) for it in answers]


def kill_9(pid):
    os.kill(pid, signal.SIGKILL)


def ctrl_c(pid):
    os.killpg(pid, signal.SIGINT)


def stop_at(point, process, model, journal, how):
    """Waits until every answer is on disk: a reply that dies on the wire was not finished."""
    _, in_a_request, delay_s = point
    until(lambda: model.ration == 0 and (model.held.is_set() or not in_a_request), process, 0.02)
    until(lambda: stored_replies(journal) == len(model.answered), process, 0.02)
    time.sleep(delay_s)
    processes = family(process)
    how(process.pid)
    code = process.wait(120)
    model.sender_is_dead.set()
    assert processes
    assert survivors(processes) == []
    assert journal.read_run(NAME).state == "interrupted"
    return code


def tear_a_line(journal):
    path = journal.episode(NAME, journal.episode_ids(NAME)[0]).path
    path.write_bytes(path.read_bytes() + b'{"format":1,"type":"reply","data":{"tu')


@pytest.mark.timeout(1800)
def test_ten_kills_and_a_ctrl_c_change_no_episode_and_repeat_no_request(
    model, tmp_path, prefect_url
):
    calm, home, output = tmp_path / "calm", tmp_path / "killed", tmp_path / "output"
    first = ["run", tmp_path / "sweep.yaml", "--name", NAME]
    again, shared = ["resume", NAME, "--home", home], {"PREFECT_API_URL": prefect_url}
    with command(*first, "--home", calm, output=output, **shared) as process:
        assert process.wait() == 0
    expected_requests, model.answered, journal = sorted(model.answered), [], Journal(home)

    for number, point in enumerate(kill_points()):
        model.allow(point[0])
        arguments, server = (again, shared) if number else ([*first, "--home", home], {})
        with command(*arguments, output=output, **server) as process:
            stop_at(point, process, model, journal, kill_9)
        if number % 3 == 1:
            tear_a_line(journal)
    model.allow(0)
    with command(*again, output=output, **shared) as process:
        assert stop_at((0, True, 0), process, model, journal, ctrl_c) == 130
    assert f"Go on with: warpboard resume {NAME}" in output.read_text()
    model.allow(REQUESTS)
    with command(*again, output=output, PREFECT_HOME="") as process:
        assert process.wait() == 0

    assert len(set(expected_requests)) == REQUESTS
    assert sorted(model.answered) == expected_requests
    assert results(home) == results(calm)
    outcomes = [row["outcome"] for row in results(home)["episodes"]]
    assert outcomes == ["correct", "correct", "incorrect", "correct"]
    assert "Traceback" not in output.read_text()
    with closing(sqlite3.connect(home / "prefect" / "prefect.db")) as history:
        assert history.execute("select distinct state_type from task_run").fetchall() == [
            ("COMPLETED",)
        ]
