"""The `warpboard` command."""

import sys

from warpboard.errors import UsageError
from warpboard.problems.records import ProblemError


def main() -> None:
    from warpboard.cli.app import app

    try:
        app(prog_name="warpboard")
    except (UsageError, ProblemError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
