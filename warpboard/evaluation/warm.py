"""`Judge`: an evaluator that stays open between a program's calls."""

import asyncio
import os
import re
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, ExitStack
from pathlib import Path
from typing import Self

from anyio.from_thread import BlockingPortal, start_blocking_portal

from warpboard.errors import UsageError
from warpboard.evaluation import api
from warpboard.evaluation.protocol import Evaluator
from warpboard.evaluation.records import Purpose, Verdict
from warpboard.evaluation.remote import HttpEvaluator
from warpboard.problems.formats import main_file
from warpboard.problems.records import Problem

_FILE_NAME = re.compile(r"[^\n\0]+\.(py|json)", re.IGNORECASE)


class Judge:
    """Judges kernels inside `with` or `async with`, and keeps references and baselines meanwhile.

    The keywords are a sweep's `backend`, `precision`, `direction` and `judge` keys. With `url`
    the work is done by a `warpboard judge`, which must agree with any rule that is given.
    """

    def __init__(self, *, url: str | None = None, **settings: object) -> None:
        self._settings, self._url = api.settings_of(**settings), url
        self._portal: BlockingPortal | None = None
        self._served: dict[tuple[str, str | None], Problem] = {}

    def __enter__(self) -> Self:
        if self._portal:
            raise UsageError("This Judge is open already. Use it, or make another.")
        with ExitStack() as stack:
            portal = stack.enter_context(start_blocking_portal())
            self._evaluator = stack.enter_context(portal.wrap_async_context_manager(self._open()))
            portal.call(self._evaluator.machine)  # starts its processes
            self._portal, self._stack = portal, stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._portal = None
        self._stack.close()

    async def __aenter__(self) -> Self:
        return await asyncio.to_thread(self.__enter__)

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.__exit__)

    def evaluate(
        self, problem: str | Path, kernel: str | Path, *, variant: str | None = None
    ) -> Verdict:
        """Check and time one kernel, given as a file or as its text, on a problem's id or file."""
        return self.evaluate_many([(problem, kernel)], variant=variant)[0]

    def check(
        self, problem: str | Path, kernel: str | Path, *, variant: str | None = None
    ) -> Verdict:
        """The same without timing."""
        return self.evaluate_many([(problem, kernel)], variant=variant, timed=False)[0]

    def evaluate_many(
        self,
        pairs: Iterable[tuple[str | Path, str | Path]],
        *,
        variant: str | None = None,
        timed: bool = True,
    ) -> list[Verdict]:
        """A verdict for each problem and kernel, in order. They are built side by side."""
        started: list[Future[Verdict]] = []
        try:
            for pair in pairs:
                if isinstance(pair, str | Path):
                    raise UsageError("evaluate_many takes pairs: [(problem, kernel), ...].")
                started.append(self._start(*pair, variant, timed))
            return [future.result() for future in started]
        finally:
            for future in started:
                future.cancel()

    async def evaluate_async(
        self,
        problem: str | Path,
        kernel: str | Path,
        *,
        variant: str | None = None,
        timed: bool = True,
    ) -> Verdict:
        """`evaluate`, to be awaited. Calls may overlap, and a cancelled one leaves the queue."""
        return await asyncio.wrap_future(self._start(problem, kernel, variant, timed))

    def _open(self) -> AbstractAsyncContextManager[Evaluator]:
        if not self._url:
            return api.open_evaluator(self._settings)
        given = self._settings.model_fields_set
        return HttpEvaluator(
            self._url, {k: v for k, v in self._settings.rules.items() if k in given}
        )

    def _start(
        self, problem: str | Path, kernel: str | Path, variant: str | None, timed: bool
    ) -> Future[Verdict]:
        if self._portal is None:
            raise UsageError("This Judge is not open. Use it as `with Judge() as judge:`.")
        purpose: Purpose = "benchmark" if timed else "check"
        code = _code_of(kernel)
        return self._portal.start_task_soon(self._judge, str(problem), variant, code, purpose)

    async def _judge(self, name: str, variant: str | None, code: str, purpose: Purpose) -> Verdict:
        problem = await self._problem(name, variant)
        return await self._evaluator.judge(problem, code, purpose, confirm=True)

    async def _problem(self, name: str, variant: str | None) -> Problem:
        if not isinstance(self._evaluator, HttpEvaluator):
            return api.problem_for(name, variant, self._settings)
        on_disk = os.path.exists(name)  # noqa: PTH110 - pathlib's can raise
        if name.endswith(".py") or (on_disk and (Path(name).is_file() or main_file(Path(name)))):
            return api.problem_for(name, variant, self._evaluator.settings)
        if (name, variant) not in self._served:
            self._served[name, variant] = await self._evaluator.problem(name, variant)
        return self._served[name, variant]


def _code_of(kernel: str | Path) -> str:
    """A model's reply may be empty or one line long, and must then score 0 like any other."""
    if isinstance(kernel, str) and not _FILE_NAME.fullmatch(kernel):
        return kernel
    return api.read_kernel(Path(kernel))
