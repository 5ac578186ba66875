"""One candidate on one problem, from its first call to its verdict."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from warpboard.evaluation import scoring
from warpboard.evaluation.bench import Bench
from warpboard.evaluation.channel import Message
from warpboard.evaluation.energy import energy_uj
from warpboard.evaluation.failure import Failure
from warpboard.evaluation.ownership import Ownership
from warpboard.evaluation.records import Purpose, Verdict
from warpboard.evaluation.session import Session
from warpboard.evaluation.shelf import Shelf
from warpboard.evaluation.timing import Timing, measure
from warpboard.evaluation.trials import Trials
from warpboard.problems.records import Problem

_TUNING_ROOM = 4  # Triton compiles and tunes in its first calls


@dataclass(frozen=True)
class Job:
    problem: Problem
    code: str
    purpose: Purpose
    compile_cache: Path | None


def examine(bench: Bench, shelf: Shelf, job: Job) -> Verdict:
    examination = _Examination(bench, shelf, job)
    try:
        return examination.run()
    except Failure as failure:
        return Verdict(outcome=failure.outcome, message=failure.message, **examination.facts)


class _Examination:
    def __init__(self, bench: Bench, shelf: Shelf, job: Job) -> None:
        self.bench, self.shelf, self.job = bench, shelf, job
        self.facts: Message = {"flags": ()}

    def run(self) -> Verdict:
        trials = self._trials()
        trials.plain()  # a broken problem is not the candidate's fault, whatever the candidate does
        with self._session(trials) as session:
            ownership = self._check(session, trials)
            timing = None if self.job.purpose == "check" else self._time(session, trials, ownership)
            if timing and self.job.purpose == "submit" and self.bench.gpu:
                self.facts["energy_uj"] = energy_uj(session, self.bench.gpu)
        if timing is None:
            message = f"Correct on all {session.tally.trials} trials."
            return Verdict(outcome="correct", message=message, **self.facts)
        baselines = self.shelf.baselines(trials)
        roofline = scoring.roofline_of(self.bench, trials)
        score = scoring.score(timing, baselines, roofline)
        if score.doubts:
            again = scoring.score(self._time_afresh(), baselines, roofline)
            score = scoring.slower(score, again)
        return scoring.verdict(score, baselines, roofline, self.facts)

    def _check(self, session: Session, trials: Trials) -> Ownership:
        first = session.call(trials.plain(), "check")
        for trial in trials.checks():
            session.call(trial, "check")
        ownership = Ownership(session, self.job.code)
        if self.bench.settings.require_own_kernel and not ownership.probe(trials):
            self.facts["flags"] += ("unprobed",)
        self.facts["own_time_share"] = ownership.share([first.claim])
        return ownership

    def _time(self, session: Session, trials: Trials, ownership: Ownership) -> Timing:
        timing = measure(session, trials, self.bench.gpu)
        self.facts["own_time_share"] = ownership.share([call.claim for call in timing.calls])
        self.facts["timer"] = session.handle.timer
        return timing

    def _time_afresh(self) -> Timing:
        trials, facts = self._trials(), dict(self.facts)
        with self._session(trials) as session:
            timing = measure(session, trials, self.bench.gpu)
        self.facts = facts
        return timing

    def _trials(self) -> Trials:
        job = self.job
        remembering = job.code if job.compile_cache else None
        return self.shelf.trials(job.problem, job.purpose == "submit", remembering)

    @contextlib.contextmanager
    def _session(self, trials: Trials) -> Iterator[Session]:
        settings = self.bench.settings
        limit_s = settings.run_timeout_s * (_TUNING_ROOM if settings.backend == "triton" else 1)
        with self.bench.session(trials.reference, limit_s, self.job.compile_cache) as session:
            self.facts["protections"] = session.handle.protections
            try:
                session.handle.load(self.job.code, limit_s)
                session.construct()
                yield session
            finally:
                self.facts |= session.tally.fields(settings.precision)
