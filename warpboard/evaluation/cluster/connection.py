"""Joining a Ray cluster that is already running. warpboard never starts one."""

import asyncio
import contextlib
import importlib.util
import logging
import socket
from collections.abc import AsyncIterator

from warpboard.errors import UsageError

_CONNECT_S = 10
_REMEDY = "Give the HOST:PORT that `ray start --head` printed, or `auto`."


@contextlib.asynccontextmanager
async def connected(address: str) -> AsyncIterator[None]:
    if importlib.util.find_spec("ray") is None:
        raise UsageError("--ray needs Ray, which is not installed. Install 'warpboard[ray]'.")
    if address != "auto":
        await asyncio.to_thread(_knock, address)
    import ray

    if ray.is_initialized():  # the caller's own connection
        yield
        return
    try:
        # Off the main thread, Ray leaves the signal handlers alone.
        await asyncio.to_thread(ray.init, address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, RuntimeError, ValueError) as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise UsageError(f"Cannot join the Ray cluster at {address}: {cause}. {_REMEDY}") from None
    try:
        yield
    finally:
        await asyncio.to_thread(ray.shutdown)


def _knock(address: str) -> None:
    """Ray tries a closed port for minutes, and takes some other words as an order to start."""
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or int(port) >= 2**16:
        raise UsageError(f"`{address}` is not a Ray address. {_REMEDY}")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_S).close()
    except (OSError, UnicodeError) as error:
        raise UsageError(f"No Ray cluster answers at {address} ({error}). {_REMEDY}") from None
