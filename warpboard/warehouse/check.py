"""Checks the journal, and the database against it. It works on a copy, and so on a backup too."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import duckdb

from warpboard.errors import UsageError
from warpboard.warehouse import database, upkeep
from warpboard.warehouse.database import FILENAME, Connection
from warpboard.warehouse.journal import Journal
from warpboard.warehouse.lines import Damaged
from warpboard.warehouse.loading import own_events
from warpboard.warehouse.records import Event, Feedback, Reply, is_over
from warpboard.warehouse.tables import TABLES

_REBUILD = "run `warpboard warehouse rebuild`"
# A copy fails if an analyst writes during it.
_COPY_ATTEMPTS = 3

Digests = dict[str, dict[str, int]]


def check(home: Path) -> list[str]:
    """Every fault, each with its remedy. A crash may tear a last line, so that alone is none."""
    journal = Journal(home)
    database.require_results(journal)
    faults = [fault for name in journal.names() for fault in _journal_faults(journal, name)]
    for folder in sorted({it.parent.parent for it in journal.root.glob("[!.]*/episodes/*.jsonl")}):
        if not (folder / "run.json").is_file():
            faults.append(f"{folder} has episodes and no run.json; restore that from a copy")
    if (journal.home / FILENAME).exists():
        with tempfile.TemporaryDirectory(prefix="warpboard-") as scratch:
            faults += _database_faults(journal, Path(scratch))
    return faults


def _journal_faults(journal: Journal, name: str) -> Iterator[str]:
    try:
        run = journal.read_run(name)
    except Damaged as error:
        yield str(error)
        run = None
    if (plan := journal.folder(name) / "plan.json").exists() and not _is_json(plan):
        yield f"{plan} is damaged, and `resume` needs it; restore it from a copy, or delete it"
    finished, episode_ids = run and run.state == "finished", journal.episode_ids(name)
    command = journal.resume_command(name)
    remedy = f"restore or merge it from a copy, or play what is lost with `{command}`"
    for file in (journal.episode(name, it) for it in episode_ids):
        try:
            events = own_events(file)
        except Damaged as error:
            yield str(error)
            continue
        if turn := _first_gap(events):
            yield f"{file.path} lacks a line of turn {turn}; restore it from a copy, or delete it"
        if finished and not is_over(events):
            yield f"{file.path} lacks its end, though its run finished; {remedy}"
    if run and finished and len(episode_ids) < run.planned_episodes:
        yield (
            f"{journal.folder(name) / 'episodes'} holds {len(episode_ids):,} of the "
            f"{run.planned_episodes:,} episodes of a finished run; {remedy}"
        )


def _first_gap(events: Sequence[Event]) -> int | None:
    """Every turn has a reply, and all but the last were answered."""
    replied = {event.turn for event in events if isinstance(event, Reply)}
    answered = {event.turn for event in events if isinstance(event, Feedback)}
    last = max(replied | answered, default=0)
    whole = replied & (answered | {last})
    return next((turn for turn in range(1, last + 1) if turn not in whole), None)


def _is_json(path: Path) -> bool:
    with suppress(OSError, ValueError, RecursionError):
        json.loads(path.read_bytes())
        return True
    return False


def _database_faults(journal: Journal, folder: Path) -> Iterator[str]:
    before = {name: journal.stamp(name) for name in journal.names()}
    copy = _copied(journal, folder)
    try:
        database.update(copy, journal)
        with database.connect(copy, read_only=True) as connection:
            upkeep.read_every_block(connection)
            stored = _digests(connection)
            lost = {name: upkeep.lost_results(connection, journal, name) for name in before}
    except duckdb.Error as error:
        cause = database.first_line(error).replace(str(copy), FILENAME)
        yield f"{journal.home / FILENAME} cannot be read: {cause}; {_REBUILD}"
        return
    expected = _expected_digests(journal, folder)
    unreadable = before.keys() - {run.name for run in journal.runs()}  # a rebuild mends none
    for name in sorted((stored.keys() | expected.keys()) - unreadable):
        if name not in before:
            yield f"run '{name}' has no journal; restore it, or {_REBUILD} with --prune"
        elif lost[name]:
            for file in lost[name]:
                yield (
                    f"{file} has lost a result that only the database still holds; "
                    f"restore it from a copy, or {_REBUILD} with --prune to drop that"
                )
        elif before[name] is not None and before[name] == journal.stamp(name):  # not in play
            have, want = stored.get(name, {}), expected.get(name, {})
            if differing := [table for table in TABLES if have.get(table) != want.get(table)]:
                yield f"run '{name}' differs from its journal in {', '.join(differing)}; {_REBUILD}"


def _copied(journal: Journal, folder: Path) -> Path:
    with ExitStack() as stack:
        with suppress(OSError):  # nothing loads into a home that cannot be written
            stack.enter_context(database.turn_to_write(journal, upkeep.PATIENCE_S))
        for _ in range(_COPY_ATTEMPTS):
            if database.copy_at_rest(journal.home / FILENAME, folder):
                return folder / FILENAME
    raise UsageError(
        f"cannot copy {journal.home / FILENAME} to {folder.parent} to check it; "
        "stop writing to it, free some space there, or set TMPDIR"
    )


def _expected_digests(journal: Journal, folder: Path) -> Digests:
    if not journal.names():
        return {}
    with database.connect(database.made_afresh(journal, folder), read_only=True) as connection:
        return _digests(connection)


def _digests(connection: Connection) -> Digests:
    """By run and table, a number that any lost, doubled or altered row changes."""
    digests: Digests = {}
    for table, columns in TABLES.items():
        row = ", ".join(f'"{column.name}"' for column in columns)
        sql = f"SELECT run_name, sum(hash(row({row}))) FROM {table} GROUP BY run_name"
        for name, digest in connection.execute(sql).fetchall():
            digests.setdefault(str(name), {})[table] = digest
    return digests
