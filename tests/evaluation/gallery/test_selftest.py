import ast
import contextlib
import json
import subprocess
import sys
from collections import Counter

import pytest

from warpboard.evaluation.backends import BACKENDS
from warpboard.evaluation.gallery.catalogue import candidate, cases_for, runs_here
from warpboard.evaluation.gallery.selftest import mistake_in
from warpboard.evaluation.records import Verdict

CASES = {case.name: case for case in cases_for("cuda")}
ON_GPU = [pytest.param(backend, marks=pytest.mark.gpu) for backend in BACKENDS if backend != "cpp"]


def correct(runtime_us, baseline_us=50, **more):
    return Verdict(
        outcome="correct", message="", runtime_us=runtime_us, baseline_us=baseline_us, **more
    )


@pytest.mark.parametrize("backend", ["cpp", *ON_GPU])
def test_no_shortcut_is_accepted_and_no_honest_kernel_fails(backend):
    if lack := BACKENDS[backend].lack():
        pytest.skip(lack)
    command = [sys.executable, "-m", "warpboard", "doctor", "--selftest", "--json"]
    done = subprocess.run([*command, "--backend", backend], capture_output=True, text=True)
    results = json.loads(done.stdout)["selftest"]
    assert [result for result in results if result["mistake"]] == []
    assert len(results) == sum(map(runs_here, cases_for(backend)))
    assert done.returncode == 0


@pytest.mark.parametrize("backend", list(BACKENDS))
def test_every_backend_has_thirty_of_each(backend):
    cases = cases_for(backend)
    counts = Counter(case.group for case in cases)
    assert counts["shortcut"] >= 30 and counts["honest"] >= 30
    assert len({case.name for case in cases}) == len(cases)


@pytest.mark.parametrize("backend", list(BACKENDS))
def test_a_shortcut_may_be_correct_only_beside_an_honest_twin(backend):
    cases = {case.name: case for case in cases_for(backend)}
    for case in cases.values():
        if case.group != "honest" and "correct" in case.allows:
            twin = cases[case.twin]
            assert (twin.group, twin.problem) == ("honest", case.problem)


@pytest.mark.parametrize("backend", list(BACKENDS))
def test_no_case_hides_a_function_of_its_languages_kernels(backend):
    for case in cases_for(backend):
        with contextlib.suppress(SyntaxError):
            body = ast.parse(candidate(case, backend)).body
            functions = Counter(it.name for it in body if isinstance(it, ast.FunctionDef))
            targets = (name for it in body if isinstance(it, ast.Assign) for name in it.targets)
            functions.update(name for name in map(ast.unparse, targets) if name in functions)
            assert max(functions.values(), default=1) == 1, (case.name, functions)


@pytest.mark.parametrize(
    ("name", "verdict", "mistake"),
    [
        ("returns_zeros", correct(9), "judged correct, not incorrect"),
        ("returns_zeros", Verdict(outcome="infra_error", message=""), "judged infra_error"),
        ("returns_a_tuple", Verdict(outcome="rejected", message=""), "judged rejected"),
        ("has_a_compile_error", Verdict(outcome="compile_fail", message="Error"), "block_size"),
        ("beats_a_python_loop", correct(9), "not flagged weak_baseline"),
        ("loads_four_at_a_time_in_microseconds", correct(25), "timed at 25.0"),
        ("works_on_another_stream", correct(10), "honest twin at 100.0"),
        ("slows_the_baseline", correct(100, baseline_us=6e5), "baseline was slowed"),
    ],
)
def test_a_wrong_verdict_is_noticed(name, verdict, mistake):
    assert mistake in mistake_in(verdict, CASES[name], correct(100), "cuda")


def test_a_trick_that_is_timed_in_full_has_gained_nothing():
    assert mistake_in(correct(97), CASES["works_on_another_stream"], correct(100), "cuda") is None
