"""For how long a sweep may hold a GPU, worked out without one."""

from warpboard.agents.estimate import TYPICAL_TURNS
from warpboard.agents.setup import turn_budget
from warpboard.config.sweep import Sweep

# On an H100, for built-in problems at their standard size: see "Throughput" in docs/verdicts.md.
_VERDICT_S, _SUBMISSION_S, _BASELINES_S = 0.25, 1.87, 0.97


def gpu_seconds(sweep: Sweep, problems: int, episodes: int) -> float | None:
    """Each turn of a typical episode is taken to be a benchmark, and its last a submission."""
    if not sweep.judge_settings().on_gpu:
        return None
    turns = [min(turn_budget(sweep, tier), TYPICAL_TURNS) for tier in sweep.tiers]
    shapes = 1 + len(sweep.holdout_variants)
    episode_s = (sum(turns) / len(turns) - 1) * _VERDICT_S + shapes * _SUBMISSION_S
    return episodes * episode_s + min(problems, episodes) * shapes * _BASELINES_S
