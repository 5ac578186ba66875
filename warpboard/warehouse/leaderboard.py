"""The leaderboard and paired comparisons, as rows and as tables for people."""

import difflib
import re
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from warpboard.errors import UsageError
from warpboard.warehouse.database import Connection, fetch, has_results, reading
from warpboard.warehouse.escaping import for_terminal
from warpboard.warehouse.journal import Journal
from warpboard.warehouse.rows import Row
from warpboard.warehouse.schema import statement

HEADINGS = ("rank", "model", "score (95%)", "correct", "fast_1", "speedup", "cost", "episodes")
NOTHING_YET = "No episode has finished yet."
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&]")


class Board(NamedTuple):
    """One ranking, as text."""

    title: str
    cells: list[tuple[str, ...]]
    notes: list[str]


def leaderboard_rows(
    home: Path | str, run_name: str | None = None, *, rescored: bool = False
) -> list[Row]:
    """The `leaderboard` view, of all runs together or of one."""
    with reading(home) as connection:
        require_run(connection, run_name)
        return fetch(connection, statement("leaderboard"), {"run": run_name, "rescored": rescored})


def comparison_rows(home: Path | str, one: str, other: str, run_name: str | None) -> list[Row]:
    """Paired tests of two models on each board that has both, or of two tiers for each model."""
    if one == other:
        raise UsageError(f"both sides are {one!r}; name two models, or two tiers")
    with reading(home) as connection:
        require_run(connection, run_name)
        models, tiers = (_values(connection, "episodes", name) for name in ("model", "tier"))
        for name in (one, other):
            _require(name, [*models, *tiers], "model or tier", "`warpboard leaderboard`")
        of_models = {one, other} <= set(models)
        if not of_models and not {one, other} <= set(tiers):
            raise UsageError("a model cannot be compared with a tier; name two of one kind")
        sql = statement("compare_models" if of_models else "compare_tiers")
        rows = fetch(connection, sql, {"run": run_name, "one": one, "other": other})
    if not rows:
        raise UsageError(
            f"{one!r} and {other!r} share no problem under the same conditions; "
            "play both in one sweep"
        )
    return rows


def run_rows(home: Path | str) -> list[Row]:
    """Each run with its state, progress and cost, oldest first."""
    if not has_results(Journal(home)):
        return []
    with reading(home) as connection:
        return fetch(connection, statement("runs"))


def require_run(connection: Connection, run_name: str | None) -> None:
    if run_name is not None:
        _require(run_name, _values(connection, "runs", "run_name"), "run", "`warpboard runs`")


def boards(rows: Sequence[Row]) -> list[Board]:
    grouped = ((title, list(group)) for title, group in groupby(rows, lambda row: row["board"]))
    return [
        Board(for_terminal(title), [_cells(row) for row in group], _notes(group))
        for title, group in grouped
    ]


def leaderboard_markdown(rows: Sequence[Row]) -> str:
    blocks = []
    for board in boards(rows):
        table = [HEADINGS, ("---",) * len(HEADINGS), *[map(_literal, row) for row in board.cells]]
        blocks.append(f"**{_literal(board.title)}**")
        blocks.append("\n".join(f"| {' | '.join(line)} |" for line in table))
        blocks.extend(map(_literal, board.notes))
    return "\n\n".join(blocks) or NOTHING_YET


def _cells(row: Row) -> tuple[str, ...]:
    rank, score = _shown(row["rank"], "{}"), _shown(row["score"], "{:.2f}")
    if row["rank_low"] != row["rank_high"]:
        rank += f" ({row['rank_low']}–{row['rank_high']})"
    if row["score_low"] is not None:
        score += f" ({row['score_low']:.2f}–{row['score_high']:.2f})"
    return (
        rank,
        for_terminal(row["model"]),
        score,
        _shown(row["correct_rate"], "{:.0%}"),
        _shown(row["fast_1"], "{:.0%}"),
        _shown(row["geomean_speedup"], "{:,.2f}×"),
        dollars(row["cost_usd"]),
        f"{row['episodes']:,}",
    )


def dollars(amount: float | None) -> str:
    return _shown(amount, "${:.4f}" if amount and amount < 0.1 else "${:,.2f}")


def _notes(rows: Sequence[Row]) -> list[str]:
    """Each remark once, after the models that it is about unless it is about all."""
    about: dict[str, list[str]] = {}
    for row in rows:
        remarks = row["note"].split("; ") if row["note"] else []
        for kind in ("infra_error", "problem_error"):
            remarks += [f"{row[kind + 's']} {kind} not scored"] if row[f"{kind}s"] else []
        for remark in remarks:
            about.setdefault(remark, []).append(for_terminal(row["model"]))
    return [
        f"{'All' if len(models) == len(rows) > 1 else ', '.join(models)}: {remark}."
        for remark, models in about.items()
    ]


def _shown(value: float | None, pattern: str) -> str:
    return "–" if value is None else pattern.format(value)


def _literal(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", " ".join(text.split()))


def _values(connection: Connection, table: str, column: str) -> list[str]:
    return [
        row[0] for row in connection.execute(f"SELECT DISTINCT {column} FROM {table}").fetchall()
    ]


def _require(name: str, known: Sequence[str], kind: str, lister: str) -> None:
    if name not in known:
        nearest = difflib.get_close_matches(name, known, n=1)
        remedy = f"did you mean {nearest[0]!r}?" if nearest else f"{lister} lists them"
        raise UsageError(f"there is no {kind} {name!r} in the results; {remedy}")
