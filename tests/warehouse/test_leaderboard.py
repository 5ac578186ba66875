from itertools import combinations
from statistics import geometric_mean, mean

import duckdb
import pytest
from pytest import approx

from tests.warehouse.homes import Scene, rescore
from warpboard.warehouse.database import FILENAME, query
from warpboard.warehouse.leaderboard import leaderboard_markdown, leaderboard_rows

FAIL = "incorrect"


def by_model(home, **kwargs):
    return {row["model"]: row for row in leaderboard_rows(home, **kwargs)}


def test_each_measure_is_what_its_name_says(scene, home):
    scene.add("a", 0, 3.0, judged={"speed_of_light": 0.8, "speedup_vs_reference": 4.0})
    scene.add("a", 1, 1.0, judged={"speed_of_light": 0.4, "speedup_vs_reference": 1.5})
    scene.add("a", 2, 1.8, judged={"kernelbench_correct": False, "speedup_vs_reference": 9.0})
    scene.add("a", 3, FAIL, judged={"kernelbench_correct": True})
    expected = {
        "score": (3 / 4 + 1 / 2 + 1.8 / 2.8 + 0) / 4,
        "correct_rate": 3 / 4,
        "fast_1": 2 / 4,
        "fast_1_5": 2 / 4,
        "fast_2": 1 / 4,
        "geomean_speedup": geometric_mean([3, 1, 1.8]),
        "median_speedup": 1.8,
        "speed_of_light": 0.6,
        "kernelbench_fast_0": 3 / 4,
        "kernelbench_fast_1": 2 / 4,
        "kernelbench_fast_2": 1 / 4,
        "input_tokens": 400,
        "cost_usd": 2,
        "cost_per_episode_usd": 0.5,
        "cost_per_solved_usd": 2 / 3,
        "coverage": 1,
    }
    row = by_model(home)["a"]
    assert {name: row[name] for name in expected} == approx(expected)
    assert query("select fast_p from fast_p(0.9)", home) == [{"fast_p": 0.75}]


def test_one_huge_speedup_does_not_decide_the_ranking(scene, home):
    scene.add_each("lucky", [4000.0, FAIL, FAIL], judged={"flags": ("weak_baseline",)})
    scene.add_each("steady", [1.1, 1.1, 1.1])
    rows = leaderboard_rows(home)
    assert [(row["rank"], row["model"]) for row in rows] == [(1, "steady"), (2, "lucky")]
    assert all("weak_baseline" in row["note"] for row in rows)


def test_a_problem_with_more_samples_weighs_no_more(scene, home):
    for problem, result in [(0, 1.0), (0, 1.0), (0, 1.0), (1, FAIL)]:
        scene.add("a", problem, result)
    assert by_model(home)["a"]["correct_rate"] == 0.5


def test_errors_that_are_not_the_models_fault_are_shown_and_not_scored(scene, home):
    scene.add_each("a", [1.0, "infra_error", "problem_error", "timeout"])
    scene.add("b", 0, "infra_error")
    a, b = by_model(home).values()
    assert (a["correct_rate"], a["episodes"], a["coverage"]) == (0.5, 2, 1)
    assert (a["infra_errors"], a["problem_errors"], a["cost_usd"]) == (1, 1, 2)
    assert (b["rank"], b["score"], b["note"]) == (None, None, "no episode could be scored")


def test_only_like_is_ranked_with_like(scene, home):
    changes = [
        {"hardware": "NVIDIA A100"},
        {"backend": "triton"},
        {"precision": "bf16"},
        {"tf32": True},
        {"tier": "all"},
        {"max_turns": 30},
        {"max_tool_calls": 5},
        {"scripted": True},
        {"of_problem": {"variant": "large"}},
    ]
    sweeps = [
        {"episode_limits": {"cost_usd": 2.0, "tokens": None}},
        {"holdout_variants": ["awkward"]},
        {"judge": {"compile_baseline": False}},
        {"judge": {"require_own_kernel": False}},
        {"judge": {"libraries": "forbidden"}},
    ]
    scene.add("plain", 0, 9.0)
    for change in changes:
        scene.add(str(change), **change)
    for number, config in enumerate(sweeps):
        Scene(home, f"sweep{number}", **config).add(str(config))
    rows = leaderboard_rows(home)
    assert len({row["board"] for row in rows}) == len(rows) == 1 + len(changes) + len(sweeps)
    assert {row["rank"] for row in rows} == {1}
    assert rows[-1]["scripted"] and rows[-1]["board"].startswith("scripted")
    assert query("from comparisons", home) == []


@pytest.mark.parametrize(("backend", "variant"), [("cpp", "tiny"), ("cuda", "standard")])
def test_a_file_without_variants_goes_with_the_default_one(scene, home, backend, variant):
    scene.add(backend=backend, of_problem={"variant": None})
    assert by_model(home)["a"]["variant"] == variant


def test_a_changed_problem_is_not_compared_with_its_older_self(scene, home):
    scene.add("old", 0, 9.0)
    scene.add("both", 0, 9.0)
    Scene(home, "later", day=1).add("both", 0, 1.0, of_problem={"version": "new"})
    rows = by_model(home)
    assert (rows["both"]["rank"], rows["both"]["score"], rows["both"]["episodes"]) == (1, 0.5, 1)
    assert rows["old"]["rank"] is None and "older versions" in rows["old"]["note"]
    assert query("from comparisons", home) == []
    assert [row["rank"] for row in leaderboard_rows(home, "run")] == [1, 1]


def test_skipping_the_hard_problems_wins_nothing(scene, home):
    scene.add_each("whole", [2.0] * 6 + [FAIL] * 4)
    scene.add_each("most", [1.5] * 6)
    scene.add_each("few", [9.0] * 2)
    rows = by_model(home)
    assert rows["few"]["score"] > rows["most"]["score"] > rows["whole"]["score"]
    assert {name: row["rank"] for name, row in rows.items()} == {"whole": 1, "most": 2, "few": None}
    assert "has 60% of the problems" in rows["most"]["note"]
    assert "not ranked" in rows["few"]["note"]


@pytest.mark.parametrize(("played", "more"), [(10, 10), (5, 30), (2, 2)])
def test_a_newcomer_that_fails_more_problems_comes_last(scene, home, played, more):
    for model, speedup in {"a": 3.2, "b": 1.1, "c": 0.4}.items():
        scene.add_each(model, [speedup] * played)
    Scene(home, "later", day=1).add_each("d", [FAIL] * (played + more))
    ranks = {model: row["rank"] for model, row in by_model(home).items()}
    assert ranks == {"a": 1, "b": 2, "c": 3, "d": 4}


@pytest.mark.parametrize(("played", "theirs"), [(5, 0.5), (2, FAIL)])
def test_newcomers_on_other_problems_take_no_rank_away(scene, home, played, theirs):
    scene.add_each("a", [3.0] * played)
    for model in "bcd":
        for problem in range(5, 17):
            scene.add(model, problem, theirs)
    rows = by_model(home)
    assert [row["rank"] for row in rows.values()] == [1, 2, 2, 2]
    assert (rows["b"]["rank_low"], "shares too few problems" in rows["a"]["note"]) == (1, True)


def test_five_models_can_be_told_apart_on_eight_problems(scene, home):
    scene.add_each("perfect", [1.0] * 8)
    scene.add_each("hopeless", [FAIL] * 8)
    for model in "abc":
        scene.add_each(model, [3.0, FAIL] * 4)
    (duel,) = query("from comparisons where model = 'perfect' and other = 'hopeless'", home)
    assert (duel["conclusion"], by_model(home)["perfect"]["problems_needed"]) == ("better", None)


def test_a_board_says_how_many_problems_a_clear_difference_takes(scene, home, cli):
    def play(problems):
        for place, model in enumerate("abcde"):
            for problem in problems:
                scene.add(model, problem, 1.2**place)
        return {row["conclusion"] for row in query("from comparisons", home)}

    assert play(range(8)) == {"no clear difference"}
    assert "All: it takes 9 problems for any but a very wide gap to be clear." in (
        cli("leaderboard", home=home).out
    )
    assert "It takes 9 such problems" in cli("compare", "a", "e", home=home).out
    assert play([8]) == {"better", "worse"}


@pytest.mark.parametrize(
    ("speedup", "half_width", "clear"), [(1.0001, 0, False), (1.05, 0, True), (1.05, 0.1, False)]
)
def test_a_difference_within_the_timings_noise_is_none(scene, home, speedup, half_width, clear):
    interval = {"runtime_low_us": 10 * (1 - half_width), "runtime_high_us": 10 * (1 + half_width)}
    scene.add_each("a", [speedup] * 12)
    scene.add_each("b", [1.0] * 12, judged=interval)
    (duel,) = query("from comparisons where model = 'a'", home)
    assert duel["conclusion"] == ("better" if clear else "no clear difference")
    assert [row["rank"] for row in leaderboard_rows(home)] == [1, 1 + clear]


def test_time_in_own_kernels_weighs_each_solved_problem_once(scene, home, cli):
    for problem, result, share in [(0, 1.0, 0.1), (0, 1.0, 0.3), (1, 1.0, 1.0), (2, FAIL, 0.0)]:
        scene.add("a", problem, result, judged={"own_time_share": share})
    assert by_model(home)["a"]["own_time_share"] == approx(0.6)
    assert " 60% " in cli("leaderboard", home=home).out


def test_a_board_points_out_older_rules_until_they_are_rescored(scene, home):
    old = scene.add("old")
    assert "rules" not in by_model(home)["old"]["note"]
    new = scene.add("new", judged={"judge_revision": 2})
    *events, end = scene.events("new", 1, FAIL)
    scene.write([*events, end.model_copy(update={"kernel_id": None, "verdict": None})])
    advised = {name: "`warpboard rescore`" in row["note"] for name, row in by_model(home).items()}
    assert advised == {"old": True, "new": False}
    for episode in (old, new):
        episode.write(rescore(1.0, judge_revision=2))
    assert not any("rules" in row["note"] for row in leaderboard_rows(home, rescored=True))


@pytest.mark.parametrize(
    ("change", "remark"),
    [
        ({"tools": ("edit_kernel",)}, "offered different tools"),
        ({"prompt_revision": 2}, "an older prompt"),
        ({"tools": ("edit_kernel",), "experiment": "edits"}, None),
    ],
)
def test_other_tools_or_prompts_are_not_pooled_unannounced(scene, home, change, remark):
    scene.add("a", prompt_revision=1)
    scene.add("b", **change)
    _, *remarks = by_model(home)["a"]["note"].split("; ")
    assert [remark in it for it in remarks] == ([True] if remark else [])


def test_an_agent_shares_the_board_and_is_labelled(scene, home, cli):
    scene.add("bare")
    scene.add("mine", agent="codex", agent_version="1.2")
    bare, mine = leaderboard_rows(home)
    assert (bare["board"], bare["agent"], mine["agent_version"]) == (mine["board"], None, "1.2")
    assert "mine (agent)" in cli("leaderboard", home=home).out


def test_the_known_part_of_a_cost_is_shown(scene, home, cli):
    scene.add("a", 0, cost_usd=0.25)
    scene.add("a", 1, cost_usd=None)
    assert "≥$0.25" in cli("leaderboard", home=home).out


def test_a_tiny_run_has_scores_and_says_that_it_is_too_small(scene, home):
    scene.add("a", 0, 3.0, cost_usd=None)
    (row,) = leaderboard_rows(home)
    assert (row["rank"], row["score"], row["geomean_speedup"]) == (1, 0.75, approx(3))
    assert row["score_low"] is row["rank_low"] is row["cost_usd"] is None
    assert row["note"].startswith("too little data")


def test_rank_ranges_overlap_only_where_the_data_cannot_tell(scene, home):
    scene.add_each("strong", [3.0 + problem / 10 for problem in range(10)])
    scene.add_each("even", [1.0, 0.5] * 5)
    scene.add_each("odd", [0.5, 1.0] * 5)
    scene.add_each("weak", [FAIL] * 10)
    ranks = [(row["rank"], row["rank_low"], row["rank_high"]) for row in leaderboard_rows(home)]
    assert ranks == [(1, 1, 1), (2, 2, 3), (2, 2, 3), (4, 4, 4)]


def test_a_perfect_record_on_few_problems_is_not_certainty(scene, home):
    scene.add_each("a", [1.0] * 5)
    row = by_model(home)["a"]
    assert (row["correct_rate_low"], row["correct_rate_high"]) == (approx(0.62, abs=0.03), 1)


def test_pass_and_best_of_k_average_over_every_choice_of_samples(scene, home):
    results = [FAIL, 0.5, FAIL, 3.0, FAIL]
    for result in results:
        scene.add("a", 0, result)
    for _ in range(2):
        scene.add("b", 0, 1.0)
    scores = [0 if result == FAIL else result / (1 + result) for result in results]
    rows = query("from by_samples where model = 'a'", home)
    assert [row["k"] for row in rows] == [1, 2, 3, 4, 5]
    for row in [*rows, by_model(home)["a"]]:
        choices = list(combinations(scores, row["k"]))
        assert row["pass_at_k"] == approx(mean(map(any, choices)))
        assert row["best_of_k"] == approx(mean(map(max, choices)))
    assert row["k"] == 2


@pytest.mark.parametrize(
    ("holdout", "score", "kind"),
    [
        (FAIL, 0, "failed_holdout"),
        (2.0, 0.75, None),
        ("infra_error", None, "unjudged_holdout"),
        ("problem_error", None, "unjudged_holdout"),
    ],
)
def test_a_kernel_must_also_hold_on_unseen_variants(scene, home, holdout, score, kind):
    scene.add("a", 0, 3.0, holdout=holdout)
    row = by_model(home)["a"]
    assert (row["score"], row["solved"], row["unjudged_holdouts"]) == (
        score,
        not kind,
        score is None,
    )
    assert query("select score from episodes", home) == [{"score": score}]
    assert query("select kind from failure_kinds", home) == ([{"kind": kind}] if kind else [])


def test_a_rescore_settles_a_holdout_only_if_it_judges_it(home):
    scene = Scene(home, holdout_variants=["awkward"])
    settled = scene.add("settled", holdout="infra_error")
    unsettled = scene.add("unsettled", holdout=1.0)
    never_tried = scene.add("never tried", result=FAIL)
    for episode, holdout in [(settled, 1.0), (unsettled, "infra_error"), (never_tried, None)]:
        episode.write(rescore(1.0))
        if holdout:
            episode.write(rescore(holdout, variant="awkward"))
    scores = {name: row["score"] for name, row in by_model(home, rescored=True).items()}
    assert scores == {"settled": 0.5, "unsettled": None, "never tried": None}


def test_episodes_have_the_score_that_the_rankings_use(nightly):
    sql = "select run_name, episode_id, score from {} order by all"
    stored = query(sql.format("episodes"), nightly)
    assert stored == query(sql.format("scored_episodes"), nightly)
    assert {None, 0} < {row["score"] for row in stored}


def test_a_table_saved_by_an_earlier_release_can_still_be_ranked(nightly):
    later = "own_time_share, timing_noise, judge_revision, tools, cell_key, libraries, agent"
    saved = f"with saved as (select * exclude ({later}) from scored_episodes) "
    ranks = "select board, model, rank from "
    assert query(f"{saved}{ranks}leaderboard_from('saved')", nightly) == (
        query(f"{ranks}leaderboard", nightly)
    )


def test_a_rescore_is_kept_beside_the_first_verdict(scene, home):
    fast, flaky = scene.add_each("a", [3.0, 3.0])
    *events, end = scene.events("a", 2, FAIL)
    scene.write([*events, end.model_copy(update={"kernel_id": None, "verdict": None})])
    fast.write(rescore(9.0, hardware="B200"))
    fast.write(rescore(1.0, hardware="B200"))
    flaky.write(rescore(3.0, hardware="B200"))
    flaky.write(rescore(FAIL, variant="awkward", hardware="B200"))
    assert by_model(home)["a"]["score"] == 0.5
    again = by_model(home, rescored=True)["a"]
    assert (again["score"], again["hardware"], again["episodes"]) == (approx(0.5 / 3), "B200", 3)
    pairs = query("select first_speedup, speedup from rescores order by speedup", home)
    assert [tuple(pair.values()) for pair in pairs] == [(3, 1), (3, 3), (3, 9)]


def test_pooling_different_settings_under_one_label_is_pointed_out(scene, home):
    scene.add(cell_hash="by one release")
    scene.add(cell_hash="by the next")
    assert "settings or prompts differ" not in by_model(home)["a"]["note"]
    Scene(home, "later", models=[{"label": "a", "reasoning_effort": "high"}]).add()
    assert "settings or prompts differ" in by_model(home)["a"]["note"]


def test_a_plain_client_gets_the_same_seeded_intervals(nightly):
    sql = "select model, board, score_low, score_high, rank_low, rank_high from leaderboard"
    ours = [tuple(row.values()) for row in query(sql, nightly)]
    with duckdb.connect(nightly / FILENAME, read_only=True, config={"threads": 1}) as client:
        assert client.execute(sql).fetchall() == ours
    assert len(ours) == 8 and all(0 < row[2] < row[3] < 1 for row in ours)


def test_a_label_cannot_break_out_of_the_markdown_table(scene, home):
    scene.add("a|<b>[x](y)\n# \x1b")
    (line,) = [
        line for line in leaderboard_markdown(leaderboard_rows(home)).splitlines() if "0.50" in line
    ]
    assert line.startswith(r"| 1 | a\|\<b\>\[x\](y) # \\x1b | 0.50 |")


def test_a_model_that_was_scored_on_two_problems_of_ten_does_not_lead_a_board_of_two(scene, home):
    scene.add_each("whole", [2.0] * 10)
    scene.add_each("cut off", [9.0] * 2)
    rows = by_model(home)
    assert (rows["whole"]["rank"], rows["cut off"]["rank"]) == (1, None)
    assert "not ranked: has only 20% of the problems" in rows["cut off"]["note"]
