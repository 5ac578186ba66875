"""`warpboard judge` under load: `python -m benchmarks.service load|published|soak [--count N]`.

`load` needs a GPU. It sends new sources for built-in problems from 64 clients, and among them one
kernel again and again, to show how steady times are meanwhile. `published` does the same with the
published cases (`WARPBOARD_CASES`), whose references loop in Python.
`soak` runs on the CPU. It mixes good and bad requests, and kills the judge's process half-way.
"""

import argparse
import asyncio
import contextlib
import itertools
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import httpx
import psutil
import yaml

from benchmarks import episodes
from benchmarks.verdicts import KERNELS, correct_cases, novel, problem_at, show
from warpboard import Judge

SAXPY = KERNELS / "saxpy_problem.py"
CLIENTS = 64
REPEATS = 20


@contextlib.contextmanager
def service(problems, **keys):
    with tempfile.TemporaryDirectory() as folder:
        fields = {"models": ["scripted/novice"], "problems": sorted(map(str, problems)), **keys}
        (sweep := Path(folder, "sweep.yaml")).write_text(yaml.safe_dump(fields))
        command = [sys.executable, "-m", "warpboard", "judge", "--sweep", sweep, "--port", "0"]
        with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield process.stdout.readline().split()[-1], process
            finally:
                process.terminate()


async def from_clients(clients, jobs, send):
    jobs, answers = iter(jobs), []

    async def client():
        for job in jobs:
            answers.append((job, await send(job)))

    await asyncio.gather(*(client() for _ in range(clients)))
    return answers


async def load(count, cases):
    steady = problem_at(SAXPY), (KERNELS / "saxpy_cuda.py").read_text()
    with service({problem.path for problem, _ in [*cases, steady]}) as (url, _):
        async with Judge(url=url) as judge:

            def send(job):
                return judge.evaluate_async(job[0].id, job[1])

            await from_clients(CLIENTS, [*cases, steady], send)
            idle = [await send(steady) for _ in range(REPEATS)]
            began = time.perf_counter()
            await send(steady)
            show("a cached kernel, over HTTP", f"{time.perf_counter() - began:.2f} s")
            jobs = [(p, novel(code)) for p, code in itertools.islice(itertools.cycle(cases), count)]
            for index in range(REPEATS):
                jobs[index * count // REPEATS] = steady[0], novel(steady[1])
            began = time.perf_counter()
            answers = await from_clients(CLIENTS, jobs, send)
            rate = count / (time.perf_counter() - began) * 3600
    show(f"verdicts an hour: {count} new sources, {CLIENTS} clients", f"{rate:,.0f}")
    show("their outcomes", str(dict(Counter(verdict.outcome for _, verdict in answers))))
    show("their flags", str(dict(Counter(flag for _, it in answers for flag in it.flags))))
    show("holding the GPU, median", f"{statistics.median(it.judge_s for _, it in answers):.2f} s")
    busy = [verdict for job, verdict in answers if job[0] == steady[0]]
    for label, verdicts in (("idle", idle), ("under that load", busy)):
        times = [verdict.runtime_us for verdict in verdicts]
        mean = statistics.fmean(times)
        found = f"{mean:.2f} µs, varying by {statistics.stdev(times) / mean:.2%}"
        show(f"{len(times)} verdicts on one kernel, {label}", found)


def soak_requests():
    """Each with the status or the outcome that it must get."""
    good, name = (KERNELS / "saxpy_cpp.py").read_text(), problem_at(SAXPY).id

    def wrapped(line):
        return f"{good}\nclass ModelNew(ModelNew):\n    def forward(self, *x):\n        {line}\n"

    def kernel(code):
        return {"problem": name, "kernel": code, "timed": False}

    return [
        (kernel(good), "correct"),
        (kernel(wrapped("return super().forward(*x) + 1")), "incorrect"),
        (kernel(wrapped("import ctypes; ctypes.string_at(0)")), "runtime_error"),
        (kernel(wrapped("raise SystemExit")), "runtime_error"),
        (kernel("def ("), "compile_fail"),
        (kernel("#" * 9 * 2**20), 413),
        ({"problem": "unknown", "kernel": good}, 404),
        ({"kernel": 5}, 422),
    ]


async def soak(count):
    jobs = random.Random(0).choices(soak_requests(), k=count)
    keys = {"backend": "cpp", "judge": {"compile_baseline": False}}
    with service([SAXPY], **keys) as (url, process):
        sent = itertools.count(1)

        def standing():
            """The service, its fork server and the judge, which is the oldest of the forked."""
            server = next(it for it in process.children() if "fork_server" in str(it.cmdline()))
            return process, server, min(server.children(), key=psutil.Process.create_time)

        async def send(job):
            number = next(sent)
            if number == count // 2 + 1:
                standing()[2].kill()
            elif number % (count // 5) == 0:
                sizes = ", ".join(f"{each.memory_info().rss / 2**20:.0f}" for each in standing())
                show(f"MiB at request {number}: service, fork server, judge", sizes)
            response = await client.post(f"{url}/v1/evaluate", json=job[0])
            return (
                response.json()["verdict"]["outcome"]
                if response.is_success
                else response.status_code
            )

        async with httpx.AsyncClient(timeout=None) as client:
            answers = await from_clients(8, jobs, send)
    wrong = Counter((wanted, got) for (_, wanted), got in answers if got != wanted)
    show("requests that got the right answer", f"{len(answers) - wrong.total()} of {count}")
    if wrong:
        sys.exit(f"Wanted and got: {dict(wrong)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("part", choices=["load", "published", "soak"])
    parser.add_argument("--count", type=int, help="requests; by default 256, or 2,000 for soak")
    options = parser.parse_args()
    if options.part == "soak":
        asyncio.run(soak(options.count or 2000))
    elif options.part == "published":
        asyncio.run(load(options.count or 256, correct_cases()))
    else:
        asyncio.run(load(options.count or 256, list(episodes.cases(episodes.PROBLEMS))))
