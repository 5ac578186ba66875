"""Finds a model's key and address, and keeps its secrets out of anything that is stored."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from warpboard.config.model import ModelSettings
from warpboard.errors import UsageError

# Shorter keys are placeholders such as "EMPTY", and hiding them would damage ordinary text.
_SHORTEST_SECRET = 12


@dataclass(frozen=True)
class Access:
    """How to reach one model."""

    base_url: str | None
    variable: str
    """The environment variable that holds the key, or should."""
    key: str | None = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)

    def redacted(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, "[redacted]")
        return text


def access_to(model: ModelSettings, variable: str | None, address_variable: str) -> Access:
    """`variable` holds the key unless the model names another. With None, no key is sent."""
    variable = model.api_key_env or variable
    key = os.environ.get(variable, "").strip() if variable else None
    if key == "":
        raise UsageError(
            f"{model.label} needs an API key, and {variable} is not set. "
            "Set it in the environment or in .env."
        )
    if key and not (key.isascii() and key.isprintable()):
        raise UsageError(f"{variable} holds characters that no key has. Copy the key again.")
    base_url = model.base_url or _address_in(address_variable)
    names = re.findall(r"\$\{(\w+)\}", " ".join(model.headers.values()))
    secrets = [key or "", *(os.environ.get(name, "").strip() for name in names)]
    return Access(
        base_url=base_url,
        variable=variable or "the variable named by api_key_env",
        key=key,
        headers=model.request_headers(),
        secrets=tuple(secret for secret in secrets if len(secret) >= _SHORTEST_SECRET),
    )


def _address_in(variable: str) -> str | None:
    address = os.environ.get(variable, "").strip()
    if address and urlsplit(address).scheme not in ("http", "https"):
        raise UsageError(f"{variable} is not an address. Begin it with http:// or https://.")
    return address or None
