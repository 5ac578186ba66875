"""Model text must stay text, wherever it is shown."""

import json
import math
import re
import unicodedata
from datetime import date, time
from decimal import Decimal

from pydantic import JsonValue

# Control characters but tab and newline; marks that reorder a line; and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_FORMULA_STARTS = ("=", "+", "-", "@")


def for_terminal(text: str) -> str:
    """The text with whatever a terminal would obey spelled out, as in `\\x1b`."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def for_spreadsheet(text: str) -> str:
    """The same, after an apostrophe if a spreadsheet would take it for a formula."""
    text = for_terminal(text)
    first = unicodedata.normalize("NFKC", text.lstrip()[:1])
    return f"'{text}" if first in _FORMULA_STARTS or text.startswith("\t") else text


def valid_unicode(text: str) -> str:
    """A lone surrogate has no UTF-8 form, so it becomes U+FFFD."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def to_json(value: object) -> str:
    """Strict JSON in ASCII, from anything that a query can return."""
    return json.dumps(_plain(value))


def _plain(value: object) -> JsonValue:
    match value:
        case None | bool() | int():
            return value
        case float() | Decimal():
            return float(value) if math.isfinite(value) else None
        case dict():
            return {valid_unicode(str(key)): _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
        case date() | time():
            return value.isoformat()
        case bytes():
            return value.hex()
    return valid_unicode(str(value))
