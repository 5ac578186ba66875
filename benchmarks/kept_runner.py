"""A judge in this process whose runner checks one candidate after another.

Some hosts make one CUDA context a second, and a check needs a tenth of that. The trials and rules
are those of any verdict, but a candidate could harm the next, so this is only for trusted kernels.
"""

import contextlib
import os
import signal
import time
from dataclasses import replace

from warpboard.evaluation import source
from warpboard.evaluation.builder.builder import Builder
from warpboard.evaluation.errors import CandidateFailure, InfraError
from warpboard.evaluation.host.lease import choose_gpus
from warpboard.evaluation.processes.judge_messages import JudgeCandidate
from warpboard.evaluation.processes.runner_client import RunnerClient
from warpboard.evaluation.processes.spawn import ForkServer
from warpboard.evaluation.records import Verdict
from warpboard.evaluation.settings import cache_folder
from warpboard.problems.records import ProblemError

_BUILD_LIMIT_S = 10


class Unbuilt(Exception):
    """The candidate's build is slow and was not made beforehand, so it is left for a later run."""


class KeptRunner:
    """Stands in for a judge's `Runners`. Only a wrong value leaves a runner fit for more."""

    def __init__(self, start):
        self._start, self._runner = start, None

    @contextlib.contextmanager
    def take(self, compile_cache):
        runner, self._runner = self._runner or self._start().__enter__(), None
        runner.built.clear()
        runner.signal(signal.SIGCONT)  # on the CPU it is frozen between calls
        try:
            yield runner
            self._runner = runner
        except CandidateFailure as failure:
            self._runner = runner if failure.outcome == "incorrect" else None
            raise
        finally:
            if not self._runner:
                runner.close()

    def settle(self):
        """None is left to die in its own time."""

    def close(self):
        if self._runner:
            self._runner.close()


@contextlib.contextmanager
def judge_with_kept_runner(settings):
    """Gives a function from an entry to its verdict. A timed one gets fresh runners."""
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"  # or a candidate could run its like-sized forebear
    gpu = choose_gpus(settings)[0] if settings.on_gpu else None
    builder = Builder(cache_folder(), arch=gpu and gpu.arch, timeout_s=_BUILD_LIMIT_S)

    def resolve(extension):
        if (built := builder.build(extension, confirm=True)).outcome == "timeout":
            raise Unbuilt
        return built

    with contextlib.closing(ForkServer(settings.language)) as server:
        forker, uuid = server.forker(), gpu and gpu.uuid
        os.environ["CUDA_VISIBLE_DEVICES"] = uuid or ""
        # These import torch, as the fork server is doing meanwhile.
        from warpboard.evaluation.judge.context import Context
        from warpboard.evaluation.judge.main import _serve
        from warpboard.evaluation.judge.problem_cache import ProblemCache

        fresh = Context(settings, gpu, gpu.name if gpu else "CPU", cache_folder(), forker, resolve)
        kept, problems = replace(fresh), ProblemCache(fresh)
        runner = KeptRunner(lambda: RunnerClient(forker, settings, resolve, gpu_uuid=uuid))
        vars(kept)["runners"] = runner

        def judge(entry):
            start, code = time.monotonic(), source.strip_fences(entry.code)
            request = JudgeCandidate(
                problem=entry.problem, code=code, purpose=entry.purpose, compile_cache=None
            )
            try:
                verdict = _serve(kept if entry.purpose == "check" else fresh, problems, request)
                verdict = verdict.verdict
            except (ProblemError, InfraError) as error:
                outcome = "infra_error" if isinstance(error, InfraError) else "problem_error"
                verdict = Verdict(outcome=outcome, message=str(error))
            facts = {"hardware": fresh.hardware, "judge_s": time.monotonic() - start}
            return verdict.model_copy(update=facts)

        with contextlib.closing(runner):
            yield judge
