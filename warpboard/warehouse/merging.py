"""Joins the journal of another home to this one. Nothing here is overwritten or doubled."""

import hashlib
from pathlib import Path

from warpboard.errors import UsageError
from warpboard.record import Record
from warpboard.warehouse import disk, lines
from warpboard.warehouse.journal import Journal
from warpboard.warehouse.records import EpisodeStart, Event, Rescore, Run


class Merged(Record):
    """What became of one run of the other home."""

    source_name: str
    """Its name there."""
    run_name: str
    """Its name here, which differs if another run had that one."""
    copied: int
    """Episodes that were new, or had gone further there."""
    conflicts: tuple[str, ...]
    """Episodes that went another way here, or cannot be read. They were left as they are."""


def source_runs(home: Path, other: Path) -> list[Run]:
    """The runs that `other` would give. Raises before anything is copied if it can give none."""
    source = Journal(other)
    if source.home.resolve() == Journal(home).home.resolve():
        raise UsageError(f"{other} is this home itself; name the folder of another machine")
    if not source.names():
        raise UsageError(f"there is no journal in {other}; name a folder that holds `journal/`")
    return [source.read_run(name) for name in source.names()]


def merge_run(home: Path, other: Path, run: Run) -> Merged:
    source, target = Journal(other), Journal(home)
    name = _name_in(target, run)
    copied, conflicts = 0, []
    with target.claim(name):
        here = target.read_run(name) if name in target.names() else None
        if here is None or (run.state == "finished" and here.state != "finished"):
            target.write_run(run.model_copy(update={"name": name}))
        for episode_id in source.episode_ids(run.name):
            new_id = _renamed(episode_id, run, name)
            file = target.episode(name, new_id)
            try:
                ours, theirs = file.events(), source.episode(run.name, episode_id).events()
                joined = _joined(ours, [_moved(event, name, new_id) for event in theirs])
            except lines.Damaged:
                ours, joined = [], None
            if joined is None:
                conflicts.append(episode_id)
            elif joined != ours:
                with disk.writing(file.path):
                    disk.replace(file.path, b"".join(map(lines.encode, joined)))
                copied += 1
    return Merged(source_name=run.name, run_name=name, copied=copied, conflicts=tuple(conflicts))


def _suffix(run: Run) -> str:
    """Tells apart two runs of one name, in the same way on every machine."""
    identity = f"{run.started_at.timestamp()} {run.machine.hardware}"
    return f"-{hashlib.sha256(identity.encode()).hexdigest()[:6]}"


def _name_in(target: Journal, run: Run) -> str:
    suffix, taken = _suffix(run), target.names()
    bare = run.name.removesuffix(suffix)
    for name in (bare, bare + suffix):
        if name in taken and _suffix(target.read_run(name)) == suffix:
            return name
    return bare + suffix if run.name in taken else run.name


def _renamed(episode_id: str, run: Run, name: str) -> str:
    """Ids may be made from the run's name, so they take or lose the suffix as it does."""
    if name == run.name:
        return episode_id
    suffix = _suffix(run)
    return episode_id + suffix if name.endswith(suffix) else episode_id.removesuffix(suffix)


def _moved(event: Event, run_name: str, episode_id: str) -> Event:
    if isinstance(event, EpisodeStart):
        return event.model_copy(update={"run_name": run_name, "episode_id": episode_id})
    return event


def _joined(ours: list[Event], theirs: list[Event]) -> list[Event] | None:
    """The longer play with the rescores of both; None if neither play continues the other."""
    if ours[: len(theirs)] == theirs:
        return ours
    if theirs[: len(ours)] == ours:
        return theirs
    plays = [[event for event in side if not isinstance(event, Rescore)] for side in (ours, theirs)]
    if plays[0] != plays[1]:
        return None
    return ours + [event for event in theirs if event not in ours]
