"""The disposable process in which a candidate runs. It holds nothing secret.

It answers a judge's requests one at a time. Whatever it says is a claim: the judge reads the
outputs from shared memory, and checks the times against its own clock.
"""

import os
import shutil
import signal
import threading
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, TypeGuard

import torch
from torch import Tensor, nn

from warpboard.evaluation.backends.jit import TuningBudget
from warpboard.evaluation.extension import Extension
from warpboard.evaluation.processes.channel import Channel, Closed
from warpboard.evaluation.processes.runner_messages import (
    ENOUGH,
    Called,
    Compiled,
    Construct,
    Constructed,
    Hello,
    Json,
    Library,
    Loaded,
    Mode,
    NeedsBuild,
    OtherOutput,
    Raised,
    Rehearse,
    Repeated,
    Reply,
    Request,
    Slot,
    Start,
    Tampered,
    TensorOutput,
)
from warpboard.evaluation.runner import candidate
from warpboard.evaluation.runner.clocks import open_clock
from warpboard.evaluation.runner.compiled_baseline import compiled
from warpboard.evaluation.runner.observer import Observer
from warpboard.evaluation.runner.poison import FIRST_SEGMENTS, poison_free_blocks, tile_poisoner
from warpboard.evaluation.runner.rank import Rank
from warpboard.evaluation.runner.tamper_check import Seal
from warpboard.evaluation.runner.warm_up import warm_up
from warpboard.evaluation.sandbox.confine import confine
from warpboard.evaluation.sandbox.policy import Policy
from warpboard.evaluation.settings import JudgeSettings
from warpboard.evaluation.source import FILENAME
from warpboard.evaluation.tensors import nested
from warpboard.evaluation.tensors.precision import DTYPES, declare_tf32
from warpboard.evaluation.tensors.shared_memory import SharedBuffer, dtype_name
from warpboard.problems.backward import make_trainable, rehoused
from warpboard.problems.call import GRADIENT, Arguments, invoke
from warpboard.problems.candidates import model_class_of
from warpboard.problems.load import load
from warpboard.problems.records import Problem
from warpboard.problems.weights import build_model, give_weights, homes_of, weights_of

_SPARE_POISON_BYTES = 2**28  # an output under this size is poisoned twice, for a temporary


def main(channel: Channel, confined: tuple[str, ...] | None = None) -> None:
    """A rank is forked inside its sandbox, and `confined` are the protections there."""
    start: Start
    start, fds = channel.receive_with_fds()
    os.environ.update(start["environment"])
    policy = Policy.model_validate(start["policy"])
    protections = confine(policy) if confined is None else confined
    rank = None
    if start["rank"] is not None:
        policy.scratch.mkdir()
        store = policy.scratch.with_name("store")
        rank = Rank(start["rank"], start["ranks"], fds[0], store, policy.gpu)
    runner = _Runner(channel, JudgeSettings.model_validate(start["settings"]), policy, rank)
    seal = Seal([runner, channel, runner.observer.own, runner.clock, *runner.clock.parts])
    channel.send(Hello(protections=list(protections), timer=runner.clock.name))
    while True:
        request, fds = channel.receive_with_fds()
        try:
            reply = runner.serve(request, fds)
        except Closed:
            raise
        except BaseException as error:
            reply = Raised(
                kind="raised",
                error=candidate.explain(error, runner.jit),
                exited=isinstance(error, SystemExit),
                needed_device=candidate.needed_device(error),
                compiling=bool(runner.jit and runner.jit.is_compile_error(error)),
            )
        if replaced := seal.broken():
            reply = Tampered(kind="tampered", replaced=replaced)
        channel.send(reply)


class _Runner:
    def __init__(
        self, channel: Channel, settings: JudgeSettings, policy: Policy, rank: Rank | None
    ) -> None:
        self.channel, self.settings, self.scratch = channel, settings, policy.scratch
        self.device = torch.device("cuda" if policy.gpu else "cpu")
        torch.set_grad_enabled(False)
        warnings.filterwarnings("ignore", ".*[Dd]eterministic")
        if policy.gpu:
            warm_up()
            poison_free_blocks(FIRST_SEGMENTS)  # so that the weights lie among NaNs
            self.poison_tiles = tile_poisoner()
        self.clock = rank.open_clock(self.device) if rank else open_clock(self.device)
        self.alone = rank is None
        self.observer = Observer(self.scratch, self.device)
        self.buffer: SharedBuffer | None = None
        self.candidate = ModuleType(FILENAME)
        self.weights: dict[str, Tensor] = {}
        self.homes: dict[str, str] = {}
        self.inputs = Arguments((), {})
        self.jit, self.tuning = settings.language.jit, TuningBudget(settings.tuning_s)
        if self.jit:
            self.jit.prepare(self.tuning)

    def serve(self, request: Request, fds: list[int]) -> Reply:
        if fds and (
            request["do"] == "construct" or request["do"] == "compile" or request["do"] == "call"
        ):
            self._attach(fds[0], request["buffer_bytes"])
        match request["do"]:
            case "load":
                return self._load(request["code"], request["pretend_arch"])
            case "rehearse":
                return self._rehearse(request)
            case "construct":
                return self._construct(request)
            case "compile":
                return self._compile(request["inputs"])
            case "call":
                return self._call(request["inputs"], request["outputs"], request["mode"])
            case "repeat":
                return self._repeat(request["seconds"])

    def _attach(self, fd: int, size: int) -> None:
        self.inputs = Arguments((), {})
        if self.buffer:
            self.buffer.close()
        self.buffer = SharedBuffer(fd, size, self.device)

    def _load(self, code: str, pretend_arch: str | None) -> Loaded:
        if pretend_arch:
            candidate.pretend_gpu(pretend_arch, self.jit)
        path = self.scratch / FILENAME
        path.write_text(code, encoding="utf-8")
        self.observer.follow_detours()
        self.candidate = candidate.import_candidate(path, self._resolve, self.observer.adopt)
        return Loaded(kind="loaded")

    def _rehearse(self, request: Rehearse) -> Loaded:
        from warpboard.evaluation.runner.rehearsal import rehearse  # only some languages need it

        def imported() -> ModuleType:
            self._load(request["code"], None)
            return self.candidate

        self.tuning.left_s = self.settings.run_timeout_s  # nobody waits for a device meanwhile
        candidate.pretend_gpu("{major}{minor}".format_map(request["device"]), self.jit)
        declare_tf32(self.settings.tf32)
        rehearse(request, imported, DTYPES[self.settings.precision])
        return Loaded(kind="loaded")

    def _construct(self, request: Construct) -> Constructed:
        loaded, baseline = load(Problem.model_validate(request["problem"])), request["baseline"]
        model_class: Any = loaded.model_class
        if baseline is None:
            model_class = model_class_of(self.candidate, loaded)
        elif baseline.startswith("vectorised"):
            model_class = loaded.vectorised_class
        dtype = DTYPES[self.settings.precision]
        self.model = build_model(
            model_class,
            loaded,
            init_seed=request["init_seed"],
            device=self.device,
            dtype=dtype,
        )
        given = self._decode(request["weights"])
        homeless = give_weights(self.model, given)
        if self.settings.direction == "backward":
            self.homes = homes_of(self.model, given)
            make_trainable(self.model)
        self.weights = {name: t.clone() for name, t in given.items()} if request["stateful"] else {}
        self.forward: Callable[..., Any] = self.model
        self.clock.forget()
        placed = len(given) - len(homeless)
        spare = 0 < placed < len(weights_of(self.model))
        return Constructed(kind="constructed", homeless=homeless, spare_tensors=spare)

    def _compile(self, inputs: Json) -> Compiled:
        declare_tf32(self.settings.tf32)
        # A rank that stopped at its first graph would leave the others waiting in a collective.
        self.forward = compiled(self.model, self._arguments(inputs) if self.alone else None)
        self.clock.forget()
        return Compiled(kind="compiled")

    def _call(self, inputs: Json, outputs: dict[str, Slot], mode: Mode) -> Called:
        """Modes: `timed`; `check`, which also poisons new memory; `memory`; `traced`; `probe`."""
        self.inputs = self._arguments(inputs)
        declare_tf32(self.settings.tf32)
        if self.weights:
            give_weights(self.model, self.weights)
            self.clock.forget()
        self._poison(outputs if mode in ("check", "probe") else {})
        calls_before = self.observer.own.count
        held_bytes = _start_counting_memory() if mode == "memory" and self.settings.on_gpu else None
        with self.observer.observing(mode, self._given, self.clock) as observation:
            result = self.clock.run(lambda: observation.run(self.forward, self.inputs))
        peak_bytes = None if held_bytes is None else torch.cuda.max_memory_allocated() - held_bytes
        # A mode that the candidate left active would run its code here, outside the time.
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            results = nested.outputs_in(result, self.device)
            # A gradient that the reference does not have may be zeros, or anything.
            unasked = {name for name in results if name.startswith(GRADIENT)} - outputs.keys()
            results = {name: value for name, value in results.items() if name not in unasked}
            copies = self._hand_over(results, outputs)
        reply = Called(
            kind="called",
            times=self.clock.read(copies),
            outputs={name: _describe(value) for name, value in results.items()},
            own_calls=self.observer.own.count - calls_before,
            peak_bytes=peak_bytes,
            watched=None,
        )
        observation.report(reply, {name: it for name, it in results.items() if _is_plain(it)})
        return reply

    def _repeat(self, seconds: float) -> Repeated:
        """Keep the device busy with the last call, while the judge reads its energy counter."""
        calls, start, enough = 0, time.perf_counter(), threading.Event()
        signal.signal(ENOUGH, lambda *_: enough.set())
        while not calls or (time.perf_counter() - start < seconds and not enough.is_set()):
            batch = max(1, min(calls // 8, 64))
            for _ in range(batch):
                invoke(self.forward, self.inputs)
            torch.cuda.synchronize()
            calls += batch
        return Repeated(kind="repeated", wall_us=(time.perf_counter() - start) * 1e6 / calls)

    def _poison(self, slots: dict[str, Slot]) -> None:
        """Make memory that is allocated and never written read as NaN, and not as lucky zeros."""
        if self.device.type == "cpu":  # in this mode `empty` fills its result, also in C++
            torch._C._set_deterministic_algorithms(bool(slots), warn_only=True)
        elif slots:  # that fill would race with a kernel on another stream, so fill freed blocks
            sizes = [self._view(slot).nbytes for slot in slots.values()]
            sizes += [size for size in sizes if size < _SPARE_POISON_BYTES]
            poison_free_blocks(sizes)
            self.poison_tiles()
            self.clock.forget()

    def _given(self) -> list[Tensor]:
        return [*nested.tensors_in(self.inputs).values(), *weights_of(self.model).values()]

    def _hand_over(self, results: dict[str, object], slots: dict[str, Slot]) -> int:
        """Copy each output that fits its slot, and say how many copies that took."""
        copies = 0
        for name, slot in slots.items():
            target, value = self._view(slot), results.get(name)
            if isinstance(value, Tensor) and _describe(value) == _describe(target):
                target.copy_(value)
                copies += value.numel() > 0
        if self.device.type == "cuda":
            torch.cuda.synchronize()
        return copies

    def _resolve(self, extension: Extension) -> tuple[str, Path]:
        self.channel.send(
            NeedsBuild(kind="needs_build", extension=extension.model_dump(mode="json"))
        )
        answer: Library
        answer, fds = self.channel.receive_with_fds()
        if not fds:
            raise RuntimeError(f"Error building extension '{extension.name}'")
        library = self.scratch / f"{answer['key']}.so"
        with os.fdopen(fds[0], "rb") as source:
            if not library.exists():
                with library.open("wb") as copy:
                    shutil.copyfileobj(source, copy)
        return answer["module"], library

    def _arguments(self, inputs: Json) -> Arguments:
        return rehoused(Arguments(*self._decode(inputs)), self.homes)

    def _decode(self, value: Any) -> Any:
        return nested.decode(value, self._view)

    def _view(self, slot: Slot) -> Tensor:
        assert self.buffer
        return self.buffer.view(slot)


def _start_counting_memory() -> int:
    torch.cuda.reset_peak_memory_stats()
    return torch.cuda.memory_allocated()


def _is_plain(value: object) -> TypeGuard[Tensor]:
    return type(value) in (Tensor, nn.Parameter)


def _describe(value: Any) -> TensorOutput | OtherOutput:
    if not _is_plain(value):
        return {"type": type(value).__name__, "subclass": isinstance(value, Tensor)}
    return {
        "shape": list(value.shape),
        "dtype": dtype_name(value.dtype),
        "device": value.device.type,
    }
