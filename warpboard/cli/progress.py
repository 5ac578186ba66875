"""Shows a run as it goes, on standard error: its lines, and on a terminal a live bar under them."""

import asyncio
import logging
import os
import signal
import sys
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from typing import Any, TypeVar

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from warpboard.flows.progress import Progress, prefect_silenced

T = TypeVar("T")
_INTERRUPTED = 130  # what a shell reports for a command that SIGINT ended
_BAR_WIDTH = 24
_COUNTED = ("Playing", "Judging")


def watched(job: Callable[[Progress], Coroutine[Any, Any, T]], *, bar: bool = True) -> T:
    """Run the job to its end, or to Ctrl-C or SIGTERM."""
    progress, console, began = Progress(), Console(stderr=True), time.monotonic()
    live = Live(
        console=console,
        get_renderable=lambda: _bar(progress, time.monotonic() - began),
        transient=True,
        redirect_stdout=False,
    )
    try:
        with _lines_shown(console, progress), live if bar else nullcontext():
            return asyncio.run(_until_sigterm(job(progress)))
    except (KeyboardInterrupt, asyncio.CancelledError):
        # A plain exit would wait for the threads of builds and verdicts, which may take minutes.
        sys.stdout.flush()
        os._exit(_INTERRUPTED)


async def _until_sigterm(job: Coroutine[Any, Any, T]) -> T:
    loop, task = asyncio.get_running_loop(), asyncio.ensure_future(job)
    before = signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(task.cancel))
    try:
        return await task
    finally:
        signal.signal(signal.SIGTERM, before)


def _counts(progress: Progress) -> str:
    parts = [f"{progress.done}/{progress.planned} done", f"{progress.in_flight} in flight"]
    if progress.spending and (cost_usd := progress.spending.cost_usd) is not None:
        parts.append(f"${cost_usd:,.2f}")
    if (share := progress.gpu_share) is not None:
        parts.append(f"GPU {share:.0%} busy")
    if (left_s := progress.left_s) is not None:
        parts.append(f"{timedelta(seconds=round(left_s))} left")
    return ", ".join(parts)


def _bar(progress: Progress, seconds: float) -> RenderableType:
    row = Table.grid(padding=(0, 1))
    row.add_row(
        progress.stage,
        ProgressBar(total=progress.planned, completed=progress.done, width=_BAR_WIDTH),
        _counts(progress) if progress.planned else "",
        str(timedelta(seconds=int(seconds))),
    )
    return row


class _Lines(logging.Handler):
    def __init__(self, console: Console, progress: Progress) -> None:
        super().__init__()
        self._console, self._progress = console, progress

    def emit(self, record: logging.LogRecord) -> None:
        line = "".join(char if char.isprintable() else " " for char in record.getMessage())
        if self._progress.stage in _COUNTED and not self._console.is_terminal:
            line = f"[{_counts(self._progress)}] {line}"
        style = "yellow" if record.levelno >= logging.WARNING else None
        self._console.print(line, style=style, markup=False, highlight=False, soft_wrap=True)


@contextmanager
def _lines_shown(console: Console, progress: Progress) -> Iterator[None]:
    handler, ours = _Lines(console, progress), logging.getLogger("warpboard.flows")
    ours.setLevel(logging.INFO)
    ours.addHandler(handler)
    ours.propagate = False
    try:
        with prefect_silenced():
            yield
    finally:
        ours.removeHandler(handler)
        ours.propagate = True
