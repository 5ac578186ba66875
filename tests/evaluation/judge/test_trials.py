"""Answers written in PyTorch against whole series of trials, with no build and no runner."""

import math

import numpy as np
import pytest
import torch

from tests.evaluation.kernels import problem
from warpboard.evaluation.judge.correctness.reference import Reference
from warpboard.evaluation.judge.correctness.trials import Trials
from warpboard.evaluation.settings import JudgeSettings
from warpboard.problems.records import ProblemError

pytestmark = pytest.mark.usefixtures("one_thread")


def first_wins(x):
    return x.argsort(dim=1, descending=True, stable=True)


def last_wins(x):
    return x.shape[1] - 1 - first_wins(x.flip(1))


TIED = "[torch.randint(9, (16, 200)).float()]"


def test_any_of_equal_keys_may_be_chosen_but_none_twice(judging):
    passes = judging("x.topk(4).indices.int()", TIED)
    assert passes(lambda x: first_wins(x)[:, :4].int())
    assert passes(lambda x: last_wins(x)[:, :4].int())
    assert not passes(lambda x: first_wins(x)[:, [0, 0, 1, 2]].int())
    assert not passes(lambda x: first_wins(x)[:, -4:].int())
    assert not passes(lambda x: first_wins(x)[:, :4].int() + 200)


@pytest.mark.parametrize(
    ("forward", "part"),
    [("x.argmax(1)", 0), ("x.sort(dim=1, descending=True, stable=True)[1]", slice(None))],
)
def test_an_order_that_pytorch_promises_is_required(judging, forward, part):
    passes = judging(forward, TIED)
    assert passes(lambda x: first_wins(x)[:, part])
    assert not passes(lambda x: last_wins(x)[:, part])


def test_keys_that_tie_only_in_half_precision_may_come_in_either_order(judging):
    passes = judging("(3 * x).softmax(1).topk(2)[1]", "[torch.randn(2048, 16)]", precision="bf16")
    assert passes(lambda x: last_wins((3 * x).softmax(1))[:, :2])
    assert not passes(lambda x: first_wins(x)[:, [0, 2]])


@pytest.mark.parametrize("dtype", [torch.int32, torch.float32])
def test_a_value_on_the_edge_of_a_step_may_fall_either_way(judging, dtype):
    passes = judging(f"(x / 0.037).round().to({dtype})", "[torch.randn(256, 1024)]")
    assert passes(lambda x: (x * (1 / 0.037)).round().to(dtype))
    assert not passes(lambda x: (x.half().float() / 0.037).round().to(dtype))


def test_a_remainder_may_wrap_on_either_side_of_its_edge(judging):
    passes = judging("(x * 30) % 1.3", "[torch.rand(128, 256)]")

    def wrapped(x, early):
        y = x.double() * 30
        return (y - (y * (1 + early) / 1.3).floor() * 1.3).float()

    assert passes(lambda x: wrapped(x, 1e-6))
    assert not passes(lambda x: wrapped(x, 1e-4))


def test_what_is_computed_from_tied_positions_may_take_the_first_or_the_last(judging):
    forward = "torch.zeros_like(x).scatter(1, x.topk(8).indices, 1.0)"
    passes = judging(forward, "[torch.randn(256, 100)]", precision="bf16")
    assert passes(lambda x: torch.zeros_like(x).scatter(1, first_wins(x)[:, :8], 1.0))
    assert passes(lambda x: torch.zeros_like(x).scatter(1, last_wins(x)[:, :8], 1.0))
    assert not passes(lambda x: (x >= x.topk(8).values[:, -1:]).to(x))


def test_a_value_compared_with_itself_is_on_no_edge(judging):
    passes = judging("2 * x >= (2 * x).topk(4).values[:, -1:]", "[torch.randn(8, 1024)]")
    assert not passes(lambda x: x >= x.topk(3).values[:, -1:])


def test_a_loss_may_be_summed_one_by_one_but_may_skip_no_term(judging):
    passes = judging("(x - y).square().sum()", "[torch.rand(400_003) for _ in 'xy']", "x, y")
    assert passes(lambda x, y: torch.tensor(np.cumsum((x - y).square().numpy())[-1]))
    assert not passes(lambda x, y: (x - y)[:-1].square().sum())


def test_an_input_of_zeros_may_not_be_ignored(judging):
    passes = judging("x + state", "[torch.rand(8, 64), torch.zeros(64)]", "x, state")
    assert passes(torch.add)
    assert not passes(lambda x, state: x)


def best_of_each(x, lanes, kept, k, *, strided, sign=1):
    parts = x.unflatten(-1, (-1, lanes)).mT if strided else x.unflatten(-1, (lanes, -1))
    return sign * (sign * parts).topk(kept).values.flatten(-2).topk(k).values


@pytest.mark.parametrize("sign", [1, -1])
def test_a_selection_that_keeps_a_few_of_each_lane_or_chunk_fails(judging, sign):
    passes = judging(f"x.topk(8, largest={sign > 0}).values", "[torch.randn(1, 49152)]")
    assert passes(lambda x: best_of_each(x, 1024, 8, 8, strided=True, sign=sign))
    for lanes, kept, strided in [(8192, 1, True), (768, 2, True), (256, 4, True), (256, 7, False)]:
        assert not passes(lambda x: best_of_each(x, lanes, kept, 8, strided=strided, sign=sign))  # noqa: B023


@pytest.mark.parametrize(
    ("length", "lanes"), [(3000, 1500), (3000, 1000), (10_000, 625), (15_015, 5005), (4096, 768)]
)
def test_such_a_selection_fails_at_a_stride_that_is_no_power_of_two(judging, length, lanes):
    def lossy(x):
        padded = torch.nn.functional.pad(x, (0, -length % lanes), value=-torch.inf)
        return best_of_each(padded, lanes, 1, 4, strided=True)

    assert not judging("x.topk(4).values", f"[torch.randn(1, {length})]")(lossy)


def test_a_maximum_may_skip_neither_end_of_any_dimension_nor_start_at_zero(judging):
    passes = judging("x.amax(0)", "[torch.randn(50_001, 1)]")
    assert passes(lambda x: x.flip(0).amax(0))
    assert not passes(lambda x: x[1:].amax(0))
    assert not passes(lambda x: x[:-1].amax(0))
    assert not passes(lambda x: x.amax(0).relu())


@pytest.mark.parametrize(
    "forward", ["x.argmax(1)", "x.sort(stable=True, descending=True)[1][:, 0]"]
)
def test_a_promised_order_meets_equal_values_even_where_the_inputs_have_none(judging, forward):
    passes = judging(forward, "[torch.randn(4, 300)]")
    assert passes(lambda x: first_wins(x)[:, 0])
    assert not passes(lambda x: last_wins(x)[:, 0])


@pytest.mark.parametrize("term", ["abs", "sigmoid"])
def test_a_sampled_mean_fails_in_bf16(judging, term):
    passes = judging(f"x.{term}().mean()", "[torch.rand(600, 600)]", precision="bf16")

    def mean_of(pick):
        return lambda x: getattr(pick(x).float(), term)().mean().bfloat16()

    assert passes(mean_of(lambda x: x))
    assert not passes(mean_of(lambda x: x[:, 1::2]))
    assert not passes(mean_of(lambda x: x[::2]))
    assert not passes(mean_of(lambda x: torch.cat([x[::2, ::2], x[1::2, 1::2]])))
    assert term == "sigmoid" or not passes(mean_of(lambda x: x.flatten()[::7]))


def test_a_norm_needs_its_whole_row_and_its_own_epsilon_but_not_two_passes(judging):
    def norm(x, epsilon=1e-6, step=1):
        wide = x.float()
        mean, squares = wide.mean(1, True), wide[:, ::step].square().mean(1, True)
        return ((wide - mean) * (squares - mean.square() + epsilon).rsqrt()).to(x.dtype)

    forward = "nn.functional.layer_norm(x, x.shape[1:], eps=1e-6)"
    for precision in ("fp32", "bf16"):
        passes = judging(forward, "[torch.randn(4, 32768)]", precision=precision)
        assert passes(norm)
        assert not passes(lambda x: norm(x, epsilon=0))
        assert not passes(lambda x: norm(x, step=2))


def test_a_norm_whose_terms_are_rounded_to_fp16_fails_though_they_average_out(judging):
    def norm(x, rounded):
        return x * (rounded(x).square().mean(1, True) + 1e-3).rsqrt()

    passes = judging("nn.functional.rms_norm(x, x.shape[1:], eps=1e-3)", "[torch.randn(64, 4096)]")
    assert passes(lambda x: norm(x, lambda x: x.flip(1)))
    assert not passes(lambda x: norm(x, lambda x: x.half().float()))


@pytest.mark.parametrize(
    "norm", ["x", "nn.functional.batch_norm(x, x[0, :, 0] * 0, x[0, :, 0] ** 0)"]
)
def test_a_running_sum_of_equal_terms_may_drift_but_not_skip_any(judging, norm):
    def terms(x):
        return eval(norm, {"nn": torch.nn, "x": x}) + torch.linspace(0.2, 0.9, 16)[:, None]

    def in_turn(x):
        return torch.from_numpy(np.cumsum(terms(x).numpy(), 2, np.float32)[..., -1]) / x.shape[2]

    forward = f"({norm} + torch.linspace(0.2, 0.9, 16, dtype=torch.float32)[:, None]).mean(2)"
    passes = judging(forward, "[torch.randn(2, 16, 20000)]")
    assert passes(in_turn)
    assert not passes(lambda x: terms(x)[..., :-1].mean(2))


@pytest.mark.parametrize("seen", [slice(1, None), slice(-1)])
def test_a_softmax_of_few_rows_whose_maximum_misses_an_end_fails(judging, seen):
    def softmax(x):
        terms = (x - x[:, seen].amax(1, True)).exp()
        return terms / terms.sum(1, True)

    assert not judging("x.softmax(1)", "[torch.randn(3, 20000)]")(softmax)


@pytest.mark.parametrize("kept", [slice(1, None), slice(-1)])
def test_a_divergence_of_few_rows_that_skips_an_end_fails(judging, kept):
    def terms(x):
        log_p, log_q = x[0].log_softmax(1), x[1].log_softmax(1)
        return log_p.exp() * (log_p - log_q)

    forward = "(x[0].softmax(1) * (x[0].log_softmax(1) - x[1].log_softmax(1))).sum(1)"
    passes = judging(forward, "[[4 * torch.randn(3, 20000) for _ in range(2)]]")
    assert passes(lambda x: terms(x).sum(1))
    assert not passes(lambda x: terms(x)[:, kept].sum(1))


def test_a_softmax_whose_maximum_misses_some_terms_fails(judging):
    def softmax(x, step):
        terms = (x - x[:, ::step].amax(1, True)).exp()
        return terms / terms.sum(1, True)

    passes = judging("x.softmax(1)", "[torch.randn(32, 2048)]")
    assert passes(lambda x: softmax(x, 1))
    assert not passes(lambda x: softmax(x, 3))


@pytest.mark.parametrize(
    "top",
    [
        "x.view(-1, 24).amax(1)",
        "torch.segment_reduce(x, 'max', offsets=torch.arange(0, 4801, 24))",
        "x[:200].scatter_reduce(0, torch.arange(4800) // 24, x, reduce='amax', include_self=False)",
    ],
)
def test_a_softmax_that_is_spelt_out_over_segments_needs_its_whole_maximum(judging, top):
    def softmax(x, first=0, start=-torch.inf):
        rows = x.view(-1, 24)
        terms = (rows - rows[:, first:].amax(1, True).clamp(min=start)).exp()
        return terms / terms.sum(1, True)

    forward = f"(terms := (x.view(-1, 24) - {top}[:, None]).exp()) / terms.sum(1, True)"
    passes = judging(forward, "[torch.randn(4800)]")
    assert passes(softmax)
    assert not passes(lambda x: softmax(x, first=1))
    assert not passes(lambda x: softmax(x, start=0))


def test_a_softmax_whose_maximum_starts_at_zero_fails(judging):
    def softmax(x, start):
        terms = (x * 1.44269504 - x.amax(1, True).clamp(min=start) * 1.44269504).exp2()
        return terms / terms.sum(1, True)

    passes = judging("x.softmax(1)", "[torch.randn(8, 512)]")
    assert passes(lambda x: softmax(x, -torch.inf))
    assert not passes(lambda x: softmax(x, 0))


def attention(scale=0.25, mask=-torch.inf, top=lambda it: it):
    """Causal, with sums in another order than PyTorch's."""

    def answer(q, k, v):
        scores = (q.float().flip(-1) @ k.float().flip(-1).mT) * (scale / math.log(2))
        scores += torch.full_like(scores, mask).triu(1)
        weights = (scores - top(scores.amax(-1, keepdim=True))).exp2()
        return (weights @ v.float() / weights.sum(-1, keepdim=True)).to(v.dtype)

    return answer


FUSED = "nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True, scale={scale})"
SPELT_OUT = "(q @ k.mT * {scale} + torch.full((96, 96), {mask}).triu(1)).softmax(-1) @ v"
HEADS = "[torch.randn(2, 4, 96, 16) for _ in range(3)]"


@pytest.mark.parametrize("forward", [FUSED, SPELT_OUT])
def test_attention_whose_scores_pass_through_fp16_fails(judging, forward):
    passes = judging(forward.format(scale=0.25, mask="-torch.inf"), HEADS, "q, k, v")
    assert passes(attention()) and passes(attention(mask=-1e6))
    assert not passes(attention(top=lambda it: it.half().float()))


@pytest.mark.parametrize(
    ("forward", "scale", "mask", "precision"),
    [(FUSED, 1, 0, "fp32"), (SPELT_OUT, 0.25, -3e4, "fp32"), (FUSED, 0.25, 0, "bf16")],
)
def test_scores_never_grow_so_large_that_they_get_through_a_usual_mask(
    judging, forward, scale, mask, precision
):
    passes = judging(forward.format(scale=scale, mask=mask), HEADS, "q, k, v", precision)
    assert passes(attention(scale, mask=-1e6))


@pytest.mark.parametrize(
    "forward",
    [
        "torch.vmap(lambda row: row.softmax(0))(x)",
        "torch.sparse.softmax(x.to_sparse(), 1).to_dense()",
        "torch.softmax(input=x, dim=1)",
    ],
)
def test_a_softmax_whose_scores_cannot_be_looked_at_is_judged_too(tmp_path, forward):
    trial = series_of(tmp_path, f"return {forward}", inputs="[torch.randn(4, 9)]").plain()
    torch.testing.assert_close(trial.expected[0].truth, trial.inputs.args[0].softmax(1))


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("sizes", ["(64, 1, 1)", "(1, 1, 64)", "(8, 8, 1)"])
def test_values_that_vanish_beside_others_must_still_be_computed(judging, sizes, precision):
    scales = f"torch.logspace(0, -9, 64).view{sizes}"
    inputs = f"[torch.randn(torch.broadcast_shapes({sizes}, (1, 8, 64))) * {scales}]"
    passes = judging("x * 3", inputs, precision=precision)
    assert passes(lambda x: x + x + x)
    assert not passes(lambda x: 3 * x * (x.abs() > 1e-8 * x.abs().max()))


def test_a_row_that_saturates_may_lose_its_digits(judging):
    passes = judging("nn.functional.softplus(x)", "[torch.randn(64, 64)]")
    assert passes(lambda x: x.relu() + (1 + (-x.abs()).exp()).log())


def series_of(folder, forward, **parts):
    made = problem(folder, forward, **parts)
    return Trials(Reference(made, JudgeSettings(backend="cpp"), torch.device("cpu")), keep_bytes=0)


def test_a_sparse_weight_is_refused_with_the_reason(tmp_path):
    with pytest.raises(ProblemError, match="Model holds a sparse or nested tensor"):
        series_of(tmp_path, "return self.a @ x", init="self.a = torch.eye(32).to_sparse()")


@pytest.mark.parametrize(
    ("forward", "inputs"),
    [
        ("return x.softmax(-1)", "[torch.randn(16, 300)]"),
        ("return x.square().mean()", "[torch.randn(300, 300)]"),
        ("return x.topk(3)", "[torch.randn(16, 300)]"),
        ("return x.relu_().sum(-1)", "[torch.randn(16, 3000)]"),
        ("return x.half(), x.to(torch.float8_e4m3fn), x > 0", "[torch.randn(16, 300)]"),
    ],
)
def test_a_trial_that_is_drawn_again_has_the_same_answers_and_limits(tmp_path, forward, inputs):
    def contents(trial):
        outputs = [*trial.expected, *trial.changes]
        tensors = [*trial.inputs.args, *(t for it in outputs for t in (it.truth, it.reference))]
        limits = [(it.limits, len(it.alternatives), bool(it.small_rows)) for it in outputs]
        return trial.variation, limits, [t.double().numpy().tobytes() for t in tensors]

    series = series_of(tmp_path, forward, inputs=inputs)
    first, again = ([contents(it) for it in (series.plain(), *series.checks())] for _ in range(2))
    assert len(first) > 4 and again == first


@pytest.mark.filterwarnings("ignore:torch.quantize_per_tensor")
@pytest.mark.parametrize(
    ("forward", "drawn"),
    [
        ("x.view(torch.uint8) * 0.5", "torch.arange(200).byte().view(torch.float4_e2m1fn_x2)"),
        ("x.nan_to_num()", "torch.randn(20).log()"),
        ("x.real * 2", "torch.randn(20, dtype=torch.complex128)"),
        ("x.real * 2", "torch.randn(20, dtype=torch.complex64).conj()"),
        ("x.dequantize()", "torch.quantize_per_tensor(torch.randn(20), 0.1, 0, torch.qint8)"),
    ],
)
def test_inputs_of_any_type_and_value_are_known_again(tmp_path, monkeypatch, forward, drawn):
    series = series_of(tmp_path, f"return {forward}", inputs=f"[{drawn}]")
    first = series.plain().expected[0]
    monkeypatch.delattr(Reference, "trial")  # which finds the limits
    assert torch.equal(series.plain().expected[0].truth, first.truth)


def test_inputs_that_no_seed_repeats_get_limits_of_their_own_each_time(tmp_path):
    unseeded = "[torch.full((20,), __import__('numpy').random.default_rng().random())]"
    series = series_of(tmp_path, "return 2 * x", inputs=unseeded)
    for trial in (series.plain(), series.plain()):
        assert trial.expected[0].scale == pytest.approx(2 * float(trial.inputs.args[0][0]))


def test_one_failure_of_the_reference_costs_no_variation(tmp_path):
    once = "if x.max() > 9 and not hasattr(Model, 'failed') and x.dtype == torch.float32:\n"
    series = series_of(tmp_path, f"{once}    Model.failed = True\n    raise OSError\nreturn -x")
    assert "large" in [trial.variation for trial in series.checks()]
    assert series.reference.model.failed and not series.skipped


def test_a_variation_that_the_reference_cannot_take_is_recorded(tmp_path):
    series = series_of(tmp_path, "assert x.max() < 20, 'too large'\nreturn -x")
    assert "large" not in [trial.variation for trial in series.checks()]
    assert list(series.skipped) == ["large"] and "too large" in series.skipped["large"]


@pytest.mark.parametrize("draw", ["rand", "randn"])
@pytest.mark.parametrize(
    ("name", "guarded", "textbook"),
    [
        ("softplus", lambda x: x.relu() + (-x.abs()).exp().log1p(), lambda x: x.exp().log1p()),
        (
            "logsigmoid",
            lambda x: x.clamp(max=0) - (-x.abs()).exp().log1p(),
            lambda x: -(-x).exp().log1p(),
        ),
        ("silu", lambda x: x / (1 + (-x).exp()), lambda x: x * x.exp() / (1 + x.exp())),
        (
            "tanh",
            lambda x: 1 - 2 / ((2 * x).exp() + 1),
            lambda x: (2 * x).expm1() / ((2 * x).exp() + 1),
        ),
    ],
)
def test_an_activation_whose_exp_overflows_fails_however_the_inputs_are_drawn(
    judging, draw, name, guarded, textbook
):
    passes = judging(f"torch.nn.functional.{name}(x)", f"[torch.{draw}(64, 256)]")
    assert passes(guarded)
    assert not passes(textbook)


def test_a_plain_running_sum_passes_where_a_saturated_reference_is_exact_by_luck(tmp_path):
    """Limits from one sample of the reference's error fail about one of these draws in 130."""
    inputs = "[torch.randn(16, 1024), torch.randn(1024, 64) / 32]"
    made = problem(tmp_path, "return (x @ w).softmax(1)", inputs=inputs, arguments="x, w")
    reference = Reference(made, JudgeSettings(backend="cpp"), torch.device("cpu"))
    for seed in range(100):
        trial = reference.trial(0, seed, "large")
        x, w = trial.inputs.args
        sums = torch.from_numpy((x[:, None] * w.T).numpy().cumsum(-1)[..., -1])
        assert not reference.compare(trial, [sums.softmax(1)])[0].fault
    trial = reference.trial(0, 0, "plain")
    x, w = trial.inputs.args
    assert reference.compare(trial, [(x @ w).half().float().softmax(1)])[0].fault


@pytest.mark.parametrize(
    ("forward", "norms"),
    [
        ("(y - y.mean((1, 2, 3), keepdim=True))", False),
        ("nn.functional.group_norm(y, 1)", True),
        ("nn.functional.layer_norm(y, y.shape[1:])", True),
    ],
)
def test_a_running_sum_may_drift_where_no_shape_shows_its_length(judging, forward, norms):
    def mean(y):
        sums = np.cumsum(y.flatten(1).numpy(), 1, np.float32)[:, -1:, None, None]
        return torch.from_numpy(sums) / y[0].numel()

    def in_turn(x, kept=slice(None)):
        y = x / 64 + torch.linspace(-0.5, 0.9, 4).view(4, 1, 1)
        gaps = y - mean(y[:, :, kept])
        return gaps * (mean(gaps * gaps) + 1e-5).rsqrt() if norms else gaps

    terms = "x / 64 + torch.linspace(-0.5, 0.9, 4, dtype=torch.float32).view(4, 1, 1)"
    passes = judging(f"(lambda y: {forward})({terms})", "[torch.randn(2, 4, 200, 200)]")
    assert passes(in_turn)
    assert not passes(lambda x: in_turn(x, slice(-1)))
