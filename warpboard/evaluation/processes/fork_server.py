"""The process that imports torch once, and forks every judge and runner.

It has no CUDA context, which would not survive a fork, and it never reads a job: a runner
inherits its memory, so no key, seed or other candidate may ever have been there.
"""

import contextlib
import ctypes
import functools
import gc
import importlib
import os
import selectors
import shutil
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable
from typing import NoReturn

from warpboard.evaluation.backends import BACKENDS
from warpboard.evaluation.processes.channel import Channel, Closed
from warpboard.evaluation.processes.runner_messages import Hello
from warpboard.evaluation.sandbox import linux
from warpboard.evaluation.sandbox.confine import confine
from warpboard.evaluation.sandbox.policy import Policy

_ROLES = {role: f"warpboard.evaluation.{role}.main" for role in ("judge", "runner")}
_MOST_NVML_USERS = 1000  # it counts its initialisations, and closes at the last shutdown
_GRACE_S = 5  # for a sandbox to end its processes before it is killed


def main(control_fd: int, scratch_root: str, backend: str, preload: list[str]) -> None:
    roles = {role: importlib.import_module(module).main for role, module in _ROLES.items()}
    roles["keeper"] = functools.partial(_keep_ranks, roles["runner"])
    for module in preload:
        with contextlib.suppress(ImportError):
            importlib.import_module(module)
    if jit := BACKENDS[backend].jit:
        importlib.import_module("warpboard.evaluation.runner.rehearsal").warm_up()
        jit.warm_up()
    if BACKENDS[backend].on_gpu:
        with contextlib.suppress(OSError):  # a runner then times with events
            importlib.import_module("warpboard.evaluation.runner.cupti").buffers()
    else:
        vars(sys.modules["torch.cuda"])["_lazy_init"] = _no_cuda
    _leave_nvml()
    gc.freeze()  # or a child's first collection would copy every page
    try:
        _Server(socket.socket(fileno=control_fd), roles).serve()
    finally:
        shutil.rmtree(scratch_root, ignore_errors=True)
    os._exit(0)


def _no_cuda() -> NoReturn:
    """torch's own error would speak of forking."""
    raise RuntimeError("this backend runs on the CPU, and has no CUDA device")


def _leave_nvml() -> None:
    """Importing torch asks NVML for the GPUs. Its thread and open files cannot serve a child."""
    del os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"]
    with contextlib.suppress(OSError):
        library = ctypes.CDLL("libnvidia-ml.so.1", mode=os.RTLD_NOLOAD)
        for _ in range(_MOST_NVML_USERS):
            if library.nvmlShutdown():
                break


def _keep_ranks(runner: Callable[..., None], channel: Channel) -> None:
    """Enter a sandbox, and be the fork server of the ranks that share it."""
    start, (control,) = channel.receive_with_fds()
    protections = confine(Policy.model_validate(start["policy"]))
    channel.send(Hello(protections=list(protections), timer="host"))
    rank = functools.partial(runner, confined=protections)
    _Server(socket.socket(fileno=control), {"runner": rank}).serve()


class _Server:
    """A child's exit status is written to its lifeline, and closing that ends the child."""

    def __init__(self, control: socket.socket, roles: dict[str, Callable[[Channel], None]]) -> None:
        self.control: socket.socket | None = control
        self.roles = roles
        self.lifelines: dict[int, socket.socket] = {}
        self.kill_at: dict[int, float] = {}
        self.selector = selectors.DefaultSelector()
        self.selector.register(control, selectors.EVENT_READ)

    def serve(self) -> None:
        woken, wake = os.pipe2(os.O_NONBLOCK)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self.selector.register(woken, selectors.EVENT_READ)
        while self.control or self.lifelines:
            for key, _ in self.selector.select(1 if self.kill_at else None):
                if key.fd == woken:
                    os.read(woken, 4096)
                elif key.data:
                    self._end(key.data)
                elif self.control:
                    self._fork(self.control)
            self._reap()

    def _fork(self, control: socket.socket) -> None:
        role, fds, _, _ = socket.recv_fds(control, 16, 3)
        if not role:
            self.selector.unregister(control)
            self.control = None
            for pid in self.lifelines:
                self._end(pid)
            return
        channel, output, lifeline = fds
        pid = os.fork()
        if pid == 0:
            _become(self.roles[role.decode()], channel, output)
        os.close(channel)
        os.close(output)
        self.lifelines[pid] = socket.socket(fileno=lifeline)
        self.selector.register(lifeline, selectors.EVENT_READ, pid)

    def _end(self, pid: int) -> None:
        if pid in self.kill_at:
            return
        self.selector.unregister(self.lifelines[pid])
        self.kill_at[pid] = time.monotonic() + _GRACE_S
        os.kill(pid, signal.SIGTERM)

    def _reap(self) -> None:
        for pid in list(self.lifelines):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if not ended:
                if time.monotonic() > self.kill_at.get(pid, float("inf")):
                    os.kill(pid, signal.SIGKILL)
                continue
            with self.lifelines.pop(pid) as lifeline, contextlib.suppress(OSError):
                if self.kill_at.pop(pid, None) is None:
                    self.selector.unregister(lifeline)
                lifeline.send(str(os.waitstatus_to_exitcode(status)).encode())


def _become(role: Callable[[Channel], None], channel: int, output: int) -> NoReturn:
    status = 1
    try:
        linux.prctl(linux.PR_SET_PDEATHSIG, signal.SIGTERM)
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.closerange(3, channel)
        os.closerange(channel + 1, os.sysconf("SC_OPEN_MAX"))
        os.set_inheritable(channel, False)
        role(Channel(socket.socket(fileno=channel)))
    except Closed:
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], sys.argv[3], sys.argv[4:])
