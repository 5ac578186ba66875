"""Fans a plan out: every episode that has not ended is played as a task."""

import asyncio
import logging
import time
from collections import Counter, deque
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

from warpboard.agents.loop import play
from warpboard.agents.spending import RunSpending, Suspended
from warpboard.config.sweep import Sweep
from warpboard.evaluation.protocol import Evaluator, OwnsDevices
from warpboard.flows.imports.judging import judge_of
from warpboard.flows.plan import Cell, Plan
from warpboard.flows.preflight import Equipment
from warpboard.flows.progress import Progress, described, summary
from warpboard.flows.reserve import Reserve, ReservedLog
from warpboard.flows.takeover import take_over
from warpboard.flows.tasks import TaskedEvaluator, as_task
from warpboard.warehouse.disk import CannotWrite
from warpboard.warehouse.journal import Journal
from warpboard.warehouse.lines import Damaged
from warpboard.warehouse.records import EpisodeEnd, EpisodeLog, Run, is_over

log = logging.getLogger(__name__)


@dataclass
class FanOut:
    journal: Journal
    run: Run
    sweep: Sweep
    plan: Plan
    equipment: Equipment
    spending: RunSpending
    reserve: Reserve
    progress: Progress
    _waiting: dict[str, deque[Cell]] = field(default_factory=dict)
    _playing: Counter[str] = field(default_factory=Counter)

    @cached_property
    def _judge(self) -> Evaluator:
        return judge_of(self.run, self.sweep, self.equipment.evaluator)

    async def play_all(self) -> None:
        await asyncio.to_thread(self._take_stock)
        self.progress.begin()
        async with asyncio.TaskGroup() as seats:
            for _ in range(min(self.sweep.concurrency, len(self.plan.cells))):
                seats.create_task(self._seat())
        if self.reserve.error:
            raise self.reserve.error
        if self.progress.done < len(self.plan.cells) and (limit := self.spending.exceeded()):
            log.warning("Stopped: %s", limit)

    def _take_stock(self) -> None:
        if self.plan.only_new:
            playable = filter(self._can_play, self.plan.cells)
            if taken := take_over(self.journal, self.run, playable):
                log.info("Episodes that go on from the turns of earlier runs: %d", taken)
        started = set(self.journal.episode_ids(self.run.name))
        self.progress.done = 0
        for cell in self.plan.cells:
            episode_id = cell.episode_id(self.run)
            try:
                events = self._log(cell).events() if episode_id in started else []
            except Damaged as error:
                log.warning("%s: left unfinished. %s", self.plan.title(cell), error)
                continue
            self.spending.recall(episode_id, events)
            if is_over(events):
                self.progress.done += 1
            elif self._can_play(cell):
                self._waiting.setdefault(cell.model, deque()).append(cell)
        waiting = sum(map(len, self._waiting.values()))
        self.progress.unplayable = len(self.plan.cells) - self.progress.done - waiting

    def _can_play(self, cell: Cell) -> bool:
        return cell.model in self.equipment.players and cell.problem not in self.plan.unaudited

    async def _seat(self) -> None:
        while cell := self._next_cell():
            self._playing[cell.model] += 1
            await self._episode(cell)
            self._playing[cell.model] -= 1

    def _next_cell(self) -> Cell | None:
        """The model with the fewest episodes in play goes next, so a slow one starves no other."""
        models = [model for model, cells in self._waiting.items() if cells]
        if not models or self.reserve.error or self.spending.exceeded():
            return None
        model = min(models, key=lambda it: (self._playing[it], -len(self._waiting[it])))
        return self._waiting[model].popleft()

    async def _episode(self, cell: Cell) -> None:
        """Whatever goes wrong costs this episode alone, and it can be resumed."""
        title = self.plan.title(cell)
        if isinstance(evaluator := self.equipment.evaluator, OwnsDevices):
            evaluator.expect(self.plan.problems[cell.problem])  # while the model thinks
        try:
            with self.progress.flying():
                end = await as_task("episode", title, lambda: self._recorded(cell), _told)
        except CannotWrite as error:
            self.reserve.spend(error)
        except Exception as error:
            log.warning("%s: left unfinished. %s", title, _why(error))
        else:
            self.progress.done += end.final
            tell = log.warning if end.stop_reason == "agent_crashed" else log.info
            tell("%s: %s", title, _told(end))

    async def _recorded(self, cell: Cell) -> EpisodeEnd:
        journal, began = self._log(cell), time.monotonic()
        try:
            return await play(
                self.plan.start(cell, self.sweep, self.run.machine, self.run),
                player=self.equipment.players[cell.model],
                evaluator=TaskedEvaluator(self._judge, self.plan.title(cell)),
                log=journal,
                sweep=self.sweep,
                spending=self.spending,
            )
        except Exception as error:
            events = journal.events()
            if events and not isinstance(events[-1], EpisodeEnd):
                await journal.append(_unfinished(error, time.monotonic() - began))
            raise

    def _log(self, cell: Cell) -> EpisodeLog:
        stored = self.journal.episode(self.run.name, cell.episode_id(self.run))
        return ReservedLog(stored, self.reserve)


def _unfinished(error: Exception, wall_s: float) -> EpisodeEnd:
    return EpisodeEnd(
        outcome="infra_error",
        message=_why(error),
        stop_reason="run_limit" if isinstance(error, Suspended) else "internal_error",
        submission="none",
        finished_at=datetime.now(UTC),
        wall_s=wall_s,
    )


def _why(error: Exception) -> str:
    return described(error).removeprefix(f"{Suspended.__name__}: ")


def _told(end: EpisodeEnd) -> str:
    told = summary(end.verdict) if end.verdict else end.outcome
    if end.stop_reason == "agent_crashed":
        return f"{told} (agent_crashed; `warpboard show` has what it printed)"
    return f"{told} ({end.stop_reason})" if end.stop_reason.startswith("agent_") else told
