"""The parts of `bench-mutants` and `bench-false-rejections` on which their figures rest."""

import tomllib
from collections import Counter
from functools import partial

import torch

from benchmarks import false_rejections, judging, kept_runner
from benchmarks.mutants import __main__ as mutants
from benchmarks.mutants import catalogue, programs, rules, search
from tests.evaluation.kernels import candidate, problem
from warpboard.evaluation.settings import JudgeSettings


def test_each_family_has_faults_in_both_sets():
    kernels = catalogue.kernels()
    counts = Counter((k.set, fault.rule.family) for k in kernels for fault in k.faults)
    assert len(kernels) >= 20
    assert all(counts[name, family] >= 50 for name in catalogue.SETS for family in rules.FAMILIES)
    assert {fault.rule for kernel in kernels for fault in kernel.faults} == set(rules.RULES)


def test_the_search_tells_a_fault_from_a_harmless_change(tmp_path, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    [relu] = (kernel for kernel in catalogue.kernels() if kernel.name == "relu")
    some = [
        next(mutant for mutant in catalogue.mutants_of(relu)[::-1] if change in mutant.source)
        for change in ("floor_div(", "i <= first + 4")
    ]
    source = programs.program(relu, programs.numbers_of(some), False, "for_search.h")
    search.build(source, library := tmp_path / "relu.so", None)
    lost_tail, done_twice = search.search(some, library, on_gpu=False)
    assert lost_tail["witness"] and lost_tail["kernelbench_catches"]
    assert not done_twice["witness"] and not done_twice["kernelbench_catches"]


def test_a_mutant_counts_only_if_its_kernel_passes_without_the_fault():
    mutant = catalogue.mutants_of(catalogue.kernels()[0])[0]
    entries = mutants.entries_for([mutant], on_gpu=False)
    findings = {mutant.key: {"witness": "normal", "kernelbench_catches": False}}

    def results(*outcomes):
        keys = (entry.key for entry in entries.values())
        verdicts = {key: {"outcome": outcome} for key, outcome in zip(keys, outcomes, strict=True)}
        return [each.by_check for each in mutants.results_of(entries, findings, verdicts)]

    assert results("correct", "incorrect") == [True]
    assert results("incorrect", "incorrect") == results("correct", "compile_fail") == []


def test_a_reading_excuses_only_the_outcome_that_was_read():
    readings = tomllib.loads('[wrong]\nk = { outcome = "incorrect", why = "It drops the bias." }')
    kinds = [
        false_rejections.kind_of({"name": "k", "outcome": outcome}, readings)
        for outcome in ("correct", "incorrect", "rejected")
    ]
    assert kinds == ["accepted", "wrong", false_rejections.UNREAD]


def test_a_run_that_was_cut_short_goes_on_from_its_last_whole_row(tmp_path):
    file = tmp_path / "rows.jsonl"
    judging.Rows(file).add("a", {})
    file.write_text(file.read_text() + '{"key": "b"')
    judging.Rows(file).add("c", {})
    judging.Rows(file).add("to be tried again", {"outcome": "infra_error"})
    assert list(judging.Rows(file)) == ["a", "c"]


def test_a_kept_runner_judges_each_candidate_by_itself(tmp_path, monkeypatch):
    for name in ("PYTHONDONTWRITEBYTECODE", "CUDA_VISIBLE_DEVICES"):  # restored afterwards
        monkeypatch.setenv(name, "")
    task = problem(tmp_path, "return 2 * x + 1")
    outcomes = [
        ("ops.affine(x, 2.0, 1.0)", "correct"),
        ("ops.affine(x, 3.0, 1.0)", "incorrect"),
        ("ops.affine(x, 2.0, 1.0)", "correct"),
        ("2 * x + 1", "rejected"),
        ("__import__('os')._exit(3)", "runtime_error"),
        ("ops.affine(x, 2.0, 1.0)", "correct"),
    ]
    monkeypatch.setattr(kept_runner, "_BUILD_LIMIT_S", 600)
    with kept_runner.judge_with_kept_runner(JudgeSettings(backend="cpp")) as judge:
        found = [judge(judging.Entry("", task, candidate(f"return {it}"))) for it, _ in outcomes]
    assert [verdict.outcome for verdict in found] == [outcome for _, outcome in outcomes]
