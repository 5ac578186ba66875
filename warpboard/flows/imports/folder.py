"""Reads a folder of kernels: what to judge them under, and which problem each one answers."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import get_args

from warpboard.config.load import load_sweep
from warpboard.config.sweep import Sweep
from warpboard.errors import UsageError
from warpboard.evaluation import source
from warpboard.evaluation.api import read_kernel
from warpboard.evaluation.backends import BACKENDS
from warpboard.evaluation.settings import Precision
from warpboard.flows.imports import kernelbench
from warpboard.flows.imports.names import Names, Unmatched, number_of
from warpboard.flows.plan import chosen_problems
from warpboard.paths import expanded
from warpboard.problems.layout import in_order
from warpboard.problems.records import Problem
from warpboard.warehouse.records import Reported

_MODEL = "imported/kernels"
# The keys of a sweep file that say how to judge. The others say how to play.
_JUDGING = {
    *("problems", "levels", "workloads", "variants", "holdout_variants"),
    *("backend", "precision", "direction"),
    *("judge", "concurrency", "ray_address", "judge_url", "env_file"),
}
# A hundred samples of every problem in KernelBench are 27,000.
_MAX_FILES = 200_000
# Kernels that `import` cannot take. One that is named after a problem is reported.
_OTHER_KERNELS = (".cu", ".cpp", ".json")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class KernelFile:
    name: Path
    """From the imported folder's own name on."""
    code: str
    problem: Problem
    sample: int
    reported: Reported | None = None


@dataclass(frozen=True)
class Folder:
    sweep: Sweep
    kernels: list[KernelFile]
    left_out: dict[str, str]
    """Files that are not imported, each with the reason."""


def read_folder(
    path: Path, label: str | None, sweep_file: Path | None, flags: Mapping[str, object]
) -> Folder:
    """Flags come before what the folder states, and that before the sweep file."""
    root = Path(os.path.abspath(expanded(path)))  # noqa: PTH100 - a link keeps its own name
    files = _kernel_files(root)
    stated = kernelbench.generation_settings({root, *(file.parent for file in files)})
    sweep = _sweep(root.name, label, sweep_file, stated, flags)
    if len(sweep.variants) > 1:
        raise UsageError("a kernel is imported at one variant; name one, and import again for more")
    problems = chosen_problems(sweep)
    names, kernels, left_out = Names(problems), [], {}
    references = {Path(problem.path).resolve() for problem in problems}
    for file in (it for it in files if it.resolve() not in references):
        name = file.relative_to(root.parent)
        if file.suffix.lower() in _OTHER_KERNELS:
            with suppress(Unmatched):
                names.of(name)
                left_out[str(name)] = "Only Python files are imported."
            continue
        try:
            problem, sample = names.of(name)
            kernels.append(KernelFile(name, _code(file), problem, sample))
        except (Unmatched, UsageError) as error:
            left_out[str(name)] = str(error)
    if not kernels:
        why = next((f" {name}: {reason}" for name, reason in left_out.items()), "")
        raise UsageError(
            f"{root} holds no kernel for these problems.{why} "
            "Give --problem the KernelBench checkout, or the folder that holds the problems."
        )
    used = {it.name.parent for it in kernels}
    for results in (it.relative_to(root.parent) for it in files if it.name == kernelbench.RESULTS):
        if results.parent not in used:
            log.warning("No comparison with %s: no imported kernel lies beside it.", results)
    return Folder(sweep, _with_results(kernels, root.parent), left_out)


def _kernel_files(root: Path) -> list[Path]:
    if not root.is_dir():
        raise UsageError(f"{root} is not a folder; name one that holds kernels, such as runs/NAME")

    def refuse(error: OSError) -> None:
        raise UsageError(f"cannot read {error.filename}: {error.strerror}")

    files: list[Path] = []
    for folder, children, names in os.walk(root, onerror=refuse):
        children[:] = [it for it in children if not it.startswith((".", "__"))]
        shown = (Path(folder, it) for it in names if not it.startswith((".", "__")))
        files += [it for it in shown if it.suffix.lower() in (".py", *_OTHER_KERNELS)]
        if len(files) > _MAX_FILES:
            raise UsageError(f"{root} has over {_MAX_FILES:,} kernel files; import it in parts")
    return in_order(files)


def _sweep(
    name: str,
    label: str | None,
    file: Path | None,
    stated: Mapping[str, str],
    flags: Mapping[str, object],
) -> Sweep:
    chosen = {key: flags.get(key) or stated.get(key) for key in ("backend", "precision")}
    for key, known in (("backend", BACKENDS), ("precision", get_args(Precision))):
        if chosen[key] not in (None, *known):
            raise UsageError(
                f"{kernelbench.CONFIG} has the {key} {chosen[key]}, and warpboard judges "
                f"{', '.join(known)}; if the kernels are in one of those, name it with --{key}"
            )
    judging = load_sweep(file, **{**flags, **chosen}, models=[_MODEL])
    model = {"model": _MODEL, "label": (label or "").strip() or stated.get("model_name", name)}
    playing = {"name": name, "models": [model], "tiers": ["single"], "max_tool_calls": 1}
    return Sweep.model_validate(judging.model_dump(mode="json", include=_JUDGING) | playing)


def _code(file: Path) -> str:
    if not file.is_file():
        raise Unmatched("It is a broken link, or no ordinary file.")
    if file.stat().st_size > 4 * source.MAX_SOURCE_BYTES:  # no encoding takes more for a character
        raise Unmatched(f"It is over {source.MAX_SOURCE_BYTES // 2**20} MiB, a kernel's limit.")
    return read_kernel(file)


def _with_results(kernels: Sequence[KernelFile], above: Path) -> list[KernelFile]:
    """Each with KernelBench's result, from the file beside it."""
    found = []
    in_folders = sorted(kernels, key=lambda it: it.name.parent)
    for folder, group in groupby(in_folders, lambda it: it.name.parent):
        beside, results = list(group), kernelbench.reported_results(above / folder)
        if results and len({it.problem.level for it in beside}) > 1:
            log.warning(
                "No comparison with %s: it names no level, and the kernels beside it are of "
                "several. Give --problem the level that it is about, and import again.",
                folder / kernelbench.RESULTS,
            )
            results = {}
        keys = [(number_of(it.problem) or 0, it.sample) for it in beside]
        if missing := len(results.keys() - keys):
            log.warning(
                "Results in %s whose kernel is not imported: %d. They count for nothing here.",
                folder / kernelbench.RESULTS,
                missing,
            )
        found += [
            replace(it, reported=results.get(key)) for it, key in zip(beside, keys, strict=True)
        ]
    return found
