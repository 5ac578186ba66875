"""The commands that judge an episode's final kernel again."""

import shlex
from collections.abc import Mapping
from pathlib import PurePath

from pydantic import JsonValue

from warpboard.evaluation.settings import JudgeSettings
from warpboard.problems.layout import SUITE
from warpboard.warehouse.records import EpisodeStart

_DEFAULT_TIMEOUT_S = JudgeSettings().run_timeout_s


def commands(start: EpisodeStart, config: Mapping[str, JsonValue]) -> list[str]:
    """`config` is the sweep that the episode's run stored."""
    problem = start.problem
    # The episode may come from another machine, where the package lies somewhere else.
    built_in = PurePath(problem.path).parts[-5:-2] == SUITE.parts[-3:]
    words = ["warpboard", "eval", problem.id if built_in else problem.path, "kernel.py"]
    words += ["--backend", start.backend, "--precision", start.precision]
    words += ["--variant", problem.variant] if problem.variant else []
    words += ["--tf32"] if start.tf32 else []
    if isinstance(judge := config.get("judge"), dict):
        words += [] if judge.get("compile_baseline", True) else ["--no-compile-baseline"]
        timeout_s = judge.get("run_timeout_s", _DEFAULT_TIMEOUT_S)
        words += [] if timeout_s == _DEFAULT_TIMEOUT_S else ["--timeout", str(timeout_s)]
    extract = shlex.join(["warpboard", "show", start.episode_id, "--kernel"])
    return [f"{extract} > kernel.py", shlex.join(words)]
