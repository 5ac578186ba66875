"""What a tree of processes uses, read from outside.

An address-space limit would break CUDA, which reserves terabytes, and an ordinary user has no
cgroup. So the supervisor measures.
"""

import contextlib
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from warpboard.evaluation.sandbox.plan import Plan

_BLOCK_BYTES = 512  # the unit of st_blocks
_ENTRY_BYTES = 16384  # ext4 has one inode for this much disk, so an empty file costs as much


def descendants(pid: int) -> Iterator[int]:
    waiting = [pid]
    while waiting:
        for task in _entries(f"/proc/{waiting.pop()}/task"):
            children = [int(child) for child in _read(f"{task.path}/children").split()]
            yield from children
            waiting += children


def excess(plan: Plan, init: int) -> str | None:
    """The limit that the processes below `init` are over, in words for the model."""
    pids = []
    threads = private = shared = 0
    for pid in descendants(init):
        pids.append(pid)
        status = _figures(pid, "status")
        threads += status.get(b"Threads", 1)
        private += status.get(b"RssAnon", 0) + status.get(b"VmSwap", 0)
        shared = max(shared, status.get(b"RssShmem", 0))
        if threads > plan.processes:
            return f"the limit of {plan.processes} processes and threads"
    in_memory, on_disk = _nameless_files(pids)
    room = plan.memory_bytes - max(shared * 1024, in_memory)
    # Forks share pages, so the quick sum may overstate. The exact one walks every page table.
    if private * 1024 > room and sum(map(_proportional_bytes, pids)) > room:
        return f"the memory limit of {_size(plan.memory_bytes)}"
    if _holds_more(plan.writable, plan.file_bytes - on_disk):
        return f"the disk limit of {_size(plan.file_bytes)}"
    return None


def _proportional_bytes(pid: int) -> int:
    exact, quick = _figures(pid, "smaps_rollup"), _figures(pid, "status")
    return 1024 * (exact.get(b"Pss_Anon", quick.get(b"RssAnon", 0)) + exact.get(b"SwapPss", 0))


def _nameless_files(pids: Iterable[int]) -> tuple[int, int]:
    """Bytes in memfds, and in files that were deleted but are still open."""
    in_memory: dict[int, int] = {}
    on_disk: dict[int, int] = {}
    for pid in pids:
        for entry in _entries(f"/proc/{pid}/fd"):
            with contextlib.suppress(OSError):
                status = entry.stat()
                if stat.S_ISREG(status.st_mode) and status.st_nlink == 0:
                    is_memfd = str(Path(entry).readlink()).startswith("/memfd:")
                    sizes = in_memory if is_memfd else on_disk
                    sizes[status.st_ino] = status.st_blocks * _BLOCK_BYTES
    return sum(in_memory.values()), sum(on_disk.values())


def _holds_more(folders: Iterable[str], room: int) -> bool:
    waiting = list(folders)
    while waiting and room >= 0:
        try:
            with os.scandir(waiting.pop()) as entries:
                for entry in entries:
                    with contextlib.suppress(FileNotFoundError):
                        used = entry.stat(follow_symlinks=False).st_blocks * _BLOCK_BYTES
                        room -= max(used, _ENTRY_BYTES)
                        if entry.is_dir(follow_symlinks=False):
                            waiting.append(entry.path)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:  # a folder that is locked or nested out of reach could hold anything
            return True
    return room < 0


def _figures(pid: int, table: str) -> dict[bytes, int]:
    rows = (line.split() for line in _read(f"/proc/{pid}/{table}").splitlines())
    return {row[0].rstrip(b":"): int(row[1]) for row in rows if len(row) > 1 and row[1].isdigit()}


def _read(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError:  # the process has just ended
        return b""


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def _size(count: int) -> str:
    return f"{count / 2**30:.3g} GiB" if count >= 2**30 else f"{count / 2**20:.4g} MiB"
