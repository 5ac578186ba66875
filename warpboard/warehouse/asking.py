"""Runs a user's query, which may read the results and do nothing else."""

from collections import Counter
from typing import Any, NamedTuple

import duckdb

from warpboard.errors import UsageError
from warpboard.warehouse.rows import Row

_REMEDY = "to keep tables or use files, open warpboard.duckdb in a DuckDB client"


class Answer(NamedTuple):
    columns: list[str]
    rows: list[tuple[Any, ...]]

    def records(self) -> list[Row]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]


def ask(connection: duckdb.DuckDBPyConnection, sql: str) -> Answer:
    """A connection opened read-only can still write other files, so this checks and confines."""
    try:
        _require_one_query(connection, sql)
        connection.execute("SET enable_external_access = false")
        result = connection.execute(sql)
        return Answer(_distinct([column[0] for column in result.description]), result.fetchall())
    except duckdb.PermissionException as error:
        raise UsageError(f"a query may read the results and no other file; {_REMEDY}") from error
    except duckdb.Error as error:
        cause = " ".join(str(error).partition("\nLINE ")[0].split())
        raise UsageError(
            f"{cause} (`SHOW TABLES` and `DESCRIBE name` list what there is)"
        ) from error


def _require_one_query(connection: duckdb.DuckDBPyConnection, sql: str) -> None:
    if not sql.encode(errors="replace").decode() == sql or "\0" in sql:
        raise UsageError("the query is not valid text; send it as UTF-8")
    # PIVOT expands into statements of DuckDB's own, which have no text and make temporary types.
    statements = connection.extract_statements(sql)
    if not statements:
        raise UsageError('the query is empty; try "from leaderboard"')
    for found in statements:
        if found.type != duckdb.StatementType.SELECT:
            raise UsageError(f"queries are read-only and this is {found.type.name}; {_REMEDY}")


def _distinct(names: list[str]) -> list[str]:
    """A join can give two columns one name, and a row object would then lose one."""
    seen: Counter[str] = Counter()
    distinct = []
    for name in names:
        unique = name
        while unique in distinct or (unique != name and unique in names):
            seen[name] += 1
            unique = f"{name}_{seen[name]}"
        distinct.append(unique)
    return distinct
