"""A real model, served by llama.cpp, plays through every provider into DuckDB.

`make test-local-model` installs the server and the model. The model is far too small to write a
kernel; this tests the pipeline against a server that we did not write.
"""

import os
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest

from tests.agents.fakes import REFERENCE
from tests.agents.server import KEY, KEY_VARIABLE, PROVIDERS
from warpboard.config.sweep import Sweep
from warpboard.flows.api import run_sweep
from warpboard.warehouse.database import query
from warpboard.warehouse.journal import Journal
from warpboard.warehouse.records import Reply

SERVER, MODEL = os.environ.get("LLAMA_SERVER"), os.environ.get("LLAMA_MODEL")
pytestmark = pytest.mark.skipif(not (SERVER and MODEL), reason="run by `make test-local-model`")


@pytest.fixture
def address(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = {
        "--model": MODEL,
        "--chat-template-file": Path(__file__).with_name("chat.jinja"),
        "--host": "127.0.0.1",
        "--port": port,
        "--api-key": KEY,
        "--ctx-size": 4096,
        "--parallel": 1,  # one slot, so that all episodes share the cached prompt
        "--threads": 1,  # its threads spin, and crawl when they compete for a core
    }
    words = [str(word) for option in options.items() for word in option]
    log = tmp_path / "llama.log"
    with log.open("w") as output:
        server = subprocess.Popen([SERVER, "--jinja", *words], stdout=output, stderr=output)
    try:
        while not is_ready(f"http://127.0.0.1:{port}/health"):
            assert server.poll() is None, log.read_text()
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.kill()
        server.wait()


def is_ready(url):
    try:
        urllib.request.urlopen(url).close()
    except OSError:
        return False
    return True


def test_a_real_model_plays_whole_episodes_through_every_provider(address, tmp_path):
    problem, home = tmp_path / "square_add.py", tmp_path / "results"
    problem.write_text(REFERENCE)
    settings = {"base_url": address, "api_key_env": KEY_VARIABLE, "temperature": 0}
    sweep = Sweep(
        models=[{"model": f"{api}/smol", "max_output_tokens": 64, **settings} for api in PROVIDERS],
        problems=[str(problem)],
        backend="cpp",
        max_turns=3,
        judge={"compile_baseline": False},
    )
    run = run_sweep(sweep, home=home)

    episodes = query("from episodes", home)
    assert run.state == "finished"
    assert {episode["model"] for episode in episodes} == {f"{api}/smol" for api in PROVIDERS}
    journal = Journal(home)
    for episode in episodes:
        events = journal.episode(run.name, episode["episode_id"]).events()
        first, second, *_ = (event for event in events if isinstance(event, Reply))
        print(episode["model"], episode["outcome"], episode["stop_reason"], first.calls, second)
        assert episode["outcome"] not in ("infra_error", "problem_error")
        assert events[-1].verdict, "the judge saw no kernel"
        assert first.calls and not first.retries + second.retries
        assert second.usage.input_tokens > first.usage.input_tokens > 1000
        assert second.usage.cached_tokens > 1000
        assert episode["output_tokens"] > 0 and episode["cost_usd"] is None
