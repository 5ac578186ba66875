"""What the replay program is told, and how it is started."""

import shutil
import sys
from typing import Literal

from warpboard.evaluation.build.extension import Extension
from warpboard.evaluation.profile.programs import Workspace
from warpboard.evaluation.settings import JudgeSettings
from warpboard.evaluation.source import FILENAME
from warpboard.problems.records import Problem
from warpboard.record import Record

# counters: bracket one call for `ncu`. trace: record one with CUPTI. once: a single call, for
# the sanitizer. triton: save the Triton kernels that one call launches.
Mode = Literal["counters", "trace", "once", "triton"]
JOB_FILE = "job.json"
TRACE_FILE = "trace.json"


class Library(Record):
    """A built extension in the scratch folder."""

    extension: Extension
    module: str
    file: str


class Job(Record):
    problem: Problem
    settings: JudgeSettings
    libraries: tuple[Library, ...]
    mode: Mode


def copy_libraries(space: Workspace) -> tuple[Library, ...]:
    """Copies, because the sandbox may not see the build cache."""
    libraries = []
    for number, (extension, built) in enumerate(space.subject.built):
        if built.library:
            copy = shutil.copy(built.library, space.folder / f"extension{number}.so")
            libraries.append(Library(extension=extension, module=built.module, file=str(copy)))
    return tuple(libraries)


def replay_command(space: Workspace, mode: Mode) -> list[str]:
    """Fill an empty workspace for one call of its candidate, and give the command that makes it."""
    subject = space.subject
    job = Job(
        problem=subject.problem,
        settings=subject.settings,
        libraries=copy_libraries(space),
        mode=mode,
    )
    (space.folder / JOB_FILE).write_text(job.model_dump_json(), encoding="utf-8")
    (space.folder / FILENAME).write_text(subject.code, encoding="utf-8", errors="replace")
    return [sys.executable, "-m", "warpboard.evaluation.profile.replay"]
