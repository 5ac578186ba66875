"""`warpboard report`."""

from pathlib import Path
from typing import Annotated

import typer

from warpboard.cli.options import DEFAULT_HOME, Home


def report(
    out: Annotated[
        Path | None, typer.Option(help="The folder for the site. Default: HOME/report.")
    ] = None,
    home: Home = DEFAULT_HOME,
) -> None:
    """Write the report, a static site, and print the path of its front page."""
    from warpboard.report.site import write_report

    print(write_report(home, out))
