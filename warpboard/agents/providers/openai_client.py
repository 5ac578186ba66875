"""OpenAI's SDK, as both of the APIs that it speaks need it."""

import openai

from warpboard.agents.prices import OPENAI_ADDRESS
from warpboard.agents.providers.keys import Access
from warpboard.agents.providers.wire import CONNECT_TIMEOUT_S
from warpboard.config.model import ModelSettings


def client_for(model: ModelSettings, access: Access) -> openai.AsyncOpenAI:
    return openai.AsyncOpenAI(
        api_key=access.key or "none",  # the SDK wants one, even for a server that does not
        base_url=access.base_url or OPENAI_ADDRESS,  # the SDK would take an empty variable for one
        default_headers=access.headers,
        timeout=openai.Timeout(model.stall_timeout_s, connect=CONNECT_TIMEOUT_S),
        max_retries=0,
    )
