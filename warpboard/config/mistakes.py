"""Turns a failed validation into one line: where, what, and what to write instead."""

from difflib import get_close_matches

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from warpboard.config.document import Document, Place
from warpboard.config.experiment import Experiment
from warpboard.config.model import ModelSettings, Price
from warpboard.config.sweep import Limits, Sweep
from warpboard.evaluation.settings import JudgeSettings

SECTIONS: dict[str, list[str]] = {
    "": list(Sweep.model_fields),
    "models": list(ModelSettings.model_fields),
    "experiments": list(Experiment.model_fields),
    "price": list(Price.model_fields),
    "judge": [key for key in JudgeSettings.model_fields if key not in Sweep.model_fields],
    "episode_limits": list(Limits.model_fields),
    "run_limits": list(Limits.model_fields),
}
_NAMED_BY = {"models": "`model` or `label`", "experiments": "`label`"}
_IN_PLAIN_WORDS = {
    "int_parsing": "write a whole number",
    "int_type": "write one whole number",
    "float_parsing": "write a number, with no unit and a point for decimals",
    "float_type": "write one number",
    "bool_parsing": "write true or false",
    "string_type": "write one piece of text",
    "string_too_short": "write a name here",
    "string_pattern_mismatch": "write one plain word",
    "too_short": "give at least one",
    "model_type": "write indented `key: value` lines under it",
    "dict_type": "write indented `key: value` lines under it",
    "missing": "this is required; add it",
}


def explain(error: ValidationError, document: Document | None, flags: set[Place]) -> str:
    """The first mistake. `flags` are the places whose values did not come from the file."""
    # A misspelt key also leaves the right one missing, and the spelling is the cause.
    first = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
    place = first["loc"]
    in_file = document is not None and not flags & {place[:1], place[:2]}
    where = f"{document.where(place)}: " if document and in_file else ""
    names = [step for step in place if isinstance(step, str)]
    if first["type"] == "extra_forbidden":
        return where + _unknown_key(names[-1], section=names[-2] if len(names) > 1 else "")
    if first["type"] == "missing" and names == ["models"]:
        return f"{where}No model is named. Give --model provider/name, or `models:` in a sweep."
    several = "write several as a list: [a, b]" if in_file else "repeat the flag for each value"
    return f"{where}{'.'.join(names)}: {several if _is_several(first) else _remedy(first)}."


def _is_several(details: ErrorDetails) -> bool:
    """Whether one number, choice or word of a list holds a comma."""
    of_one_word = details["type"] in ("int_parsing", "literal_error", "string_pattern_mismatch")
    return of_one_word and isinstance(details["loc"][-1], int) and "," in str(details["input"])


def _unknown_key(key: str, section: str) -> str:
    known = SECTIONS[section]
    opening = f"unknown key `{key if key.isprintable() else ascii(key)[1:-1]}`."
    if "/" in key and section == "models":
        return f"{opening} Write `- model: provider/name`, with its settings on the lines below."
    if key == "name" and section in _NAMED_BY:
        return f"{opening} Did you mean {_NAMED_BY[section]}?"
    homes = [f"under `{name}`" if name else "at the top" for name in _sections_with(key)]
    near = get_close_matches(key.lower().replace("-", "_"), known, n=1)
    if near and (not homes or near[0] == f"{key}s"):
        return f"{opening} Did you mean `{near[0]}`?"
    if homes:
        return f"{opening} It belongs {' or '.join(homes)}."
    return f"{opening} The keys here are {', '.join(known)}."


def _sections_with(key: str) -> list[str]:
    return [section for section, keys in SECTIONS.items() if key in keys]


def _remedy(details: ErrorDetails) -> str:
    context = details.get("ctx", {})
    if details["type"] == "value_error":
        return str(context["error"])
    if details["type"] == "literal_error":
        return f"{details['input']!r:.40} is not a choice; write {context['expected']}"
    return _IN_PLAIN_WORDS.get(details["type"], details["msg"].replace("Input should", "it must"))
