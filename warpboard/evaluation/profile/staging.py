"""Lays a subject out in a workspace, for the tools to find."""

import shutil
import sys

from warpboard.evaluation.profile.job import JOB_FILE, Job, Library, Mode
from warpboard.evaluation.profile.programs import Workspace
from warpboard.evaluation.source import FILENAME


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
