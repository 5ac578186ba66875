"""`popcorn_pri`: the sizes and inputs that PopcornBench's problems expect to find as a global.

Sizes and degrees come from Python's generator, which follows the shape seed.
"""

import random
from itertools import accumulate

import torch
from torch import Tensor

_MODE_SHARES = {"large_band": 0.6, "awkward": 0.3, "wide": 0.1}
_DEGREE_SPREAD = 8
# Sizes that a model's weights or structure depend on.
_FIXED = {
    *("num_heads", "n_heads", "heads", "num_q_heads", "num_kv_heads", "kv_heads", "head_dim"),
    *("feat_dim", "hidden_dim", "model_dim", "cross_attn_dim", "pair_dim", "channels", "C", "D"),
    *("kernel_size", "stride", "padding", "dilation", "groups", "d_conv", "d_state", "expand"),
    *("num_experts", "experts_per_token", "topk", "k", "rank", "avg_degree"),
    *("num_layers", "num_blocks"),
}


def jitter_int(
    default: int,
    *,
    min_ratio: float = 0.85,
    max_ratio: float = 1.15,
    minimum: int = 1,
    align: int = 1,
) -> int:
    low = max(minimum, round(default * min_ratio))
    drawn = random.randint(low, max(low, round(default * max_ratio)))
    return max(align, drawn - drawn % align)


def sample_input_mode() -> str:
    return random.choices(list(_MODE_SHARES), list(_MODE_SHARES.values()))[0]


def trial_dim(
    center: int, name: str = "", *, mode: str | None = None, minimum: int = 1, align: int = 1
) -> int:
    if name in _FIXED:
        return center
    mode = mode or sample_input_mode()
    if mode == "awkward":
        odd = max(minimum, center + 1) | 1
        return odd + -odd % align
    band = 0.2 if mode == "wide" else 0.1
    return jitter_int(center, min_ratio=1 - band, max_ratio=1 + band, minimum=minimum, align=align)


def make_csr_graph(
    nodes: int, degree: int, features: int, *, mode: str | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    row_ptr, col_idx = _graph(nodes, degree, mode)
    return row_ptr, col_idx, torch.randn(len(row_ptr) - 1, _size(features, "feat_dim", mode, 8))


def make_csr_graph_with_edge_weights(
    nodes: int, degree: int, features: int, *, mode: str | None = None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    row_ptr, col_idx, feat = make_csr_graph(nodes, degree, features, mode=mode)
    return row_ptr, col_idx, torch.randn(len(col_idx)), feat


make_csr_fused_attention_value_graph = make_csr_graph_with_edge_weights


def make_csr_degree_normalized_graph(
    nodes: int, degree: int, features: int, *, mode: str | None = None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    row_ptr, col_idx, feat = make_csr_graph(nodes, degree, features, mode=mode)
    degrees = torch.ones(len(feat)).index_add_(0, col_idx, torch.ones(len(col_idx)))
    return row_ptr, col_idx, feat, degrees


def make_csr_multihead_spmm_graph(
    nodes: int, degree: int, heads: int, head_dim: int, *, mode: str | None = None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    row_ptr, col_idx = _graph(nodes, degree, mode)
    heads, head_dim = _near(heads, (4, 8, 16), 8), _near(head_dim, (16, 32, 64), 32)
    weight = torch.randn(len(col_idx), heads)
    return row_ptr, col_idx, weight, torch.randn(len(row_ptr) - 1, heads, head_dim)


def make_csr_scalar_edge_scores(
    nodes: int, degree: int, *, mode: str | None = None
) -> tuple[Tensor, Tensor]:
    row_ptr, col_idx = _graph(nodes, degree, mode)
    return row_ptr, torch.randn(len(col_idx))


def make_csr_multihead_edge_scores(
    nodes: int, degree: int, heads: int, *, mode: str | None = None
) -> tuple[Tensor, Tensor]:
    row_ptr, col_idx = _graph(nodes, degree, mode)
    return row_ptr, torch.randn(len(col_idx), _size(heads, "num_heads", mode))


def moe_dispatch_inputs(
    tokens: int, hidden: int, experts: int, *, mode: str | None = None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    tokens, hidden = _size(tokens, "num_tokens", mode, 64), _size(hidden, "hidden_dim", mode, 16)
    experts = max(2, _size(experts, "num_experts", mode))
    expert_idx = torch.randint(experts, (tokens,))
    chosen = expert_idx[:, None] == torch.arange(experts)
    slot_idx = chosen.cumsum(0).gather(1, expert_idx[:, None]).flatten() - 1
    offsets = torch.nn.functional.pad(chosen.sum(0).cumsum(0), (1, 0))
    return torch.randn(tokens, hidden), expert_idx.int(), slot_idx.int(), offsets.int()


def moe_combine_inputs(
    tokens: int, hidden: int, fanout: int, *, mode: str | None = None
) -> tuple[Tensor, Tensor, Tensor, int]:
    tokens, hidden = _size(tokens, "num_tokens", mode, 64), _size(hidden, "hidden_dim", mode, 16)
    token_idx = torch.randint(tokens, (tokens * fanout,), dtype=torch.int32)
    gates = torch.randn(tokens, fanout).softmax(-1).flatten()
    return torch.randn(tokens * fanout, hidden), token_idx, gates, tokens


def _size(center: int, name: str, mode: str | None, align: int = 1) -> int:
    if mode is None:
        return jitter_int(center, align=align)
    return trial_dim(center, name, mode=mode, align=align)


def _near(center: int, choices: tuple[int, ...], reach: int) -> int:
    return random.choice([size for size in choices if abs(size - center) <= reach] or [center])


def _graph(nodes: int, degree: int, mode: str | None) -> tuple[Tensor, Tensor]:
    nodes = _size(nodes, "num_nodes", mode)
    possible = range(max(1, degree - _DEGREE_SPREAD), degree + _DEGREE_SPREAD + 1)
    row_ptr = [0, *accumulate(random.choices(possible, k=nodes))]
    col_idx = torch.randint(nodes, (row_ptr[-1],), dtype=torch.int32)
    return torch.tensor(row_ptr, dtype=torch.int32), col_idx
