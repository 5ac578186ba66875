"""From what a user types to problems: ids, globs, files, folders and ranges of numbers."""

import difflib
import glob
import os
import re
from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from warpboard.errors import UsageError
from warpboard.paths import expanded
from warpboard.problems import formats, layout, text
from warpboard.problems.assemble import with_timed
from warpboard.problems.read import at_variant, read_problem, variants_of
from warpboard.problems.records import Problem
from warpboard.problems.workloads import chosen, spans_in

__all__ = ["at_variant", "find_problem", "select_problems"]

SHAPES = ("tiny", "standard", "large", "awkward")
_RANGE = re.compile(r"(\d+)(?:-(\d+))?")


def select_problems(
    patterns: Sequence[str],
    variants: Sequence[str] = (),
    *,
    default_variant: str = "standard",
    levels: Sequence[int] = (),
    workloads: Sequence[str] = (),
) -> list[Problem]:
    """Every problem that a pattern names, once for each of the variants that it has.

    No pattern means the built-in suite. A problem with a single shape comes once, as it is.
    `workloads` chooses the timed ones, of problems that have several.
    """
    problems = [problem for pattern in patterns or ["*"] for problem in _named_by(pattern)]
    problems = list({_identity(problem): problem for problem in problems}.values())
    sets = [name for name in variants if name in layout.SETS]
    shapes = [name for name in variants if name not in layout.SETS]
    _check_shapes(shapes, problems)
    if levels:
        problems = [problem for problem in problems if problem.level in levels]
    if sets:
        problems = [p for p in problems if layout.place_of(Path(p.path)).set in sets]
    shaped = [
        each for p in _with_distinct_ids(problems) for each in _at(p, shapes, default_variant)
    ]
    if not shaped:
        asked = [*(f"level {level}" for level in levels), *(f"variant {v}" for v in variants)]
        raise UsageError(
            f"No problem of {', '.join(patterns) or 'the built-in suite'} has "
            f"{' and '.join(asked)}. See `warpboard problems list` for what there is."
        )
    if spans := spans_in(workloads):
        shaped = [with_timed(p, chosen(p, spans)) if p.workloads else p for p in shaped]
    return list({(problem.id, problem.variant): problem for problem in shaped}.values())


def find_problem(
    name: str, variant: str | None, *, default_variant: str, workloads: Sequence[str] = ()
) -> Problem:
    """The one problem that `name` stands for."""
    variants = [variant] if variant else []
    found = select_problems([name], variants, default_variant=default_variant, workloads=workloads)
    if len(found) > 1:
        raise UsageError(
            f"{name} matches {len(found)} problems ({found[0].id}, {found[1].id}"
            f"{', ...' if len(found) > 2 else ''}). Name one of them."
        )
    return found[0]


def _identity(problem: Problem) -> object:
    """A suite may keep a copy of a problem beside each of its solutions."""
    return (problem.id, problem.version) if problem.entry_point else problem.path


def _named_by(pattern: str) -> list[Problem]:
    suite = layout.built_in()
    folder = pattern.rpartition("/")[0]  # no wildcard reaches into `hopper/` from outside
    within = [name for name in suite if name.rpartition("/")[0] == folder]
    if ids := [name for name in within if fnmatchcase(name, pattern)]:
        return [read_problem(suite[name]) for name in ids]
    try:
        problems = _on_disk(pattern)
    except OSError as error:
        raise UsageError(f"Cannot read {pattern}: {error.strerror}. Check the path.") from error
    if not problems:
        raise UsageError(_nothing_found(pattern, list(suite)))
    return problems


def _on_disk(pattern: str) -> list[Problem]:
    path = expanded(pattern)
    if not pattern.strip():
        return []
    if path.is_file():
        return _in_file(_absolute(path))
    if path.is_dir():
        return _in_files(layout.files_in(path.resolve()))
    place, colon, choices = pattern.rpartition(":")
    if colon and (problems := _on_disk(place)):
        return [problem for choice in choices.split(",") for problem in _chosen(problems, choice)]
    matches = glob.glob(str(path), recursive=True)  # noqa: PTH207 - the pattern may be absolute
    files = []
    for match in layout.in_order([_absolute(Path(match)) for match in matches]):
        if match.is_dir():
            files += layout.files_in(match)
        elif layout.is_problem_file(match):
            files.append(match)
    return _in_files(files)


def _absolute(path: Path) -> Path:
    """A linked file keeps its own name."""
    return path.parent.resolve() / path.name


def _in_file(path: Path) -> list[Problem]:
    if path.suffix.lower() not in formats.SUFFIXES:
        return [read_problem(path)]
    if problems := formats.problems_in(path):
        return problems
    raise UsageError(
        f"{path} holds no problem. Give a definition with `axes`, `inputs` and `outputs`, "
        "a task.yml, a Parquet file of SOL-ExecBench, or a Python file."
    )


def _in_files(files: list[Path]) -> list[Problem]:
    """Kernels are often kept beside their problems, and a suite's checkout holds its own tools."""
    others = {it: formats.problems_in(it) for it in files if it.suffix.lower() in formats.SUFFIXES}
    own = {file: read_problem(file) for file in files if file not in others}
    imported = {file.parent / name for file, problem in own.items() for name, _ in problem.files}

    def counts(file: Path) -> bool:
        source = own[file].source
        if file in imported or any(others.values()):
            return text.defines(source, "Model") and text.defines(source, "get_inputs")
        return "get_inputs" in source or "ModelNew" not in source

    found = others | {file: [problem] for file, problem in own.items() if counts(file)}
    return [problem for file in files for problem in found.get(file, ())]


def _chosen(problems: list[Problem], choice: str) -> list[Problem]:
    """Those with this number, with a number in this range, or with a name or id like this."""
    choice = choice.strip()
    numbers = _RANGE.fullmatch(choice)

    def fits(problem: Problem) -> bool:
        if numbers:
            own = re.match(r"\d+", problem.id.rpartition("/")[2])
            return own is not None and int(numbers[1]) <= int(own[0]) <= int(numbers[2] or choice)
        return any(fnmatchcase(f"/{problem.id}", f"*/{choice}{rest}") for rest in ("", "_*"))

    if chosen := list(filter(fits, problems)):
        return chosen
    folder = os.path.commonpath([problem.path for problem in problems])
    raise UsageError(
        f"No problem in {folder} matches {choice!r}. After the colon give numbers, ranges or "
        "names, such as 1-10,23 or level2/37."
    )


def _nothing_found(pattern: str, ids: list[str]) -> str:
    path = expanded(pattern)
    if pattern.strip() and path.is_dir():
        return f"There are no problem files in {pattern}. Name a folder that holds some."
    if (names := [name.strip() for name in pattern.split(",")])[1:] and set(names) <= set(ids):
        return (
            f"Unknown problem {pattern!r}. Repeat --problem for each, or in a sweep write a list: "
            f"[{', '.join(names)}]."
        )
    beside = [str(other) for other in path.parent.glob("*")]
    near = difflib.get_close_matches(pattern.lower(), ids, 1) or difflib.get_close_matches(
        str(path), beside, 1, cutoff=0.8
    )
    hint = f"Did you mean {near[0]}? " if near else ""
    return (
        f"Unknown problem {pattern!r}. {hint}Give a path or an id from `warpboard problems list`."
    )


def _check_shapes(shapes: list[str], problems: list[Problem]) -> None:
    for shape in set(shapes) - set(SHAPES):
        known = dict.fromkeys([*SHAPES, *(name for p in problems for name in variants_of(p))])
        if shape not in known:
            raise UsageError(f"Unknown variant {shape!r}. Choose from {', '.join(known)}.")


def _at(problem: Problem, shapes: list[str], default: str) -> list[Problem]:
    if not shapes:
        named_by_its_path = layout.place_of(Path(problem.path)).shape is not None
        return [problem if named_by_its_path else at_variant(problem, default) or problem]
    found = [each for shape in shapes if (each := at_variant(problem, shape))]
    return found if found or variants_of(problem) else [problem]


def _with_distinct_ids(problems: list[Problem]) -> list[Problem]:
    """Files of one name in different folders get as much of their path as tells them apart."""
    ids = [problem.id for problem in problems]
    paths = [Path(problem.path) for problem in problems]
    shapes = [layout.place_of(path).shape for path in paths]
    for depth in range(2, max((len(path.parts) for path in paths), default=0) + 1):
        counts = Counter(zip(ids, shapes, strict=True))
        for index, path in enumerate(paths):
            if counts[ids[index], shapes[index]] > 1 and not path.is_relative_to(layout.SUITE):
                own = path.parent if path.name in formats.MAIN_FILES else path.with_suffix("")
                ids[index] = "/".join(own.parts[-depth:])
    return [p.model_copy(update={"id": name}) for p, name in zip(problems, ids, strict=True)]
