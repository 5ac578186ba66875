"""The Prefect server of a command: the one that is configured, or else one of our own."""

import itertools
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from warpboard.errors import UsageError
from warpboard.flows import server_process
from warpboard.paths import expanded
from warpboard.warehouse import disk

LOOPBACK = "127.0.0.1"
# Prefect's defaults write task history 20 events at a time, every 5 s, and fall behind a run.
_BATCHES = {
    f"PREFECT_SERVER_SERVICES_{service}_{setting}": value
    for service in ("TASK_RUN_RECORDER", "EVENT_PERSISTER")
    for setting, value in {
        "BATCH_SIZE": "200",
        "READ_BATCH_SIZE": "200",
        "FLUSH_INTERVAL": "1",
    }.items()
}
_HISTORY_ONLY = {
    "PREFECT__SERVER_EPHEMERAL": "1",
    "PREFECT_UI_ENABLED": "false",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "false",
}


@dataclass(frozen=True)
class Server:
    url: str
    log: Path | None = None
    """Where our own server writes; None for one that somebody else runs."""

    async def ready(self) -> None:
        """Wait until it answers."""
        from prefect.client.orchestration import get_client

        # Our own server's socket queues this request until the server has started.
        async with get_client(httpx_settings={"timeout": None} if self.log else None) as client:
            error = await client.api_healthcheck()
        if error and self.log:
            raise UsageError(f"Prefect's server did not start; see why in {self.log}")
        if error:
            raise UsageError(
                f"no Prefect server answers at PREFECT_API_URL ({type(error).__name__}); "
                "start it, or unset the variable and warpboard starts its own"
            )


@contextmanager
def prefect_server(home: Path, *, full: bool = False, port: int = 0) -> Iterator[Server]:
    """Point Prefect at a server, without waiting for it. A full one has a scheduler and a UI."""
    from prefect.settings import PREFECT_API_URL, temporary_settings

    if configured := PREFECT_API_URL.value():
        yield Server(configured)
        return
    _bypass_proxies()
    with (
        _free_folder(Path(os.environ.get("PREFECT_HOME") or home / "prefect")) as folder,
        _started(folder, full, port) as server,
        temporary_settings({PREFECT_API_URL: server.url}),
    ):
        yield server


def _bypass_proxies() -> None:
    hosts = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or "localhost"
    if hosts != "*" and LOOPBACK not in hosts.split(","):
        os.environ["no_proxy"] = f"{hosts},{LOOPBACK}"


@contextmanager
def _free_folder(first: Path) -> Iterator[Path]:
    """Two servers on one SQLite file lock each other out, so each takes a folder of its own."""
    first = expanded(first).absolute()
    for number in itertools.count(1):
        folder = first if number == 1 else first / str(number)
        with ExitStack() as stack:
            with disk.writing(folder):
                disk.make_folder(folder)
                ours = stack.enter_context(disk.locked(folder / "warpboard.lock"))
            if ours:
                yield folder
                return


@contextmanager
def _started(folder: Path, full: bool, port: int) -> Iterator[Server]:
    log = folder / "server.log"
    with _listener(port) as listener, disk.writing(log), log.open("wb") as output:
        url = f"http://{LOOPBACK}:{listener.getsockname()[1]}/api"
        process = subprocess.Popen(
            [sys.executable, "-P", server_process.__file__, str(listener.fileno())],
            env=_environment(folder, url, full),
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            pass_fds=[listener.fileno()],
            start_new_session=True,  # so that it outlives Ctrl-C long enough to record it
        )
    with process:
        try:
            yield Server(url, log)
        finally:
            process.kill()


def _listener(port: int) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise UsageError(
            f"cannot listen on port {port}: {os.strerror(error.errno or 0)}; choose another --port"
        ) from None


def _environment(folder: Path, url: str, full: bool) -> dict[str, str]:
    """It has no use for the models' keys, so it is not given them."""
    kept = ("PREFECT_", "PYTHON", "LC_", "LD_", "LANG", "PATH", "HOME", "TMPDIR", "TZ", "DO_NOT_")
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(kept) or name.lower().endswith("_proxy")
    }
    return {
        **_BATCHES,
        **({"PREFECT_UI_STATIC_DIRECTORY": str(folder / "ui")} if full else _HISTORY_ONLY),
        **inherited,
        "PREFECT_HOME": str(folder),
        "PREFECT_API_URL": url,
    }
