"""Rows as aligned text. It is all printed plain, so no cell can be taken for markup."""

import os
import shutil
import sys
from collections.abc import Collection, Sequence
from datetime import datetime
from decimal import Decimal

from rich.cells import cell_len, set_cell_size

from warpboard.warehouse.escaping import for_terminal, to_json

_GAP = "  "
_WIDEST_CELL = 60


def aligned(headings: Sequence[str], rows: Sequence[Sequence[str]], right: Collection[int]) -> str:
    """A table. `right` has the indices of the columns that are set flush right."""
    widths = _widths(headings, rows)

    def line(cells: Sequence[str]) -> str:
        padding = (
            " " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True)
        )
        return _GAP.join(
            pad + cell if index in right else cell + pad
            for index, (cell, pad) in enumerate(zip(cells, padding, strict=True))
        ).rstrip()

    return "\n".join(map(line, [headings, ["─" * width for width in widths], *rows]))


def answer_text(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """A query's answer. On a terminal it is cut to fit and says so; in a pipe it is whole."""
    if len(rows) == len(columns) == 1 and isinstance(text := rows[0][0], str) and "\n" in text:
        return for_terminal(text).removesuffix("\n")
    headings, cells = list(map(_text, columns)), [list(map(_text, row)) for row in rows]
    numeric = {i for row in rows for i, x in enumerate(row) if isinstance(x, int | float | Decimal)}
    footer = f"({len(rows):,} {'row' if len(rows) == 1 else 'rows'})"
    if sys.stdout.isatty() or "COLUMNS" in os.environ:
        room = shutil.get_terminal_size().columns
        if sum(_widths(headings, cells)) + len(_GAP) * len(columns) > room:
            cells = [list(map(_shortened, row)) for row in cells]
            shown = _fitting(_widths(headings, cells), room)
            headings, cells = headings[:shown], [row[:shown] for row in cells]
            footer += f" {shown} of {len(columns)} columns fit; --json and --csv give everything"
    return f"{aligned(headings, cells, numeric)}\n{footer}"


def _widths(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(cell_len, column)) for column in zip(headings, *rows, strict=True)]


def _fitting(widths: Sequence[int], room: int) -> int:
    counts = range(1, len(widths) + 1)
    return max((n for n in counts if sum(widths[:n]) + len(_GAP) * (n - 1) <= room), default=1)


def _shortened(cell: str) -> str:
    return cell if cell_len(cell) <= _WIDEST_CELL else set_cell_size(cell, _WIDEST_CELL - 1) + "…"


def _text(value: object) -> str:
    match value:
        case None:
            return "null"
        case float():
            return f"{value:.4g}" if abs(value) < 100 else f"{value:.2f}"
        case datetime():
            return value.isoformat(" ", "seconds")
        case bool() | list() | tuple() | dict():
            return to_json(value)
    return for_terminal(str(value)).replace("\n", "\\n").replace("\t", "\\t")
