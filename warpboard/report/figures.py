"""Charts, as plotly.js figures. A colour is the name of a variable in site.css."""

import math
from collections.abc import Sequence
from html import escape
from typing import Any

from warpboard.evaluation.records import Verdict
from warpboard.report import units
from warpboard.report.results import Board, grouped
from warpboard.warehouse.rows import Row

Figure = dict[str, Any]

_COLOURS = 8  # as many as site.css defines
_DASHES = ("solid", "dash", "dot", "dashdot")
_SCORE_AXIS = {"title": {"text": "Score"}, "rangemode": "tozero"}
_LOGARITHMIC = {"type": "log", "dtick": 1, "tickformat": ",~r"}
# The curves share a range from 0 to at least this speedup.
_LEAST_P = 2
# One larger speedup would crowd the usual ones into a corner of a linear axis.
_LINEAR_UP_TO = 20


def colour(model: str, models: Sequence[str]) -> str:
    return f"series-{models.index(model) % _COLOURS}"


def fast_p(board: Board, models: Sequence[str]) -> Figure | None:
    rows = [row for row in board.views["fast_p_curve"] if row["fast_p"] is not None]
    reached = max((row["p"] for row in rows if row["fast_p"]), default=0)
    end = min((row["p"] for row in rows if row["p"] > reached), default=reached)
    shown = [row for row in rows if row["p"] <= max(end, _LEAST_P)]
    return _figure(
        _lines(shown, "p", "fast_p", models, "%{y:.0%} above %{x}×"),
        xaxis={"title": {"text": "p, speedup over the baseline"}, "ticksuffix": "×"},
        yaxis={
            "title": {"text": "Correct and faster"},
            "tickformat": ".0%",
            "range": [-0.02, 1.03],
        },
        shapes=[_baseline()],
    )


def score_by_turn(board: Board, models: Sequence[str]) -> Figure | None:
    rows = board.views["score_by_turn"]
    last = max((row["turn"] for row in rows), default=0)
    if last < 2:
        return None
    return _figure(
        _lines(rows, "turn", "best_score", models, "%{y:.2f} by turn %{x}"),
        xaxis={"title": {"text": "Turn"}, "dtick": math.ceil(last / 8)},
        yaxis=_SCORE_AXIS | {"title": {"text": "Best score so far"}},
    )


def score_by_cost(board: Board, models: Sequence[str]) -> Figure | None:
    priced = [it for it in board.entries if it["cost_per_episode_usd"] is not None]
    best = board.of("frontier", on_frontier=True)
    frontier = {
        "x": [row["cost_per_episode_usd"] for row in best],
        "y": [row["score"] for row in best],
        "mode": "lines",
        "line": {"color": "rule-strong", "width": 1.5, "dash": "dot"},
        "hoverinfo": "skip",
    }
    if not any(entry["cost_per_episode_usd"] for entry in priced):
        return None
    return _figure(
        [frontier, *(_priced_point(entry, models) for entry in priced)],
        xaxis={"title": {"text": "Cost per episode"}, "tickformat": "$,~r", "rangemode": "tozero"},
        yaxis=_SCORE_AXIS,
    )


def history(rows: Sequence[Row], models: Sequence[str]) -> Figure | None:
    if len(rows) < 2:
        return None
    ordered = sorted(rows, key=lambda row: row["started_at"])
    dated = [row | {"started_at": row["started_at"].isoformat()} for row in ordered]
    return _figure(
        _lines(dated, "started_at", "score", models, "%{y:.2f} on %{x}"),
        xaxis={"title": {"text": "Start of the run (UTC)"}, "type": "date", "nticks": 4},
        yaxis=_SCORE_AXIS,
    )


def speedups(episodes: Sequence[Row], models: Sequence[str]) -> Figure | None:
    solved = grouped((row for row in episodes if row["speedup"]), "model")
    traces = [
        {
            "x": [round(row["speedup"], 4) for row in rows],
            "y": [_plain(model)] * len(rows),
            "mode": "markers",
            "marker": {"color": colour(model, models), "size": 10, "opacity": 0.75},
            "hovertemplate": "%{x:.2f}×<extra></extra>",
        }
        for model, rows in solved.items()
    ]
    wide = any(row["speedup"] > _LINEAR_UP_TO for rows in solved.values() for row in rows)
    scale = _LOGARITHMIC if wide else {"rangemode": "tozero"}
    return _figure(
        traces,
        xaxis={"title": {"text": "Speedup"}, "ticksuffix": "×", **scale},
        yaxis={"type": "category", "range": [len(traces) - 0.5, -0.5], "ticksuffix": "  "},
        shapes=[_baseline()],
    )


def roofline(verdict: Verdict) -> Figure | None:
    """The kernel under the device's roof, whose slope follows from the share of peak it drew."""
    intensity, achieved, ridge = verdict.flop_per_byte, verdict.gflop_s, verdict.ridge_flop_per_byte
    if not (intensity and achieved and ridge and verdict.dram_pct):
        return None
    peak_gb_s = achieved / intensity / (verdict.dram_pct / 100)
    corners = [min(intensity, ridge) / 10, ridge, max(intensity, ridge) * 10]
    roof = {
        "x": corners,
        "y": [peak_gb_s * min(x, ridge) for x in corners],
        "mode": "lines+markers+text",
        "text": ["", f"peak {units.throughput(peak_gb_s * ridge)}", ""],
        "textposition": "top center",
        "marker": {"size": [0, 6, 0], "color": "quiet"},
        "cliponaxis": False,
        "line": {"color": "quiet", "width": 1.5},
        "hoverinfo": "skip",
    }
    kernel = {
        "x": [intensity],
        "y": [achieved],
        "mode": "markers+text",
        "text": ["  this kernel"],
        "textposition": "middle right",
        "marker": {"color": "accent", "size": 11},
        "hovertemplate": "%{y:,.0f} GFLOP/s at %{x:.3r} FLOP/B<extra></extra>",
    }
    return _figure(
        [roof, kernel],
        xaxis=_LOGARITHMIC | {"title": {"text": "Arithmetic intensity (FLOP/B)"}},
        yaxis=_LOGARITHMIC | {"title": {"text": "Throughput (GFLOP/s)"}},
        margin={"t": 20},
    )


def _figure(traces: list[Figure], **layout: object) -> Figure | None:
    return {"data": traces, "layout": layout} if traces else None


def _lines(rows: Sequence[Row], x: str, y: str, models: Sequence[str], hover: str) -> list[Figure]:
    return [
        {
            "name": _plain(model),
            "x": [row[x] for row in points],
            "y": [round(row[y], 4) for row in points],
            "mode": "lines+markers",
            "marker": {"size": 4},
            "line": {
                "color": colour(model, models),
                "dash": _DASHES[models.index(model) // _COLOURS % len(_DASHES)],
            },
            "hovertemplate": hover,
        }
        for model, points in grouped(rows, "model").items()
    ]


def _priced_point(entry: Row, models: Sequence[str]) -> Figure:
    shade, score = colour(entry["model"], models), entry["score"]
    point = {
        "name": _plain(entry["model"]),
        "x": [entry["cost_per_episode_usd"]],
        "y": [score],
        "mode": "markers",
        "marker": {"color": shade, "size": 11},
        "hovertemplate": "%{y:.2f} for $%{x:.3r}",
    }
    if entry["score_low"] is None:
        return point
    ends = {"array": [entry["score_high"] - score], "arrayminus": [score - entry["score_low"]]}
    return point | {"error_y": ends | {"color": shade, "thickness": 1.5, "width": 0}}


def _baseline() -> Figure:
    line = {"color": "quiet", "width": 1, "dash": "dot"}
    return {"type": "line", "x0": 1, "x1": 1, "yref": "paper", "y0": 0, "y1": 1, "line": line}


def _plain(label: str) -> str:
    """plotly reads tags, links among them, in its labels."""
    return escape(label, quote=False)
