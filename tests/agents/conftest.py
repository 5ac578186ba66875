from contextlib import ExitStack

import pytest

from tests.agents.server import KEY, KEY_VARIABLE, PROVIDERS, ModelServer
from warpboard.agents.providers import remote


@pytest.fixture(autouse=True)
def no_real_provider(monkeypatch):
    """Whatever a test does, it has no real key and its default address is on loopback."""
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    monkeypatch.setattr(remote, "FIRST_BACKOFF_S", 0.001)
    with ModelServer() as server:
        for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"):
            monkeypatch.setenv(name, server.environment[name])
        yield


@pytest.fixture
def serve():
    """Starts a ModelServer that lasts until the end of the test."""
    with ExitStack() as servers:
        yield lambda *args, **kwargs: servers.enter_context(ModelServer(*args, **kwargs))


@pytest.fixture(params=PROVIDERS)
def api(request):
    return request.param
