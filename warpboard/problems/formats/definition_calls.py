"""A SOL-ExecBench or FlashInfer-Bench definition at work: its inputs, its calls and its check."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from warpboard.problems.formats import definition_inputs
from warpboard.problems.formats.definition import blob_path
from warpboard.problems.modules import Modules

_FLASHINFER_TOLERANCE, _FLASHINFER_MOE_SHARE = 1e-2, 0.95
_SOL_TOLERANCE = {"max_atol": 1e-2, "max_rtol": 1e-2, "required_matched_ratio": 0.99}


def define(names: dict[str, Any]) -> None:
    """Give a file that holds `DEFINITION`, `REFERENCE` and `WORKLOADS` a problem's functions."""
    problem = _Definition(names)
    names.update(
        Model=problem.model_of(problem.reference.run, takes_outputs=False),
        get_init_inputs=list,
        get_inputs=problem.draw,
        model_of=problem.candidate,
        suite_check=problem.accepts,
        suite_contradiction=problem.contradiction,
        STRICT_TYPES=True,
    )


class _Definition:
    def __init__(self, names: Mapping[str, Any]) -> None:
        self.fields, self.workloads = names["DEFINITION"], list(names["WORKLOADS"].values())
        self.path, self.is_sol = names["__file__"], names["SUITE_FORMAT"] == "sol"
        self.reference = Modules(self.path, {"reference": names["REFERENCE"]}).imported("reference")

    def draw(self, **workload: Any) -> list[object]:
        given, custom = workload["inputs"], {}
        if any(each["type"] == "custom" for each in given.values()):
            scalars = {name: each["value"] for name, each in given.items() if "value" in each}
            make = getattr(self.reference, self.fields["custom_inputs_entrypoint"])
            custom = make(workload["axes"] | scalars, torch.get_default_device())

        def one(name: str, tensor: dict[str, Any]) -> object:
            shape = workload["shapes"]["inputs"][name]
            match given.get(name):
                case {"type": "scalar", "value": value}:
                    return value
                case {"type": "custom"} if name not in custom:
                    raise LookupError(f"{make.__name__} does not return the custom input {name}")
                case {"type": "custom"}:
                    return custom[name]
                case {"type": "safetensors", "path": path, "tensor_key": key}:
                    return self._stored(path, key, shape, tensor["dtype"])
            if self.fields.get("op_type") == "sampling" and name == "probs":
                return definition_inputs.probabilities(shape, _dtype(tensor))
            if not self.is_sol:
                return definition_inputs.drawn("", "", shape, _dtype(tensor))
            about = tensor.get("description", "")
            return definition_inputs.drawn(name, about, shape, _dtype(tensor))

        made = [one(name, tensor) for name, tensor in self.fields["inputs"].items()]
        return [it.to(it.dtype) if isinstance(it, Tensor) else it for it in made]  # so it is stated

    def _stored(self, path: str, key: str, shape: list[int] | None, dtype: str) -> object:
        from safetensors import SafetensorError, safe_open

        if not (file := blob_path(Path(self.path), path)):
            raise FileNotFoundError(f"the tensor file {path} is in no folder above {self.path}")
        try:
            with safe_open(file, "pt") as tensors:
                tensor = tensors.get_tensor(key)
        except SafetensorError as error:
            raise ValueError(f"cannot read {key} from {file}: {error}") from None
        if fault := _misfit(tensor, shape, dtype):
            raise ValueError(f"{key} in {file} {fault}")
        return tensor.item() if shape is None else tensor

    def candidate(self, run: Callable[..., Any], names: Mapping[str, Any]) -> type[nn.Module]:
        """`names` are those of the candidate's file."""
        return self.model_of(run, self._takes_outputs(run, names.get("DESTINATION_PASSING_STYLE")))

    def _takes_outputs(self, run: Callable[..., Any], stated: object) -> bool:
        """As the file states, or else whether it cannot be called with the inputs alone."""
        try:
            signature = inspect.signature(run, follow_wrapped=stated is None)
        except ValueError:  # a native function, whose docstring pybind11 begins with its signature
            returns_nothing = (run.__doc__ or "").partition("\n")[0].endswith("-> None")
            return returns_nothing if stated is None else bool(stated)
        inputs, outputs = self.fields["inputs"], self.fields["outputs"]
        for style in (False, True) if stated is None else (bool(stated),):
            with suppress(TypeError):
                signature.bind(*inputs, *(outputs if style else ()))
                return style
        given, written = f"({', '.join(inputs)})", f"({', '.join(outputs)})"
        if stated is None:
            raise TypeError(f"run must take {given}, and may take {written} after them")
        rest = f"take {written} after them" if stated else f"return {written}"
        raise TypeError(
            f"run must take {given} and {rest}, as destination_passing_style is {bool(stated)}"
        )

    def model_of(self, run: Callable[..., Any], takes_outputs: bool) -> type[nn.Module]:
        outputs = self.fields["outputs"]
        types = {name: _dtype(tensor) for name, tensor in outputs.items()}
        known: dict[tuple[object, ...], dict[str, list[int] | None]] = {}

        def into_outputs(inputs: Sequence[Any]) -> list[Tensor]:
            form = tuple(tuple(it.shape) if isinstance(it, Tensor) else it for it in inputs)
            shapes = known.get(form) or known.setdefault(form, self._output_shapes(form))
            device = _device_of(inputs)
            made = [torch.empty(shapes[n] or (), dtype=t, device=device) for n, t in types.items()]
            run(*inputs, *made)
            return made

        def typed(value: object, dtype: torch.dtype, inputs: Sequence[Any]) -> object:
            is_number = isinstance(value, int | float)
            return (
                torch.tensor(value, dtype=dtype, device=_device_of(inputs)) if is_number else value
            )

        class Model(nn.Module):
            def forward(self, *inputs: Any) -> Any:
                result = into_outputs(inputs) if takes_outputs else run(*inputs)
                if isinstance(result, dict) and result.keys() >= types.keys():
                    result = [result[name] for name in types]
                made = result if isinstance(result, tuple | list) else [result]
                if len(made) == len(types):
                    made = [typed(*it, inputs) for it in zip(made, types.values(), strict=True)]
                return made[0] if len(made) == 1 else tuple(made)

        return Model

    def _output_shapes(self, form: tuple[object, ...]) -> dict[str, list[int] | None]:
        """Those of the workload that agrees with most of these shapes and numbers."""

        def agreement(workload: dict[str, Any]) -> int:
            given = workload["inputs"]
            own = (
                given.get(name, {}).get("value", shape is not None and tuple(shape))
                for name, shape in workload["shapes"]["inputs"].items()
            )
            return sum(one == other for one, other in zip(own, form, strict=False))

        return dict(max(self.workloads, key=agreement)["shapes"]["outputs"])

    def contradiction(self, outputs: Sequence[Tensor], workload: Mapping[str, Any]) -> str | None:
        """How the reference's outputs differ from those that a kernel is told to give."""
        stated = self.fields["outputs"]
        if len(outputs) != len(stated):
            return f"the reference returns {len(outputs)}, where {len(stated)} are defined"
        for (name, tensor), got in zip(stated.items(), outputs, strict=True):
            if fault := _misfit(got, workload["shapes"]["outputs"][name], tensor["dtype"]):
                return f"the reference's {name} {fault}"
        return None

    def accepts(self, output: Any, expected: Any, *_: object, workload: dict[str, Any]) -> bool:
        """The suite's own check."""
        got, wanted = (it if isinstance(it, tuple) else (it,) for it in (output, expected))
        pairs = [(one.float(), other.float()) for one, other in zip(got, wanted, strict=True)]
        if self.is_sol:
            tolerance = _SOL_TOLERANCE | workload.get("tolerance", {})
            return all(_sol_accepts(*pair, tolerance) for pair in pairs)
        share = _FLASHINFER_MOE_SHARE if self.fields.get("op_type") == "moe" else 1.0
        return all(_flashinfer_accepts(*pair, share) for pair in pairs)


def _sol_accepts(got: Tensor, wanted: Tensor, tolerance: Mapping[str, Any]) -> bool:
    if tolerance.get("allow_negative_inf"):
        kept = ~((got == -math.inf) & (wanted == -math.inf))
        got, wanted = got[kept], wanted[kept]
    if not (got.isfinite().all() and wanted.isfinite().all()) or (wanted.any() and not got.any()):
        return False
    error = (got - wanted).abs()
    if (error > tolerance.get("max_error_cap", math.inf)).any():
        return False
    within = error <= tolerance["max_atol"] + tolerance["max_rtol"] * wanted.abs()
    return bool(int(within.sum()) >= tolerance["required_matched_ratio"] * within.numel())


def _flashinfer_accepts(got: Tensor, wanted: Tensor, share: float) -> bool:
    beyond = (got - wanted).abs() > _FLASHINFER_TOLERANCE * wanted.abs().clamp(min=1)
    return bool(got.isfinite().all()) and int(beyond.sum()) <= (1 - share) * beyond.numel()


def _misfit(tensor: Tensor, shape: list[int] | None, dtype: str) -> str | None:
    if (list(tensor.shape), tensor.dtype) == (shape or [], _dtype({"dtype": dtype})):
        return None
    return f"is {list(tensor.shape)} of {tensor.dtype}, where {shape or []} of {dtype} is defined"


def _device_of(inputs: Sequence[Any]) -> torch.device | None:
    return next((it.device for it in inputs if isinstance(it, Tensor)), None)


def _dtype(tensor: Mapping[str, Any]) -> torch.dtype:
    name = "float4_e2m1fn_x2" if tensor["dtype"] == "float4_e2m1" else tensor["dtype"]
    dtype: torch.dtype = getattr(torch, name)
    return dtype
