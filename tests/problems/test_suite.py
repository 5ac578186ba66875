import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from tests.problems.files import CPU, at, draw
from warpboard.evaluation.judge.audit.checks import audit
from warpboard.evaluation.judge.audit.trivial_answers import accepted
from warpboard.evaluation.judge.correctness.reference import Reference
from warpboard.evaluation.settings import JudgeSettings
from warpboard.evaluation.tensors import nested
from warpboard.problems.call import Arguments, invoke
from warpboard.problems.load import load
from warpboard.problems.select import SHAPES, select_problems
from warpboard.problems.weights import build_model, give_weights, weights_of

TINY = select_problems([], ["tiny"])
each_problem = pytest.mark.parametrize("problem", TINY, ids=lambda problem: problem.id)

pytestmark = pytest.mark.usefixtures("one_thread")


def reference_of(problem, precision="fp32"):
    return Reference(problem, JudgeSettings(backend="cpp", precision=precision), CPU)


def test_there_are_48_labelled_problems_at_four_shapes():
    problems = select_problems([], SHAPES)
    assert len({problem.id for problem in problems}) == 48
    assert len({problem.version for problem in problems}) == 4 * 48
    assert all(problem.level in (1, 2, 3) and problem.family for problem in problems)


@each_problem
def test_passes_the_audit(problem):
    kinds = {finding.kind for finding in audit(reference_of(problem), problem).findings}
    # A fast CPU finishes the smallest in microseconds, and ResNet has its BatchNorm.
    assert kinds <= {"too_short", "training_mode"}


@each_problem
@pytest.mark.parametrize("precision", ["fp32", "fp16", "bf16"])
def test_the_statement_and_the_baseline_give_the_references_answer(problem, precision):
    reference = reference_of(problem, precision)
    trial = reference.trial(0, 0, "plain")
    assert trial.in_float64
    stated = load(problem.model_copy(update={"source": problem.statement, "version": "stated"}))
    for cls in filter(None, (stated.model_class, reference.loaded.vectorised_class)):
        model = build_model(cls, stated, init_seed=1, device=CPU, dtype=reference.dtype)
        assert give_weights(model, reference.weights) == []
        with torch.no_grad():
            outputs = list(nested.tensors_in(invoke(model, trial.inputs)).values())
        assert accepted(outputs, trial)


@each_problem
def test_the_cost_is_no_more_than_the_bytes_that_exist_and_near_the_counted_products(problem):
    reference = reference_of(problem)
    inputs = draw(reference.loaded)
    with FlopCounterMode(display=False) as counter:
        outputs = reference.run(Arguments(inputs, {}))
    flops, size = reference.loaded.cost(Arguments(inputs, {}))
    existing = sum(t.nbytes for t in (*inputs, *outputs, *weights_of(reference.model).values()))
    assert 0.4 * existing <= size <= existing
    if problem.family == "matmul" and counter.get_total_flops():
        assert 0.5 <= flops / counter.get_total_flops() <= 1


@each_problem
@pytest.mark.parametrize("variant", SHAPES[1:])
def test_the_bigger_variants_are_well_formed_and_of_a_sensible_size(problem, variant):
    loaded, meta = load(at(problem.id, variant)), torch.device("meta")
    inputs = draw(loaded, device=meta)
    assert sum(tensor.nbytes for tensor in inputs) < (3e9 if variant == "large" else 4e8)
    if not loaded.vectorised_class and "segment_reduce" not in problem.source:  # slow, or no meta
        model = build_model(
            loaded.model_class, loaded, init_seed=0, device=meta, dtype=torch.float32
        )
        assert all(t.numel() for t in nested.tensors_in(model(*inputs)).values())


@pytest.mark.parametrize("problem", [p for p in TINY if p.family == "sparse"], ids=lambda p: p.id)
def test_graphs_have_empty_rows_and_hubs(problem):
    degrees = draw(load(problem), "large")[0].diff()
    assert (degrees == 0).sum() >= len(degrees) // 11
    assert degrees.max() > 10 * degrees.median()


def test_the_alignment_score_is_smith_watermans():
    loaded = load(at("sequence_alignment"))
    query, target = (tensor[:4] for tensor in draw(loaded))

    def score(a, b):
        table = {}
        for i, x in enumerate(a):
            for j, y in enumerate(b):
                gap = max(table.get((i - 1, j), 0), table.get((i, j - 1), 0)) - 2
                table[i, j] = max(0, gap, table.get((i - 1, j - 1), 0) + (3 if x == y else -3))
        return max(table.values())

    wanted = list(map(score, query.tolist(), target.tolist()))
    assert loaded.model_class()(query, target).tolist() == wanted


def test_the_optimiser_step_is_torchs_adamw():
    loaded = load(at("adamw_step"))
    param, grad, mean, square = draw(loaded, dtype=torch.float64)
    got = loaded.model_class()(param, grad, mean, square)
    param.grad = grad
    optimiser = torch.optim.AdamW([param], lr=0.25, betas=(0.9, 0.95), weight_decay=0.1)
    optimiser.state[param] = {"step": torch.tensor(9.0), "exp_avg": mean, "exp_avg_sq": square}
    optimiser.step()
    torch.testing.assert_close(got, (param, mean, square))
