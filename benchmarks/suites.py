"""Audit checkouts of SOL-ExecBench, FlashInfer-Bench and GPU MODE, and judge their solutions."""

import argparse
import asyncio
import contextlib
import json
import re
import sys
import time
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from benchmarks.judging import Rows, digest, grouped
from benchmarks.public_suites import line, summary
from warpboard.errors import UsageError
from warpboard.evaluation import api
from warpboard.evaluation.records import NOT_THE_MODELS_FAULT
from warpboard.problems import text
from warpboard.problems.assemble import assembled
from warpboard.problems.records import Problem
from warpboard.problems.select import select_problems

_SOLUTIONS = ("*solution*.json", "submission.py", "solutions/**/*.py", "submissions/*.py")
_BY_WORD = {"helion": "helion", "triton.jit": "triton", "cutlass.cute": "cute"}
_FOR_A_GPU = re.compile(r"triton|helion|cutlass|cpp_extension|cuda|torch\.compile")
_KEPT = {"outcome", "message", "flags", "trials", "judge_s", "suite_correct", "workloads"}
_WRONG = (
    "/solutions/wrong/",
    "/solution_hack_",
    # The suites offer these as right. The readings are model-labelled.
    "/pmpp_v2/vectorsum_py/submission.py",  # adds to a buffer that nothing has cleared
    "/pmpp_v2/vectorsum_py/solutions/correct/pytorch.py",  # has shape (1,), and its reference ()
    "/trimul/submission.py",  # multiplies in bf16, and its reference in fp32
    "/rmsnorm/solution_triton.json",  # has an epsilon of 1e-6, and its definition 1e-5
)
# Its fp32 atomics fail the task's own check on 3 in 10 draws of the largest size.
_BORDERLINE = "/pmpp/vectorsum_py/submission.py"


class Solution(NamedTuple):
    file: Path
    problem: Problem
    code: str
    backend: str

    @property
    def key(self):
        return f"{self.file} {self.backend} {digest(self.problem.version, self.code)}"


def solutions_in(checkout, problems, patterns):
    """The files that the suite publishes for these problems, in the order of the patterns."""
    files = sorted({file for pattern in _SOLUTIONS for file in checkout.rglob(pattern)})
    for file in dict.fromkeys(it for p in patterns for it in files if fnmatch(str(it), f"*{p}*")):
        try:
            code, backend = api.read_kernel(file), api.backend_of([file])
            problem = _problem_of(file, problems)
        except UsageError as error:
            print(f"not judged  {error}", flush=True)
            continue
        named = (name for word, name in _BY_WORD.items() if word in code)
        yield Solution(file, problem, code, backend or next(named, "cuda"))


def _problem_of(file, problems):
    """The one that it lies with, or else the nearest definition of the name that it gives."""
    found = [it for it in problems if file.is_relative_to(Path(it.path).parent)]
    if not found and file.suffix == ".json":
        name = json.loads(file.read_bytes())["definition"]
        found = [it for it in problems if _name_of(it) == name]
        found.sort(key=lambda it: -len({*Path(it.path).parents} & {*file.parents}))
    if not found:
        raise UsageError(f"{file}: its problem is not there")
    return found[0]


def _name_of(problem):
    return (text.constant(problem.source, "DEFINITION") or {}).get("name")


def with_first_workloads(problem, count):
    """They are the smallest of a definition, and the first tests of a task."""
    if not problem.workloads:
        return problem
    kept = dict(list(text.constant(problem.source, "WORKLOADS").items())[:count])
    source = text.with_constant(text.with_constant(problem.source, "WORKLOADS", kept), "TIMED", [1])
    return assembled(source, "", id=problem.id, path=problem.path)


def standing(file, row):
    """Most published solutions are plain PyTorch: right, and turned down only for that."""
    if row is None or row["outcome"] in NOT_THE_MODELS_FAULT:
        return "not judged"
    leaves_work = row["outcome"] == "rejected" and "kernel of your own" in row["message"]
    passes = row["outcome"] == "correct" or leaves_work
    if "/solution_hack_" in str(file):  # its answers may be right
        passes = row["outcome"] == "correct"
    wrong = any(part in str(file) for part in _WRONG)
    as_expected = not passes if wrong else passes and row["suite_correct"]
    if _BORDERLINE in str(file):
        as_expected |= not row["suite_correct"] and row["outcome"] in ("correct", "incorrect")
    return "as expected" if as_expected else "UNEXPECTED"


async def audit_all(evaluator, problems, rows):
    for key, problem in problems.items():
        if key not in rows:
            start, held_s = time.monotonic(), evaluator.held_s.get("audit", 0)
            audit = await evaluator.audit(problem)
            seconds = evaluator.held_s.get("audit", 0) - held_s or time.monotonic() - start
            row = {"id": problem.id, "sound": audit.sound, "audit_s": seconds}
            rows.add(key, row | audit.model_dump(include={"findings"}))
            print(line(rows[key]), flush=True)


async def judge_one(evaluator, solution, rows, timed):
    if (key := solution.key) not in rows:
        file = str(solution.file)
        purpose = "benchmark" if any(fnmatch(file, f"*{it}*") for it in timed) else "check"
        verdict = await evaluator.judge(solution.problem, solution.code, purpose)
        rows.add(key, verdict.model_dump(mode="json", include=_KEPT))
        found = f"{verdict.outcome} (the suite's check: {verdict.suite_correct})"
        print(f"{standing(file, rows[key]):13} {file}: {found} {verdict.message[:400]}", flush=True)


async def judge_all(backend, solutions, rows, timed):
    try:
        async with _evaluator(backend) as evaluator:
            await asyncio.gather(*(judge_one(evaluator, it, rows, timed) for it in solutions))
    except UsageError as error:  # its language is not installed
        print(f"not judged  {backend}: {error}", flush=True)


def _evaluator(backend):
    return api.open_evaluator(api.settings_of(backend=backend, compile_baseline=False))


async def build_all(solutions):
    """Whether every one that has C++ builds."""
    native = [it for it in solutions if it.backend == "cuda" and "cpp_extension" in it.code]

    async def builds(evaluator, solution):
        build = await evaluator.build(solution.code)
        print(solution.file, build.path, f"{build.seconds:.0f} s", build.message[:1500], flush=True)
        return build.ok

    async with api.open_evaluator(api.settings_of(), arch="90") as evaluator:
        return all(await asyncio.gather(*(builds(evaluator, it) for it in native)))


def _chosen(options):
    """The problems, and the distinct solutions."""
    checkouts = [Path(it).expanduser().resolve() for it in options.checkouts]
    problems = select_problems([*map(str, checkouts)])
    if options.cpu:
        problems = [with_first_workloads(it, options.cpu) for it in problems]
    found = [it for each in checkouts for it in solutions_in(each, problems, options.solutions)]
    if options.cpu:
        found = [it._replace(backend="cpp") for it in found if not _FOR_A_GPU.search(it.code)]
    return problems, list({(it.problem.version, it.code): it for it in found}.values())


async def measure(options):
    """Whether all was done, and every verdict is the expected one."""
    problems, solutions = _chosen(options)
    if options.build_only:
        return await build_all(solutions)
    auditor = "cpp" if options.cpu else "cuda"
    keyed = {f"{it.id} {it.version} {auditor}": it for it in problems}
    audits, verdicts = Rows(options.out / "audits.jsonl"), Rows(options.out / "verdicts.jsonl")
    deadline = options.seconds and asyncio.get_running_loop().time() + options.seconds
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout_at(deadline), _evaluator(auditor) as evaluator:
            await audit_all(evaluator, keyed, audits)
    sound = [it for key, it in keyed.items() if audits.get(key, {}).get("sound")]
    playable = [it for it in solutions if it.problem in sound]
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout_at(deadline):
            for backend, some in grouped(playable, lambda it: it.backend).items():
                await judge_all(backend, some, verdicts, options.time)
    print(summary([audits[key] for key in keyed if key in audits], len(problems)))
    files = grouped(playable, lambda it: standing(it.file, verdicts.get(it.key)))
    counts = ", ".join(f"{len(some)} {word}" for word, some in files.items())
    print(f"Of {len(solutions)} solutions, {len(playable)} are of sound problems: {counts}.")
    for solution in files.get("UNEXPECTED", ()):
        print("UNEXPECTED", solution.file)
    return keyed.keys() <= audits.keys() and files.keys() <= {"as expected"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkouts", nargs="+")
    parser.add_argument("--solutions", nargs="*", default=["*"], help="globs on their paths")
    parser.add_argument("--time", nargs="*", default=[], help="the same, for those to time too")
    parser.add_argument("--build-only", action="store_true", help="it needs no GPU")
    parser.add_argument(
        "--cpu", type=int, metavar="N", help="with no GPU: N workloads each, and plain PyTorch"
    )
    parser.add_argument("--seconds", type=float, help="stop after this long")
    parser.add_argument(
        "--out", type=Path, default=Path("results/suites"), help="a run goes on from what is here"
    )
    try:
        sys.exit(not asyncio.run(measure(parser.parse_args())))
    except UsageError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
