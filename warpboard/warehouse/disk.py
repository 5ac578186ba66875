"""Writes that outlive a crash, and locks that do not."""

import fcntl
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from warpboard.errors import UsageError

_POLL_S = 0.02


class CannotWrite(UsageError, OSError):
    """The disk is full or the folder is not ours. What was stored before is whole."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        remedy = "choose a folder that you can write to"
        if not isinstance(error, NotADirectoryError | PermissionError):
            remedy = f"free some space or {remedy}"
        raise CannotWrite(
            f"cannot write {path}: {error.strerror or error}; {remedy}, then try again"
        ) from error


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        try:
            folder.mkdir(exist_ok=True)
        except FileExistsError:
            raise NotADirectoryError(f"{folder} is a file, not a folder") from None
        _sync_folder(folder.parent)


def append(path: Path, content: bytes) -> None:
    """Add all of the content to the file, or none of it."""
    make_folder(path.parent)
    with path.open("ab", buffering=0) as file:
        length = file.tell()
        try:
            left = memoryview(content)
            while left:
                left = left[file.write(left) :]
            os.fsync(file.fileno())
        except OSError:
            file.truncate(length)
            raise
    if length == 0:
        _sync_folder(path.parent)


def replace(path: Path, content: bytes) -> None:
    """Give the file this content. A reader sees the old or the new, never a part."""
    with replacing(path) as draft:
        append(draft, content)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write, which takes the place of `path` if all goes well."""
    make_folder(path.parent)
    draft = path.with_name(f".draft-{uuid.uuid4().hex}")
    try:
        yield draft
        move(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def move(source: Path, target: Path) -> None:
    source.replace(target)
    _sync_folder(target.parent)


@contextmanager
def locked(path: Path, patience_s: float = 0) -> Iterator[bool]:
    """Hold the lock if it comes free in time, and say whether it did."""
    deadline = time.monotonic() + patience_s
    with path.open("ab") as file:
        while not (ours := _take(file.fileno(), fcntl.LOCK_EX)) and time.monotonic() < deadline:
            time.sleep(_POLL_S)
        yield ours


def is_locked(path: Path) -> bool:
    """Unlike `filelock`, this asks without writing, so it works in a home that is read-only."""
    try:
        with path.open("rb") as file:
            return not _take(file.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _take(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
