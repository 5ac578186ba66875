import os
import socket

import psutil
import pytest

from warpboard.errors import UsageError
from warpboard.flows.server import prefect_server


@pytest.fixture(autouse=True)
def _history_in_the_home(monkeypatch):
    monkeypatch.delenv("PREFECT_HOME")


def own_servers(home):
    children = psutil.Process().children()
    return [it for it in children if it.environ().get("PREFECT_HOME", "").startswith(str(home))]


def test_servers_at_one_time_have_a_database_each_and_the_first_is_used_again(tmp_path):
    from prefect.settings import PREFECT_API_URL, temporary_settings

    with prefect_server(tmp_path) as first, temporary_settings(restore_defaults={PREFECT_API_URL}):
        with prefect_server(tmp_path) as second:
            assert len({it.environ()["PREFECT_HOME"] for it in own_servers(tmp_path)}) == 2
        assert first.url != second.url
    assert own_servers(tmp_path) == []
    with prefect_server(tmp_path) as later:
        assert later.log == first.log


def test_a_server_has_no_key_and_no_telemetry(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-a-real-key")
    with prefect_server(tmp_path):
        (environment,) = [it.environ() for it in own_servers(tmp_path)]
    assert "not-a-real-key" not in environment.values()
    assert environment["PREFECT_SERVER_ANALYTICS_ENABLED"] == "false"
    assert environment["DO_NOT_TRACK"] == os.environ["DO_NOT_TRACK"] == "1"


def test_a_port_that_is_taken_is_said_so(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        server = prefect_server(tmp_path, full=True, port=taken.getsockname()[1])
        with pytest.raises(UsageError, match="choose another --port"), server:
            pass


async def test_a_server_that_cannot_start_points_to_its_log(tmp_path):
    with prefect_server(tmp_path) as server:
        own_servers(tmp_path)[0].kill()
        with pytest.raises(UsageError, match=r"did not start.*server\.log"):
            await server.ready()
