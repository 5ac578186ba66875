"""Sorts a failed request by what must happen next."""

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Literal

Kind = Literal["passing", "unreachable", "key", "model", "quota", "overflow", "refusal", "request"]

# The APIs give these cases no status of their own, so their codes and fixed phrases decide.
_QUOTA = re.compile(
    r"insufficient_quota|billing_(error|hard_limit|not_active)|spend_limit_reached"
    r"|credit balance is too low|reached your specified (\w+ )?api usage limits"
)
_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|(prompt|input) is too long|max_model_len"
    r"|maximum (context|prompt|model) length|exceeds? (the )?(available )?context"
    r"|longer than the model's context|exceeds the maximum allowed (input )?length"  # SGLang
    r"|`inputs` (tokens \+ `max_new_tokens` must be <=|must have less than)"  # Together
    r"|reduce the length of the messages"  # Groq
    r"|input token count.{0,20} exceeds the maximum"  # Gemini
)
_REFUSAL = re.compile(
    r"content_filter|content filtering policy|_policy_violation|(bio|cyber)_policy"
    r"|(prompt|input) was flagged"
)
# The status of errors that arrive by name inside a stream whose own status was 200.
_STATUS_OF = {
    "authentication_error": 401,
    "invalid_api_key": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "model_not_found": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "invalid_prompt": 400,
    "invalid_request_error": 400,
}
_KIND_OF: dict[int, Kind] = {
    401: "key",
    402: "quota",
    403: "key",
    404: "model",
    405: "model",
    413: "overflow",
}
# Request timeout, conflict, too early, rate limit, OpenRouter's failed upstream, closed request.
_PASSING = (408, 409, 425, 429, 424, 499)
# A server that asks for a longer wait than this has run out of its quota for the day.
_LONGEST_WAIT_S = 900


@dataclass(frozen=True)
class FailedRequest:
    kind: Kind
    message: str
    retry_after_s: float | None = None


class NotAnApi(Exception):
    """Something else answered with status 200, such as a chat site or a proxy's sign-in page."""


def failure_of(error: Exception) -> FailedRequest:
    """Both SDKs give their errors a `body` and, if the server answered, a `response`."""
    if isinstance(error, NotAnApi):
        return FailedRequest("unreachable", str(error))
    body = getattr(error, "body", None)
    response = getattr(error, "response", None)
    if body is None and response is None:
        return _without_an_answer(error)
    if isinstance(body, list) and len(body) == 1:  # as Gemini sends it
        [body] = body
    detail = body.get("error", body) if isinstance(body, dict) else body
    status = response.status_code if response is not None else 200
    wait_s = _retry_after_s(response.headers) if response is not None else None
    words = detail.get("message", detail) if isinstance(detail, dict) else detail
    message = f"HTTP {status}: {words or 'no message'}" if status != 200 else f"stream: {words}"
    if wait_s and wait_s > _LONGEST_WAIT_S:
        return FailedRequest("quota", f"{message} (asked to wait {wait_s:.0f} s)")
    status = _status_in(detail) if status == 200 else status
    text = json.dumps(detail, default=str).lower()
    # OpenRouter holds credit back for the requests under way, and frees it when they end.
    held_back = status == 402 and (wait_s is not None or "openrouter_in_flight_budget" in text)
    return FailedRequest("passing" if held_back else _kind(status, text), message, wait_s)


def _kind(status: int, text: str) -> Kind:
    if _QUOTA.search(text):
        return "quota"
    if status >= 500 or status in _PASSING:
        return "passing"
    if _REFUSAL.search(text):
        return "refusal"
    if _OVERFLOW.search(text):
        return "overflow"
    return "passing" if status == 200 else _KIND_OF.get(status, "request")


def _status_in(detail: object) -> int:
    names = [str(detail.get(key)) for key in ("code", "type")] if isinstance(detail, dict) else []
    for name in names:
        if name in _STATUS_OF or re.fullmatch(r"[45]\d\d", name):
            return _STATUS_OF.get(name) or int(name)
    return 200


def _without_an_answer(error: Exception) -> FailedRequest:
    cause = error.__cause__ or error
    name = type(cause).__name__
    kind: Kind = "unreachable" if name in ("ConnectError", "ConnectTimeout") else "passing"
    return FailedRequest(kind, f"{name}: {str(cause) or error}")


def _retry_after_s(headers: Mapping[str, str]) -> float | None:
    for name, unit_s in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) * unit_s):
                return max(0.0, seconds)
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
