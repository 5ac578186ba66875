"""The ways to compile `cuda.cu` in two halves, fastest first, and when to believe a failure."""

import re
import sys
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from warpboard.evaluation.build import flags, instances, parts, recipes, stock, toolchain
from warpboard.evaluation.build.diagnostics import errors_in
from warpboard.evaluation.build.extension import CUDA_FILE, Extension
from warpboard.evaluation.build.flags import HostFlags
from warpboard.evaluation.build.ninja import Step
from warpboard.evaluation.build.parts import NATIVE, Header, Parts
from warpboard.evaluation.build.recipes import Ladder, Recipe, Trust
from warpboard.evaluation.build.sides import KERNEL_TYPES, torch_names
from warpboard.evaluation.build.split import Halves, split
from warpboard.evaluation.build.stock import quote
from warpboard.evaluation.build.tokens import Unsplittable, included, names_in, tokenize

# The optional parts of device.h, and the names in the device half that call for each.
SECTIONS = {
    "DRIVER": re.compile(r"CU[a-z_]\w*|CUDA_VERSION|cuuint\w+"),
    "HALF": re.compile(r"(__|nv_)?half\d?|__half\w+|__\w+2half\w*|__h[a-z0-9]+(_\w+)?"),
    "BFLOAT": re.compile(r"\w*bfloat16\w*"),
    "FP8": re.compile(r"__nv_\w*fp8\w*"),
    "ALGORITHM": re.compile(r"std::(min|max|swap|clamp|array|pair|forward|move|\w+_sequence)"),
    "LIBRARY": re.compile(r"std::(vector|string|tuple|optional|function|complex|mutex|\w*map)"),
    "MACROS": re.compile(r"C10_\w+|CUDA_KERNEL_ASSERT\w*"),
    "SCALARS": re.compile(r"Half|BFloat16"),
    "ACCESSORS": re.compile(r"\w*TensorAccessor\w*|\w+PtrTraits"),
}
_DISPATCHES_SCALARS = re.compile(r"\bAT_DISPATCH\w*(HALF|_AND\d?\b|REDUCED)|::(Half|BFloat16)\b")
# Mistakes on which g++ and nvcc agree. On others nvcc can be the more lenient.
_PLAIN_MISTAKE = re.compile(
    r"was not declared|has not been declared|is not a member of|has no member named|^expected "
    r"|does not name a type|too (few|many) arguments|cannot convert|invalid conversion from"
    r"|redeclaration of|conflicting declaration|redefinition of|No such file|^stray "
)
# Only under nvcc does torch convert to CUDA's half types, or bring in these libraries.
_BETTER_UNDER_NVCC = re.compile(r"half|bfloat16|fp8|\b(thrust|cub)\b|(?<!::)\bcuda::|'cuda'")
_UNDEFINED = re.compile(r'identifier "(\w+)" is undefined')


class _Job(NamedTuple):
    extension: Extension
    arch: str
    given: HostFlags
    halves: Halves
    binding: Path


def cuda_ladder(extension: Extension, arch: str, store: Parts) -> Ladder:
    given = flags.of_cuda(extension.extra_cuda_cflags)
    try:
        halves = split(extension.text(CUDA_FILE))
        tokens = tokenize(halves.host)
    except Unsplittable:
        return "doubtful"
    needs = (parts.binding(), parts.names(), parts.nvcc_names())
    if given is None or not (found := store.get(parts.header("host", given.code), *needs)):
        return "doubtful"
    header, binding, names, nvcc_names = found
    known = parts.vocabulary(names)
    if given.macro_names() & known.words:
        return "doubtful"
    job = _Job(extension, arch, given, halves, binding)
    headers = {included(token) for token in tokens if token.text == "#include"}
    has_real = bool(headers & {"torch/extension.h", "torch/torch.h"})
    failures = {"host.o": ""}
    sections = _sections(halves)
    recipe = _recipe(job, "host", header, sections)
    if not has_real or not (
        recipes.wants_real_header(tokens) or recipes.needs_real_names(tokens, given, known)
    ):
        failures = yield recipe
    kind: Header = "host"
    if has_real and "host.o" in failures:
        if not (full := store.get(parts.header("full", given.code))):
            return "doubtful"
        kind, header = "full", full[0]
        failures = yield _recipe(job, kind, header, sections)
    if "device.o" in failures and _headers_may_help(failures["device.o"], known.words):
        failures = yield _recipe(job, kind, header, SECTIONS)
    builtins = parts.read_names(nvcc_names / "words") - known.words
    return _trust(job, failures, builtins)


def _sections(halves: Halves) -> list[str]:
    names = names_in(tokenize(halves.device)) | set(re.findall(r"std::\w+", halves.device))
    if halves.templates and _DISPATCHES_SCALARS.search(halves.host):
        names.add("Half")
    return [name for name, pattern in SECTIONS.items() if any(map(pattern.fullmatch, names))]


def _recipe(job: _Job, kind: Header, header: Path, sections: Collection[str]) -> Recipe:
    extension, halves = job.extension, job.halves
    start = f'#line 1 "{CUDA_FILE}"\n'
    host = f'#include "{NATIVE / "cuda" / "launch.h"}"\n{start}{halves.host}\n'
    device = f'#include "{NATIVE / "cuda" / "device.h"}"\n{start}{halves.device}\n'
    nvcc = [stock.nvcc(extension, job.arch, extension.extra_cuda_cflags), "-lineinfo"]
    nvcc += [*(f"-DWARPBOARD_{section}" for section in sections), *_visible_kernels()]
    compile_device = Step("device.o", f"{' '.join(nvcc)} -c device.cu -o device.o")
    steps = [recipes.over_header(extension, kind, header, job.given, "host.cpp", "host.o")]
    if halves.templates:
        device += '#line 1 "instances"\n#include "instances.h"\n'
        steps += _instantiating(compile_device, halves.templates)
    else:
        steps.append(compile_device)
    return Recipe(
        "split" if kind == "host" else "header",
        tuple(steps),
        ("device.o", "host.o"),
        files=(("host.cpp", host), ("device.cu", device)),
        reads=(header,),
        binding=job.binding if kind == "host" else None,
    )


def _instantiating(compile_device: Step, kernels: Collection[str]) -> list[Step]:
    script = f"{quote(sys.executable)} -I -S {quote(instances.__file__)}"
    names = " ".join(sorted(kernels))
    write = f"nm -C host.o | {script} write {names} > instances.h"
    check = f"(nm -C host.o; echo; nm -C device.o) | {script} check {names}"
    return [
        Step("instances.h", write, ("host.o",)),
        Step("device.o", f"{compile_device.command} && {check}", ("instances.h",)),
    ]


def _visible_kernels() -> list[str]:
    """From CUDA 13 on, a template kernel is private to its object unless these say otherwise."""
    options = ("-static-global-template-stub", "-device-entity-has-hidden-visibility")
    return [f"{o}=false" for o in options if toolchain.understands(toolchain.nvcc(), o)]


def _headers_may_help(output: str, words: frozenset[str]) -> bool:
    said = next((error.text for error in errors_in(output)), "")
    if undefined := _UNDEFINED.match(said):
        return undefined[1] in words or undefined[1].startswith(("__", "CU", "h"))
    return not re.match(r'"#" not expected|unrecognized token|calling a __host__ function', said)


def _trust(job: _Job, failures: dict[str, str], builtins: frozenset[str]) -> Trust:
    """A failure is likely real if its first error owes nothing to what the half lacks."""
    for step, output in failures.items():
        errors = errors_in(output)
        line = job.extension.locate(*errors[0].place) if errors and errors[0].place else None
        if not line:
            return "doubtful"
        said = " ".join([errors[0].text, *errors[0].notes[:1]])
        if step == "host.o" and not _host_is_wrong(job.halves, said, line[2], builtins):
            return "doubtful"
        if step != "host.o" and not _device_is_wrong(job.halves, said):
            return "doubtful"
    return "likely"


def _host_is_wrong(halves: Halves, said: str, line: str, builtins: frozenset[str]) -> bool:
    quoted = set(re.findall(r"\w+", " ".join(re.findall(r"'([^']*)'", said))))
    return bool(
        _PLAIN_MISTAKE.search(said)
        and not _BETTER_UNDER_NVCC.search(f"{said} {line}")
        and not quoted & builtins
        and not (quoted | set(re.findall(r"\w+", line))) & halves.device_only
    )


def _device_is_wrong(halves: Halves, said: str) -> bool:
    tokens = tokenize(halves.device)
    undefined = _UNDEFINED.match(said)
    return (
        all(map(KERNEL_TYPES.fullmatch, torch_names(tokens)))
        and not re.search(r"\b(std|thrust|cuda|c10|at|torch|TORCH_\w+|AT_\w+)\b", said)
        and not (
            undefined and (undefined[1] in halves.host_only or undefined[1].startswith("__nv"))
        )
    )
