"""Commands that read results: `leaderboard`, `compare`, `sql` and `export`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from warpboard.cli.options import DEFAULT_HOME, Home, Json
from warpboard.decoding import decode
from warpboard.errors import UsageError
from warpboard.paths import expanded

if TYPE_CHECKING:
    from warpboard.warehouse.selection import Selection

OneRun = Annotated[str | None, typer.Option("--run", help="Only this run. Default: all, pooled.")]
Runs = Annotated[
    list[str] | None, typer.Option("--run", help="Only this run; repeat for more. Default: all.")
]
Models = Annotated[
    list[str] | None, typer.Option("--model", help="Only this model; repeat for more.")
]
Since = Annotated[
    str | None,
    typer.Option("--since", help="Only runs since a date in UTC, or of an age: 2026-01-05, 7d."),
]
Latest = Annotated[
    bool, typer.Option("--latest", help="For each model and problem, only its latest run.")
]

_LEGEND = (
    "score: 0 for a failure, 0.5 at the baseline's speed, towards 1 when faster.\n"
    "fast_1: correct and faster than the baseline. speedup: geometric mean when correct.\n"
    "own time: the share of a correct answer's time that is spent in its own kernels."
)


def selection_of(
    runs: list[str] | None, models: list[str] | None, since: str | None, latest: bool
) -> "Selection":
    from warpboard.warehouse.selection import Selection

    return Selection(runs=tuple(runs or ()), models=tuple(models or ()), since=since, latest=latest)


def leaderboard(
    run: Runs = None,
    model: Models = None,
    since: Since = None,
    latest: Latest = False,
    rescored: Annotated[
        bool, typer.Option("--rescored", help="Rank by the verdicts of `rescore`.")
    ] = False,
    home: Home = DEFAULT_HOME,
    json: Json = False,
) -> None:
    """Rank the models, with intervals and rank ranges."""
    from warpboard.warehouse.escaping import to_json
    from warpboard.warehouse.leaderboard import leaderboard_rows

    selection = selection_of(run, model, since, latest)
    if json:
        print(to_json(leaderboard_rows(home, selection, rescored=rescored)))
    else:
        print_leaderboard(home, selection, rescored=rescored)


def print_leaderboard(
    home: Path, only: "Selection | str | None" = None, *, rescored: bool = False
) -> None:
    from warpboard.cli.grid import aligned
    from warpboard.cli.protocol import protocol_tables
    from warpboard.warehouse.escaping import for_terminal
    from warpboard.warehouse.leaderboard import (
        HEADINGS,
        NOTHING_KEPT,
        NOTHING_YET,
        boards,
        leaderboard_rows,
        protocol_rows,
    )

    rows = leaderboard_rows(home, only, rescored=rescored)
    by_protocol = protocol_rows(home, only)
    for board in boards(rows):
        typer.secho(board.title, bold=True)
        print(aligned(HEADINGS, board.cells, range(3, len(HEADINGS))), *board.notes, "", sep="\n")
        own = [row for row in by_protocol if for_terminal(row["board"]) == board.title]
        for table in protocol_tables(own):
            print(table, end="\n\n")
    if kept := only and not isinstance(only, str) and only.words:
        print(for_terminal(kept))
    nothing = NOTHING_KEPT if kept else NOTHING_YET
    print(_LEGEND if rows else "No episode has been rescored." if rescored else nothing)


def compare(
    a: Annotated[str, typer.Argument(help="A model, a tier, a backend or an experiment.")],
    b: Annotated[str, typer.Argument(help="Another of the same kind.")],
    run: Runs = None,
    model: Models = None,
    since: Since = None,
    latest: Latest = False,
    home: Home = DEFAULT_HOME,
    json: Json = False,
) -> None:
    """Test whether A scores better than B on the problems that both played."""
    from warpboard.warehouse.comparison import account, comparison_rows
    from warpboard.warehouse.escaping import for_terminal, to_json

    rows = comparison_rows(home, a, b, selection_of(run, model, since, latest))
    print(to_json(rows) if json else for_terminal("\n\n".join(account(row, a, b) for row in rows)))


def sql(
    query: Annotated[str, typer.Argument(help="Such as 'from leaderboard'; - reads stdin.")],
    home: Home = DEFAULT_HOME,
    json: Json = False,
    csv: Annotated[bool, typer.Option("--csv", help="Print CSV that is safe to open.")] = False,
) -> None:
    """Query the results with DuckDB's SQL. It is read-only, and answers during a run."""
    from warpboard.cli.grid import answer_text
    from warpboard.warehouse.database import answer_to
    from warpboard.warehouse.escaping import to_json
    from warpboard.warehouse.export import csv_lines

    if json and csv:
        raise UsageError("--json and --csv exclude each other; choose one")
    answer = answer_to(_piped_query() if query == "-" else query, home)
    if csv:
        sys.stdout.writelines(csv_lines(*answer))
    else:
        print(to_json(answer.records()) if json else answer_text(*answer))


def _piped_query() -> str:
    text = decode(piped := sys.stdin.buffer.read())
    # A character lost in decoding would match no row, and nothing would say why.
    if text.count("\ufffd") > piped.count("\ufffd".encode()):
        raise UsageError("the query is not valid text; send it as UTF-8")
    return text


def export(
    folder: Annotated[Path, typer.Argument(help="Where to write the files.")],
    format: Annotated[
        Literal["csv", "parquet", "jsonl", "kernelbench", "sol", "gpumode"],
        typer.Option(
            case_sensitive=False,
            help="csv or parquet for tables, jsonl for transcripts, a suite for the best kernels.",
        ),
    ] = "csv",
    run: OneRun = None,
    home: Home = DEFAULT_HOME,
    json: Json = False,
    model: Annotated[
        list[str] | None, typer.Option(help="For a suite, only this model's kernels. Repeatable.")
    ] = None,
) -> None:
    """Write the tables, the transcripts, or the best kernels as another suite takes them."""
    from warpboard.warehouse import export as files
    from warpboard.warehouse.escaping import to_json
    from warpboard.warehouse.suites import export_kernels

    if format in ("kernelbench", "sol", "gpumode"):
        only = selection_of(None if run is None else [run], model, None, False)
        written = export_kernels(home, expanded(folder), format, only)
    elif model:
        raise UsageError(
            "--model chooses kernels, and so needs --format kernelbench, sol or gpumode"
        )
    else:
        written = files.export(home, expanded(folder), format, run)
    print(to_json(written) if json else "\n".join(map(str, written)))
