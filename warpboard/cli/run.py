"""`run`, `resume` and `rescore`."""

from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from warpboard.cli.options import (
    DEFAULT_HOME,
    AllowWeakSandbox,
    BackendOption,
    DirectionOption,
    Home,
    Json,
    LibrariesOption,
    PrecisionOption,
    ProtocolOption,
    RanksOption,
    ShareGpus,
    WorkloadsOption,
)
from warpboard.errors import UsageError

if TYPE_CHECKING:
    from warpboard.flows.forecast import Forecast
    from warpboard.warehouse.records import Run

RunName = Annotated[
    str, typer.Argument(metavar="NAME", help="A run, as `warpboard runs` lists it.")
]
Ray = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Judge on this Ray cluster.")]
JudgeUrl = Annotated[
    str | None, typer.Option(metavar="URL", help="Judge at this `warpboard judge` service.")
]
OnlyNew = Annotated[
    bool, typer.Option("--only-new", help="Play only the cells that have no result in the home.")
]


def run(
    sweep: Annotated[
        Path | None, typer.Argument(metavar="[SWEEP.yaml]", help="A sweep file; flags override it.")
    ] = None,
    model: Annotated[
        list[str] | None, typer.Option(help="provider/name, or a label in the file. Repeatable.")
    ] = None,
    problem: Annotated[
        list[str] | None, typer.Option(help="An id, a glob, a file or a folder. Repeatable.")
    ] = None,
    tier: Annotated[
        list[str] | None, typer.Option(help="single, default or all. Repeatable.")
    ] = None,
    variant: Annotated[
        list[str] | None, typer.Option(help="tiny, standard, large or awkward. Repeatable.")
    ] = None,
    level: Annotated[
        list[int] | None, typer.Option(help="Only problems of this level. Repeatable.")
    ] = None,
    max_turns: Annotated[int | None, typer.Option(help="Turns an episode. Default: 15.")] = None,
    samples: Annotated[int | None, typer.Option(help="Episodes a cell. Default: 1.")] = None,
    backend: BackendOption = None,
    precision: PrecisionOption = None,
    libraries: LibrariesOption = None,
    direction: DirectionOption = None,
    ranks: RanksOption = None,
    share_gpus: ShareGpus = False,
    workloads: WorkloadsOption = None,
    name: Annotated[
        str | None, typer.Option(help="The run's name. Default: the sweep's, with the time.")
    ] = None,
    only_new: OnlyNew = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the episodes and their likely cost, and stop.")
    ] = False,
    ray: Ray = None,
    judge: JudgeUrl = None,
    allow_weak_sandbox: AllowWeakSandbox = False,
    home: Home = DEFAULT_HOME,
    as_json: Json = False,
    kernelbench_protocol: ProtocolOption = False,
) -> None:
    """Play a sweep, and print its leaderboard."""
    from warpboard.config.load import load_sweep

    loaded = load_sweep(
        sweep,
        models=model,
        problems=problem,
        tiers=tier,
        variants=variant,
        levels=level,
        workloads=workloads,
        max_turns=max_turns,
        samples=samples,
        backend=backend,
        precision=precision,
        direction=direction,
        **machine_keys(
            ray,
            allow_weak_sandbox,
            judge,
            libraries=libraries,
            ranks=ranks,
            share_gpus=share_gpus,
            kernelbench_protocol=kernelbench_protocol,
        ),
    )
    if dry_run:
        from warpboard.flows.forecast import forecast

        return _show_forecast(forecast(loaded, home, only_new=only_new), as_json)

    from warpboard.cli.progress import watched
    from warpboard.flows.run import start

    played = watched(lambda progress: start(loaded, home, progress, name=name, only_new=only_new))
    return show_ending(played, home, as_json, whole_home=only_new)


def resume(
    name: RunName,
    max_cost_usd: Annotated[
        float | None, typer.Option(help="A new limit on the whole run's cost.")
    ] = None,
    max_tokens: Annotated[
        int | None, typer.Option(help="A new limit on the whole run's tokens.")
    ] = None,
    ray: Ray = None,
    judge: JudgeUrl = None,
    allow_weak_sandbox: AllowWeakSandbox = False,
    home: Home = DEFAULT_HOME,
    as_json: Json = False,
) -> None:
    """Finish a run, from the last finished turn of each episode."""
    from warpboard.cli.progress import watched
    from warpboard.flows import run as runs

    limits = {"cost_usd": max_cost_usd, "tokens": max_tokens}
    changes = machine_keys(ray, allow_weak_sandbox, judge) | {"run_limits": limits}
    played = watched(lambda progress: runs.resume(name, home, progress, **changes))
    show_ending(played, home, as_json)


def rescore(
    name: RunName,
    ray: Ray = None,
    judge: JudgeUrl = None,
    allow_weak_sandbox: AllowWeakSandbox = False,
    home: Home = DEFAULT_HOME,
    as_json: Json = False,
    kernelbench_protocol: ProtocolOption = False,
) -> None:
    """Judge a run's kernels again, with no model call. Both results are kept."""
    from warpboard.cli.progress import watched
    from warpboard.cli.results import print_leaderboard
    from warpboard.flows import rescore as rescoring
    from warpboard.flows.progress import summary
    from warpboard.warehouse.escaping import for_terminal, to_json

    changes = machine_keys(
        ray, allow_weak_sandbox, judge, kernelbench_protocol=kernelbench_protocol
    )
    results = watched(lambda progress: rescoring.rescore(name, home, progress, **changes))
    if as_json:
        return print(to_json([result.model_dump(mode="json") for result in results]))
    for result in results:
        before = summary(result.before) if result.before else "no verdict"
        print(for_terminal(f"{result.title}: {before} -> {summary(result.after)}"))
    changed = sum(not it.before or it.before.outcome != it.after.outcome for it in results)
    print(f"Kernels judged again: {len(results)}. Outcomes changed: {changed}.\n")
    return print_leaderboard(home, name, rescored=True)


def machine_keys(
    ray: str | None, allow_weak_sandbox: bool, url: str | None = None, **rules: object
) -> dict[str, object]:
    """These flags, and any of the judge's rules, as keys of a sweep."""
    if ray and url:
        raise UsageError("--ray and --judge each say where to judge; choose one")
    judge = {"allow_weak_sandbox": allow_weak_sandbox, **rules}
    given = {key: it for key, it in judge.items() if it is not None and it is not False}
    return {"ray_address": ray, "judge_url": url, "judge": given or None}


def show_ending(played: "Run", home: Path, as_json: bool, *, whole_home: bool = False) -> None:
    """Exit with 1 if episodes are left to resume."""
    from warpboard.cli.results import print_leaderboard
    from warpboard.warehouse.escaping import to_json
    from warpboard.warehouse.leaderboard import leaderboard_rows

    ranked = None if whole_home else played.name
    if as_json:
        ending = played.model_dump(mode="json") | {"leaderboard": leaderboard_rows(home, ranked)}
        print(to_json(ending))
    else:
        print_leaderboard(home, ranked)
    if played.state != "finished":
        raise typer.Exit(1)


def _show_forecast(forecast: "Forecast", as_json: bool) -> None:
    from warpboard.cli.grid import aligned
    from warpboard.warehouse.escaping import for_terminal, to_json
    from warpboard.warehouse.leaderboard import dollars

    if as_json:
        return print(to_json(forecast.model_dump(mode="json")))
    headings = ("model", "episodes", "input tokens", "output tokens", "likely cost", "highest cost")
    rows = []
    for it in forecast.models:
        counts = (f"{count:,}" for count in (it.episodes, it.input_tokens, it.output_tokens))
        costs = (
            "unknown" if usd is None else dollars(usd) for usd in (it.cost_usd, it.max_cost_usd)
        )
        rows.append((for_terminal(it.model), *counts, *costs))
    print(aligned(headings, rows, range(1, len(headings))))
    for title, reason in forecast.skipped.items():
        print(for_terminal(f"Left out {title}: {reason}"))
    for line in forecast.why_new:
        print(for_terminal(line))
    if forecast.gpu_s:
        print(f"Likely GPU time, on an H100: {timedelta(seconds=round(forecast.gpu_s))}.")
    totals = f"Episodes: {forecast.episodes:,}. Problems: {len(forecast.problems):,}."
    return print(totals, "Nothing was played.")
