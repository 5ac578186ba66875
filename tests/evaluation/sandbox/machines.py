"""Runs a command as it would run on another machine: `machines.py LACKS POLICY COMMAND...`.

LACKS names what that machine withholds. The kernel really refuses it, as a container's would.
"""

import errno
import os
import stat
import sys
from pathlib import Path

from warpboard.evaluation.sandbox import linux, seccomp
from warpboard.evaluation.sandbox.command import run_confined
from warpboard.evaluation.sandbox.policy import PACKAGE, Policy

ORDINARY_USER = 54321
CALLS = {"namespaces": "unshare", "landlock": "landlock_create_ruleset", "seccomp": "seccomp"}
NEWNS, PRIVATE_TREE, BIND = 1 << 17, 1 << 18 | 1 << 14, 1 << 12


def open_the_way(needed):
    """Python may lie in root's home. Show it through a public folder, to this process only."""
    handles = {path: os.open(path, os.O_PATH) for path in needed}
    closed = {up for path in needed for up in path.parents if not up.stat().st_mode & stat.S_IXOTH}
    for folder in sorted(closed):
        linux.call("mount", b"tmpfs", bytes(folder), b"tmpfs", 0, b"mode=755")
        for path in needed:
            if folder in path.parents:
                path.mkdir(parents=True, exist_ok=True)
                linux.call("mount", b"/proc/self/fd/%d" % handles[path], bytes(path), 0, BIND, 0)


def become_ordinary():
    if linux.granted("unshare", NEWNS):
        linux.call("mount", b"none", b"/", None, PRIVATE_TREE, None)
        open_the_way({Path(sys.prefix), Path(sys.base_prefix), PACKAGE})
    os.setgroups([])
    os.setresgid(*[ORDINARY_USER] * 3)
    os.setresuid(*[ORDINARY_USER] * 3)
    linux.prctl(linux.PR_SET_DUMPABLE, 1)


def withhold(lacks):
    if "root" in lacks and os.geteuid() == 0:
        become_ordinary()
    linux.prctl(linux.PR_SET_NO_NEW_PRIVS, 1)
    assert seccomp.install(seccomp.Rule(CALLS[name], errno.ENOSYS) for name in lacks & set(CALLS))


if __name__ == "__main__":
    withhold(set(sys.argv[1].split(",")))
    finished = run_confined(sys.argv[3:], Policy.model_validate_json(sys.argv[2]), timeout_s=200)
    print(finished.output, end="")
    sys.exit(finished.returncode % 256)
