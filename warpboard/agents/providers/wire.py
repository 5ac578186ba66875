"""What every API's module is given and gives back, free of any one API's shapes."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from warpboard.agents.arguments import parsed_or_empty
from warpboard.agents.episode import Turn
from warpboard.agents.prices import Billing
from warpboard.agents.providers.failures import NotAnApi
from warpboard.agents.providers.protocol import Conversation, ToolDefinition
from warpboard.warehouse.records import Call, Finish, ToolResult, Usage

Json = dict[str, Any]
# Some APIs refuse an empty message, and some chat templates two messages in a row from the user.
NO_REPLY = "(no reply)"
# Twice the SDKs' default, as a busy event loop is slow to notice a connection.
CONNECT_TIMEOUT_S = 10


@dataclass(frozen=True)
class Exchange:
    """A past turn, in a state that every API accepts."""

    text: str
    calls: tuple[Call, ...]
    native: Any
    results: tuple[ToolResult, ...]
    note: str
    """The user's message after a reply that made no call."""


@dataclass(frozen=True)
class Request:
    system_prompt: str
    prompt: str
    tools: tuple[ToolDefinition, ...]
    exchanges: tuple[Exchange, ...] = ()
    trimmed: bool = False
    cache_key: str | None = None
    single_turn: bool = False


@dataclass(frozen=True)
class Received:
    """A whole reply. Its calls are as they came, so their ids may be missing or repeated."""

    finish: Finish
    reasoning: str = ""
    text: str = ""
    calls: tuple[Call, ...] = ()
    native: Any = None
    usage: Usage = Usage()  # noqa: RUF009 (a Record is frozen)
    billing: Billing = Billing()  # noqa: RUF009 (frozen too)
    finish_detail: str | None = None
    served_model: str | None = None


@dataclass(frozen=True)
class Relayed:
    """A reply as the server sent it, for the agent that asked."""

    content: str
    content_type: str


class Wire(Protocol):
    """One API. It makes one attempt, and lets its SDK's errors through."""

    path: str
    """Where the API lies, below /v1."""

    async def send(self, request: Request) -> Any:
        """The SDK's stream of the reply."""

    async def pass_on(self, body: Json, headers: Mapping[str, str]) -> Any:
        """The same for an agent's own request, with the model's name and settings put in."""

    async def gather(self, stream: Any) -> Json:
        """The reply, in the form that the API has without a stream."""

    def read(self, message: Json) -> Received:
        """Raises WireError if the reply is not whole."""

    async def aclose(self) -> None: ...


class WireError(Exception):
    """A failure that came with status 200. Like the SDKs' errors, it has the API's `body`."""

    def __init__(self, body: object = "the reply ended before it was complete") -> None:
        self.body = body


def request_for(conversation: Conversation) -> Request:
    start = conversation.start
    return Request(
        system_prompt=start.system_prompt,
        prompt=start.prompt,
        tools=conversation.tools,
        exchanges=tuple(map(_exchange, conversation.turns)),
        trimmed=conversation.trimmed,
        cache_key=f"{start.cell_hash}-{start.sample}",
        single_turn=start.max_turns == 1,
    )


def call_from(call_id: object, name: object, arguments: object) -> Call:
    """Compatible servers send null for any part, and an object in place of its JSON."""
    sent = arguments if isinstance(arguments, str | None) else json.dumps(arguments)
    return Call(id=str(call_id or ""), name=str(name or ""), arguments=sent or "")


def given(**fields: object) -> Json:
    """The fields that have a value."""
    return {name: value for name, value in fields.items() if value is not None}


def overridden(body: Json, settings: Json) -> Json:
    """An agent's request under the SDK's arguments. Whether to stream stays its own choice."""
    fields = {**settings, **settings["extra_body"]}
    for name in fields.keys() & {"reasoning", "output_config"}:  # each holds more than the effort
        if isinstance(body.get(name), dict) and isinstance(fields[name], dict):
            fields[name] = body[name] | fields[name]
    return body | {name: it for name, it in fields.items() if name not in ("extra_body", "stream")}


async def unstreamed(stream: Any) -> Json | None:
    """The reply of a server that answered in one piece; None if it is streaming."""
    kind = stream.response.headers.get("content-type", "")
    # Flask calls a stream text/html too, unless it is told otherwise.
    if "text/html" in kind and (await stream.response.aread()).lstrip().startswith(b"<"):
        raise NotAnApi("the address gives a web page")
    if "application/json" not in kind:
        return None
    message = json.loads(await stream.response.aread())
    if message.get("error"):
        raise WireError(message["error"])
    return dict(message)


def _exchange(turn: Turn) -> Exchange:
    reply, results, note = turn.reply, turn.feedback.results, turn.feedback.note
    if results:
        # A message from the user would start a new turn, and several APIs then discard the
        # reasoning before it. So the note rides on the last result.
        last = results[-1].model_copy(update={"text": f"{results[-1].text}\n\n{note}"})
        results, note = (*results[:-1], last), ""
    text = reply.text if reply.text.strip() else "" if reply.calls else NO_REPLY
    return Exchange(text, tuple(map(_valid, reply.calls)), reply.native, results, note)


def _valid(call: Call) -> Call:
    """Servers parse the calls in a history, and refuse a request over one that is malformed."""
    name = re.sub(r"[^\w-]", "_", call.name, flags=re.ASCII)[:64] or "unnamed"
    arguments = parsed_or_empty(call.arguments)
    try:
        intact = json.loads(call.arguments) == arguments
    except (ValueError, RecursionError):
        intact = False
    return Call(
        id=call.id, name=name, arguments=call.arguments if intact else json.dumps(arguments)
    )
