"""From a sweep file and flags to a `Sweep`."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from warpboard.config import credentials
from warpboard.config.document import Document, Place, read_document
from warpboard.config.fields import STORED
from warpboard.config.mistakes import SECTIONS, explain
from warpboard.config.model import ModelSettings
from warpboard.config.sweep import Sweep
from warpboard.config.variables import read_variables
from warpboard.errors import UsageError
from warpboard.paths import expanded
from warpboard.problems.layout import built_in


def load_sweep(path: Path | None, **overrides: object) -> Sweep:
    """Read a sweep, and put the variables of its `.env` into the environment.

    An override replaces the file's value, unless it is None or an empty list; a mapping is merged
    into the file's. Paths in the file are relative to it, and those in overrides to this folder.
    """
    path = expanded(path) if path else None
    document = read_document(path) if path else None
    written = _given({"name": path.stem} | _given(document.fields)) if path and document else {}
    flags = {key: value for key, value in _given(overrides).items() if value not in ([], ())}
    folder = path.absolute().parent if path else Path.cwd()
    fields = _overridden(_anchored(written, folder), _anchored(flags, Path.cwd()))
    if "env_file" not in fields and (folder / ".env").is_file():
        fields["env_file"] = folder / ".env"
    sweep = _validated(fields, document, set(_places(flags)))
    read_variables(sweep.env_file)
    if variable := credentials.variable_within(sweep.model_dump_json()):
        raise UsageError(
            f"The sweep holds the value of {variable}, which would be stored with the run. "
            f"Write `api_key_env: {variable}`, or ${{{variable}}} in a header."
        )
    return sweep


def stored_sweep(config: Mapping[str, object], **overrides: object) -> Sweep:
    """The sweep that a run stored, with its variables read again. Overrides are as above."""
    sweep = _validated(_overridden(dict(config), _given(overrides)), None, set(), STORED)
    read_variables(sweep.env_file if sweep.env_file and sweep.env_file.is_file() else None)
    return sweep


def _validated(
    fields: Mapping[str, object],
    document: Document | None,
    flags: set[Place],
    context: str | None = None,
) -> Sweep:
    try:
        return Sweep.model_validate(fields, context=context)
    except ValidationError as error:
        raise UsageError(explain(error, document, flags)) from None


def _places(flags: Mapping[str, object]) -> Iterator[Place]:
    for key, flag in flags.items():
        yield from [(key, inner) for inner in flag] if isinstance(flag, Mapping) else [(key,)]


def _given(fields: Mapping[str, object], section: str = "") -> dict[str, object]:
    """Without the keys that have no value: they take their defaults."""
    given: dict[str, object] = {}
    for key, value in fields.items():
        if key == "models" and value is not None:
            value = [_given(it, key) if isinstance(it, dict) else it for it in _listed(value)]
        elif key in SECTIONS and isinstance(value, dict):
            value = _given(value, key)
        if value is not None or key not in SECTIONS[section]:
            given[key] = value
    return given


def _overridden(written: dict[str, object], flags: dict[str, object]) -> dict[str, object]:
    fields = written | flags
    if "ray_address" in flags and "judge_url" not in flags:
        fields.pop("judge_url", None)  # it would come first, and the flag would do nothing
    for key, flag in flags.items():
        before = written.get(key)
        if isinstance(flag, dict) and isinstance(before, dict):
            fields[key] = before | flag
        elif key == "models":
            fields[key] = [it for name in _listed(flag) for it in _chosen(name, _listed(before))]
    return fields


def _chosen(name: object, models: Sequence[object]) -> list[object]:
    """A flag that names a model of the file keeps that model's settings."""
    described = [model for model in models if isinstance(model, dict)]
    labelled: list[object] = [it for it in described if it.get("label", it.get("model")) == name]
    return labelled or [it for it in described if it.get("model") == name] or [name]


def _anchored(fields: dict[str, object], folder: Path) -> dict[str, object]:
    """With absolute paths, so that the sweep means the same when it is resumed elsewhere."""
    anchored = dict(fields)
    if "problems" in fields:
        names = {child.name for child in folder.glob("*")}
        anchored["problems"] = [_problem(it, folder, names) for it in _listed(fields["problems"])]
    if "models" in fields:
        anchored["models"] = [_with_paths(it, folder) for it in _listed(fields["models"])]
    if "env_file" in fields:
        anchored["env_file"] = _absolute(fields["env_file"], folder)
    if isinstance(judge := fields.get("judge"), dict) and judge.get("include_dirs"):
        folders = [_absolute(it, folder) for it in _listed(judge["include_dirs"])]
        anchored["judge"] = judge | {"include_dirs": folders}
    return anchored


def _with_paths(model: object, folder: Path) -> object:
    fields = model.model_dump(exclude_unset=True) if isinstance(model, ModelSettings) else model
    if not isinstance(fields, dict):
        return model
    paths: dict[str, object] = {}
    if fields.get("script"):
        paths["script"] = _absolute(fields["script"], folder)
    if fields.get("files"):
        paths["files"] = [_absolute(it, folder) for it in _listed(fields["files"])]
    if command := fields.get("command"):
        with suppress(ValueError):  # validation names an open quote, with its line
            words = shlex.split(command) if isinstance(command, str) else _listed(command)
            paths["command"] = [_word(it, folder) for it in words]
    return fields | paths if paths else model


def _word(word: object, folder: Path) -> object:
    """An agent runs in another folder, so a word that names a file here needs its whole path."""
    if not isinstance(word, str):
        return word
    is_file = os.path.isfile(folder / word)  # noqa: PTH113 (Path raises if a word is very long)
    return _absolute(word, folder) if is_file or re.match(r"(\.\.?|~)/", word) else word


def _problem(pattern: object, folder: Path, names: set[str]) -> object:
    """A pattern is a path if it looks like one, or begins with a folder that is there."""
    if not isinstance(pattern, str | Path):
        return pattern
    text = str(pattern).strip().replace("\\", "/")
    first = re.split("[/:]", text)[0]
    there = first in names and text not in built_in()
    return _absolute(text, folder) if there or re.search(r"(?i)^[.~]|\.py$", text) else text


def _absolute(path: object, folder: Path) -> object:
    if not isinstance(path, str | Path):
        return path
    text = re.sub("^~(?=/|$)", lambda _: str(Path.home()), str(path).replace("\\", "/"))
    return str(folder / text)


def _listed(value: object) -> Sequence[object]:
    return value if isinstance(value, list | tuple) else [value]
