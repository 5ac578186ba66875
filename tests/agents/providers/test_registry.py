import pytest

from tests.agents.fakes import kernel, played
from tests.agents.server import KEY, Say
from warpboard.agents.providers import chat_completions
from warpboard.agents.providers.registry import open_provider
from warpboard.config.model import ModelSettings
from warpboard.errors import UsageError

SUBMIT = [Say(calls=[("submit_kernel", {"kernel_code": kernel(5)})])]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"model": "antropic/claude"}, "Did you mean anthropic/claude"),
        ({"model": "ollama/qwen3:8b"}, "chat/ reaches any compatible server"),
        ({"model": "openai/gpt"}, "OPENAI_API_KEY is not set"),
        ({"model": "anthropic/claude"}, "ANTHROPIC_API_KEY is not set"),
        ({"model": "chat/qwen", "api_key_env": "NO_SUCH_KEY"}, "NO_SUCH_KEY is not set"),
        ({"model": "scripted/nobody"}, "no script /.*nobody"),
    ],
)
def test_a_model_that_cannot_be_reached_is_refused_with_its_remedy(settings, said):
    with pytest.raises(UsageError, match=said):
        open_provider(ModelSettings(**settings))


@pytest.mark.parametrize(
    ("variable", "value", "said"),
    [
        ("OPENAI_API_KEY", "sk-one\ntwo", "Copy the key"),
        ("OPENAI_BASE_URL", "localhost:1", "http://"),
    ],
)
def test_a_damaged_variable_is_refused_without_repeating_it(monkeypatch, variable, value, said):
    monkeypatch.setenv(variable, value)
    with pytest.raises(UsageError, match=said) as raised:
        open_provider(ModelSettings(model="chat/qwen"))
    assert value not in str(raised.value)


async def test_the_sdks_usual_variables_are_enough(serve, api, monkeypatch):
    server = serve(SUBMIT)
    for name, value in server.environment.items():
        monkeypatch.setenv(name, f"{value}\n")
    assert (await played(f"{api}/any")).end.outcome == "correct"


async def test_anthropic_takes_a_bearer_token(serve, monkeypatch):
    server = serve(SUBMIT)
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", KEY)
    await played(server.settings("anthropic", api_key_env=None))
    assert server.asked[0].headers["authorization"] == f"Bearer {KEY}"


async def test_a_server_of_ones_own_needs_no_key(serve):
    server = serve(SUBMIT, key=None)
    assert (await played(server.settings("chat", api_key_env=None))).end.outcome == "correct"


async def test_openais_key_is_not_sent_to_another_host(serve, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setattr(chat_completions, "_THIS_MACHINE", ())  # so that loopback is another host
    server = serve(SUBMIT, key=None)
    await played(server.settings("chat", api_key_env=None))
    assert KEY not in str(server.asked[0].headers)
