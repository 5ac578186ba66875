"""Copies what is new in the journal into an open database."""

import functools
import json
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

import duckdb

from warpboard.warehouse.escaping import valid_unicode
from warpboard.warehouse.journal import EpisodeFile, Journal
from warpboard.warehouse.lines import Damaged
from warpboard.warehouse.records import Event, Run
from warpboard.warehouse.rows import Row, episode_rows, run_row
from warpboard.warehouse.tables import EPISODE_TABLES, TABLES

# DuckDB needs about ten times a batch's size to parse it.
_BATCH_CHARACTERS = 16 * 2**20
_STRUCTURES = {
    **{table: {c.name: c.type for c in columns} for table, columns in TABLES.items()},
    "internal.loaded": dict.fromkeys(("run_name", "episode_id", "stamp"), "VARCHAR"),
}


@dataclass
class _Batch:
    """Episodes that enter in one transaction, so that none is ever half there."""

    replaced: list[str] = field(default_factory=list)
    rows: dict[str, list[str]] = field(default_factory=dict)
    characters: int = 0

    def add(self, table: str, rows: Iterable[Row]) -> None:
        for row in rows:
            text = valid_unicode(json.dumps(row, ensure_ascii=False, default=_in_utc))
            self.rows.setdefault(table, []).append(text)
            self.characters += len(text)


def stale_runs(connection: duckdb.DuckDBPyConnection, journal: Journal) -> dict[str, str | None]:
    """The runs that may have changed since they were loaded, each with its present stamp."""
    loaded = dict(connection.execute("SELECT run_name, stamp FROM internal.stamps").fetchall())
    stamps = {name: journal.stamp(name) for name in journal.names()}
    return {name: now for name, now in stamps.items() if now is None or now != loaded.get(name)}


def catch_up(connection: duckdb.DuckDBPyConnection, journal: Journal) -> None:
    for name, stamp in stale_runs(connection, journal).items():
        try:
            run = journal.read_run(name)
        except Damaged as error:
            warn_once(str(error))
            continue
        damaged = _load_episodes(connection, journal, run)
        _load_run(connection, run, None if damaged else stamp)  # so that a mended file is noticed


@functools.cache
def warn_once(message: str) -> None:
    """A run loads every few seconds, and would say the same each time."""
    logging.getLogger(__name__).warning("warning: %s", message)


def _load_run(connection: duckdb.DuckDBPyConnection, run: Run, stamp: str | None) -> None:
    batch = _Batch()
    batch.add("runs", [run_row(run)])
    connection.begin()
    for table in ("runs", "internal.stamps"):
        connection.execute(f"DELETE FROM {table} WHERE run_name = ?", [run.name])
    _insert(connection, "runs", batch.rows["runs"])
    connection.execute("INSERT INTO internal.stamps VALUES (?, ?)", [run.name, stamp])
    connection.commit()


def _load_episodes(connection: duckdb.DuckDBPyConnection, journal: Journal, run: Run) -> bool:
    """Returns whether one of them was damaged."""
    known = "SELECT episode_id, stamp FROM internal.loaded WHERE run_name = ?"
    loaded = dict(connection.execute(known, [run.name]).fetchall())
    stamps = journal.episode_stamps(run.name)
    batch, damaged = _Batch(replaced=sorted(loaded.keys() - stamps.keys())), False
    for episode_id in sorted(name for name in stamps if stamps[name] != loaded.get(name)):
        events = finished_events(journal.episode(run.name, episode_id))
        damaged |= events is None
        if not (tables := episode_rows(run, episode_id, events or [])):
            continue
        if episode_id in loaded:
            batch.replaced.append(episode_id)
        mark = {"run_name": run.name, "episode_id": episode_id, "stamp": stamps[episode_id]}
        for table, rows in {**tables, "internal.loaded": [mark]}.items():
            batch.add(table, rows)
        if batch.characters > _BATCH_CHARACTERS:
            _store(connection, run.name, batch)
            batch = _Batch()
    _store(connection, run.name, batch)
    return damaged


def finished_events(file: EpisodeFile) -> list[Event] | None:
    """No events for an episode that is still in play; None, and a warning, if it is damaged."""
    try:
        return file.events() if file.may_have_ended() else []
    except Damaged as error:
        warn_once(str(error))
        return None


def _store(connection: duckdb.DuckDBPyConnection, run_name: str, batch: _Batch) -> None:
    connection.begin()
    for table in (*EPISODE_TABLES, "internal.loaded") if batch.replaced else ():
        connection.execute(
            f"DELETE FROM {table} WHERE run_name = ? "
            "AND episode_id IN (SELECT unnest(from_json(?, '[\"VARCHAR\"]')))",
            [run_name, json.dumps(batch.replaced)],
        )
    for table, rows in batch.rows.items():
        _insert(connection, table, rows)
    connection.commit()


def _insert(connection: duckdb.DuckDBPyConnection, table: str, rows: Sequence[str]) -> None:
    """As one JSON parameter: binding each value is a hundred times slower."""
    connection.execute(
        f"INSERT INTO {table} BY NAME SELECT r.* FROM (SELECT unnest(from_json(?, ?)) AS r)",
        [f"[{','.join(rows)}]", json.dumps([_STRUCTURES[table]])],
    )


def _in_utc(moment: datetime) -> str:
    return (moment.astimezone(UTC) if moment.tzinfo else moment).replace(tzinfo=None).isoformat()
