"""Which warpboard this is."""

import json
import subprocess
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

import warpboard
from warpboard.version import __version__

_COMMIT_DIGITS = 12


@cache
def code_version() -> str:
    """The release, with its commit where that is known."""
    commit = _of_the_checkout() or _of_the_install()
    return f"{__version__}+{commit}" if commit else __version__


def _of_the_checkout() -> str | None:
    root = Path(warpboard.__file__).parent.parent
    describe = ["describe", "--always", "--dirty=.dirty", "--exclude=*"]
    with suppress(OSError, subprocess.CalledProcessError):
        if (root / ".git").exists():
            command = ["git", "-C", str(root), *describe, f"--abbrev={_COMMIT_DIGITS}"]
            return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
    return None


def _of_the_install() -> str | None:
    """pip records the commit of a package that it installs from git."""
    with suppress(metadata.PackageNotFoundError, KeyError):
        origin = json.loads(metadata.distribution("warpboard").read_text("direct_url.json") or "{}")
        return str(origin["vcs_info"]["commit_id"])[:_COMMIT_DIGITS]
    return None
