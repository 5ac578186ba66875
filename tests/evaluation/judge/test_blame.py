"""What goes wrong around a candidate is not held against it, and does not pass unseen."""

import itertools
import os
import signal
from types import SimpleNamespace

import pytest
import torch

from tests.evaluation.kernels import HEADER, module, problem, problem_text
from warpboard.evaluation.errors import CandidateFailure
from warpboard.evaluation.hardware import gpus
from warpboard.evaluation.judge import main, verdict
from warpboard.evaluation.judge.context import Context
from warpboard.evaluation.judge.problem_cache import ProblemCache
from warpboard.evaluation.judge.session import Session
from warpboard.evaluation.judge.timing import baselines
from warpboard.evaluation.judge.timing.energy import energy_uj
from warpboard.evaluation.processes import runner_client
from warpboard.evaluation.processes.judge_messages import JudgeCandidate
from warpboard.evaluation.processes.spawn import ForkServer
from warpboard.evaluation.settings import JudgeSettings
from warpboard.problems.records import ProblemError
from warpboard.problems.select import find_problem

PLAIN = HEADER + module("ModelNew", "return 2 * x + 1")


@pytest.fixture(scope="module")
def forker():
    server = ForkServer(JudgeSettings(backend="cpp").language)
    yield server.forker()
    server.close()


@pytest.fixture
def judge(forker, tmp_path):
    """A judge in this process, where a test can make its steps fail. Its runners are real."""

    def judged(code=PLAIN, purpose="check", on=None, compile_baseline=False):
        settings = JudgeSettings(
            backend="cpp", compile_baseline=compile_baseline, require_own_kernel=False
        )
        context = Context(settings, None, "CPU", tmp_path, forker, resolve=None)
        chosen = on or problem(tmp_path, "return 2 * x + 1")
        request = JudgeCandidate(problem=chosen, code=code, purpose=purpose, compile_cache=None)
        return main._serve(context, ProblemCache(context), request).verdict

    return judged


def out_of_memory(*_, **__):
    raise torch.OutOfMemoryError


def test_only_a_shortage_beside_the_candidate_is_its_fault(judge, monkeypatch):
    monkeypatch.setattr(main, "_fits_alone", lambda *_: True)
    monkeypatch.setattr(ProblemCache, "baselines", out_of_memory)
    with pytest.raises(ProblemError, match="does not fit"):
        judge(purpose="benchmark")
    monkeypatch.setattr(verdict, "measure", out_of_memory)
    assert "holds so much device memory" in judge(purpose="benchmark").message


GREEDY = HEADER + module("ModelNew", "raise torch.OutOfMemoryError('CUDA out of memory.')")


@pytest.fixture
def device_with_free(monkeypatch):
    """Its runners are the CPU's, and only the driver's account of the memory is made up."""

    def shown(gib):
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (gib * 2**30, 80 * 2**30))
        monkeypatch.setattr(main, "_serve", on_a_gpu)

    def on_a_gpu(context, problems, request):
        monkeypatch.setattr(main, "_answer", lambda _, *rest: answer(context, *rest))
        seen = SimpleNamespace(gpu=True, runners=context.runners, hardware="GPU")
        return serve(seen, problems, request)

    serve, answer = main._serve, main._answer
    return shown


def test_a_candidate_that_runs_out_of_a_free_device_is_at_fault(judge, device_with_free):
    device_with_free(75)
    assert judge(GREEDY).outcome == "runtime_error"


def test_a_shortage_that_others_cause_is_nobodys_fault(judge, device_with_free, monkeypatch):
    device_with_free(7)
    assert judge().outcome == "correct"
    with pytest.raises(runner_client.InfraError, match="held about 70 of its 80 GiB"):
        judge(GREEDY)
    monkeypatch.setattr(ProblemCache, "trials", out_of_memory)
    with pytest.raises(runner_client.InfraError, match="other processes"):
        judge()


def test_a_shortage_that_has_passed_costs_nothing(judge, monkeypatch):
    call, calls = Session.call, itertools.count()

    def short_at_first(session, *arguments):
        if next(calls) == 0:
            raise CandidateFailure("runtime_error", "CUDA error: out of memory")
        return call(session, *arguments)

    monkeypatch.setattr(Session, "call", short_at_first)
    assert judge().outcome == "correct"


@pytest.fixture
def kill_once(monkeypatch):
    call, calls = Session.call, itertools.count()

    def after_a_kill(session, *arguments):
        if next(calls) == 1:
            os.kill(session.runner.pid, signal.SIGKILL)
        return call(session, *arguments)

    monkeypatch.setattr(Session, "call", after_a_kill)


def test_a_runner_that_is_killed_from_outside_is_started_again(judge, kill_once):
    assert judge().outcome == "correct"


def test_a_kill_for_want_of_the_machines_memory_is_no_verdict(judge, kill_once, monkeypatch):
    monkeypatch.setattr(runner_client, "memory_kills", itertools.count().__next__)
    with pytest.raises(runner_client.InfraError, match="ran out of memory"):
        judge()


@pytest.mark.parametrize("outcome", ["timeout", "runtime_error"])
def test_a_failure_while_energy_is_measured_costs_only_that_figure(monkeypatch, outcome):
    def fail(*_):
        raise CandidateFailure(outcome, "Repeating the call failed.")

    monkeypatch.setattr(gpus, "energy_mj", lambda gpu: 5)
    assert energy_uj(SimpleNamespace(runner=SimpleNamespace(ask=fail), limit_s=1), "gpu") is None


def test_a_full_compile_cache_is_emptied_and_a_failed_compile_is_flagged(
    judge, tmp_path, monkeypatch
):
    old = tmp_path / "baselines" / "inductor" / "old"
    old.parent.mkdir(parents=True)
    old.write_bytes(b"x" * 2**20)
    construct = Session.construct

    def failing(session, baseline=None):
        if baseline == "compiled":
            raise CandidateFailure("runtime_error", "Inductor failed.")
        construct(session, baseline)

    monkeypatch.setattr(baselines, "_CACHE_BYTES", 2**19)
    monkeypatch.setattr(Session, "construct", failing)
    found = judge(purpose="benchmark", compile_baseline=True)
    assert (found.baseline, "no_compiled_baseline" in found.flags) == ("eager", True)
    assert not old.exists()


def test_a_candidate_cannot_quote_the_sizes_of_a_holdout(judge, tmp_path):
    table = 'VARIANTS = {\n"tiny": 6151,\n"awkward": 7919,\n}\nn = VARIANTS["tiny"]\n'
    path = tmp_path / "sized.py"
    path.write_text(table + problem_text("return 2 * x + 1", inputs="[torch.rand(n)]"))
    quoting = """
        import linecache, sys
        tables = [m.VARIANTS for name, m in sys.modules.items() if "warpboard_problem" in name]
        raise ValueError(tables, linecache.getlines({!r})[:5])
    """
    code = PLAIN.replace("        return 2 * x + 1", quoting.format(str(path)))
    message = judge(code, on=find_problem(str(path), None, default_variant="tiny")).message
    assert message.count("{'tiny': 6151}") == 2 and "7919" not in message
