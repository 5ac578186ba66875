"""Runs a user's query, which may read the results and do nothing else."""

import re
from itertools import count
from typing import Any, NamedTuple

import duckdb

from warpboard.errors import UsageError
from warpboard.warehouse.escaping import for_terminal, valid_unicode
from warpboard.warehouse.rows import Row

# MULTI is a PIVOT. Whatever these wrap, the connection can change neither database nor file.
_READING = ("SELECT", "EXPLAIN", "MULTI", "PRAGMA", "CALL")
# DuckDB aborts the process when a log file that it was told to write is denied to it.
_LOGGING = re.compile(r"\benable_(logging|profiling)\W*\(", re.IGNORECASE)
_REMEDY = "to keep tables or use files, open warpboard.duckdb in a DuckDB client"


class Answer(NamedTuple):
    columns: list[str]
    rows: list[tuple[Any, ...]]

    def records(self) -> list[Row]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]


def ask(connection: duckdb.DuckDBPyConnection, sql: str) -> Answer:
    """Run one query on a read-only connection, which loses its access to files for good."""
    try:
        _require_one_query(connection, sql)
        _confine(connection)
        result = connection.execute(sql)
        return Answer(_distinct([column[0] for column in result.description]), result.fetchall())
    except duckdb.PermissionException as error:
        raise UsageError(f"a query may read the results and no other file; {_REMEDY}") from error
    except duckdb.Error as error:
        cause = for_terminal(" ".join(str(error).partition("\nLINE ")[0].split()))
        raise UsageError(f"{cause} (SHOW TABLES and DESCRIBE list what there is)") from error


def _require_one_query(connection: duckdb.DuckDBPyConnection, sql: str) -> None:
    if valid_unicode(sql) != sql or "\0" in sql:
        raise UsageError("the query is not valid text; send it as UTF-8")
    # Before DuckDB 2, a PIVOT brings along statements of its own, which have no text.
    statements = connection.extract_statements(sql)
    kinds = [found.type.name for found in statements if found.query]
    if not statements:
        raise UsageError('the query is empty; try "from leaderboard"')
    if writing := [kind for kind in kinds if kind not in _READING]:
        raise UsageError(f"queries are read-only, so {writing[0]} is refused; {_REMEDY}")
    if _LOGGING.search(sql):
        raise UsageError(f"queries are read-only, so they cannot start a log; {_REMEDY}")
    if len(kinds) > 1:
        raise UsageError(f"these are {len(kinds)} queries; send one at a time")


def _confine(connection: duckdb.DuckDBPyConnection) -> None:
    """The temporary folder goes first, since DuckDB would leave it open to COPY."""
    if connection.execute("SELECT current_setting('enable_external_access')").fetchall()[0][0]:
        connection.execute("SET temp_directory = ''; SET enable_external_access = false")


def _distinct(names: list[str]) -> list[str]:
    """A join can give two columns one name, and a row object would then lose one."""
    distinct: list[str] = []
    for name in names:
        others = (f"{name}_{n}" for n in count(1) if f"{name}_{n}" not in (*names, *distinct))
        distinct.append(next(others) if name in distinct else name)
    return distinct
