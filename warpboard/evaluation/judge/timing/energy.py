"""The energy of one call, from the board's counter."""

import contextlib
import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from warpboard.evaluation.errors import CandidateFailure
from warpboard.evaluation.hardware import gpus
from warpboard.evaluation.hardware.gpus import Gpu
from warpboard.evaluation.judge.context import Context
from warpboard.evaluation.judge.correctness.trials import Trials
from warpboard.evaluation.judge.session import Session
from warpboard.evaluation.processes.judge_messages import MeasureEnergy
from warpboard.evaluation.processes.runner_messages import ENOUGH, Repeat, Repeated

# The counter moves in steps of up to 100 ms, so power is taken over at least two whole steps.
# On an H100 the first that begins under load is already within 2% of all later ones.
_LONGEST_S, _SETTLING_S, _LEAST_S, _POLL_S = 1.0, 0.03, 0.15, 0.001
# A reading takes about 8 ms, and far longer while another process makes or ends a context. The
# span must be this many times the wait that may have hidden either of its ends.
_LATENESSES = 10
_FIRST_CALL_ROOM = 4


class _Step(NamedTuple):
    seen_s: float
    millijoules: int
    late_s: float
    """How long before that it may have happened."""


def measure_energy(context: Context, trials: Trials, request: MeasureEnergy) -> float | None:
    """In a runner of its own, so that no verdict waits for it."""
    assert context.gpu
    limit_s = _FIRST_CALL_ROOM * context.settings.run_timeout_s
    with (
        contextlib.suppress(CandidateFailure),
        context.session(trials.reference, limit_s, request.compile_cache) as session,
    ):
        session.runner.load(request.code, limit_s)
        session.construct()
        session.call(trials.plain(), "timed")
        return energy_uj(session, context.gpu)
    return None


def energy_uj(session: Session, gpu: Gpu) -> float | None:
    """The whole board's power while the call repeats, times the period. None if not measurable."""
    if gpus.energy_mj(gpu) is None:
        return None
    request = Repeat(do="repeat", seconds=_LONGEST_S)
    readings, watts, start = [], None, time.monotonic()
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(
            session.runner.ask, request, Repeated, session.limit_s, "Repeating the call"
        )
        while not answer.done():
            if (reading := gpus.energy_mj(gpu)) is not None:
                readings.append((time.monotonic() - start, reading))
            if (watts := power_w(readings)) is not None:
                session.runner.signal(ENOUGH)
                break
            time.sleep(_POLL_S)
    try:
        claim = answer.result()
    except CandidateFailure:  # no rule asks a kernel to bear calls that nobody waits for
        return None
    return watts * claim["wall_us"] if watts and claim["kind"] == "repeated" else None


def power_w(readings: list[tuple[float, int]]) -> float | None:
    """Mean power from (seconds, millijoules) readings, or None if they span too little."""
    steps = [
        _Step(*now, late_s=now[0] - before[0])
        for before, now in itertools.pairwise(readings)
        if now[1] != before[1] and now[0] >= _SETTLING_S
    ]
    for first, last in itertools.combinations(steps, 2):
        span_s = last.seen_s - first.seen_s
        if span_s >= max(_LEAST_S, _LATENESSES * first.late_s, _LATENESSES * last.late_s):
            return (last.millijoules - first.millijoules) / 1e3 / span_s
    return None
