"""SOL-ExecBench: a folder for each problem, or the data set's Parquet files."""

import glob
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from warpboard.problems.assemble import broken
from warpboard.problems.formats import definition, documents
from warpboard.problems.records import Problem, ProblemError

DEFINITION = "definition.json"
_SUBSETS = {"L1": 1, "L2": 2, "Quant": None, "FlashInfer-Bench": None}  # with their levels
_AS_JSON = ("axes", "inputs", "outputs", "workloads")  # columns that hold it as text


def read(file: Path) -> list[Problem]:
    if file.suffix.lower() == ".parquet":
        return _data_set(file)
    if file.name != DEFINITION and not definition.looks_like_one(file):
        return []

    def write() -> tuple[str, str]:
        data = documents.from_json(documents.read_text(file), file)
        return definition.translate("sol", file, data, _workloads(file))

    name = file.parent.name if file.name == DEFINITION else file.stem
    return [documents.compiled(write, **_labels(file, name, file.parent.parent.name))]


def _workloads(file: Path) -> Iterator[tuple[str, object]]:
    names = (f"{file.stem}.jsonl", "workload.jsonl", "workloads.jsonl")
    if not (found := [file.with_name(name) for name in names if file.with_name(name).exists()]):
        raise ProblemError(f"{file}: there is no workload.jsonl beside it")
    yield from definition.lines_of(found[0])


def _labels(path: Path, name: str, subset: str) -> dict[str, Any]:
    parts = "sol", subset if subset in _SUBSETS else "", name
    return {"id": "/".join(filter(None, parts)), "path": str(path), "level": _SUBSETS.get(subset)}


def _data_set(file: Path) -> list[Problem]:
    """A row for each problem. Its path is the file's, and then its name."""
    subset = next((it for it in (file.stem, *reversed(file.parts)) if it in _SUBSETS), "")
    try:
        rows = _rows(file, expected=bool(subset))
    except ProblemError as error:
        return [broken(str(error), **_labels(file, file.stem, ""))]

    def write(path: Path, row: dict[str, Any]) -> tuple[str, str]:
        if paths.count(path) > 1:
            raise ProblemError(f"{path}: {paths.count(path)} rows have this name")
        for name in _AS_JSON:
            if isinstance(row[name], str):
                row[name] = documents.from_json(row[name], f"{path}: {name}")
        listed = row["workloads"] if isinstance(row["workloads"], list) else []
        numbered = ((f"{path}: workloads.{index}", it) for index, it in enumerate(listed))
        return definition.translate("sol", path, row, numbered)

    paths = [file / str(row["name"]).replace("/", "_") for row in rows]
    return [
        documents.compiled(partial(write, path, row), **_labels(path, path.name, subset))
        for path, row in zip(paths, rows, strict=True)
    ]


def _rows(file: Path, expected: bool) -> list[dict[str, Any]]:
    """A table of other columns has none. That is a fault only where the data set is `expected`."""
    import duckdb  # only as a reader of Parquet

    documents.require_content(file)
    try:
        with duckdb.connect() as connection:
            table = connection.read_parquet(glob.escape(str(file)))
            missing = sorted({"name", "reference", *_AS_JSON} - {*table.columns})
            if missing and expected:
                raise ProblemError(f"{file}: it has no column `{missing[0]}`")
            rows = [] if missing else table.fetchall()
            return [dict(zip(table.columns, row, strict=True)) for row in rows]
    except duckdb.Error as error:
        raise ProblemError(f"{file}: not Parquet: {str(error).splitlines()[0]}") from None
