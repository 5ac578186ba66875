import pytest

from tests.problems.files import at, problem_text
from warpboard.errors import UsageError
from warpboard.problems.holdouts import check_holdouts
from warpboard.problems.select import find_problem


@pytest.fixture
def softmax():
    return find_problem("softmax", None, default_variant="tiny")


def test_a_misspelt_holdout_is_refused(softmax):
    with pytest.raises(
        UsageError, match=r"no problem has a variant 'akward'\. Did you mean awkward"
    ):
        check_holdouts([softmax], ["akward"])


def test_a_holdout_that_holds_nothing_out_is_warned_of(softmax, tmp_path, caplog):
    check_holdouts([softmax], ["awkward"])
    assert not caplog.messages
    (tmp_path / "plain.py").write_text(problem_text())
    check_holdouts([softmax, at(tmp_path / "plain.py")], ["tiny"])
    lacking, shown = caplog.messages
    assert "1 of 2 problems" in lacking and "have no variant tiny" in lacking
    assert "such as" in shown and "are played at tiny, so it holds nothing out" in shown
