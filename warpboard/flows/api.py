"""Runs, from Python."""

from collections.abc import Mapping
from pathlib import Path

from warpboard.agents.roster import Functions
from warpboard.blocking import run_to_end
from warpboard.config.load import load_sweep
from warpboard.config.sweep import Sweep
from warpboard.errors import UsageError
from warpboard.flows.progress import Progress, prefect_silenced
from warpboard.flows.run import start
from warpboard.warehouse.database import default_home
from warpboard.warehouse.records import Run


def run_sweep(
    sweep: Sweep | Path | str,
    *,
    name: str | None = None,
    home: Path | str | None = None,
    only_new: bool = False,
    players: Functions | None = None,
) -> Run:
    """Play a sweep, or the sweep file at a path, as `warpboard run` does.

    Results go to `home`, else `WARPBOARD_HOME`, else `./results`. Bad input raises `UsageError`
    before any model is called. The run's `state` is `interrupted` if episodes are left to resume.
    `players` maps the NAME of each agent/NAME that has no command to `async def play(task, tools)`.
    """
    if isinstance(sweep, Sweep):
        loaded = load_sweep(None, **sweep.model_dump(mode="json"))
    else:
        loaded = load_sweep(Path(sweep))
    folder = Path(home or default_home())
    if not isinstance(players, Mapping | None):
        raise UsageError('`players` must map names to functions, as in {"my-agent": play}.')
    functions = {key.removeprefix("agent/"): play for key, play in (players or {}).items()}
    with prefect_silenced():
        return run_to_end(
            start(loaded, folder, Progress(), name=name, only_new=only_new, functions=functions)
        )
