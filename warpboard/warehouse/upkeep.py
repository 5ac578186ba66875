"""Checks the database against the journal, and makes it again from the journal."""

import tempfile
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import duckdb

from warpboard.errors import UsageError
from warpboard.warehouse import database, disk, schema
from warpboard.warehouse.database import FILENAME, Connection
from warpboard.warehouse.journal import Journal
from warpboard.warehouse.lines import Damaged
from warpboard.warehouse.records import EpisodeStart
from warpboard.warehouse.tables import TABLES

# Enough for another process to finish a first load of 100,000 episodes.
_PATIENCE_S = 300.0
_REBUILD = "run `warpboard warehouse rebuild`"


def rebuild(home: Path, *, prune: bool = False) -> Path | None:
    """Fill the six tables afresh. Returns where a file that would not open was put aside."""
    journal, path = Journal(home), Journal(home).home / FILENAME
    database.require_results(journal)
    journal.runs()  # so that a newer journal is refused before the tables are dropped
    with disk.writing(path), database.turn_to_write(journal, _PATIENCE_S) as ours:
        if not ours:
            raise UsageError(f"another warpboard is loading {path}; try again when it is done")
        try:
            aside = _empty(path, journal, prune=prune)
            database.update(path, journal)
        except duckdb.Error as error:
            if database.is_held(error):
                raise UsageError(f"another program has {path} open; close it there") from error
            raise UsageError(
                f"cannot rebuild {path} ({database.first_line(error)}); "
                "mend that, or move the file away, and try again"
            ) from error
    return aside


def check(home: Path) -> list[str]:
    """Every fault, each with its remedy. A torn last line is none: a crash may leave one."""
    journal = Journal(home)
    database.require_results(journal)
    faults = [fault for name in journal.names() for fault in _journal_faults(journal, name)]
    return faults + list(_database_faults(journal))


def _empty(path: Path, journal: Journal, *, prune: bool) -> Path | None:
    try:
        connection = database.connect(path)
    except duckdb.Error as error:
        if not _is_damage(error):
            raise
        return _put_aside(path)
    with connection:
        schema.is_current(connection, path)
        if not prune and (lost := _only_in_database(connection, journal)):
            raise UsageError(
                f"a rebuild would lose {', '.join(lost)}, which the journal lacks; "
                "restore the journal, or pass --prune"
            )
        schema.install(connection, afresh=True)
    return None


def _is_damage(error: duckdb.Error) -> bool:
    """DuckDB reports a full disk or a denied open as it does a corrupt file, but for the words."""
    passing = ("No space left", "Permission denied", "Read-only file system")
    return not database.is_held(error) and not any(words in str(error) for words in passing)


def _put_aside(path: Path) -> Path:
    aside = path.with_name(f"{path.stem}.damaged-{datetime.now(UTC):%Y%m%d-%H%M%S}{path.suffix}")
    path.rename(aside)
    with suppress(FileNotFoundError):
        Path(f"{path}.wal").rename(f"{aside}.wal")
    return aside


def _only_in_database(connection: Connection, journal: Journal) -> list[str]:
    try:
        stored = connection.execute("SELECT run_name FROM internal.stamps").fetchall()
    except duckdb.Error:
        return []
    return sorted({name for (name,) in stored} - {run.name for run in journal.runs()})


def _journal_faults(journal: Journal, name: str) -> Iterator[str]:
    try:
        journal.read_run(name)
    except Damaged as error:
        yield str(error)
    for episode_id in journal.episode_ids(name):
        file = journal.episode(name, episode_id)
        try:
            events = file.events()
        except Damaged as error:
            yield str(error)
        else:
            if events and not isinstance(events[0], EpisodeStart):
                yield f"{file.path} lacks its first line; restore it from a copy, or delete it"


def _database_faults(journal: Journal) -> Iterator[str]:
    path = journal.home / FILENAME
    before = {name: journal.stamp(name) for name in journal.names()}
    try:
        with database.turn_to_write(journal, _PATIENCE_S) as ours:
            if ours:
                database.update(path, journal)
    except (duckdb.Error, OSError) as error:
        if not database.is_held(error):
            yield f"{path} cannot be loaded: {database.first_line(error)}; {_REBUILD}"
            return
    stored, expected = _stored_digests(journal), _expected_digests(journal)
    for name in sorted(stored.keys() | expected.keys()):
        if name not in before:
            yield f"run '{name}' has no journal; restore it, or {_REBUILD} with --prune"
        elif before[name] is not None and before[name] == journal.stamp(name):  # not in play
            have, want = stored.get(name, {}), expected.get(name, {})
            if differing := [table for table in TABLES if have.get(table) != want.get(table)]:
                yield f"run '{name}' differs from its journal in {', '.join(differing)}; {_REBUILD}"


def _stored_digests(journal: Journal) -> dict[str, dict[str, int]]:
    with database.reading(journal.home) as connection:
        try:
            return _digests(connection)
        except duckdb.Error:  # a damaged block shows only when it is read
            return {}


def _expected_digests(journal: Journal) -> dict[str, dict[str, int]]:
    with tempfile.TemporaryDirectory(prefix="warpboard-") as folder:
        database.update(Path(folder) / FILENAME, journal)
        with database.connect(Path(folder) / FILENAME, read_only=True) as connection:
            return _digests(connection)


def _digests(connection: Connection) -> dict[str, dict[str, int]]:
    """By run and table, a number that any lost, doubled or altered row changes."""
    digests: dict[str, dict[str, int]] = {}
    for table, columns in TABLES.items():
        row = ", ".join(f'"{column.name}"' for column in columns)
        sql = f"SELECT run_name, sum(hash(row({row}))) FROM {table} GROUP BY run_name"
        for name, digest in connection.execute(sql).fetchall():
            digests.setdefault(str(name), {})[table] = digest
    return digests
