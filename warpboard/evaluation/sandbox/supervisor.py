"""The two processes that stand between the caller and the confined one.

supervisor   the caller's pid, outside: enforces limits and ends as the confined process did
└─ init      first in the namespaces: takes every process with it when it goes
   └─ the confined process
"""

import contextlib
import os
import select
import signal
from typing import NoReturn

from warpboard.evaluation.sandbox import linux, usage
from warpboard.evaluation.sandbox.plan import Plan

_STOPS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}
# Blocked from before the first fork and then waited for, so that none is lost.
SIGNALS = {signal.SIGCHLD, *_STOPS}
# One core touches about 0.2 GiB of new memory in this time, and a look costs under 1% of it.
_POLL_S = 0.1


def supervise(plan: Plan, init: int, report: int) -> NoReturn:
    _close_all_but(report)
    stopped_by = None
    while not os.waitpid(init, os.WNOHANG)[0]:
        received = signal.sigtimedwait(SIGNALS, _POLL_S)
        if received and received.si_signo in _STOPS:
            stopped_by = stopped_by or received.si_signo
        elif not stopped_by and not received and (limit := usage.excess(plan, init)):
            with contextlib.suppress(OSError):
                if select.select([], [2], [], 0)[1]:  # a full pipe must not delay the end
                    os.write(2, f"\nwarpboard: killed for going over {limit}.\n".encode())
            stopped_by = signal.SIGKILL
        if stopped_by:
            os.kill(init, signal.SIGTERM)
            os.kill(init, signal.SIGCONT)
    code = int(os.read(report, 16) or -signal.SIGKILL)
    _end_as(-stopped_by if stopped_by else code)


def follow_supervisor(report: int) -> None:
    """Have init told when the supervisor dies, even if that has happened already."""
    linux.prctl(linux.PR_SET_PDEATHSIG, signal.SIGTERM)
    linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)
    reader_gone = select.poll()
    reader_gone.register(report, select.POLLERR)
    if reader_gone.poll(0):
        os._exit(1)


def be_init(confined: int, report: int) -> NoReturn:
    _close_all_but(report)
    linux.prctl(linux.PR_SET_DUMPABLE, 0)
    while signal.sigwait(SIGNALS) == signal.SIGCHLD:
        pid, status = os.waitpid(confined, os.WNOHANG)
        if pid:
            with contextlib.suppress(BrokenPipeError):
                os.write(report, b"%d" % os.waitstatus_to_exitcode(status))
            break
    if os.getpid() != 1:  # the kernel does this for the first process of a PID namespace
        _kill_all(confined)
    os._exit(0)


def _kill_all(group: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):
        while True:
            for pid in list(usage.descendants(os.getpid())):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            os.wait()


def _close_all_but(kept: int) -> None:
    """The other end of a socket must see it close when the confined process closes it."""
    os.closerange(3, kept)
    os.closerange(kept + 1, os.sysconf("SC_OPEN_MAX"))


def _end_as(code: int) -> NoReturn:
    if code < 0:
        linux.prctl(linux.PR_SET_DUMPABLE, 0)
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, {-code})
        os.kill(os.getpid(), -code)
    os._exit(code)
