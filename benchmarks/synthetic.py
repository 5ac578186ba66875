"""Seeded, made-up journals with the shape of real ones, for tests and benchmarks."""

import hashlib
import json
import math
import random
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import product
from pathlib import Path
from typing import NamedTuple

from warpboard.evaluation.records import Machine, Verdict
from warpboard.problems.records import Problem
from warpboard.warehouse import lines
from warpboard.warehouse.journal import Journal
from warpboard.warehouse.records import (
    Call,
    EpisodeEnd,
    EpisodeStart,
    Evaluation,
    Event,
    Feedback,
    Kernel,
    Reply,
    Run,
    ToolResult,
    Usage,
)

HARDWARE = "NVIDIA H100 80GB HBM3"
FIRST_DAY = datetime(2026, 1, 5, 2, tzinfo=UTC)
MACHINE = Machine(
    hardware=HARDWARE,
    devices=1,
    builders=16,
    specs="132 SMs, 80 GB at 3,350 GB/s",
    toolchain={"python": "3.12.3", "torch": "2.11.0", "nvcc": "13.0"},
    protections=("user", "network", "landlock"),
    instruments=("specs", "static", "profile"),
)
_FAMILIES = ("softmax", "matmul", "norm", "conv", "scan", "attention", "sparse", "reduce")
_FAILURES = {
    "incorrect": "Output 0 differs on signed values: 1,024 of 4,194,304 elements, by up to 0.31.",
    "compile_fail": 'kernel.cu(14): error: identifier "lane" is undefined\n  if (lane == 0) {',
    "runtime_error": "CUDA error: an illegal memory access was encountered",
    "timeout": "One call took over 30 s.",
    "rejected": "No kernel of the candidate's own ran.",
}
_REFERENCE = """import torch
from torch import nn


class Model(nn.Module):
    def forward(self, x):
        return torch.softmax(x, dim=-1)


def get_init_inputs():
    return []


def get_inputs():
    return [torch.rand(4096, {width})]
"""
_KERNEL = '''from torch import nn
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
constexpr int THREADS = {threads};

__global__ void rows(const float* x, float* y, int width) {{
    const float* row = x + blockIdx.x * width;
    float total = 0.0f;
#pragma unroll {unroll}
    for (int i = threadIdx.x; i < width; i += THREADS) total += __expf(row[i]);
    total = block_sum(total);
    for (int i = threadIdx.x; i < width; i += THREADS)
        y[blockIdx.x * width + i] = __expf(row[i]) / total;
}}
"""
ext = load_inline("rows_{salt}", "torch::Tensor run(torch::Tensor);", SOURCE, functions=["run"])


class ModelNew(nn.Module):
    def forward(self, x):
        return ext.run(x)
'''


class Player(NamedTuple):
    label: str
    skill: float
    """Log-odds that one attempt at a problem of middling difficulty is correct."""
    usd_per_million: float | None
    """Price of output tokens; input costs a fifth."""


PLAYERS = (
    Player("anthropic/atlas-large", 1.4, 25.0),
    Player("openai/borealis", 1.1, 10.0),
    Player("openai/borealis-mini", -0.3, 2.0),
    Player("chat/cirrus-32b", -1.6, None),
)


def players(count: int) -> list[Player]:
    """`PLAYERS`, then as many more as are asked for."""
    more = (Player(f"chat/model-{i}", math.sin(i) * 1.5, 1.0 + i % 7) for i in range(4, count))
    return [*PLAYERS[:count], *more]


def make_problem(index: int) -> Problem:
    family = _FAMILIES[index % len(_FAMILIES)]
    source = _REFERENCE.format(width=1024 + 64 * index)
    return Problem(
        id=f"{family}_{index:03}",
        variant="standard",
        version=_digest(source),
        level=1 + index % 3,
        family=family,
        path=f"{family}_{index:03}.py",
        source=source,
        statement=source,
    )


def write_home(
    home: Path,
    *,
    models: int | Sequence[Player] = 4,
    problems: int = 12,
    tiers: Sequence[str] = ("single", "default"),
    samples: int = 2,
    runs: int = 1,
    max_turns: int = 6,
    seed: int = 0,
) -> list[Run]:
    """Write `runs` nightly runs of one sweep, each of models × problems × tiers × samples."""
    field = players(models) if isinstance(models, int) else models
    cells = list(product(field, map(make_problem, range(problems)), tiers, range(samples)))
    journal, written = Journal(home), []
    for night in range(runs):
        run = make_run(f"nightly-{night + 1}", len(cells), FIRST_DAY + timedelta(days=night))
        for cell in cells:
            store(journal, play(run, *cell, max_turns=max_turns, seed=seed))
        journal.write_run(run)
        written.append(run)
    return written


def make_run(name: str, episodes: int, started_at: datetime = FIRST_DAY) -> Run:
    return Run(
        name=name,
        sweep="nightly",
        started_at=started_at,
        finished_at=started_at + timedelta(hours=2),
        state="finished",
        planned_episodes=episodes,
        config={"name": "nightly", "backend": "cuda", "precision": "fp32"},
        code_version="0.1.0",
        machine=MACHINE,
    )


def store(journal: Journal, events: Sequence[Event]) -> None:
    """Write a whole episode at once and unsynced, which is much faster than appending."""
    path = journal.episode(events[0].run_name, events[0].episode_id).path
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(map(lines.encode, events)))


def make_start(
    run: Run, model: str, problem: Problem, tier: str = "default", sample: int = 0, turns: int = 6
) -> EpisodeStart:
    tools = () if tier == "single" else ("compile_kernel", "benchmark_kernel", "submit_kernel")
    return EpisodeStart(
        episode_id=_digest(
            run.name, run.started_at, model, problem.id, problem.variant, tier, sample
        ),
        run_name=run.name,
        model=model,
        scripted=model.startswith("scripted/"),
        problem=problem,
        tier=tier,
        sample=sample,
        backend="cuda",
        precision="fp32",
        hardware=HARDWARE,
        max_turns=1 if tier == "single" else turns,
        max_tool_calls=60,
        tools=tools,
        system_prompt="You write CUDA kernels that are correct first and fast second.",
        prompt=f"Write `ModelNew`, a faster version of this module.\n\n{problem.statement}",
        prompt_hash=_digest(tier),
        cell_hash=_digest(model, problem.version, tier),
        started_at=run.started_at + timedelta(minutes=sample),
    )


def play(
    run: Run, player: Player, problem: Problem, tier: str, sample: int, *, max_turns: int, seed: int
) -> list[Event]:
    """One episode: attempts, each a little better than the last, then the best is submitted."""
    start = make_start(run, player.label, problem, tier, sample, max_turns)
    rng = random.Random(f"{seed} {start.episode_id}")
    knack = random.Random(f"{seed} {player.label} {problem.id}").gauss(0, 0.6)
    difficulty = random.Random(f"{seed} {problem.id}").gauss(problem.level - 1.5, 1)
    events: list[Event] = [start]
    made: list[Evaluation] = []
    for turn in range(1, rng.randint(min(2, start.max_turns), start.max_turns) + 1):
        verdict = _verdict(rng, problem, player.skill + knack - difficulty + 0.2 * turn)
        made.append(
            Evaluation(kernel_id=f"k{turn}", turn=turn, purpose="benchmark", verdict=verdict)
        )
        events += _turn(rng, player, made[-1], with_tools=tier != "single")
    best = max(reversed(made), key=lambda attempt: attempt.verdict.speedup or 0)
    final = best.verdict
    if rng.random() < 0.01:
        final = Verdict(outcome="infra_error", message="The GPU failed its health check.")
    wall_s = 45.0 * len(made) * rng.uniform(0.8, 1.2)
    end = EpisodeEnd(
        outcome=final.outcome,
        message=final.message,
        stop_reason="turn_budget" if len(made) == start.max_turns > 1 else "submitted",
        submission="best_checked" if len(made) == start.max_turns > 1 else "model",
        kernel_id=best.kernel_id,
        verdict=final,
        evaluations=(best.model_copy(update={"purpose": "submit", "verdict": final}),),
        finished_at=start.started_at + timedelta(seconds=wall_s),
        wall_s=wall_s,
    )
    return [*events, end]


def _turn(rng: random.Random, player: Player, made: Evaluation, *, with_tools: bool) -> list[Event]:
    threads, turn = 32 << rng.randint(1, 5), made.turn
    code = _KERNEL.format(threads=threads, unroll=turn, salt=rng.getrandbits(32))
    tokens_in, tokens_out = 1800 * turn + rng.randint(0, 400), rng.randint(900, 4000)
    price = player.usd_per_million
    call = Call(
        id=f"call_{turn}", name="benchmark_kernel", arguments=json.dumps({"kernel_code": code})
    )
    reply = Reply(
        turn=turn,
        reasoning=f"The rows are long, so one block a row with {threads} threads should fill DRAM.",
        text="This version reads each row twice." if with_tools else f"```python\n{code}```",
        calls=(call,) if with_tools else (),
        usage=Usage(
            input_tokens=tokens_in,
            cached_tokens=1800 * (turn - 1),
            output_tokens=tokens_out,
            reasoning_tokens=tokens_out // 2,
            cost_usd=None if price is None else price * (tokens_in / 5 + tokens_out) / 1e6,
        ),
        model_s=tokens_out / rng.uniform(50, 90),
    )
    result = ToolResult(
        call_id=call.id,
        ok=made.verdict.outcome == "correct",
        text=made.verdict.message,
        kernel_id=made.kernel_id,
        tool_s=rng.uniform(3, 7),
    )
    feedback = Feedback(
        turn=turn,
        results=(result,) if with_tools else (),
        note=f"You have used {turn} turns." if with_tools else "",
        kernels=(Kernel(kernel_id=made.kernel_id, turn=turn, code=code),),
        evaluations=(made,) if with_tools else (),
    )
    return [reply, feedback]


def _verdict(rng: random.Random, problem: Problem, edge: float) -> Verdict:
    if rng.random() > 1 / (1 + math.exp(-edge)):
        outcome = rng.choices(list(_FAILURES), weights=(10, 6, 3, 1, 1))[0]
        return Verdict(outcome=outcome, message=_FAILURES[outcome], hardware=HARDWARE)
    baseline_us = 40.0 * problem.level**2
    roofline_us = baseline_us / 5
    runtime_us = roofline_us * (1 + math.exp(rng.gauss(1.6 - 0.3 * edge, 0.5)))
    share, reference_us = roofline_us / runtime_us, 1.4 * baseline_us
    return Verdict(
        outcome="correct",
        message=f"Correct. {runtime_us:.1f} µs, {baseline_us / runtime_us:.2f}× the baseline.",
        flags=("weak_baseline",) if problem.id == "sparse_006" else (),
        runtime_us=runtime_us,
        runtime_mean_us=1.01 * runtime_us,
        runtime_sd_us=0.02 * runtime_us,
        runtime_low_us=0.995 * runtime_us,
        runtime_high_us=1.005 * runtime_us,
        wall_us=runtime_us + 9,
        timing_samples=40,
        timer="cupti",
        reference_us=reference_us,
        baseline_us=baseline_us,
        baseline="compiled",
        speedup=baseline_us / runtime_us,
        speedup_vs_reference=reference_us / runtime_us,
        trials=46,
        max_abs_error=rng.uniform(1e-7, 9e-7),
        mean_abs_error=3e-8,
        max_rel_error=rng.uniform(1e-6, 4e-6),
        mean_rel_error=2e-7,
        kernelbench_correct=True,
        own_time_share=1.0,
        launches=1,
        reference_launches=3 * problem.level,
        fusion_ratio=3.0 * problem.level,
        peak_memory_bytes=2**24,
        reference_peak_memory_bytes=2**25,
        memory_ratio=0.5,
        roofline_us=roofline_us,
        speed_of_light=share,
        bound="memory",
        dram_pct=100 * share,
        l2_hit_pct=rng.uniform(20, 60),
        gflop_s=3350 * 1.2 * share,
        flop_per_byte=1.2,
        ridge_flop_per_byte=20.0,
        occupancy_pct=rng.uniform(40, 90),
        theoretical_occupancy_pct=100.0,
        stalls_pct={"long_scoreboard": 58.0, "barrier": 14.0, "wait": 9.0},
        build_route="split",
        build_s=rng.uniform(2, 4),
        judge_s=rng.uniform(1, 2),
        hardware=HARDWARE,
    )


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
