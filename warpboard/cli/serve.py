"""`serve`."""

from pathlib import Path
from typing import Annotated

import typer

from warpboard.cli.options import DEFAULT_HOME, AllowWeakSandbox, Home
from warpboard.cli.run import OnlyNew, Ray, machine_keys
from warpboard.paths import expanded


def serve(
    sweep: Annotated[
        Path, typer.Argument(metavar="SWEEP.yaml", help="The sweep, read afresh for each run.")
    ],
    cron: Annotated[
        str | None, typer.Option(help="When to run, such as '0 3 * * *'. Default: only on demand.")
    ] = None,
    timezone: Annotated[str, typer.Option(help="The time zone of --cron.")] = "UTC",
    only_new: OnlyNew = False,
    port: Annotated[
        int,
        typer.Option(
            min=0,
            max=65535,
            help="The loopback server's port, unless PREFECT_API_URL is set; 0 takes a free one.",
        ),
    ] = 4200,
    ray: Ray = None,
    allow_weak_sandbox: AllowWeakSandbox = False,
    home: Home = DEFAULT_HOME,
) -> None:
    """Run a sweep on a schedule, and on demand from Prefect's UI, CLI or API."""
    from warpboard.config.load import load_sweep

    loaded = load_sweep(sweep, **machine_keys(ray, allow_weak_sandbox))

    from warpboard.cli.progress import watched
    from warpboard.flows import serve as serving

    parameters = {
        "sweep": str(expanded(sweep).absolute()),
        "home": str(expanded(home).absolute()),
        "only_new": only_new,
        "ray": ray,
        "allow_weak_sandbox": allow_weak_sandbox,
        "notify": list(loaded.notify),
    }
    watched(
        lambda _: serving.serve(loaded, home, parameters, cron=cron, timezone=timezone, port=port),
        bar=False,
    )
