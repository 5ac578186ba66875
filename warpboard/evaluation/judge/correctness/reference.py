"""The problem's own model, and the truth that it gives in float64."""

import faulthandler
import functools
import math
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from itertools import chain

import torch
from torch import Tensor, nn

from warpboard.evaluation.judge.correctness import redraws, sums
from warpboard.evaluation.judge.correctness.calibration import Calibration
from warpboard.evaluation.judge.correctness.checkers import Checker, form_of
from warpboard.evaluation.judge.correctness.compare import Comparison, compare, same_bits
from warpboard.evaluation.judge.correctness.float64 import Truth, float64_twin, truth_of
from warpboard.evaluation.judge.correctness.kinks import compare_at_kinks
from warpboard.evaluation.judge.correctness.open_choices import (
    Filled,
    OtherChoices,
    RandomReference,
    require_written,
)
from warpboard.evaluation.judge.correctness.small_rows import with_small_rows
from warpboard.evaluation.judge.correctness.survey import Survey
from warpboard.evaluation.judge.correctness.tie_order import TieOrder
from warpboard.evaluation.judge.correctness.ties import Alternatives, Lookout, Ties
from warpboard.evaluation.judge.correctness.tolerance import (
    FP32,
    Expected,
    Limits,
    Swing,
    coarsest,
    expect,
    grade_of,
    with_drift,
    with_widest_limits,
)
from warpboard.evaluation.settings import JudgeSettings
from warpboard.evaluation.tensors import nested
from warpboard.evaluation.tensors.precision import (
    DTYPES,
    computable,
    declare_tf32,
    float64_throughout,
)
from warpboard.problems.backward import NoGradient, make_trainable, with_backward
from warpboard.problems.call import GRADIENT, Arguments, invoke
from warpboard.problems.errors import blame
from warpboard.problems.inputs import NothingToVary, draw_inputs
from warpboard.problems.load import Loaded, load
from warpboard.problems.placement import require_dense, unwritten_as_nan
from warpboard.problems.records import Problem, ProblemError
from warpboard.problems.variations import VARIATIONS, Trait
from warpboard.problems.weights import build_model, give_weights, randomise, weights_of

_REFERENCE_ROOM = 4  # a trial runs the reference twice, once in float64
_GRACE_S = 5
_SHOWS = 2e-3  # five times the relative error that a one-sided sum may have
_AS_ACCURATE = 1.5  # times its limit on plain inputs, which varies a little from draw to draw
_LOOP_OPERATORS = 1000  # a 150-layer network calls fewer; a Python loop over rows, far more


class UnsoundTrial(Exception):
    """These inputs add nothing, or make the reference itself non-finite or ill-conditioned."""


@dataclass(frozen=True)
class Trial:
    variation: str
    inputs: Arguments
    expected: list[Expected]
    changes: list[Expected]
    """The inputs that the reference changes in place, as they should be afterwards."""
    returned: frozenset[str]
    """Those of them that it also returns. A candidate may leave these alone."""
    in_float64: bool
    one_sided: bool = False
    """Whether an output is a long sum of terms of one sign, as a loss is."""
    workload: str | None = None
    checker: Checker | None = None
    """It decides in place of the comparison, as there are several right answers."""
    suite_checker: Checker | None = None
    """The check of the problem's suite, for plain inputs. It decides nothing."""

    @functools.cached_property
    def size_bytes(self) -> int:
        answers = [t for e in (*self.expected, *self.changes) for t in (e.truth, e.reference)]
        alternatives = sum(each.nbytes for e in self.expected for each in e.alternatives)
        return alternatives + sum(
            t.nbytes for t in (*nested.tensors_in(self.inputs).values(), *answers)
        )

    @property
    def echoes(self) -> bool:
        """Whether every output equals an input, as that of a clamp does on small values."""
        inputs = nested.tensors_in(self.inputs).values()
        outputs = [expected.reference for expected in self.expected]
        return all(any(_equal(t, o) for t in inputs) for o in outputs)


class Reference:
    """Loads a problem, with secret random weights. Its failures are `ProblemError`."""

    def __init__(self, problem: Problem, settings: JudgeSettings, device: torch.device) -> None:
        self.problem, self.settings, self.device = problem, settings, device
        self.dtype = DTYPES[settings.precision]
        self.init_seed = secrets.randbits(31)
        self.stateful = False
        self.call_s = 0.0
        self._traits: set[Trait] = set()
        self._inner_terms = 1
        self._plain_limits: dict[str, float] = {}
        # A one-sided sum gets more room only where a spike would still expose a skipped tail.
        self._tails_show: bool | None = None
        self._plain_oddities: set[str] | None = None
        self._form: object = None
        self._suite_decides = False
        declare_tf32(settings.tf32)
        with self._blaming():
            self._build(self._load())
        self._require_capability()
        forward = settings.direction == "forward"
        self._checker = self.loaded.stated("check_answer") if forward else None
        self._suite_check = self.loaded.stated("suite_check") if forward else None

    def _require_capability(self) -> None:
        if not (least := self.loaded.stated("MIN_CAPABILITY")):
            return
        if self.device.type != "cuda" or torch.cuda.get_device_capability() < tuple(least):
            raise ProblemError(
                f"{self.problem.path}: it needs a GPU of compute capability "
                f"{'.'.join(map(str, least))} or more"
            )

    def _load(self) -> Loaded:
        return load(self.problem)

    def _randomise(self, seed: int) -> None:
        randomise(self.model, seed)

    def _build(self, loaded: Loaded) -> None:
        self.loaded = loaded
        with unwritten_as_nan():
            self.model = build_model(
                loaded.model_class,
                loaded,
                init_seed=self.init_seed,
                device=self.device,
                dtype=self.dtype,
            )
        built = weights_of(self.model).values()
        require_dense(built, f"{self.problem.path}: Model holds")
        for weight in built:  # as from `torch.empty`, never initialised
            if (unset := weight.isnan()).any():
                weight.copy_(computable(weight).masked_fill(unset, 0))
        self._randomise(secrets.randbits(31))
        weights = weights_of(self.model)
        copies = {id(t): t.clone() for t in weights.values()}  # tied weights stay tied
        self.weights = {name: copies[id(t)] for name, t in weights.items()}
        if self.settings.direction == "backward":
            make_trainable(self.model)
        self._twin = float64_twin(self.model)

    def types_given(self, inputs: Arguments) -> set[torch.dtype]:
        """The types of the float inputs and weights."""
        tensors = *nested.tensors_in(inputs).values(), *self.weights.values()
        return {tensor.dtype for tensor in tensors if tensor.is_floating_point()}

    def trial(self, shape_seed: int, value_seed: int, variation: str) -> Trial:
        if variation != "plain" and self._plain_oddities is None:
            self.trial(shape_seed, value_seed, "plain")
        if not VARIATIONS[variation].suits(self._traits):
            raise NothingToVary("the reference does nothing that these inputs would test")
        with self._blaming():
            trial = self._drawn(shape_seed, value_seed, variation)
        trial = self._with_checkers(trial, shape_seed)
        self._require_sound(trial)
        inputs = nested.tensors_in(trial.inputs).values()
        if VARIATIONS[variation].flat:  # only now, or the wider limits would count as unsound
            wider = [with_drift(it, self._terms(inputs, it.truth)) for it in trial.expected]
            trial = replace(trial, expected=wider)
        if VARIATIONS[variation].gross:
            trial = replace(trial, expected=[*map(with_widest_limits, trial.expected)])
        if sums.shrinkage(inputs, [it.reference for it in trial.expected]) >= sums.MANY_TERMS:
            self._traits.add("shrinks")
        if trial.one_sided and "shrinks" in self._traits and self._tails_show is None:
            self._tails_show = False
            with suppress(UnsoundTrial, ProblemError):
                self._tails_show = self._needs_last(self.trial(shape_seed, value_seed, "spike"))
            if self._tails_show:
                return self.trial(shape_seed, value_seed, variation)
        return trial

    def again(
        self, shape_seed: int, value_seed: int, variation: str, known: Calibration
    ) -> Trial | None:
        """A trial that was sound before, with the limits that it had. None if it has changed."""
        with self._blaming():
            inputs = self._draw(shape_seed, value_seed, variation)
            inputs = self._completed(inputs, value_seed, variation)
            if not known.holds_for(inputs):
                return None
            trial = self._answer(variation, inputs, known.limits)
        return self._with_checkers(trial, shape_seed)

    def _with_checkers(self, trial: Trial, shape_seed: int) -> Trial:
        expected = {each.name: each.reference for each in trial.expected}

        def bound(function: Callable[..., object]) -> Checker:
            return Checker(function, trial.inputs, self._form, expected, self._blaming)

        trial = replace(trial, workload=self.problem.name_at(shape_seed))
        if self._suite_check:
            suite = bound(
                functools.partial(self._suite_check, workload=self.loaded.workload(shape_seed))
            )
            if self._plain_oddities is None:
                self._suite_decides = self._accepts_another_answer(trial, suite)
            if self._suite_decides:
                trial = replace(trial, checker=suite)
            elif trial.variation == "plain":
                trial = replace(trial, suite_checker=suite)
        return replace(trial, checker=bound(self._checker)) if self._checker else trial

    def _accepts_another_answer(self, trial: Trial, suite: Checker) -> bool:
        """Whether PyTorch leaves the answer open, and the suite's check allows for that."""
        outputs, choices = self._another_answer(trial)
        return bool(choices.made) and _differ(outputs, trial) and suite.fault(outputs) is None

    def _another_answer(self, trial: Trial) -> tuple[list[Tensor], OtherChoices]:
        with (choices := OtherChoices()):
            return self.run(trial.inputs.map(Tensor.clone)), choices

    def run(self, inputs: Arguments) -> list[Tensor]:
        """The outputs at the task's precision. The reference may change the inputs."""
        with self._blaming():
            return list(self._call(self.model, inputs).values())

    def loops_in_python(self, trial: Trial) -> bool:
        inputs = trial.inputs.map(Tensor.clone)
        with (survey := Survey()):
            self.run(inputs)
        return survey.operators > _LOOP_OPERATORS

    def compare(self, trial: Trial, got: Sequence[Tensor]) -> list[Comparison]:
        """Each of a candidate's outputs against the trial's, with ties broken either way."""
        if trial.checker:
            fault = trial.checker.fault(got)
            return [Comparison(fault and f"the problem's checker says: {fault}", None)]
        found = self._compare(trial, got)
        near, tied = redraws.is_near_miss(found), "ranks" in self._traits and _faulty(found)
        if not (near or tied):
            return found
        with suppress(ProblemError, torch.OutOfMemoryError):  # a whole sort needs more than `topk`
            got = [answer.clone() for answer in got]  # or a runner could go on working meanwhile
            others = chain(
                self._untied(trial) if tied else (), self._redrawn(trial) if near else ()
            )
            for other in others:
                if not _faulty(again := self._compare(other, got)):
                    pairs = zip(again, found, strict=True)
                    return [replace(it, kernelbench_ok=first.kernelbench_ok) for it, first in pairs]
        return found

    def _redrawn(self, trial: Trial) -> Iterator[Trial]:
        for inputs in redraws.redrawn(trial.inputs):
            with self._blaming():
                other = self._answer(trial.variation, inputs)
            yield replace(trial, expected=redraws.widest(trial.expected, other.expected))

    def _untied(self, trial: Trial) -> Iterator[Trial]:
        for last_wins in (False, True):
            with self._blaming(), TieOrder(last_wins):
                other = self._answer(trial.variation, trial.inputs)
            yield other

    def _compare(self, trial: Trial, got: Sequence[Tensor]) -> list[Comparison]:
        plain, twin = trial.variation == "plain", self._twin
        pairs = list(zip(got, trial.expected, strict=True))
        found = [compare(answer, expected, kernelbench=plain) for answer, expected in pairs]
        wrong = [each.name for each, it in zip(trial.expected, found, strict=True) if it.fault]
        if not (wrong and wrong[0].startswith(GRADIENT) and twin is not None and trial.in_float64):
            return found

        def call(inputs: Arguments) -> dict[str, Tensor]:
            with self._blaming(), float64_throughout():
                return self._call(twin, inputs)

        rounding = coarsest(self.types_given(trial.inputs), self.settings.tf32).rms / 4
        return compare_at_kinks(call, trial.inputs, trial.expected, got, rounding)

    def require_one_answer(self, trial: Trial) -> None:
        """Raise `ProblemError` if the reference itself could fail this trial."""
        if trial.checker:  # it has accepted the reference's
            return
        outputs, choices = self._another_answer(trial)
        if _differ(outputs, trial):
            raise choices.blame(self.problem)
        with unwritten_as_nan():  # this reaches the allocations that `Filled` does not see
            filled = self.run(trial.inputs.map(Tensor.clone))
        for expected, one, other in zip(trial.expected, outputs, filled, strict=False):
            if one.is_floating_point():
                require_written(self.problem, expected.name, one, other)

    def _require_written(self, inputs: Arguments) -> None:
        with Filled(zeros=True):
            zeros = self._call(self.model, inputs.map(Tensor.clone))
        with Filled(zeros=False):
            others = self._call(self.model, inputs.map(Tensor.clone))
        for name, output in zeros.items():
            require_written(self.problem, name, output, others[name])

    def draw(self, shape_seed: int, value_seed: int, variation: str) -> Arguments:
        """The arguments of one call, with the gradients of its outputs for a backward pass."""
        with self._blaming():
            return self._completed(
                self._draw(shape_seed, value_seed, variation), value_seed, variation
            )

    def _completed(self, inputs: Arguments, seed: int, variation: str) -> Arguments:
        if self.settings.direction == "forward":
            return inputs
        usual = not VARIATIONS[variation].contrived and variation != "spike"
        change = VARIATIONS[variation].change if usual else None
        completed = with_backward(self.model, inputs, seed, change)
        if self._plain_oddities is None:  # it has run a model that may yet prove stateful
            give_weights(self.model, self.weights, retype=False)
        return completed

    def _draw(self, shape_seed: int, value_seed: int, variation: str) -> Arguments:
        return draw_inputs(
            self.loaded,
            shape_seed=shape_seed,
            value_seed=value_seed,
            variation=variation,
            device=self.device,
            dtype=self.dtype,
        )

    def _drawn(self, shape_seed: int, value_seed: int, variation: str) -> Trial:
        inputs = self._draw(shape_seed, value_seed, variation)
        try:
            return self._answer(variation, self._completed(inputs, value_seed, variation))
        except RuntimeError as error:
            first = self._plain_oddities is None and self.loaded.keeps_types
            mixed = not self.loaded.stated("STRICT_TYPES") and self.types_given(inputs) - {
                self.dtype
            }
            if not (first and mixed) or isinstance(error, torch.OutOfMemoryError):
                raise
        # KernelBench casts every float, so its problems may state types that do not go together.
        self._build(replace(self.loaded, keeps_types=False))
        return self._drawn(shape_seed, value_seed, variation)

    def _needs_last(self, trial: Trial) -> bool:
        """Whether the outputs move by far more than any tolerance without the last elements."""
        outputs = self.run(trial.inputs.map(sums.without_last))
        return any(
            got.shape != e.truth.shape
            or not torch.allclose(got.float(), e.truth.float(), _SHOWS, 0)
            for got, e in zip(outputs, trial.expected, strict=True)
        )

    def _answer(self, variation: str, inputs: Arguments, known: Mapping[str, Limits] = {}) -> Trial:
        before = nested.tensors_in(inputs)
        truth = self._truth(inputs)
        at_risk = {id(t) for name, t in before.items() if truth is None or name in truth.changes}
        working = inputs.map(lambda t: t.clone() if id(t) in at_risk else t)
        after = nested.tensors_in(working)
        survey = Survey(after.values())
        with survey if self._plain_oddities is None else nullcontext():
            outputs = self._deterministic_call(working, inputs)
        self._traits |= survey.traits
        types = self.types_given(inputs)
        if coarsest(types, self.settings.tf32) is not FP32:
            self._traits.add("rounds")
        self._inner_terms = max(self._inner_terms, survey.longest_sum)
        if "allocates" in self._traits:
            self._require_written(inputs)
        changes = {n: t for n, t in after.items() if id(before[n]) in at_risk}
        changes = {n: t for n, t in changes.items() if not same_bits(t, before[n])}
        if truth and not truth.fits(outputs):
            truth = None
        swings = truth.swings if truth else {}
        found = [*truth.alternatives, *self._own_ties(truth, inputs).items()] if truth else []

        def calibrate(name: str, given: Tensor) -> Expected:
            wanted = (truth.outputs | truth.changes).get(name, given) if truth else given
            grade = grade_of(wanted, given, types, self.dtype, self.settings.tf32)
            alternatives = tuple(each for output, each in found if output == name)
            if limits := known.get(name):
                expected = Expected(name, computable(wanted), given, *limits, alternatives)
            else:
                terms, swing = self._terms(before.values(), given), swings.get(name, Swing())
                swing = swing if self._tails_show else Swing(swing.size)
                expected = expect(name, wanted, given, grade, terms, swing, alternatives)
            # Elsewhere a row may be small because it saturates, where honest kernels lose digits.
            return with_small_rows(expected, grade) if variation == "small" else expected

        storages = {nested.address(t) for t in outputs.values()}
        return Trial(
            variation,
            inputs,
            expected=[calibrate(name, t.contiguous()) for name, t in outputs.items()],
            changes=[calibrate(name, t) for name, t in changes.items()],
            returned=frozenset(
                name for name, t in changes.items() if nested.address(t) in storages
            ),
            in_float64=truth is not None,
            one_sided=any(swing.one_sided for swing in swings.values()),
        )

    def _terms(self, inputs: Iterable[Tensor], output: Tensor) -> int:
        return max(sums.longest_sum(inputs, output), self._inner_terms)

    def _truth(self, inputs: Arguments) -> Truth | None:
        if (twin := self._twin) is None or self._checker:
            return None
        rounding = coarsest(self.types_given(inputs), self.settings.tf32).peak / 4
        return truth_of(lambda wide: self._call(twin, wide), inputs, self.device, rounding)

    def _own_ties(self, truth: Truth, inputs: Arguments) -> Mapping[str, Alternatives]:
        """Keys that are computed at the task's precision tie where those in float64 do not."""
        if not any(isinstance(each, Ties) and each.computed for _, each in truth.alternatives):
            return {}
        copies = inputs.map(Tensor.clone)
        with (lookout := Lookout(nested.tensors_in(copies).values(), keep=True)):
            outputs = self._call(self.model, copies)
        return lookout.ties_of(outputs)

    def _deterministic_call(self, working: Arguments, inputs: Arguments) -> dict[str, Tensor]:
        state, start = self._generator_state(), time.monotonic()
        outputs = self._call(self.model, working)
        self.call_s = time.monotonic() - start
        if self._generator_state() != state and not self._checker:
            again = self._call(self.model, inputs.map(Tensor.clone))
            if not all(same_bits(outputs[name], again[name]) for name in outputs):
                raise RandomReference(
                    f"{self.problem.path}: the reference is random, even in eval mode: "
                    "two calls on the same inputs differ"
                )
        return outputs

    def _call(self, model: nn.Module, inputs: Arguments) -> dict[str, Tensor]:
        if self.stateful:
            give_weights(model, self.weights, retype=False)
        result = invoke(model, inputs.aliased())
        results, self._form = nested.outputs_in(result, self.device), form_of(result)
        if self._plain_oddities is None and model is self.model:
            now = weights_of(model)
            self.stateful |= not all(same_bits(now[name], t) for name, t in self.weights.items())
        outputs = {name: value for name, value in results.items() if isinstance(value, Tensor)}
        if not outputs or len(outputs) < len(results):
            raise TypeError("forward must return tensors or numbers, alone or in containers")
        if inputs.backward and not any(name.startswith(GRADIENT) for name in outputs):
            raise NoGradient(
                f"{self.problem.path}: no float output has a gradient by an input or a parameter"
            )
        if any(output.is_complex() for output in outputs.values()):
            raise TypeError("complex outputs cannot be judged; return torch.view_as_real of them")
        own = {nested.address(t) for t in weights_of(model).values()}
        return {
            name: t.to(self.device, copy=nested.address(t) in own) for name, t in outputs.items()
        }

    def _require_sound(self, trial: Trial) -> None:
        """The problem's own inputs are always used; a variation must behave as well as they do."""
        if trial.checker and (fault := trial.checker.fault([e.reference for e in trial.expected])):
            where = f", on workload {trial.workload}" if trial.workload else ""
            text = (
                f"{self.problem.path}: the checker rejects the reference's answer{where}: {fault}"
            )
            raise (ProblemError if trial.variation == "plain" else UnsoundTrial)(text)
        oddities = {oddity for expected in trial.expected for oddity in _oddities(expected)}
        if trial.variation == "plain":
            self._plain_oddities = oddities | (self._plain_oddities or set())
            self._plain_limits = {each.name: each.rms_limit for each in trial.expected}
        elif new := oddities - (self._plain_oddities or set()):
            raise UnsoundTrial(f"the reference's output is {' and '.join(sorted(new))}")
        elif VARIATIONS[trial.variation].needs_accuracy and any(
            each.rms_limit > _AS_ACCURATE * (self._plain_limits.get(each.name) or math.inf)
            for each in trial.expected
        ):
            raise UnsoundTrial("the reference is less accurate than on its own inputs")

    def _generator_state(self) -> bytes:
        states = [torch.get_rng_state()]
        if self.device.type == "cuda":
            states.append(torch.cuda.get_rng_state())
        return torch.cat(states).numpy().tobytes()

    @contextmanager
    def _blaming(self) -> Iterator[None]:
        """A hang in native code ignores signals; then this process prints its stack and ends."""
        limit_s = _REFERENCE_ROOM * self.settings.run_timeout_s
        faulthandler.dump_traceback_later(limit_s + _GRACE_S, exit=True, file=2)
        try:
            with blame(self.problem, limit_s):
                yield
        finally:
            faulthandler.cancel_dump_traceback_later()


def _faulty(comparisons: Sequence[Comparison]) -> bool:
    return any(comparison.fault for comparison in comparisons)


def _differ(outputs: Sequence[Tensor], trial: Trial) -> bool:
    pairs = zip(outputs, trial.expected, strict=False)
    return any(compare(got, expected, kernelbench=False).fault for got, expected in pairs)


def _equal(one: Tensor, other: Tensor) -> bool:
    alike = one.dtype == other.dtype and one.shape == other.shape
    return alike and torch.equal(computable(one), computable(other))


def _oddities(expected: Expected) -> Iterator[str]:
    if expected.ill_conditioned:
        yield "ill-conditioned"
    if expected.reference.is_floating_point() and expected.reference.numel():
        extremes = torch.stack(torch.aminmax(computable(expected.reference))).tolist()
        if any(map(math.isnan, extremes)):
            yield "NaN"
        elif any(map(math.isinf, extremes)):
            yield "infinite"
