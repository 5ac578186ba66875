"""What an instrument is pointed at."""

from dataclasses import dataclass
from pathlib import Path

from warpboard.evaluation.build.builder import Built
from warpboard.evaluation.build.extension import Extension
from warpboard.evaluation.hardware import Gpu
from warpboard.evaluation.settings import JudgeSettings
from warpboard.problems.records import Problem


@dataclass(frozen=True)
class Subject:
    """A built candidate, and the device that the caller holds for it."""

    problem: Problem
    code: str
    settings: JudgeSettings
    gpu: Gpu | None
    built: tuple[tuple[Extension, Built], ...] = ()
    kernel_cache: Path | None = None
    """The candidate's own Triton cache."""


class InstrumentError(Exception):
    """An instrument could not do its job. The message is for whoever asked."""
