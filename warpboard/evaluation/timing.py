"""Timed calls: fresh inputs, checked outputs, a cold L2. The same for candidate and baselines."""

import statistics
import time
from dataclasses import dataclass

from warpboard.evaluation import hardware, quiet, samples
from warpboard.evaluation.hardware import Condition, Gpu
from warpboard.evaluation.session import Call, Session
from warpboard.evaluation.trials import Trials

_ATTEMPTS = 2


@dataclass(frozen=True)
class Timing:
    calls: tuple[Call, ...]
    summary: samples.Summary
    peak_bytes: int | None
    condition: Condition | None
    disturbances: tuple[str, ...]

    @property
    def wall_us(self) -> float:
        return statistics.median(call.claim.wall_us for call in self.calls)

    @property
    def overhead_us(self) -> float:
        return statistics.median(call.judge_us - call.claim.time_us for call in self.calls)

    @property
    def launches(self) -> int | None:
        counts = [call.claim.launches for call in self.calls if call.claim.launches is not None]
        return statistics.median_low(counts) if counts else None


def measure(session: Session, trials: Trials, gpu: Gpu | None) -> Timing:
    """Warm up, then time; once more if the card was throttled or in other use."""
    session.call(trials.timed(0), "timed")
    peak_bytes = session.call(trials.timed(1), "memory").claim.peak_bytes
    index = 2
    for _ in range(_ATTEMPTS):
        calls: list[Call] = []
        times_us: list[float] = []
        start = time.monotonic()
        while not samples.enough(times_us, time.monotonic() - start):
            calls.append(session.call(trials.timed(index), "timed"))
            times_us.append(calls[-1].claim.time_us)
            index += 1
        session.require_alone()
        condition = hardware.condition(gpu) if gpu else None
        if not (disturbances := _disturbances(condition) if condition else ()):
            break
    return Timing(tuple(calls), samples.summarise(times_us), peak_bytes, condition, disturbances)


def _disturbances(condition: Condition) -> tuple[str, ...]:
    found = {"throttled": condition.throttled, "contended": quiet.contended()}
    return tuple(name for name, present in found.items() if present)
