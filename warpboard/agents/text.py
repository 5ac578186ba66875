"""Makes any text safe to store, to show and to send back."""

import re
from collections.abc import Callable
from typing import Any

# About 4,000 tokens: room for a profile or a page of compiler errors, fifteen times over.
MAX_RESULT_CHARS = 12_000
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
_CONTROL_PICTURES = 0x2400


def encodable(text: str) -> str:
    """Joins surrogate pairs that a stream split, and replaces those that are alone."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def printable(text: str) -> str:
    """Encodable text in which NUL, escapes and other control characters are visible signs."""
    return _CONTROL.sub(_picture, encodable(text))


def clipped(text: str, limit: int = MAX_RESULT_CHARS) -> str:
    """Cuts the middle: the first error is at the start, and a traceback's cause at the end."""
    if len(text) <= limit:
        return text
    kept = limit // 2
    return f"{text[:kept]}\n[... {len(text) - 2 * kept:,} characters cut ...]\n{text[-kept:]}"


def map_strings(change: Callable[[str], str], value: Any) -> Any:
    """A JSON value with every string in it changed, keys included."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [map_strings(change, item) for item in value]
    if isinstance(value, dict):
        return {change(key): map_strings(change, item) for key, item in value.items()}
    return value


def _picture(control: re.Match[str]) -> str:
    code = ord(control[0])
    return chr(_CONTROL_PICTURES + code) if code < ord(" ") else "\ufffd"
