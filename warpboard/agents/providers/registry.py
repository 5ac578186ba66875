"""From the prefix of a model's name to its provider."""

from difflib import get_close_matches
from importlib import import_module

from warpboard.agents.providers.protocol import Provider
from warpboard.config.model import ModelSettings
from warpboard.errors import UsageError

# Imported on demand, since each SDK takes about a second to load.
_MODULES = {
    "openai": "openai_responses",
    "anthropic": "anthropic_messages",
    "chat": "chat_completions",
    "scripted": "scripted",
}


def open_provider(model: ModelSettings) -> Provider:
    """Raises UsageError for an unknown provider or a missing key. It makes no request."""
    require_known(model)
    provider: Provider = import_module(f"{__package__}.{_MODULES[model.provider]}").connect(model)
    return provider


def require_known(model: ModelSettings) -> None:
    if model.provider in _MODULES:
        return
    near = get_close_matches(model.provider, _MODULES, n=1)
    remedy = (
        f"Did you mean {near[0]}/{model.name}?"
        if near
        else f"Use {', '.join(f'{name}/' for name in _MODULES)}; chat/ reaches any compatible "
        "server through base_url."
    )
    raise UsageError(f"Unknown provider `{model.provider}` in the model {model.model}. {remedy}")
