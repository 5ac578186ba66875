"""Rejecting a candidate that leaves the work to libraries, and flagging one that may."""

import functools
import statistics
from collections import Counter
from collections.abc import Collection, Sequence

from warpboard.evaluation.errors import CandidateFailure, RunnerKilled
from warpboard.evaluation.judge.correctness.reference import Trial
from warpboard.evaluation.judge.correctness.trials import Trials
from warpboard.evaluation.judge.own_kernel.coverage import Coverage, computing, cover, products
from warpboard.evaluation.judge.own_kernel.device_kernels import (
    DeviceKernels,
    beyond_barriers,
    steps_named,
)
from warpboard.evaluation.judge.own_kernel.reference_steps import reference_steps
from warpboard.evaluation.judge.session import Session
from warpboard.evaluation.processes.runner_messages import Called, Mode, Traced
from warpboard.evaluation.records import Flag
from warpboard.evaluation.tensors import nested
from warpboard.evaluation.tensors.steps import UNKNOWN, Steps, steps_in

_RULES = {
    "forward": "The answer must come from a kernel of your own",
    "backward": "The gradients must come from a kernel of your own, in the backward pass",
}
_FORBIDDEN = "Libraries are forbidden here, and PyTorch may only allocate, view and copy"
# An honest kernel may tune itself against a library in one call, or leave it some rare inputs.
_TRACES = 3


class DiedObserved(Exception):
    """The runner crashed in a traced or watched call, as torch's tracer does on CSR tensors."""

    def __init__(self, mode: Mode) -> None:
        self.mode: Mode = mode


class OwnKernelRule:
    def __init__(
        self, session: Session, trials: Trials, code: str, fatal: Collection[Mode]
    ) -> None:
        """`fatal` are the ways of observing in which an earlier runner has died."""
        self.flags: list[Flag] = []
        self._fatal = fatal
        self._session, self._trials, self._code = session, trials, code
        self._settings = session.reference.settings
        self._traced: Called | None = None
        self._library: Steps = Counter()
        self._earlier: Steps = Counter()  # those of a forward pass, where the backward is judged
        self._host_share: float | None = None
        self._all_calls_seen = False

    def check(self, earlier: Called) -> float | None:
        """Gives the share of time in own kernels, by an earlier call if none is traced."""
        self._observe()
        return self._share([self._traced or earlier])

    def check_timed(self, claims: Sequence[Called]) -> float | None:
        """The timed calls must do as the traced one did. Gives their share in own kernels."""
        share, foreign = self._share(claims), self._kernels.foreign
        if self._traced and (unexplained := foreign(claims) - foreign([self._traced])):
            self._add_unexplained(unexplained)
            self._require_a_step_left()
        return share

    def _observe(self) -> None:
        """Trace a call, and watch its values too if a library had a part in it."""
        required, forbidden = self._settings.require_own_kernel, self._forbidden
        traced = None
        for index in range(1, _TRACES + 1) if required or forbidden else ():
            traced = self._trace(self._trials.timed(-index))
            if not forbidden and not (traced and self._coverage.is_whole):
                break
        if not required:
            return
        self._require_a_step_left()
        if (
            not traced
            or self._library
            or self._earlier
            or traced["exported"]
            or traced["returns_given"]
        ):
            self._watch()
        else:
            self._host_share = 1.0
        if traced and traced["other_threads"]:  # native ones are not watched
            self.flags.append("doubtful_own_kernel")

    def _share(self, claims: Sequence[Called]) -> float | None:
        """Rejects if most of these calls ran no own kernel."""
        language = self._settings.language
        if self._session.runner.timer == "cupti":
            share = statistics.median(map(self._kernels.own_share, claims))
            if share == 0:
                self._reject(f"no {language.name} kernel from your file ran on the GPU")
            return share
        counted = statistics.median_low(claim["own_calls"] for claim in claims)
        if self._sees_own_calls and not counted:
            self._reject("no function of an extension built with load_inline was called")
        # A vendor's routine runs inside an own function, and only CUPTI tells their times apart.
        by_vendors = any(step.by_vendor for step in self._library + self._earlier)
        return None if language.on_gpu or by_vendors else self._host_share

    @property
    def _sees_own_calls(self) -> bool:
        return self._settings.language.compiles == "at_import" and self._all_calls_seen

    @property
    def _forbidden(self) -> bool:
        return self._settings.libraries == "forbidden"

    @functools.cached_property
    def _kernels(self) -> DeviceKernels:
        files = [built.library for _, built in self._session.runner.built if built.library]
        return DeviceKernels(self._settings.language, self._code, files)

    @property
    def _coverage(self) -> Coverage:
        """The reference is run for its steps only if there is something to hold against them."""
        wanted = reference_steps(self._trials) if self._library else Counter()
        return cover(wanted, self._library)

    def _trace(self, trial: Trial) -> Traced | None:
        self._traced, self._library = self._call(trial, "traced"), Counter()
        if self._traced is None or (traced := self._traced.get("traced")) is None:
            self.flags.append("unprobed")
            return None
        self._library, self._all_calls_seen = steps_in(traced["steps"]), traced["all_calls_seen"]
        if self._forbidden and "numpy" in traced["exported"]:
            raise CandidateFailure("rejected", f"{_FORBIDDEN}: the call hands a tensor to NumPy.")
        self._earlier = steps_in(traced["earlier_steps"])
        self._refuse_if_forbidden(self._library + self._earlier)
        if not computing(self._library + self._earlier):
            self._add_unexplained(self._kernels.foreign([self._traced]))
        if not traced["whole"]:
            self.flags.append("unprobed")
        return traced if traced["whole"] else None

    def _add_unexplained(self, kernels: set[str]) -> None:
        """Kernels that no traced call accounts for, as under `ctypes` or a native CUDA graph."""
        steps = steps_named(beyond_barriers(kernels, self._library))
        if products(
            self._library + self._earlier
        ):  # a library picks another kernel for another alignment
            steps -= products(steps)
        if steps:
            self._refuse_if_forbidden(Counter(step for step in steps if step.family != UNKNOWN))
            self._library += steps
            self.flags.append("doubtful_own_kernel")

    def _refuse_if_forbidden(self, steps: Steps) -> None:
        if self._forbidden and (names := _names(computing(steps))):
            raise CandidateFailure("rejected", f"{_FORBIDDEN}: the call computes with {names}.")

    def _require_a_step_left(self) -> None:
        if not self._library:
            return
        coverage, trial = self._coverage, self._trials.plain()
        if coverage.is_whole:
            self._reject(
                "libraries still do nearly all of every step of the reference, with "
                f"{_names(computing(self._library))}. Replace at least one step"
            )
        tensors = nested.tensors_in((trial.inputs, [each.reference for each in trial.expected]))
        if coverage.is_doubtful(max(tensor.numel() for tensor in tensors.values())):
            self.flags.append("doubtful_own_kernel")

    def _watch(self) -> None:
        """It is enough for an own kernel to matter under one variation, as a clamp does."""
        numbers: set[int] = set()
        needed = False
        for trial in self._trials.probes():
            claim = self._call(trial, "probe")
            if claim is None or (probe := claim["watched"]) is None:
                self.flags.append("unprobed")
                return
            self._host_share = probe["own_share"]
            # Numbers that an extension gives to operators are its work if they follow the inputs.
            numbers.add(probe["own_numbers"])
            if probe["own_part"] == "work" or len(numbers) > 1:
                return
            if probe["own_part"] == "scaling":
                if self._coverage.leaves_arithmetic:
                    return
                needed = True
            if probe["from_peers"]:
                if probe["own_offered"] or not self._sees_own_calls:
                    return
                needed = True  # a kernel may keep the address of shared memory to itself
        if not needed:
            self._reject(
                "PyTorch's operators computed the whole answer, and it is as right without "
                "your kernels"
            )
        self.flags.append("doubtful_own_kernel")

    def _call(self, trial: Trial, mode: Mode) -> Called | None:
        """None if the candidate fails only under observation."""
        try:
            if mode not in self._fatal:
                return self._session.call(trial, mode).claim
        except CandidateFailure as failure:
            if failure.outcome != "runtime_error" or isinstance(failure, RunnerKilled):
                raise
            if self._session.runner.died:
                raise DiedObserved(mode) from failure
        self._session.call(trial, "check")  # raises if the fault is real
        return None

    def _reject(self, evidence: str) -> None:
        if self._settings.require_own_kernel:
            several = len(self._trials.reference.problem.workloads) > 1
            name = several and self._trials.plain().workload
            rule = _RULES[self._settings.direction] + (f", in workload {name} too" if name else "")
            raise CandidateFailure("rejected", f"{rule}: {evidence}.")


def _names(steps: Steps) -> str:
    largest_first = sorted(steps, key=lambda step: -(step.size or 0))
    return ", ".join([*dict.fromkeys(step.operator[:80] for step in largest_first)][:6])
