"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from warpboard.evaluation.settings import Backend, Precision

DEFAULT_HOME = Path("results")

Home = Annotated[
    Path, typer.Option("--home", envvar="WARPBOARD_HOME", help="The folder that holds results.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]
BackendOption = Annotated[
    Backend | None,
    typer.Option("--backend", case_sensitive=False, help="Kernel language. Default: cuda."),
]
PrecisionOption = Annotated[
    Precision | None,
    typer.Option("--precision", case_sensitive=False, help="Floating-point type. Default: fp32."),
]
AllowWeakSandbox = Annotated[
    bool,
    typer.Option("--allow-weak-sandbox", help="Go on where some protections are unavailable."),
]
