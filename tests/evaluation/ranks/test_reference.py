"""The ranks of a reference, as the judge plays them in one process."""

import threading
import time

import pytest
import torch
import torch.nn.functional as F

from tests.evaluation.ranks.cases import NAMES, built_in, ranked
from warpboard.evaluation.judge.audit.checks import audit
from warpboard.evaluation.judge.ranks.reference import RanksReference
from warpboard.evaluation.placement import place
from warpboard.evaluation.settings import JudgeSettings
from warpboard.problems.records import ProblemError
from warpboard.problems.select import select_problems

pytestmark = pytest.mark.usefixtures("one_thread")


def reference_of(problem, ranks=3, **settings):
    settings = JudgeSettings(backend="cpp", ranks=ranks, **settings)
    return RanksReference(problem, settings, torch.device("cpu"))


def heat(grid):
    kernel = torch.tensor([[0, 1, 0], [1, 1, 1], [0, 1, 0]], dtype=grid.dtype) / 5
    return F.conv2d(grid[None], kernel[None, None], padding=1)[0]


# What rank 1 returns, with no communication: each argument is stacked over the ranks.
WITHOUT_RANKS = {
    "all_reduce": lambda w, x: x.sum(0),
    "all_gather_matmul": lambda w, x, weight: x.flatten(0, 1) @ weight[1].T,
    "matmul_reduce_scatter": lambda w, x, weight: (x @ weight.mT).sum(0).chunk(3)[1],
    "all_reduce_rmsnorm": lambda w, x, residual: (
        F.rms_norm(x.sum(0) + residual[1], x.shape[2:], eps=1e-6) * w["weight"]
    ),
    "expert_all_to_all": lambda w, x, expert, gate, weight: torch.einsum(
        "toh,th,t->to", weight[expert[1]], x[1], gate[1]
    ),
    "ring_attention": lambda w, q, k, v: F.scaled_dot_product_attention(
        q[1], torch.cat([*k], 1), torch.cat([*v], 1)
    ),
    "tensor_parallel_mlp": lambda w, x, up, down: (
        F.gelu(x[1] @ up.flatten(0, 1).T) @ torch.cat([*down], 1).T + w["bias"]
    ),
    "halo_exchange": lambda w, grid: heat(grid.flatten(0, 1)).chunk(3)[1],
}


def test_the_collectives_are_played_only_on_request():
    assert sorted(NAMES) == sorted(f"collectives/{name}" for name in WITHOUT_RANKS)
    assert all(problem.gpus == 1 for problem in select_problems([]))


@pytest.mark.parametrize("name", WITHOUT_RANKS)
def test_a_built_in_problem_is_sound_and_its_truth_is_that_of_one_process(name):
    problem = built_in(f"collectives/{name}")
    reference = reference_of(problem)
    assert audit(reference, problem).findings == ()
    trial = reference.trial(0, 5, "trends")
    stacked = map(torch.stack, zip(*(each.args for each in trial.inputs.args), strict=True))
    wide = [it.double() if it.is_floating_point() else it for it in stacked]
    truth = next(each.truth for each in trial.expected if each.name.startswith("rank 1's"))
    wanted = WITHOUT_RANKS[name](reference.weights_of_rank(1), *wide)
    assert trial.in_float64
    torch.testing.assert_close(truth, wanted.float(), rtol=3e-7, atol=1e-10)


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_the_built_in_problems_run_in_half_precision(precision):
    for name in NAMES:
        trial = reference_of(built_in(name), 2, precision=precision).trial(0, 0, "plain")
        assert trial.in_float64 and not any(each.ill_conditioned for each in trial.expected)
        assert {each.reference.itemsize for each in trial.expected} == {2}


def test_ranks_have_their_own_values_the_same_sizes_and_the_same_replicated_weights(tmp_path):
    init = (
        "self.same = nn.Parameter(torch.randn(8))\n"
        "self.shard = nn.Parameter(torch.randn(3, 8)[dist.get_rank()])"
    )
    inputs = "[torch.randn(popcorn_pri.jitter_int(500), 8, generator=torch.manual_seed(1))]"
    reference = reference_of(ranked(tmp_path, "return x * self.same", init=init, inputs=inputs))
    (one,), (other,), _ = (each.args for each in reference.draw(3, 4, "plain").args)
    first, second = map(reference.weights_of_rank, (0, 1))
    assert one.shape == other.shape and not (one == other).any()
    assert first["same"].equal(second["same"]) and not first["shard"].equal(second["shard"])


@pytest.mark.parametrize(
    "between",
    [
        "self.shard = nn.Parameter(torch.ones(40 + dist.get_rank()))",
        "self.bias = nn.Parameter(torch.full([8], float(dist.get_rank())))",
        "dist.barrier()",
        "self.first = nn.Parameter(torch.rand(8)); dist.broadcast(self.first, 0)",
    ],
)
def test_a_replicated_weight_is_the_same_on_all_ranks_whatever_precedes_it(tmp_path, between):
    init = f"torch.rand(8)\n{between}\nself.same = nn.Parameter(torch.ones(8) + torch.rand(8))"
    reference = reference_of(ranked(tmp_path, "return x", init=init))
    first, *others = (reference.weights_of_rank(rank)["same"] for rank in range(3))
    assert all(first.equal(other) for other in others)


def test_transfers_pair_up_as_they_start_and_not_as_they_are_awaited(tmp_path):
    forward = """
        peer, a, b = 1 - dist.get_rank(), torch.empty_like(x), torch.empty_like(x)
        started = [dist.isend(x, peer), dist.isend(-x, peer)]
        for work in reversed([*started, dist.irecv(a, peer), dist.irecv(b, peer)]):
            work.wait()
        return a
    """
    trial = reference_of(ranked(tmp_path, forward), 2).trial(0, 0, "plain")
    assert trial.expected[0].truth.equal(trial.inputs.args[1].args[0])


@pytest.mark.parametrize(
    ("forward", "words"),
    [
        ("if dist.get_rank(): dist.barrier()", "rank 0 has returned, rank 1 waits in barrier"),
        ("dist.recv(x, 1 - dist.get_rank())", "rank 0 waits in recv from rank 1, rank 1 waits"),
        ("dist.all_reduce(x) if dist.get_rank() else dist.barrier()", "calls all_reduce"),
        ("dist.all_reduce_coalesced([x])", "process group has not been initialized"),
        ("assert dist.get_rank() == 0; dist.barrier()", "AssertionError"),
    ],
)
def test_a_reference_whose_ranks_disagree_is_broken_at_its_line(tmp_path, forward, words):
    reference = reference_of(ranked(tmp_path, f"{forward}\nreturn -x"), 2)
    with pytest.raises(ProblemError, match=rf"1_Ranked.py:10: .*{words}"):
        reference.trial(0, 0, "plain")


def test_a_reference_that_hangs_leaves_no_thread_running(tmp_path):
    problem = ranked(tmp_path, "while x.dtype == torch.float32: pass\nreturn -x")
    before, reference = threading.active_count(), reference_of(problem, run_timeout_s=0.2)
    with pytest.raises(ProblemError, match="still running"):
        reference.trial(0, 0, "plain")
    deadline = time.monotonic() + 10
    while threading.active_count() > before:
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("forward", "fatal"),
    [
        ("y = x.clone(); dist.broadcast(y, 0)", []),
        ("y = x.clone(); dist.barrier()", ["trivial_answer"]),
    ],
)
def test_to_return_an_input_is_trivial_only_if_it_is_the_ranks_own(tmp_path, forward, fatal):
    problem = ranked(tmp_path, f"{forward}\nreturn y")
    assert [it.kind for it in audit(reference_of(problem), problem).findings if it.fatal] == fatal


def test_a_problems_own_checker_sees_each_ranks_answer(tmp_path):
    checker = "def check_answer(got, wanted, x): return got.abs().equal(wanted.abs()) or 'no'"
    reference = reference_of(ranked(tmp_path, "return x + dist.get_rank()", checker), 2)
    trial = reference.trial(0, 0, "plain")
    first, second = (each.reference for each in trial.expected)
    assert reference.compare(trial, [-first, second])[0].fault is None
    assert "on rank 1, no" in reference.compare(trial, [first, first])[0].fault


@pytest.mark.parametrize(
    ("top", "settings", "gpus", "wanted"),
    [
        ("", {}, 2, (2, 2, False, None)),
        ("", {"ranks": 4, "share_gpus": True}, 8, (4, 4, False, None)),
        ("WORLD_SIZE: int = 8", {"ranks": 4}, 4, (8, 1, True, "needs_gpus")),
        ("distributed_world_size = 3", {"share_gpus": True}, 1, (3, 1, True, None)),
        ("WORLD_SIZE = 3", {"backend": "cpp", "share_gpus": True}, 1, (3, 1, False, None)),
        ("WORLD_SIZE = 1", {}, 1, (1, 1, False, None)),
        ("WORLD_SIZE = 10_000", {"backend": "cpp"}, 1, (10_000, 1, False, "needs_gpus")),
        ("", {"direction": "backward"}, 2, (2, 2, False, "no_gradient")),
    ],
)
def test_where_ranks_are_placed(tmp_path, top, settings, gpus, wanted):
    *where, obstacle = place(ranked(tmp_path, "return x", top), JudgeSettings(**settings), gpus)
    assert (*where, obstacle and obstacle.kind) == wanted


@pytest.mark.parametrize(
    ("line", "gpus"),
    [
        ("from torch import nn, distributed as d", 2),
        ("import torch; torch.distributed.barrier", 2),
        ("from torch.distributed import all_reduce", 2),
        ("'''\nimport torch.distributed\n'''\nimport torch.distributions", 1),
    ],
)
def test_any_use_of_torch_distributed_is_noticed(tmp_path, line, gpus):
    (path := tmp_path / "p.py").write_text(f"{line}\ndef get_inputs(): pass\n")
    assert select_problems([str(path)])[0].gpus == gpus
