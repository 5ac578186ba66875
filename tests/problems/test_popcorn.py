import pytest
import torch

from warpboard.problems import popcorn
from warpboard.problems.seeding import seeded


@pytest.fixture(autouse=True)
def _fixed_seed():
    with seeded(0):
        yield


def drawn(function, *args, **options):
    return {function(*args, **options) for _ in range(1000)}


def test_jitter_covers_its_band_in_multiples_of_align():
    assert drawn(popcorn.jitter_int, 100) == set(range(85, 116))
    assert drawn(popcorn.jitter_int, 100, align=16) == {80, 96, 112}
    assert drawn(popcorn.jitter_int, 3, align=8) == {8}
    assert drawn(popcorn.jitter_int, 2, minimum=5) == {5}


def test_modes_come_in_their_shares():
    modes = [popcorn.sample_input_mode() for _ in range(5000)]
    shares = [modes.count(mode) / 5000 for mode in ("large_band", "awkward", "wide")]
    assert shares == pytest.approx([0.6, 0.3, 0.1], abs=0.03)


def test_trial_dim_follows_its_mode_and_keeps_structural_sizes():
    assert drawn(popcorn.trial_dim, 100, "seq_len", mode="large_band") == set(range(90, 111))
    assert drawn(popcorn.trial_dim, 100, "seq_len", mode="wide") == set(range(80, 121))
    assert drawn(popcorn.trial_dim, 100, "seq_len", mode="awkward") == {101}
    assert drawn(popcorn.trial_dim, 101, "seq_len", mode="awkward") == {103}
    assert drawn(popcorn.trial_dim, 64, "head_dim") == {64}


@pytest.mark.parametrize("mode", [None, "large_band", "awkward", "wide"])
def test_graphs_have_the_stated_shapes_and_degrees(mode):
    row_ptr, col_idx, weight, feat = popcorn.make_csr_graph_with_edge_weights(
        500, 12, 64, mode=mode
    )
    assert (row_ptr.dtype, col_idx.dtype) == (torch.int32, torch.int32)
    assert (row_ptr[0], row_ptr[-1], len(weight)) == (0, len(col_idx), len(col_idx))
    assert set(row_ptr.diff().tolist()) == set(range(4, 21))
    assert col_idx.max() < len(feat) == len(row_ptr) - 1
    assert feat.shape[1] % 8 == 0


def test_a_degree_is_a_nodes_count_among_the_columns_plus_one():
    _, col_idx, feat, degrees = popcorn.make_csr_degree_normalized_graph(50, 4, 8)
    assert torch.equal(degrees, col_idx.bincount(minlength=len(feat)) + 1.0)


def test_multihead_graphs_draw_heads_and_widths_near_the_given_ones():
    graphs = [popcorn.make_csr_multihead_spmm_graph(9, 2, 4, 16) for _ in range(60)]
    assert {feat.shape[1:] for *_, feat in graphs} == {(4, 16), (4, 32), (8, 16), (8, 32)}
    assert all(weight.shape == (len(cols), feat.shape[1]) for _, cols, weight, feat in graphs)


def test_there_is_a_score_for_each_edge():
    row_ptr, scores = popcorn.make_csr_scalar_edge_scores(50, 4)
    assert scores.shape == (row_ptr[-1],)
    row_ptr, scores = popcorn.make_csr_multihead_edge_scores(50, 4, 8, mode="wide")
    assert scores.shape == (row_ptr[-1], 8)


def test_dispatch_slots_place_each_token_once_in_order():
    hidden, experts, slots, offsets = popcorn.moe_dispatch_inputs(512, 64, 8)
    assert (len(hidden) % 64, hidden.shape[1] % 16) == (0, 0)
    assert torch.equal((offsets[experts] + slots).argsort(), experts.argsort(stable=True))
    assert offsets[-1] == len(hidden)


def test_combine_gates_sum_to_one_for_each_token():
    rows, token_idx, gates, tokens = popcorn.moe_combine_inputs(512, 64, 2)
    assert len(rows) == len(token_idx) == 2 * tokens
    assert torch.allclose(gates.view(tokens, 2).sum(1), torch.ones(tokens))
