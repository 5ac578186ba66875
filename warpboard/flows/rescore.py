"""Judges the kernels of a run again. No model is called, and the first verdicts stay."""

import asyncio
import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from prefect import State
from prefect.states import Cancelled, Completed

from warpboard.config.load import stored_sweep
from warpboard.evaluation.api import open_evaluator
from warpboard.evaluation.protocol import Evaluator
from warpboard.evaluation.records import Verdict
from warpboard.flows.cancelling import was_cancelled
from warpboard.flows.imports.judging import judge_of
from warpboard.flows.progress import Progress, episode_title, summary
from warpboard.flows.publish import loading, refresh_report
from warpboard.flows.release import code_version
from warpboard.flows.server import prefect_server
from warpboard.flows.tasks import TaskedEvaluator, as_flow
from warpboard.problems.holdouts import holdouts_of
from warpboard.problems.records import Problem
from warpboard.record import Record
from warpboard.warehouse.journal import EpisodeFile, Journal
from warpboard.warehouse.loading import sound_events
from warpboard.warehouse.records import EpisodeEnd, EpisodeStart, Evaluation, Feedback, Rescore

log = logging.getLogger(__name__)


class Rescored(Record):
    """The kernel that counts in one episode, as it was judged then and now."""

    episode_id: str
    title: str
    """The model, problem, tier and sample."""
    before: Verdict | None
    after: Verdict


async def rescore(name: str, home: Path, progress: Progress, **changes: object) -> list[Rescored]:
    """`changes` replace keys of the run's sweep for this judging alone."""
    journal = Journal(home)
    run = journal.read_run(name)
    sweep = stored_sweep(run.config, **changes)
    with journal.claim(name):
        episodes = [journal.episode(name, it) for it in journal.episode_ids(name)]
        async with open_evaluator(sweep.judge_settings(), sweep.judge_address) as evaluator:
            with prefect_server(journal.home) as server:
                progress.stage = "Starting Prefect"
                await server.ready()
                progress.stage, progress.planned = "Judging", len(episodes)
                judge = judge_of(run, sweep, evaluator)
                judging = _Judging(iter(episodes), judge, sweep.holdout_variants, progress)

                async def flow() -> State[Any]:
                    async with loading(journal.home):
                        work = judging.judge_all(sweep.concurrency)
                        if cancelled := await was_cancelled(journal, name, work):
                            log.warning("Cancelled. The verdicts made so far are kept.")
                    await refresh_report(journal.home)
                    return Cancelled() if cancelled else Completed()

                await as_flow(server, f"rescore {name}", flow, lambda state: state)
                return sorted(judging.results, key=lambda result: result.title)


@dataclass(frozen=True)
class _Judging:
    waiting: Iterator[EpisodeFile]
    evaluator: Evaluator
    holdout_variants: tuple[str, ...]
    progress: Progress
    results: list[Rescored] = field(default_factory=list)

    async def judge_all(self, seats: int) -> None:
        await asyncio.gather(*(self._seat() for _ in range(seats)))

    async def _seat(self) -> None:
        for episode in self.waiting:
            with self.progress.flying():
                result = await self._judged(episode)
            self.progress.done += 1
            if result:
                self.results.append(result)
                log.info("%s: %s", result.title, summary(result.after))

    async def _judged(self, episode: EpisodeFile) -> Rescored | None:
        """None for an episode that has not ended with a kernel."""
        events = sound_events(episode) or []
        end = next((it for it in reversed(events) if isinstance(it, EpisodeEnd)), None)
        kernels = (kernel for it in events if isinstance(it, Feedback) for kernel in it.kernels)
        kernel = next((it for it in kernels if end and it.kernel_id == end.kernel_id), None)
        if not end or not kernel or not isinstance(start := events[0], EpisodeStart):
            return None
        title = episode_title(start.model, start.problem, start.tier, start.sample)
        judge = TaskedEvaluator(self.evaluator, title)
        turn = max(it.turn for it in events if isinstance(it, Feedback))

        async def submit(problem: Problem) -> Evaluation:
            return Evaluation(
                kernel_id=kernel.kernel_id,
                turn=turn,
                purpose="submit",
                variant=problem.variant,
                verdict=await judge.judge(problem, kernel.code, "submit"),
            )

        made = [await submit(start.problem)]
        if made[0].verdict.outcome == "correct":
            made += [await submit(it) for it in holdouts_of(start.problem, self.holdout_variants)]
        now = datetime.now(UTC)
        for evaluation in made:
            await episode.append(
                Rescore(rescored_at=now, code_version=code_version(), evaluation=evaluation)
            )
        after = made[0].verdict
        return Rescored(episode_id=start.episode_id, title=title, before=end.verdict, after=after)
