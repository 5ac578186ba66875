"""Importing a candidate, with `load_inline` and `load` answered by the builder."""

import importlib.util
import linecache
import re
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch.utils import cpp_extension

from warpboard.evaluation.backends.jit import Jit
from warpboard.evaluation.extension import Extension
from warpboard.evaluation.runner.extensions import inline_arguments, load_library
from warpboard.evaluation.source import FILENAME
from warpboard.problems import collectives
from warpboard.problems.candidates import promise_task_modules
from warpboard.problems.formats.solution import SOLUTION_FOLDER

_DEVICE_CODE = ("/torch/cuda/", "/triton/backends/", "/triton/runtime/driver")
_NO_DEVICE = re.compile(
    r"CUDA_ERROR_|cudaError|libcuda\.so\S*: cannot open|CUDA driver|no CUDA-capable"
)
_FOLDER = re.compile(rf"/[^\s\"']*/(?={re.escape(FILENAME)})")
# As a Python traceback gives a place, and as nvcc does.
_PLACE = re.compile(rf'File "{re.escape(FILENAME)}", line (\d+)|{re.escape(FILENAME)}\((\d+)\)')
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


def import_candidate(
    path: Path,
    resolve: Callable[[Extension], tuple[str, Path]],
    on_load: Callable[[object], None] = lambda _: None,
) -> ModuleType:
    """Import from a real file, which Triton needs. `load_inline` stays answered afterwards."""
    answer_builds(resolve, on_load)
    promise_task_modules(path.read_text(encoding="utf-8"))
    if b"kernelbench" in path.read_bytes():
        collectives.install()
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def answer_builds(
    resolve: Callable[[Extension], tuple[str, Path]],
    on_load: Callable[[object], None] = lambda _: None,
) -> None:
    loaded: dict[str, object] = {}

    def load_inline(*args: Any, **kwargs: Any) -> object:
        extension = Extension.from_call(*args, **kwargs)
        key = extension.model_dump_json()
        if key not in loaded:
            loaded[key] = load_library(extension, *resolve(extension))
            on_load(loaded[key])
        return loaded[key]

    def load(*args: Any, **kwargs: Any) -> object:
        return load_inline(**inline_arguments(*args, **kwargs))

    cpp_extension.load_inline, cpp_extension.load = load_inline, load


def pretend_gpu(arch: str, jit: Jit | None) -> None:
    """Answer the questions that choose compiler flags, in an import that has no device."""
    capability = divmod(int(arch.rstrip("af")), 10)
    torch.cuda.is_available = lambda: True
    torch.cuda.get_device_capability = lambda device=None: capability
    if jit:
        torch.cuda.current_device = lambda: 0
        jit.pretend(arch.rstrip("af"))


def needed_device(error: BaseException) -> bool:
    frames = traceback.extract_tb(error.__traceback__)
    in_device_code = any(part in frame.filename for frame in frames for part in _DEVICE_CODE)
    return in_device_code or bool(_NO_DEVICE.search(str(error)))


def explain(error: BaseException, jit: Jit | None = None) -> str:
    """An exception with the candidate's own frames and none of ours."""
    frames = [it for it in traceback.extract_tb(error.__traceback__) if _own_name(it.filename)]
    lines = [f"{_own_name(it.filename)}:{it.lineno} in {it.name}: {it.line}" for it in frames]
    main = [it.filename for it in frames if _own_name(it.filename) == FILENAME]
    source = linecache.getlines(main[0]) if main else []
    if jit and (line := jit.line_of(error, "".join(source))) and line <= len(source):
        lines.append(f"{FILENAME}:{line}: {source[line - 1].strip()}")
    words = jit.message if jit else str
    text = f"{type(error).__name__}: {words(error)}"
    if (cause := error.__cause__) is not None:
        text += f"\nCaused by {type(cause).__name__}: {words(cause)}"
    text = _PLACE.sub(rf"{FILENAME}:\1\2", _FOLDER.sub("", _COLOUR.sub("", text)))
    if len(text) > 3000:
        text = f"{text[:2000]}\n[…]\n{text[-1000:]}"
    return "\n".join([*lines[-6:], text])


def _own_name(path: str) -> str:
    """Empty unless it is the candidate, or one of the files of a solution."""
    inside = path.partition(f"/{SOLUTION_FOLDER}/")[2]
    return inside or (FILENAME if path.endswith(FILENAME) and path != __file__ else "")
