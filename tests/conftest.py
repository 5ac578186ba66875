import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent

# One cache for the whole suite, so that the precompiled headers are built once.
os.environ.setdefault("WARPBOARD_CACHE", str(ROOT / ".test_cache"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not shutil.which("nvidia-smi"):
        pytest.skip("no NVIDIA GPU on this machine")


@pytest.fixture(scope="session")
def cases():
    """The folder of published kernels, which is outside material and not part of the project."""
    folder = Path(os.environ.get("WARPBOARD_CASES", ROOT.parent / "shared" / "cases"))
    if not (folder / "expected.csv").exists():
        pytest.skip("the published cases are absent; set WARPBOARD_CASES to their folder")
    return folder
