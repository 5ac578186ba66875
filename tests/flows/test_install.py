"""warpboard as users install it. Only its dependencies are borrowed from this environment."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
OUTCOMES = "select model, problem, outcome from episodes order by all"
DEMO = [
    ("scripted/expert", "softmax", "correct"),
    ("scripted/expert", "swiglu", "correct"),
    ("scripted/novice", "softmax", "incorrect"),
    ("scripted/novice", "swiglu", "correct"),
    ("scripted/steady", "softmax", "correct"),
    ("scripted/steady", "swiglu", "correct"),
]
# The build uses this environment's setuptools, so that the test needs no package index.
PIP = ["-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


def output_of(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A new repository of the files that git does not ignore, as they are now."""
    folder = tmp_path_factory.mktemp("repository")
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    listed = output_of("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT)
    for name in filter(lambda name: (ROOT / name).is_file(), listed.split("\0")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--no-verify", "-m", "All"]):
        output_of(*git, *step, cwd=folder)
    return folder


@pytest.fixture
def empty(tmp_path_factory):
    return tmp_path_factory.mktemp("empty")


def installed(folder, requirement):
    """The `warpboard` command of a fresh environment."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    # Python does not read the .pth files of a folder added this way, so not the editable install's.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    python = folder / "bin" / "python"
    output_of(python, *PIP, "install", *OFFLINE, "--ignore-installed", requirement, cwd=folder)
    where = output_of(python, "-c", "import warpboard; print(warpboard.__file__)", cwd=folder)
    assert where.startswith(str(packages))
    return folder / "bin" / "warpboard"


def rows(warpboard, sql, cwd):
    answer = output_of(warpboard, "sql", sql, "--json", cwd=cwd)
    return [tuple(row.values()) for row in json.loads(answer)]


def test_a_wheel_runs_the_demo_from_an_empty_folder(repository, empty, tmp_path):
    output_of(sys.executable, *PIP, "wheel", *OFFLINE, "-w", tmp_path, ".", cwd=repository)
    (wheel,) = tmp_path.glob("*.whl")
    warpboard = installed(tmp_path / "venv", wheel)

    leaderboard = output_of(warpboard, "demo", cwd=empty)

    assert all(player in leaderboard for player in ("expert", "steady", "novice"))
    assert rows(warpboard, OUTCOMES, empty) == DEMO
    assert rows(warpboard, "select distinct outcome from episodes where speedup > 0", empty) == [
        ("correct",)
    ]
    mended = "select result from tool_calls where tool = 'compile_kernel' and not ok"
    assert "error" in rows(warpboard, mended, empty)[0][0]
    assert (empty / "results" / "report" / "index.html").is_file()


def test_an_install_from_git_runs_the_demo_and_knows_its_commit(repository, empty, tmp_path):
    warpboard = installed(tmp_path / "venv", f"git+file://{repository}")

    ending = json.loads(output_of(warpboard, "demo", "--json", cwd=empty))

    assert ending["state"] == "finished"
    assert rows(warpboard, OUTCOMES, empty) == DEMO
    commit = output_of("git", "rev-parse", "--short=12", "HEAD", cwd=repository).strip()
    assert ending["code_version"].endswith(f"+{commit}")
