"""What kinds of operator a reference uses, which decides the variations that it gets."""

import functools
import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

from warpboard.evaluation.judge.correctness.open_choices import ALLOCATING
from warpboard.evaluation.judge.correctness.sums import terms_of
from warpboard.evaluation.judge.correctness.ties import FIRST_WINS, gives_positions
from warpboard.evaluation.tensors.nested import address
from warpboard.evaluation.tensors.precision import computable
from warpboard.problems.sampling import thinned
from warpboard.problems.variations import Trait

_RANKING = {"topk", "sort", "argsort", "kthvalue", "median", "msort", "quantile"}
_EXPONENTIATING = {"softmax", "log_softmax", "logsumexp", "logcumsumexp", "cross_entropy"}
# Their textbook formulas divide by an `exp`, or take its logarithm.
_SATURATING = {
    *("softplus", "log_sigmoid", "logaddexp", "binary_cross_entropy_with_logits"),
    *("sigmoid", "silu", "tanh", "mish", "gelu"),
}
_NORMALISING = {
    *("layer_norm", "group_norm", "instance_norm", "rms_norm", "normalize", "cosine_similarity"),
    *("norm", "linalg_norm", "linalg_vector_norm", "rsqrt", "sqrt"),
    *("var", "std", "var_mean", "std_mean"),
}
_SUMMING = {"sum", "mean", "nansum", "nanmean", "kl_div", "dist", "adaptive_avg_pool2d"}
# Scores that spread further would, when scaled up, get through the -1e6 with which kernels mask.
_NARROW, _MASKED = 2, -1e8
_UNMASKED = _EXPONENTIATING - {"softmax"}
_MAXIMA = {"max", "amax"}
_BY_SEGMENT = {"segment_reduce", "scatter_reduce", "index_reduce"}
_OPERATORS: dict[Trait, set[str]] = {
    "ranks": _RANKING,
    "selects": _RANKING | FIRST_WINS | {"amax", "amin", "aminmax"},
    "exponentiates": _EXPONENTIATING,
    "normalises": _NORMALISING,
    "sums": _SUMMING | _EXPONENTIATING | _NORMALISING - {"rsqrt", "sqrt"},
    "allocates": ALLOCATING,
}


class Survey(TorchFunctionMode):
    def __init__(self, inputs: Iterable[Tensor] = ()) -> None:
        super().__init__()
        self.operators = 0
        self.traits: set[Trait] = set()
        self.longest_sum = 1
        """The most terms in one sum, which the shapes of inputs and outputs may not show."""
        self._took_maximum = False
        self._inputs = {address(tensor): tensor for tensor in inputs}

    @functools.cached_property
    def _bounded(self) -> bool:
        """Whether no float input leaves [-1, 1], as with `torch.rand`."""
        floats = [it for it in self._inputs.values() if it.is_floating_point() and it.numel()]
        ends = [computable(it).aminmax() for it in floats]
        return all(low >= -1 and high <= 1 for low, high in ends)

    def __torch_function__(
        self, func: Any, types: object, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        name, result = getattr(func, "__name__", "").strip("_"), func(*args, **kwargs)
        self.operators += 1
        if name in ("max", "min") and len(args) > 1 and isinstance(args[1], Tensor):
            return result  # elementwise
        traits = {trait for trait, names in _OPERATORS.items() if name in names}
        if name.endswith("_loss") or "cross_entropy" in name:
            traits.add("sums")
        ordered = name in FIRST_WINS or (name in _RANKING and kwargs.get("stable"))
        if ordered and args and gives_positions(name, result) and address(args[0]) in self._inputs:
            traits = traits - {"ranks"} | {"first_wins"}  # equal keys leave one right answer
        if name in ("exp", "exp2") and self._took_maximum:  # a softmax that is spelt out
            traits.add("exponentiates")
        if name in _UNMASKED:
            traits.add("weighs")
        elif (attends := name == "scaled_dot_product_attention") or "exponentiates" in traits:
            with suppress(RuntimeError, IndexError):  # sparse, under `vmap`, or given by keyword
                spread = _attention_spread(*args, **kwargs) if attends else _spread(args[0])
                traits.add("weighs" if spread <= _NARROW else "spreads")
        if name in _SATURATING and self._bounded:
            traits.add("saturates")
        words = {each for each in (*args, *kwargs.values()) if isinstance(each, str)}
        self._took_maximum |= bool(_MAXIMA & (words if name in _BY_SEGMENT else {name}))
        self.traits |= traits
        if "sums" in traits:
            self.longest_sum = max(self.longest_sum, terms_of(name, args, result))
        return result


def _spread(scores: Tensor) -> float:
    """Their standard deviation, without the values that mask for good."""
    values = thinned(scores).double()
    values = values[values > _MASKED]
    return float(values.std()) if len(values) > 1 else 0


def _attention_spread(
    query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None = None, *_: Any, **more: Any
) -> float:
    """That of the scores inside `scaled_dot_product_attention`."""
    sizes = (float(thinned(it).double().square().mean().sqrt()) for it in (query, key))
    root = math.sqrt(query.size(-1))
    products = math.prod(sizes) * root * (more.get("scale") or 1 / root)
    return max(products, 0 if attn_mask is None else _spread(attn_mask))
