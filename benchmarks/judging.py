"""Judging many candidates for a benchmark: side by side, within limits, and resumably."""

import argparse
import asyncio
import contextlib
import hashlib
import itertools
import json
import os
import time
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from unittest import mock

from benchmarks.kept_runner import Unbuilt, judge_with_kept_runner
from warpboard.evaluation.api import open_evaluator
from warpboard.evaluation.host import evaluator as local
from warpboard.evaluation.host import lease
from warpboard.evaluation.settings import JudgeSettings
from warpboard.problems.records import Problem

_KEPT = {"outcome", "message", "flags", "trials", "judge_s", "kernelbench_correct", "hardware"}
_ROUND = 150  # entries that are judged before later ones, so that a stopped run is a fair sample


def digest(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def grouped(items, key):
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


class Rows(dict):
    """Rows by key, appended to a file as they come, so that a stopped run goes on from there.

    It tries again where the machine was at fault.
    """

    def __init__(self, path):
        self._path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        whole, end, _cut_short = path.read_text("utf-8").rpartition("\n")
        path.write_text(whole + end, "utf-8")
        lines = (line for line in whole.splitlines() if '"infra_error"' not in line)
        super().__init__((row["key"], row) for row in map(json.loads, lines))

    def add(self, key, row):
        self[key] = {"key": key} | row
        with self._path.open("a", encoding="utf-8") as file:
            print(json.dumps(self[key]), file=file)


@dataclass(frozen=True)
class Entry:
    """One candidate to be judged."""

    name: str
    problem: Problem
    code: str
    purpose: str = "check"
    precision: str = "fp32"
    essence: str = ""
    """What decides the verdict, where that is only a part of `code`."""

    @cached_property
    def key(self):
        return digest(self.problem.version, self.essence or self.code, self.purpose, self.precision)


def add_options(parser, folder):
    parser.add_argument("--backend", choices=("cuda", "cpp"), default="cuda")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="cores")
    parser.add_argument("--judges", type=int, default=3, help="how many share the GPU")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("results", folder),
        help="a run goes on from what this folder holds; delete its verdicts to measure again",
    )
    parser.add_argument(
        "--seconds", type=float, default=float("inf"), help="stop judging so long after the start"
    )
    parser.add_argument(
        "--no-lock", action="store_true", help="share the GPU with other runs, spoiling their times"
    )
    parser.add_argument("--build-for", metavar="ARCH", help="only build, for a GPU such as 90")
    parser.add_argument(
        "--keep-runner", action="store_true", help="check in one runner; use --build-for first"
    )
    parser.set_defaults(start=time.monotonic())


def holding(gpu, options):
    return contextlib.nullcontext() if options.no_lock else lease.Devices([gpu]).lease()


class Panel:
    """Judges side by side: one for each core on the CPU, and several that share one GPU.

    Sharing spoils the times of verdicts, so only their outcomes are kept.
    """

    def __init__(self, options: argparse.Namespace, **rules):
        self.verdicts = Rows(options.out / f"verdicts-{options.backend}.jsonl")
        self._options, self._rules = options, rules

    async def judge(self, entries, follow_up=lambda entry, verdict: None):
        """Problem by problem, until a limit is met. `follow_up` may give an entry to judge next."""
        self._follow_up, options = follow_up, self._options
        waiting = grouped(filter(self._next, entries), lambda entry: entry.precision)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(min(self._left_s, 2**30)):
                for precision, some in waiting.items():
                    settings = JudgeSettings(
                        backend=options.backend,
                        precision=precision,
                        compile_baseline=False,
                        builders=options.jobs if options.backend == "cuda" else 1,
                        **self._rules,
                    )
                    groups = [
                        group
                        for at in range(0, len(some), _ROUND)
                        for group in grouped(some[at : at + _ROUND], lambda e: e.problem).values()
                    ]
                    await self._way(settings)(settings, groups)

    @property
    def _left_s(self):
        return self._options.start + self._options.seconds - time.monotonic()

    def _way(self, settings):
        if self._options.build_for:
            return self._only_build
        if self._options.keep_runner:
            return self._in_one_runner
        return self._on_gpu if settings.on_gpu else self._on_cpu

    async def _only_build(self, settings, groups):
        async with (
            open_evaluator(settings, arch=self._options.build_for) as builder,
            _building(builder, groups) as built,
        ):
            await asyncio.gather(*built)

    async def _in_one_runner(self, settings, groups):
        gpu = lease.choose_gpus(settings)[0] if settings.on_gpu else None
        async with holding(gpu, self._options):
            with judge_with_kept_runner(settings) as judge:
                for first in itertools.chain(*groups):
                    with contextlib.suppress(Unbuilt):
                        while self._left_s > 0 and (entry := self._next(first)):
                            self._keep(entry, judge(entry))

    async def _on_cpu(self, settings, groups):
        os.environ.setdefault("OMP_NUM_THREADS", "1")
        async with _evaluators(settings, min(self._options.jobs, len(groups))) as seats:
            await self._share_out(seats, map(_at_once, groups))

    async def _on_gpu(self, settings, groups):
        gpu, count = lease.choose_gpus(settings)[0], self._options.judges
        share = gpu.model_copy(update={"memory_bytes": gpu.memory_bytes // count})
        lock_file = lease.lock_file
        with (  # the panel takes the GPU's lock for all its judges
            mock.patch.object(local, "choose_gpus", lambda _: [share]),
            mock.patch.object(lease, "lock_file", lambda it: lock_file(it) if it is gpu else None),
        ):
            async with _evaluators(settings, 1 + count) as (builder, *seats):
                for seat in seats:
                    seat._prebuilder = builder._prebuilder  # or each would import every file
                    seat._judges.start()
                async with _building(builder, groups) as built, holding(gpu, self._options):
                    await self._share_out(seats, built)

    async def _share_out(self, seats, coming):
        """All entries of a group go to one judge, which computes their problem's truth once."""

        async def work(evaluator):
            for group in coming:
                await asyncio.gather(*(self._follow(evaluator, entry) for entry in await group))

        await asyncio.gather(*map(work, seats))

    async def _follow(self, evaluator, first):
        while entry := self._next(first):
            in_full = entry.purpose != "check"  # as many timed calls as a submission gets
            verdict = await evaluator.judge(
                entry.problem, entry.code, entry.purpose, confirm=in_full
            )
            self._keep(entry, verdict)

    def _keep(self, entry, verdict):
        row = verdict.model_dump(mode="json", include=_KEPT)
        self.verdicts.add(entry.key, {"name": entry.name, "purpose": entry.purpose} | row)

    def _next(self, entry):
        while entry and entry.key in self.verdicts:
            entry = self._follow_up(entry, self.verdicts[entry.key])
        return entry


@contextlib.asynccontextmanager
async def _evaluators(settings, count):
    async with contextlib.AsyncExitStack() as stack:
        seats = [await stack.enter_async_context(open_evaluator(settings)) for _ in range(count)]
        await asyncio.gather(*(seat.machine() for seat in seats))  # they import torch meanwhile
        yield seats


async def _at_once(group):
    return group


@contextlib.asynccontextmanager
async def _building(builder, groups):
    """The groups, in the order in which their builds end."""
    slots = asyncio.Semaphore(builder.builder.jobs)

    async def built(group):
        async with slots:  # a group's entries may all wait for one library, so they share a slot
            for entry in group:
                await builder.build(entry.code, confirm=True)
        return group

    builds = [asyncio.create_task(built(group)) for group in groups]
    try:
        yield asyncio.as_completed(builds)
    finally:
        for build in builds:
            build.cancel()
        await asyncio.gather(*builds, return_exceptions=True)
