"""`warpboard show`."""

import sys
from typing import Annotated

import typer

from warpboard.cli.options import DEFAULT_HOME, Home
from warpboard.errors import UsageError


def show(
    episode: Annotated[str, typer.Argument(help="An episode's id, or the beginning of one.")],
    kernel: Annotated[bool, typer.Option("--kernel", help="Print only its final kernel.")] = False,
    prompt: Annotated[bool, typer.Option("--prompt", help="Include the exact prompt.")] = False,
    home: Home = DEFAULT_HOME,
) -> None:
    """Show one episode: its result, its turns and its final kernel."""
    from rich.console import Console
    from rich.text import Text

    from warpboard.report import reproduce, terminal
    from warpboard.warehouse.escaping import for_terminal
    from warpboard.warehouse.journal import Journal

    transcript = terminal.find_episode(home, episode)
    if kernel:
        if not (final := transcript.final_kernel):
            raise UsageError(
                f"episode {episode} has no final kernel; leave out --kernel to see why"
            )
        # A file gets the code as it is; a terminal must not be steered by it.
        code = for_terminal(final.code) if sys.stdout.isatty() else final.code
        sys.stdout.buffer.write(code.encode(errors="backslashreplace"))
        return
    config = Journal(home).read_run(transcript.start.run_name).config
    console = Console()
    commands = reproduce.commands(transcript.start, config)
    for piece in terminal.account(transcript, commands, prompt=prompt):
        # The terminal wraps plain lines, so that code and commands can be copied whole.
        console.print(piece, soft_wrap=isinstance(piece, Text))
