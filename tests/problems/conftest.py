import pytest

from tests.problems.files import write_problem
from warpboard.problems.load import load


@pytest.fixture
def loaded(tmp_path):
    """Loads a problem written from a few lines of each of its parts."""
    return lambda *parts, **named: load(write_problem(tmp_path, *parts, **named))
