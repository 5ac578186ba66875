import asyncio
import contextvars
import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

from benchmarks.published import CASES
from warpboard.flows.server import prefect_server

ROOT = Path(__file__).resolve().parent.parent

# One cache for the whole suite, so that the precompiled headers are built once.
os.environ.setdefault("WARPBOARD_CACHE", str(ROOT / ".test_cache"))
# No test reaches the developer's own Prefect, and its database is migrated once.
os.environ.pop("PREFECT_API_URL", None)
os.environ["PREFECT_HOME"] = str(Path(os.environ["WARPBOARD_CACHE"], "prefect"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not shutil.which("nvidia-smi"):
        pytest.skip("no NVIDIA GPU on this machine")


@pytest.fixture
def one_thread():
    """Threads that wait on each other are slow on small tensors, above all beside another test."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="session")
def cases():
    if not (CASES / "expected.csv").exists():
        pytest.skip("the published cases are absent; set WARPBOARD_CASES to their folder")
    return CASES


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """Creating the views takes longer than most of these tests, so it is done once."""
    from warpboard.warehouse.database import FILENAME, load

    home = tmp_path_factory.mktemp("empty")
    assert load(home)
    return home / FILENAME


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    """One real server. It is started in a context of its own, so only those who ask use it."""
    context, stack = contextvars.copy_context(), ExitStack()
    server = context.run(stack.enter_context, prefect_server(tmp_path_factory.mktemp("server")))
    context.run(asyncio.run, server.ready())
    yield server
    from prefect.events.worker import EventsWorker

    EventsWorker.drain_all()
    context.run(stack.close)


@pytest.fixture
def prefect_url(shared_server):
    return shared_server.url
