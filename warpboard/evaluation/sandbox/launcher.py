"""Confines itself and becomes a command. `run_confined` runs this file with `python -I -S`."""

import marshal
import os
import signal
import sys
from pathlib import Path
from types import ModuleType

_CANNOT_RUN = 127  # as in a shell


def _skip_package_imports() -> None:
    """Make the sandbox's modules importable without running the `__init__` files above them."""
    name, folder = "warpboard.evaluation.sandbox", Path(__file__).parent
    while name:
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = [str(folder)]
        name, folder = name.rpartition(".")[0], folder.parent


def _main() -> None:
    _skip_package_imports()
    from warpboard.evaluation.sandbox import layers, linux
    from warpboard.evaluation.sandbox.plan import Plan

    linux.prctl(linux.PR_SET_PDEATHSIG, signal.SIGTERM)
    caller, fields, environment, argv = marshal.loads(sys.stdin.buffer.read())
    if os.getppid() != caller:
        sys.exit(_CANNOT_RUN)
    protections = layers.enter(Plan(*fields))
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    inside = {**os.environ, **environment, "WARPBOARD_PROTECTIONS": ",".join(protections)}
    try:
        os.execvpe(argv[0], argv, inside)
    except OSError as error:
        print(f"{argv[0]}: {error.strerror}", file=sys.stderr)
        sys.exit(_CANNOT_RUN)


if __name__ == "__main__":
    _main()
