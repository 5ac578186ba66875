"""`warpboard judge`."""

from pathlib import Path
from typing import Annotated

import typer

from warpboard.cli.options import AllowWeakSandbox, BackendOption, PrecisionOption
from warpboard.cli.run import Ray


def judge(
    problem: Annotated[
        list[str] | None,
        typer.Option(help="An id, a glob, a file or a folder. Repeatable. Default: the suite."),
    ] = None,
    backend: BackendOption = None,
    precision: PrecisionOption = None,
    sweep: Annotated[
        Path | None, typer.Option(help="Take the problems and the judge's rules from this sweep.")
    ] = None,
    host: Annotated[
        str, typer.Option(help="Any but loopback needs WARPBOARD_JUDGE_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 10907,
    max_queue: Annotated[
        int, typer.Option(min=1, help="Requests in hand, past which the answer is 429.")
    ] = 256,
    ray: Ray = None,
    allow_weak_sandbox: AllowWeakSandbox = False,
) -> None:
    """Serve verdicts over HTTP, to sweeps, to `Judge(url=…)` and to KernelGYM's client."""
    import asyncio

    from warpboard.config.load import load_sweep
    from warpboard.evaluation.api import settings_of
    from warpboard.problems.select import select_problems
    from warpboard.service.server import serve

    given = {"backend": backend, "precision": precision, "allow_weak_sandbox": allow_weak_sandbox}
    loaded = load_sweep(sweep, models=["judge/nobody"]) if sweep else None  # it needs no model
    stated = loaded.judge_settings().model_dump() if loaded else {}
    settings = settings_of(**stated | {key: value for key, value in given.items() if value})
    problems = select_problems(
        problem or (loaded.problems if loaded else []),
        loaded.variants if loaded else (),
        default_variant="standard" if settings.on_gpu else "tiny",
        levels=loaded.levels if loaded and not problem else (),
        workloads=loaded.workloads if loaded else (),
    )
    asyncio.run(
        serve(
            settings,
            problems,
            host=host,
            port=port,
            ray=ray or (loaded.ray_address if loaded else None),
            max_queue=max_queue,
            announce=lambda line: print(line, flush=True),
        )
    )
