"""What a judge relies on when a running process confines itself."""

import signal
import socket
import struct
import subprocess
import sys

import psutil
import pytest

from warpboard.evaluation.sandbox.policy import clean_environment

PROGRAM = """
import os, socket, sys, tempfile, time
from warpboard.evaluation.sandbox.confine import confine
from warpboard.evaluation.sandbox.policy import Policy

tempfile.gettempdir()
channel = socket.socket(fileno=int(sys.argv[2]))
confine(Policy(scratch=sys.argv[1]))
if not os.fork():
    if not os.fork():
        channel.close()
        time.sleep(120)
    os._exit(0)
os.wait()
channel.send(tempfile.gettempdir().encode())
channel.recv(1)
channel.close()
time.sleep(120)
"""


@pytest.fixture
def confined(tmp_path):
    ours, theirs = socket.socketpair()
    ours.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
    ours.settimeout(120)
    argv = [sys.executable, "-c", PROGRAM, tmp_path, str(theirs.fileno())]
    with ours, subprocess.Popen(argv, pass_fds=[theirs.fileno()], env=clean_environment()) as outer:
        theirs.close()
        said, credentials, _, _ = ours.recvmsg(4096, socket.CMSG_SPACE(12))
        yield outer, psutil.Process(struct.unpack("3i", credentials[0][2])[0]), ours, said.decode()
        outer.terminate()


def test_temporary_files_go_to_scratch(confined, tmp_path):
    assert confined[3] == str(tmp_path)


def test_a_double_fork_still_shows_as_a_child(confined):
    assert len(confined[1].children()) == 1


def test_closing_a_socket_inside_is_seen_outside(confined):
    channel = confined[2]
    channel.send(b"x")
    assert channel.recv(1) == b""


def test_sigterm_returns_once_even_a_stopped_process_is_gone(confined):
    outer, inner, _, _ = confined
    inside = [inner, *inner.children()]
    inner.suspend()
    outer.terminate()
    assert outer.wait(120) == -signal.SIGTERM
    assert not any(process.is_running() for process in inside)
