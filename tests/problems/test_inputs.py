import pytest
import torch

from tests.problems.files import draw
from warpboard.problems.inputs import NothingToVary
from warpboard.problems.records import ProblemError
from warpboard.problems.variations import VARIATIONS

VARIED = [
    name for name, variation in VARIATIONS.items() if variation.change and not variation.contrived
]


def test_plain_inputs_are_the_problems_own_and_repeat_with_their_seeds(loaded):
    problem = loaded("return [torch.rand(99, 99), torch.rand(99, 99)]")
    first, second = draw(problem)
    assert 0 <= first.min() <= first.max() < 1
    assert not torch.equal(first, second)
    assert torch.equal(first, draw(problem)[0])


@pytest.mark.parametrize("variation", VARIED)
@pytest.mark.parametrize("source", ["torch.rand(99, 99)", "torch.empty(99, 99).uniform_()"])
def test_every_variation_makes_uniform_values_signed(loaded, variation, source):
    (x,) = draw(loaded(f"return [{source}]"), variation)
    assert x.min() < 0 < x.max()


def test_large_values_overflow_a_softmax_that_keeps_its_maximum(loaded):
    assert draw(loaded(), "large")[0].exp().isinf().any()


def test_trends_make_rows_and_their_halves_differ(loaded):
    (x,) = draw(loaded(), "trends")
    assert x.mean(1).std() > 0.5
    assert (x[:, :256].mean(1) - x[:, 256:].mean(1)).std() > 0.5


@pytest.mark.parametrize("variation", VARIED)
def test_masks_indices_and_normalised_inputs_stay_valid(loaded, variation):
    problem = loaded("""
        noise = torch.zeros(9999)
        noise[:] = torch.rand(9999)
        return [
            torch.rand(9999),
            (torch.rand(9999) < 0.1).float(),
            (noise * 50).long(),
            torch.bernoulli(torch.rand(9999)),
            torch.randn(9, 99).softmax(-1),
            torch.empty(999).uniform_(2, 3),
        ]""")
    x, mask, indices, coins, shares, pinned = draw(problem, variation)
    assert x.min() < 0
    assert mask.mean() == pytest.approx(0.1, abs=0.02)
    assert (indices.min(), indices.max()) == (0, 49)
    assert coins.mean() == pytest.approx(0.5, abs=0.03)
    assert torch.allclose(shares.sum(-1), torch.ones(9))
    assert 2 <= pinned.min() <= pinned.max() <= 3


@pytest.mark.parametrize(
    "size",
    [
        "random.randint(9, 999)",
        "torch.randint(9, 999, (1,)).item()",
        "popcorn_pri.jitter_int(999)",
        "int(torch.randint(99, (99,)).cumsum(0)[-1])",
        "torch.randint(99, (99,)).sum()",
        "len((torch.rand(9999) < 0.3).nonzero())",
        "len(torch.arange(9999)[torch.rand(9999) < 0.3])",
        "len(torch.arange(99).repeat_interleave(torch.randint(99, (99,))))",
    ],
)
def test_sizes_follow_the_shape_seed_and_values_the_value_seed(loaded, size):
    problem = loaded(f"n = {size}\nreturn [torch.randn(n), torch.randint(999, (n,))]")
    one, other = draw(problem, value_seed=1), draw(problem, "trends", value_seed=2)
    assert one[0].shape == other[0].shape
    assert not torch.equal(one[1], other[1])
    assert len({len(draw(problem, shape_seed=seed)[0]) for seed in range(4)}) > 1


@pytest.mark.parametrize(
    "inputs",
    [
        "torch.manual_seed(0)\nreturn [torch.randn(9)]",
        "return [torch.randn(9, generator=torch.Generator().manual_seed(0))]",
    ],
)
def test_a_problem_that_seeds_itself_still_gets_fresh_values(loaded, inputs):
    problem = loaded(inputs)
    assert not torch.equal(draw(problem, value_seed=1)[0], draw(problem, value_seed=2)[0])


@pytest.mark.parametrize("source", ["rand(99, 99)", "default_rng(0).random((99, 99))"])
def test_numpys_draws_are_fresh_and_varied_too(loaded, source):
    problem = loaded(f"import numpy\nreturn [torch.from_numpy(numpy.random.{source})]")
    assert not torch.equal(draw(problem, value_seed=1)[0], draw(problem, value_seed=2)[0])
    assert draw(problem)[0].min() >= 0 > draw(problem, "signed")[0].min()


def test_constants_change_in_one_variation_and_keep_their_structure(loaded):
    problem = loaded("""
        table, mask = torch.linspace(0, 1, 999), torch.ones(9, 9).tril()
        return [table, torch.ones(999), mask, torch.arange(9)]""")
    plain = draw(problem)
    assert all(map(torch.equal, plain, draw(problem, "trends")))
    table, ones, *kept = draw(problem, "constants")
    assert 0 == table[0] < table[-1] < 1
    assert (table.diff() > 0).all()
    assert ones.unique().tolist() == [0, 1]
    assert all(map(torch.equal, kept, plain[2:]))


def test_what_follows_from_a_size_is_no_constant(loaded):
    problem = loaded("n = torch.randint(1, 9, (9,))\nreturn [torch.rand(int(n.sum())), n.float()]")
    with pytest.raises(NothingToVary):
        draw(problem, "constants")


def test_only_floats_take_the_precision_wherever_they_are_nested(loaded):
    problem = loaded("return [[torch.rand(2).cuda()], torch.arange(2), torch.rand(2) < 1, 0.5, 7]")
    (nested,), integers, mask, *numbers = draw(problem, dtype=torch.bfloat16)
    assert (nested.dtype, integers.dtype, mask.dtype) == (torch.bfloat16, torch.int64, torch.bool)
    assert numbers == [0.5, 7]


def test_drawing_leaves_the_global_generator_alone(loaded):
    problem, state = loaded(), torch.get_rng_state()
    draw(problem, "trends")
    assert torch.equal(state, torch.get_rng_state())


def test_inputs_that_are_not_a_list_are_the_problems_fault(loaded):
    with pytest.raises(ProblemError, match=r"get_inputs must return a list, .* not Tensor"):
        draw(loaded("return torch.randn(3)"))


@pytest.mark.filterwarnings("ignore::UserWarning")  # torch calls these layouts unfinished
@pytest.mark.parametrize(
    "tensor",
    [
        "torch.rand(3, 3).to_sparse()",
        "torch.rand(3, 3).to_sparse_csr()",
        "torch.nested.nested_tensor([torch.rand(2), torch.rand(3)])",
        "torch.nested.nested_tensor([torch.rand(2), torch.rand(3)], layout=torch.jagged)",
    ],
)
def test_an_input_that_is_not_dense_is_refused_with_the_reason(loaded, tensor):
    with pytest.raises(ProblemError, match="get_inputs returns a sparse or nested tensor"):
        draw(loaded(f"return [torch.rand(3), [{tensor}]]"))


@pytest.mark.gpu
def test_inputs_that_cannot_be_made_on_the_gpu_are_made_on_the_cpu(loaded):
    problem = loaded("return [torch.from_numpy(torch.rand(9).numpy())]")
    assert draw(problem, device=torch.device("cuda"))[0].is_cuda
