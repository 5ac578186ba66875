"""A SOL-ExecBench or FlashInfer-Bench solution file, as one Python file that defines `run`."""

import os
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal

from warpboard.errors import UsageError
from warpboard.problems import text
from warpboard.problems.formats import documents
from warpboard.problems.formats.documents import Document
from warpboard.problems.records import ProblemError

SOLUTION_FOLDER = "warpboard_solution"
"""Where a solution of several files is unpacked, beside the candidate."""

# The backend for each language of the two suites. Plain Python suits any, and FlashInfer-Bench's
# `cpp` is host code that is handed a GPU's tensors, so it is not for the backend of that name.
_BACKENDS = {
    **dict.fromkeys(("cuda", "cuda_cpp", "cutlass", "cudnn", "cublas"), "cuda"),
    "triton": "triton",
    "cute_dsl": "cute",
    "tilelang": "tilelang",
    **dict.fromkeys(("python", "pytorch", "cudnn_frontend", "cpp"), None),
}
_ENTRY_POINT = re.compile(r"([^:]+)::([A-Za-z_]\w*)")
_COMPILED = (".cu", ".cpp", ".cc", ".cxx", ".c")
# The suites link these by default. Here only a solution that calls one does.
_LIBRARIES = {"-lcuda": re.compile(r"\bcu[A-Z]\w+\s*\("), "-lcublas": re.compile(r"\bcublas[A-Z]")}

_FILES = """\
from pathlib import Path

FILES = {files}
FOLDER = Path(__file__).with_name("{folder}")
for name, content in FILES.items():
    (FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
    (FOLDER / name).write_text(content, encoding="utf-8")
"""
_PYTHON = """
import importlib
import sys

sys.path[:0] = [str(FOLDER.parent), str(FOLDER)]
run = importlib.import_module({module!r}).{function}
"""
_NATIVE = """
from torch.utils.cpp_extension import load

sources = [str(FOLDER / name) for name in {sources}]
flags = {flags}
"""
_TORCH = """\
run = load("solution", sources, extra_include_paths=[str(FOLDER)], **flags).{function}
"""
_TVM_FFI = """
import tvm_ffi

package = Path(tvm_ffi.__file__).parent  # its `libinfo` follows links, out of the compilers' sight
headers = [str(it) for it in (FOLDER, package / "include", package / "3rdparty/dlpack/include")]
flags["extra_ldflags"] += [f"-L{{package / 'lib'}}", "-ltvm_ffi"]
library = load("solution", sources, extra_include_paths=headers, is_python_module=False, **flags)
module = tvm_ffi.load_module(library)
run = module.{function}
"""
_BINDING = '\nPYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {{ m.def("{0}", &{0}); }}\n'


class _Options(Document):
    """SOL-ExecBench's defaults, which it applies only to a solution that has some options."""

    cflags: list[str] = []
    cuda_cflags: list[str] = ["-O3", "--use_fast_math"]
    ld_flags: list[str] = []


class _Spec(Document):
    language: str | None = None
    """As FlashInfer-Bench has it."""
    languages: list[str] = []
    """As SOL-ExecBench has it."""
    entry_point: str
    destination_passing_style: bool = True
    binding: Literal["torch", "tvm-ffi"] | None = None
    compile_options: _Options | None = None


class _Source(Document):
    path: str
    content: str | None = None
    """Where it is left out, the file lies beside the solution."""


class _Solution(Document):
    spec: _Spec
    sources: list[_Source]


@dataclass(frozen=True)
class Solution:
    code: str
    backend: str | None


def is_solution(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def read_solution(path: Path) -> Solution:
    try:
        data = documents.from_json(documents.read_text(path), path)
        solution = documents.validated(_Solution, data, path)
        files = {_name(path, each): _content(path, each) for each in solution.sources}
        return _translate(path, solution.spec, files)
    except ProblemError as error:
        raise UsageError(str(error)) from None


def _name(path: Path, source: _Source) -> str:
    name = PurePosixPath(source.path)
    if name.is_absolute() or ".." in name.parts or not name.parts:
        raise ProblemError(f"{path}: sources: {source.path!r} is not a path inside the solution")
    return str(name)


def _content(path: Path, source: _Source) -> str:
    file = path.parent / _name(path, source)
    if not source.content and os.path.exists(file):  # noqa: PTH110 - pathlib's can raise
        return documents.read_text(file)
    if source.content is None:
        raise ProblemError(f"{path}: sources: {source.path} has no content, and is not beside it")
    return source.content


def _translate(path: Path, spec: _Spec, files: dict[str, str]) -> Solution:
    languages = [it.lower() for it in filter(None, (spec.language, *spec.languages))]
    if unknown := [it for it in languages if it not in _BACKENDS]:
        raise ProblemError(f"{path}: spec.languages: warpboard has no backend for {unknown[0]}")
    place = f"{path}: spec.entry_point"
    if not (entry := _ENTRY_POINT.fullmatch(spec.entry_point)):
        raise ProblemError(f"{place}: write it as FILE::FUNCTION, not {spec.entry_point!r:.80}")
    file, function = str(PurePosixPath(entry[1])), entry[2]
    if file not in files:
        raise ProblemError(f"{place}: {file} is not among the sources")
    if not file.endswith(".py"):
        code = _native(spec, files, file, function)
    elif documents.lacks(files[file], function):
        raise ProblemError(f"{place}: {file} defines no `{function}`")
    else:
        code = _python(files, file, function)
    code += f"DESTINATION_PASSING_STYLE = {spec.destination_passing_style}\n"
    return Solution(code, next(filter(None, map(_BACKENDS.get, languages)), None))


def _python(files: dict[str, str], file: str, function: str) -> str:
    """A single file stays as it is, so that messages give its own lines.

    That cannot be if it has another name that the judge would take for its entry point.
    """
    rivals = {"run"} - {function} | {"ModelNew"}
    if len(files) == 1 and rivals.isdisjoint(documents.names_in(files[file])):
        return f"{files[file]}\n\n" + (f"run = {function}\n" if function != "run" else "")
    module = ".".join((SOLUTION_FOLDER, *PurePosixPath(file).with_suffix("").parts))
    return _unpacking(files) + _PYTHON.format(module=module, function=function)


def _native(spec: _Spec, files: dict[str, str], file: str, function: str) -> str:
    everything = "".join(files.values())
    by_tvm = spec.binding == "tvm-ffi" or (spec.binding is None and "TVM_FFI" in everything)
    if not by_tvm and "PYBIND11_MODULE" not in everything:
        files = files | {file: files[file] + _BINDING.format(function)}
    options = spec.compile_options or _Options(cuda_cflags=["-O3"])
    called = [flag for flag, calls in _LIBRARIES.items() if calls.search(everything)]
    flags = {
        "extra_cflags": ["-O3", *options.cflags],
        "extra_cuda_cflags": options.cuda_cflags,
        "extra_ldflags": options.ld_flags + [it for it in called if it not in options.ld_flags],
    }
    sources = [name for name in files if name.endswith(_COMPILED)]
    template = _NATIVE + (_TVM_FFI if by_tvm else _TORCH)
    return _unpacking(files) + template.format(sources=sources, flags=flags, function=function)


def _unpacking(files: dict[str, str]) -> str:
    return _FILES.format(files=text.literal(files), folder=SOLUTION_FOLDER)
