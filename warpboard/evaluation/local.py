"""The evaluator of one machine: a pool of builders, and a judge for each device."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Self, TypeVar

from warpboard.evaluation import hardware, source
from warpboard.evaluation.build import toolchain
from warpboard.evaluation.build.builder import Builder
from warpboard.evaluation.devices import choose_gpus
from warpboard.evaluation.hardware import Gpu
from warpboard.evaluation.jobs import Jobs, Postponed
from warpboard.evaluation.preparation import Prepared, Preparer
from warpboard.evaluation.processes import BrokenWorker, Zygote
from warpboard.evaluation.profile import instruments
from warpboard.evaluation.records import (
    Audit,
    Build,
    Inspection,
    Instrument,
    Machine,
    Purpose,
    Verdict,
)
from warpboard.evaluation.sandbox import probe
from warpboard.evaluation.settings import Backend, JudgeSettings, cache_folder
from warpboard.evaluation.station import Station
from warpboard.evaluation.unjudged import unaudited, unbuilt, with_build, with_findings
from warpboard.problems.records import Problem, ProblemError

T = TypeVar("T")

_ATTEMPTS = 3
# A candidate that names its extension anew each time is built with the device held, in the end.
_POSTPONEMENTS = 3
# What a runner would otherwise import for itself, each time.
_PRELOAD: dict[Backend, tuple[str, ...]] = {
    "cpp": (),
    "cuda": ("cuda.bindings.driver",),
    "triton": ("cuda.bindings.driver", "triton", "triton.language"),
}


class LocalEvaluator:
    """An `Evaluator`, inside `async with`. Given `arch`, it needs no GPU and only builds."""

    def __init__(self, settings: JudgeSettings, *, arch: str | None = None) -> None:
        self.settings = settings
        self._arch = arch

    async def __aenter__(self) -> Self:
        settings = self.settings
        gpus: list[Gpu | None] = [None]
        if settings.on_gpu:
            gpus = [] if self._arch else [*choose_gpus(settings)]
        toolchain.require(settings.backend)
        arch = (gpus[0].arch if gpus and gpus[0] else self._arch) if settings.on_gpu else None
        self.builder = Builder(
            cache_folder(),
            arch=arch,
            jobs=settings.builders,
            timeout_s=settings.build_timeout_s,
            memory_bytes=int(settings.memory_limit_gb * 2**30),
        )
        self._zygote = Zygote(_PRELOAD[settings.backend])
        self._preparer = Preparer(settings, self.builder, self._zygote, arch)
        self._jobs = Jobs(settings, self.builder)
        self._stations = [Station(settings, gpu, self._zygote) for gpu in gpus]
        self._idle: asyncio.Queue[Station] = asyncio.Queue()
        for station in self._stations:
            self._idle.put_nowait(station)
        self._in_service = len(self._stations)
        self._import_slots = asyncio.Semaphore(self.builder.jobs)
        self._threads = ThreadPoolExecutor(2 * self.builder.jobs + len(gpus) + 2, "evaluator")
        return self

    async def __aexit__(self, *_: object) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._zygote.close()
        for station in self._stations:
            station.close()

    async def machine(self) -> Machine:
        self._zygote.forker()  # a run asks this first, and torch can be imported meanwhile
        gpu = self._stations[0].gpu if self._stations else None
        versions = await self._off_loop(toolchain.versions)
        return Machine(
            hardware=gpu.name if gpu else hardware.cpu_name(),
            devices=len(self._stations),
            builders=self.builder.jobs,
            specs=await self._off_loop(lambda: hardware.describe(gpu)),
            toolchain=versions | ({"driver": gpu.driver} if gpu else {}),
            protections=await self._off_loop(probe.protections),
            instruments=instruments.available(self.settings, gpu),
        )

    async def build(self, code: str, *, confirm: bool = False, stock: bool = False) -> Build:
        start = time.perf_counter()
        try:
            prepared = await self._retrying(lambda: self._prepare(code, confirm, stock))
        except BrokenWorker as error:
            seconds = time.perf_counter() - start
            return Build(ok=False, outcome="infra_error", message=str(error), seconds=seconds)
        return prepared.build

    async def judge(
        self, problem: Problem, code: str, purpose: Purpose, *, confirm: bool = False
    ) -> Verdict:
        """With `confirm`, as in any submission, only the stock build can fail a compilation."""
        code, confirm = source.strip_fences(code), confirm or purpose == "submit"
        try:
            verdict = await self._retrying(lambda: self._judge(problem, code, purpose, confirm))
        except ProblemError as error:
            return Verdict(outcome="problem_error", message=str(error))
        except BrokenWorker as error:
            return Verdict(outcome="infra_error", message=str(error))
        return with_findings(verdict, code, purpose, self.settings)

    async def inspect(
        self, instrument: Instrument, problem: Problem, code: str, options: Mapping[str, str]
    ) -> Inspection:
        code = source.strip_fences(code)
        try:
            return await self._retrying(lambda: self._inspect(instrument, problem, code, options))
        except (BrokenWorker, ProblemError) as error:
            return Inspection(ok=False, text=str(error))

    async def audit(self, problem: Problem) -> Audit:
        async def audit() -> Audit:
            return await self._on_device(lambda station: self._jobs.audit(station, problem))

        try:
            return await self._retrying(audit)
        except BrokenWorker as error:
            return unaudited(problem, "infra_error", error)

    async def _prepare(self, code: str, confirm: bool, stock: bool = False) -> Prepared:
        code = source.strip_fences(code)
        if known := self._preparer.recall(code, confirm=confirm, stock=stock):
            return known
        async with self._import_slots:
            return await self._off_loop(
                lambda: self._preparer.prepare(code, confirm=confirm, stock=stock)
            )

    async def _judge(self, problem: Problem, code: str, purpose: Purpose, confirm: bool) -> Verdict:
        prepared = await self._prepare(code, confirm)
        return (await self._examine(problem, code, purpose, prepared))[0]

    async def _examine(
        self, problem: Problem, code: str, purpose: Purpose, prepared: Prepared, tries: int = 0
    ) -> tuple[Verdict, Prepared]:
        if not prepared.build.ok:
            return unbuilt(prepared.build), prepared
        patient = tries < _POSTPONEMENTS
        answer = await self._on_device(
            lambda station: self._jobs.judge(station, problem, code, purpose, prepared, patient)
        )
        if isinstance(answer, Postponed):
            extension = answer.extension
            async with self._import_slots:
                late = await self._off_loop(
                    lambda: self._preparer.add_late(code, prepared, extension)
                )
            return await self._examine(problem, code, purpose, late, tries + 1)
        return with_build(answer, prepared.build), prepared

    async def _inspect(
        self, instrument: Instrument, problem: Problem, code: str, options: Mapping[str, str]
    ) -> Inspection:
        prepared = None
        if instruments.needs_build(instrument):
            prepared = await self._prepare(code, confirm=False)
            if prepared.build.ok and not prepared.built and self.settings.backend != "triton":
                _, prepared = await self._examine(problem, code, "check", prepared)  # builds late
            if not prepared.build.ok:
                return Inspection(ok=False, text=prepared.build.message)

        def apply(station: Station | None) -> Inspection:
            gpu = station.gpu if station else None
            with self._jobs.subject(gpu, problem, code, prepared) as subject:
                return instruments.inspect(instrument, subject, options)

        if instruments.needs_device(instrument):
            return await self._on_device(apply)
        return await self._off_loop(lambda: apply(next(iter(self._stations), None)))

    async def _on_device(self, work: Callable[[Station], T]) -> T:
        def locked(station: Station) -> T:
            with station.lock():
                return work(station)

        async def hold() -> T:
            async with self._station() as station:
                return await self._off_loop(lambda: locked(station))

        # Cancelling cannot stop the thread, so the device stays taken until that ends.
        task = asyncio.ensure_future(hold())
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(task)

    @contextlib.asynccontextmanager
    async def _station(self) -> AsyncIterator[Station]:
        """An idle station. One whose GPU has failed is drained, unless it is the last."""
        if not self._stations:
            raise BrokenWorker("this evaluator only builds: it has no device")
        station = await self._idle.get()
        try:
            yield station
        except BrokenWorker:
            if self._in_service > 1 and station.gpu and hardware.fault(station.gpu):
                self._in_service -= 1
                station.drained = True
            raise
        finally:
            if not station.drained:
                self._idle.put_nowait(station)

    async def _retrying(self, attempt: Callable[[], Awaitable[T]]) -> T:
        for _ in range(_ATTEMPTS - 1):
            with contextlib.suppress(BrokenWorker):
                return await attempt()
        try:
            return await attempt()
        except BrokenWorker as error:
            raise BrokenWorker(f"{error} {self._zygote.last_words()}".strip()) from error

    async def _off_loop(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, work)
        except OSError as error:  # a full disk, or no more processes or descriptors
            raise BrokenWorker(f"{type(error).__name__}: {error}") from error
