"""How many requests one model gets at a time: halved by trouble, regained one success at a time."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Throttle:
    def __init__(self, most: int) -> None:
        self.limit = most
        self._most = most
        self._busy = 0
        self._halved_at = 0.0
        self._quiet_until = 0.0
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[float]:
        """Waits for a place, and gives the time at which it was granted."""
        while (pause_s := self._quiet_until - time.monotonic()) > 0 or self._busy >= self.limit:
            self._freed.clear()
            await (asyncio.sleep(pause_s) if pause_s > 0 else self._freed.wait())
        self._busy += 1
        try:
            yield time.monotonic()
        finally:
            self._busy -= 1
            self._freed.set()

    def succeeded(self, began: float) -> None:
        if began > self._halved_at:
            self.limit = min(self._most, self.limit + 1)

    def failed(self, began: float, retry_after_s: float | None) -> None:
        """Requests that were in flight together count as one failure."""
        now = time.monotonic()
        self._quiet_until = max(self._quiet_until, now + (retry_after_s or 0))
        if began > self._halved_at:
            self.limit, self._halved_at = max(1, self.limit // 2), now
