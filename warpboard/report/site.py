"""Writes the report: a static site that needs no server and no network."""

import json
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock

from warpboard.errors import UsageError
from warpboard.report import links
from warpboard.report.files import Page, fingerprint, rendered_page, synchronise
from warpboard.report.rendering import render
from warpboard.report.reproduce import commands
from warpboard.report.results import Results, read_results
from warpboard.report.transcript import transcript_of
from warpboard.version import __version__
from warpboard.warehouse import disk
from warpboard.warehouse.database import require_results
from warpboard.warehouse.journal import EpisodeFile, Journal
from warpboard.warehouse.lines import Damaged
from warpboard.warehouse.rows import Row

_PACKAGE = Path(__file__).parent


def write_report(home: Path, out: Path | None = None) -> Path:
    """Bring the site in `out` (by default HOME/report) up to date, and give its front page."""
    journal = Journal(home)
    require_results(journal)
    folder = out.expanduser() if out else journal.home / "report"
    with disk.writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        # Results are read under the lock, so whoever writes last has the latest.
        with FileLock(folder / ".warpboard-lock"):
            results = read_results(journal.home)
            # The front page comes last, so that the pages that it links to are there.
            pages = [*_assets(), *_episode_pages(journal, results), *_summary_pages(results)]
            synchronise(folder, pages)
    return folder / "index.html"


def _assets() -> Iterator[Page]:
    for path in sorted((_PACKAGE / "static").glob("site.*")):
        yield rendered_page(f"assets/{path.name}", path.read_text(encoding="utf-8"))
    yield rendered_page("assets/plotly.js", _plotly_js())


def _plotly_js() -> str:
    """From plotly's wheel, without the time that importing it takes."""
    spec = find_spec("plotly")
    if spec is None or spec.origin is None:
        raise UsageError("The report's charts need plotly. Run `pip install plotly`.")
    return (Path(spec.origin).parent / "package_data" / "plotly.min.js").read_text(encoding="utf-8")


def _summary_pages(results: Results) -> Iterator[Page]:
    def page(template: str, path: str, **values: object) -> Page:
        return rendered_page(path, render(template, path, results=results, **values))

    for problem in results.problems:
        yield page("problem.html", links.problem(problem), problem=problem)
    for model in results.models:
        yield page("model.html", links.model(model), model=model)
    for board in results.boards:
        yield page("board.html", links.board(board.name), board=board)
    if results.boards:
        yield page("board.html", "index.html", board=results.boards[0])
    else:
        yield page("empty.html", "index.html")


def _episode_pages(journal: Journal, results: Results) -> Iterator[Page]:
    """These are the many, so their fingerprints come from their files' stamps, unread."""
    design = fingerprint(__version__, *map(Path.read_bytes, _sources()))
    configs = {run["run_name"]: json.loads(run["config"]) for run in results.runs}
    stamps = {name: journal.episode_stamps(name) for name in configs}
    for row in results.episodes:
        run, episode_id = row["run_name"], row["episode_id"]
        path, stamp = links.episode(episode_id), stamps.get(run, {}).get(episode_id)
        make = partial(_episode, journal.episode(run, episode_id), path, row, configs.get(run, {}))
        yield Page(path, fingerprint(design, stamp), make)


def _episode(file: EpisodeFile, path: str, row: Row, config: Row) -> str:
    try:
        transcript = transcript_of(file.events())
    except Damaged:
        transcript = None
    if transcript is None:
        return render("lost.html", path, episode=row)
    return render(
        "episode.html",
        path,
        transcript=transcript,
        failed_holdout=row["outcome"] == "failed_holdout",
        commands=commands(transcript.start, config),
    )


def _sources() -> list[Path]:
    return sorted([*_PACKAGE.glob("*.py"), *_PACKAGE.glob("templates/*.html")])
