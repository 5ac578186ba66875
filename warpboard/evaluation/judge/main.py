"""The process that holds the references, the seeds and the truth, for one device.

It never imports a candidate. It reads nothing from a runner but validated JSON and tensor bytes.
"""

import faulthandler
import gc
import os
import re
import socket

import torch

from warpboard.evaluation.errors import InfraError
from warpboard.evaluation.extension import Built, Extension
from warpboard.evaluation.judge.audit.checks import audit
from warpboard.evaluation.judge.audit.sandboxed import with_sandbox_check
from warpboard.evaluation.judge.calls import describe
from warpboard.evaluation.judge.context import Context
from warpboard.evaluation.judge.correctness.memory import require_device_to_ourselves
from warpboard.evaluation.judge.problem_cache import ProblemCache
from warpboard.evaluation.judge.timing.energy import measure_energy
from warpboard.evaluation.judge.verdict import CrowdedOut, NoBaselines, examine
from warpboard.evaluation.processes.channel import Channel
from warpboard.evaluation.processes.judge_messages import (
    REQUESTS,
    Answer,
    Audited,
    AuditProblem,
    Broken,
    BuildAnswer,
    DescribeCalls,
    JudgeCandidate,
    Judged,
    Measured,
    MeasureEnergy,
    NeedsBuild,
    Postponed,
    PrepareProblem,
    ProblemFailed,
    Ready,
    Report,
    Request,
    Start,
    Unprepared,
)
from warpboard.evaluation.processes.spawn import Forker
from warpboard.evaluation.records import Verdict
from warpboard.problems.records import Problem, ProblemError

_NO_MEMORY = re.compile(r"out of memory|_ALLOC_FAILED")


class _Postponement(Exception):
    """The candidate asked for a build, which is to be done without holding the device."""


def main(channel: Channel) -> None:
    faulthandler.enable()
    message, (control,) = channel.receive_with_fds()
    start = Start.model_validate(message)
    context = _set_up(channel, start, control)
    problems = ProblemCache(context, start.shape_secret)
    channel.send(Report(answer=Ready()))
    while True:
        context.runners.top_up()
        request = REQUESTS.validate_python(channel.receive())
        try:
            answer = _serve(context, problems, request)
        except _Postponement as postponement:
            answer = Postponed(extension=postponement.args[0])
        except NoBaselines:
            answer = Unprepared()
        except ProblemError as error:
            answer = ProblemFailed(message=str(error))
        except InfraError as error:
            answer = Broken(message=str(error))
        channel.send(Report(answer=answer, healthy=_healthy(context)))


def _set_up(channel: Channel, start: Start, control: int) -> Context:
    os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(it.uuid for it in (start.gpu, *start.peers) if it)
    if start.gpu:
        torch.cuda.synchronize()
    else:  # idle OpenMP threads spin for a while, on the cores where the runner is being timed
        torch.set_num_threads(1)

    def resolve(extension: Extension) -> Built:
        channel.send(Report(answer=NeedsBuild(extension=extension)))
        if (built := BuildAnswer.model_validate(channel.receive()).built) is None:
            raise _Postponement(extension)
        return built

    forker = Forker(socket.socket(fileno=control), start.scratch_root)
    return Context(
        start.settings, start.gpu, start.hardware, start.cache, forker, resolve, start.peers
    )


def _serve(context: Context, problems: ProblemCache, request: Request) -> Answer:
    """Out of device memory, try once more with nothing kept; then find whose fault it is."""
    problem = request.problem
    for _ in range(2):
        try:
            answer: Answer | None = _answer(context, problems, request)
        except torch.OutOfMemoryError as error:
            answer, beside_candidate = None, isinstance(error, CrowdedOut)
        if answer and not _candidate_ran_out(answer):
            return answer
        problems.clear()
        gc.collect()
        torch.cuda.empty_cache()
    if context.gpu:
        context.runners.settle()
        require_device_to_ourselves()
    if answer:
        return answer
    if not beside_candidate or not _fits_alone(problems, problem):
        raise ProblemError(f"{problem.path}: does not fit in the memory of this {context.hardware}")
    message = "ModelNew holds so much device memory that its answer cannot be checked."
    return Judged(verdict=Verdict(outcome="runtime_error", message=message))


def _candidate_ran_out(answer: Answer) -> bool:
    if not isinstance(answer, Judged) or answer.verdict.outcome != "runtime_error":
        return False
    return bool(_NO_MEMORY.search(answer.verdict.message))


def _answer(context: Context, problems: ProblemCache, request: Request) -> Answer:
    match request:
        case AuditProblem(problem=problem):
            reference = problems.reference(problem)
            return Audited(audit=with_sandbox_check(audit(reference, problem), context, reference))
        case PrepareProblem(problem=problem):
            if problems.prepare(problem):
                return Unprepared()
            return Ready(baseline=problems.baselines(problem)[problem.lead].name)
        case DescribeCalls(problem=problem, final=final):
            return describe(problems.trials(problem, final, remembering=None))
        case MeasureEnergy(problem=problem):
            trials = problems.trials(problem, final=False, remembering=None)
            return Measured(energy_uj=measure_energy(context, trials, request))
        case JudgeCandidate():
            return examine(context, problems, request)


def _fits_alone(problems: ProblemCache, problem: Problem) -> bool:
    """Whether there is room for a trial, its shared copy, and a candidate's output."""
    try:
        trial = problems.trials(problem, final=False, remembering=None).plain()
        torch.empty(2 * trial.size_bytes, dtype=torch.uint8, device="cuda")
    except torch.OutOfMemoryError:
        return False
    return True


def _healthy(context: Context) -> bool:
    """A reference that trips a device assertion leaves the context unusable."""
    try:
        if context.gpu:
            torch.cuda.synchronize()
    except RuntimeError:
        return False
    return True
