"""`chat/`: Chat Completions, as OpenAI and the many servers that imitate it speak it."""

import os
from collections.abc import Iterator
from urllib.parse import urlsplit

from warpboard.agents.providers.chat_stream import REASONING_FIELDS, Gathered, text_of
from warpboard.agents.providers.keys import Access, access_to
from warpboard.agents.providers.openai_client import client_for
from warpboard.agents.providers.remote import Remote
from warpboard.agents.providers.wire import (
    Exchange,
    Finish,
    Json,
    Received,
    Request,
    WireError,
    call_from,
    given,
    unstreamed,
)
from warpboard.config.model import ModelSettings
from warpboard.warehouse.records import Usage

_FINISH: dict[str, Finish] = {
    "length": "output_limit",
    "model_length": "context_overflow",
    "content_filter": "refusal",
}
# How OpenRouter, vLLM and DeepSeek end a reply that their side broke off.
_BROKEN_OFF = (None, "error", "abort", "insufficient_system_resource")
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")


def connect(model: ModelSettings) -> Remote:
    access = access_to(model, _key_variable(model), "OPENAI_BASE_URL")
    return Remote(model, access, Chat(model, access))


class Chat:
    def __init__(self, model: ModelSettings, access: Access) -> None:
        self._model = model
        self._client = client_for(model, access)
        # OpenAI's reasoning models refuse the old name, and some other servers ignore the new one.
        self._limit_field = "max_completion_tokens" if _is_openai(access.base_url) else "max_tokens"

    async def fetch(self, request: Request) -> Json:
        stream = await self._client.chat.completions.create(**self._fields(request), stream=True)
        async with stream:
            if whole := await unstreamed(stream):
                return whole
            gathered = Gathered()
            async for chunk in stream:
                gathered.add(chunk.to_dict(warnings=False))
            return gathered.completion()

    def read(self, message: Json) -> Received:
        choice = message["choices"][0]
        if choice.get("finish_reason") in _BROKEN_OFF:
            raise WireError(choice["error"]) if choice.get("error") else WireError
        said = choice["message"]
        functions = [(call, call.get("function") or {}) for call in said.get("tool_calls") or ()]
        return Received(
            finish="refusal"
            if said.get("refusal")
            else _FINISH.get(choice["finish_reason"], "done"),
            reasoning=said.get("reasoning_content") or said.get("reasoning") or "",
            text=text_of(said.get("content")) or said.get("refusal") or "",
            calls=tuple(
                call_from(call.get("id"), function.get("name"), function.get("arguments"))
                for call, function in functions
            ),
            native=said,
            usage=_usage(message.get("usage") or {}),
            service_tier=message.get("service_tier"),
        )

    async def aclose(self) -> None:
        await self._client.close()

    def _fields(self, request: Request) -> Json:
        model = self._model
        # DeepSeek wants this field on every turn once it is thinking, shortened turns included.
        thinks = any("reasoning_content" in (past.native or ()) for past in request.exchanges)
        return given(
            model=model.name,
            messages=[
                {"role": "system", "content": request.system_prompt},
                {"role": "user", "content": request.prompt},
                *(message for past in request.exchanges for message in _messages(past, thinks)),
            ],
            tools=[{"type": "function", "function": vars(tool)} for tool in request.tools],
            stream_options={"include_usage": True}
            if model.extra_body.get("stream", True)
            else None,
            reasoning_effort=model.reasoning_effort,
            temperature=model.temperature,
            service_tier=model.service_tier,
            extra_body=model.extra_body,
            **{self._limit_field: model.max_output_tokens},
        )


def _messages(exchange: Exchange, thinks: bool) -> Iterator[Json]:
    native = exchange.native or {}
    text = text_of(native.get("content"))
    message: Json = {
        "role": "assistant",
        "content": text if text.strip() else exchange.text or None,
    }
    if thinks:
        message["reasoning_content"] = ""
    message |= given(**{field: native.get(field) for field in REASONING_FIELDS})
    if exchange.calls:
        # Gemini keeps its thought signatures on the calls.
        extras = [call.get("extra_content") for call in native.get("tool_calls") or ()]
        message["tool_calls"] = [
            given(
                id=call.id,
                type="function",
                function={"name": call.name, "arguments": call.arguments},
                extra_content=extras[index] if extras else None,
            )
            for index, call in enumerate(exchange.calls)
        ]
    yield message
    for result in exchange.results:
        yield {"role": "tool", "tool_call_id": result.call_id, "content": result.text}
    if exchange.note:
        yield {"role": "user", "content": exchange.note}


def _usage(usage: Json) -> Usage:
    read = usage.get("prompt_tokens_details") or {}
    sent, written = usage.get("prompt_tokens"), usage.get("completion_tokens")
    reasoning = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
    if (
        sent
        and written is not None
        and (beside := (usage.get("total_tokens") or 0) - sent - written) > 0
    ):
        # xAI and Gemini count reasoning beside the completion, not in it.
        written, reasoning = written + beside, reasoning or beside
    charged = usage.get("cost")  # OpenRouter's, in dollars
    return Usage(
        input_tokens=sent,
        cached_tokens=read.get("cached_tokens", usage.get("prompt_cache_hit_tokens")),
        cache_write_tokens=read.get("cache_write_tokens"),
        output_tokens=written,
        reasoning_tokens=reasoning,
        cost_usd=charged if isinstance(charged, int | float) else None,
    )


def _key_variable(model: ModelSettings) -> str | None:
    """Only OpenAI needs its key, and another host named in a sweep must not be sent it."""
    if _is_openai(model.base_url or os.environ.get("OPENAI_BASE_URL")):
        return "OPENAI_API_KEY"
    trusted = not model.base_url or urlsplit(model.base_url).hostname in _THIS_MACHINE
    return "OPENAI_API_KEY" if trusted and os.environ.get("OPENAI_API_KEY", "").strip() else None


def _is_openai(address: str | None) -> bool:
    host = urlsplit(address or "").hostname or ""
    return not address or host.endswith((".openai.com", ".openai.azure.com"))
