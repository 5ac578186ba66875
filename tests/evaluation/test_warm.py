import asyncio

import pytest

import warpboard
from tests.evaluation.kernels import candidate, problem
from tests.evaluation.requests import RIGHT
from warpboard.errors import UsageError

WRONG = candidate("return ops.affine(x, 2.0, 0.0)")


@pytest.fixture(scope="module")
def judge():
    with warpboard.Judge(backend="cpp", compile_baseline=False) as judge:
        yield judge


@pytest.fixture(scope="module")
def affine(tmp_path_factory):
    return problem(tmp_path_factory.mktemp("problem"), "return 2 * x + 1").path


def test_a_batch_keeps_its_order_and_shares_the_baselines(judge, affine):
    first, wrong = judge.evaluate_many([(affine, RIGHT), (affine, WRONG)])
    assert (first.score, wrong.score) == (first.speedup / (1 + first.speedup), 0)
    again = judge.evaluate(affine, RIGHT)
    assert again.build_cached and again.baseline_us == first.baseline_us


async def test_a_check_has_no_time_and_no_score(judge, affine):
    checked = await asyncio.gather(
        *(judge.evaluate_async(affine, RIGHT, timed=False) for _ in "ab")
    )
    for verdict in (*checked, judge.check(affine, RIGHT)):
        assert (verdict.outcome, verdict.runtime_us, verdict.score) == ("correct", None, None)


def test_a_mistake_is_a_usage_error_and_leaves_the_judge_open(judge, affine):
    with pytest.raises(warpboard.UsageError, match="softmx"):
        judge.evaluate("softmx", RIGHT)
    assert judge.check(affine, "def (\n").outcome == "compile_fail"
    with pytest.raises(warpboard.UsageError, match="with Judge"):
        warpboard.Judge(backend="cpp").evaluate(affine, RIGHT)
    with pytest.raises(warpboard.UsageError, match=r"`precison`\. Use `precision`"):
        warpboard.Judge(precison="bf16")
    with pytest.raises(warpboard.UsageError, match=r"Cannot read my kernl\.py"):
        judge.check(affine, "my kernl.py")


def test_a_reply_of_one_line_scores_zero_and_names_no_file(judge, affine, tmp_path):
    (file := tmp_path / "kernel").write_text(RIGHT)
    replies = ["", "I cannot do this.", "\0", str(file), file]
    verdicts = judge.evaluate_many([(affine, reply) for reply in replies], timed=False)
    assert [verdict.outcome for verdict in verdicts] == [*["compile_fail"] * 4, "correct"]


@pytest.mark.parametrize(
    "url", ["http://me:hunter2@127.0.0.1:1", "http://:hunter2@127.0.0.1:99999"]
)
def test_a_bad_address_is_refused_without_repeating_it(url):
    with pytest.raises(warpboard.UsageError, match="address") as refusal:
        warpboard.Judge(url=url).__enter__()
    assert "hunter2" not in str(refusal.value)


def test_a_batch_of_kernels_without_their_problems_is_refused(judge):
    with pytest.raises(UsageError, match="takes pairs"):
        judge.evaluate_many(["kernel.py"])
