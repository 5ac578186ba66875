"""The report at 10,000 episodes: in full, with nothing new, and after one more episode.

Each is a whole `warpboard report` process. The made-up episodes are lengthened to the size of real
ones: kernels of 120 lines that change each turn, and 2 kB of reasoning a turn. Peak memory is that
of the process and its workers together.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import product
from pathlib import Path

import psutil
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import CudaLexer

from benchmarks import synthetic
from warpboard.report.code import highlighted
from warpboard.warehouse.journal import Journal
from warpboard.warehouse.records import Event, Feedback, Reply

MODELS, TIERS, SAMPLES = 10, ("single", "default"), 5
LINES, LINES_CHANGED = 100, 10


def kernel_body(rng: random.Random, before: list[str]) -> list[str]:
    lines = before or [""] * LINES
    for at in rng.sample(range(LINES), LINES_CHANGED) if before else range(LINES):
        lines[at] = f"    float v{at} = x[i + {rng.randrange(999)}] * w;"
    return lines


def lengthened(events: list[Event]) -> list[Event]:
    rng, body, longer = random.Random(events[0].episode_id), [], [events[0]]
    replies = [event for event in events if isinstance(event, Reply)]
    feedbacks = [event for event in events if isinstance(event, Feedback)]
    for reply, feedback in zip(replies, feedbacks, strict=True):
        body = kernel_body(rng, body)
        (kernel,) = feedback.kernels
        code = kernel.code.replace("#pragma", "\n".join([*body, "#pragma"]))
        arguments = json.dumps({"kernel_code": code})
        calls = tuple(call.model_copy(update={"arguments": arguments}) for call in reply.calls)
        kernels = (kernel.model_copy(update={"code": code}),)
        longer += [
            reply.model_copy(update={"reasoning": reply.reasoning * 28, "calls": calls}),
            feedback.model_copy(update={"kernels": kernels}),
        ]
    return [*longer, events[-1]]


def children_cpu_s() -> float:
    return os.times().children_user + os.times().children_system


def measure(label: str, home: Path, *arguments: str) -> None:
    def stamps() -> dict[Path, int]:
        return {path: path.stat().st_mtime_ns for path in home.glob("report/**/*.html")}

    before, start = stamps(), time.perf_counter()
    command = [sys.executable, "-m", "warpboard", *arguments, "--home", str(home)]
    cpu_s, peak_bytes = children_cpu_s(), 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = [process, *process.children()]
            peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in family))
        time.sleep(0.05)
    seconds, cpu_s = time.perf_counter() - start, children_cpu_s() - cpu_s
    if process.returncode:
        sys.exit(f"{label} failed")
    written, megabytes = len(stamps().items() - before.items()), peak_bytes / 1e6
    print(f"{label:28}{seconds:7.1f} s{cpu_s:7.1f} s{megabytes:8.0f} MB{written:10,}", flush=True)


def compare_highlighters(code: str) -> None:
    lexer, formatter = CudaLexer(), HtmlFormatter(nowrap=True)
    for name, work in {
        "ours": lambda: highlighted(code),
        "Pygments": lambda: highlight(code, lexer, formatter),
    }.items():
        start = time.process_time()
        for _ in range(50):
            work()
        print(f"highlighting one kernel, {name}: {(time.process_time() - start) * 20:.1f} ms")


def main(home: Path, episodes: int) -> None:
    journal, run = Journal(home), synthetic.make_run("large", episodes)
    problems = map(synthetic.make_problem, range(episodes // (MODELS * len(TIERS) * SAMPLES)))
    cells = list(product(synthetic.players(MODELS), problems, TIERS, range(SAMPLES)))
    for cell in cells:
        synthetic.store(journal, lengthened(synthetic.play(run, *cell, max_turns=8, seed=0)))
    journal.write_run(run)
    print(f"{f'{len(cells):,} episodes':28}{'wall':>9}{'CPU':>9}{'peak memory':>12}{'pages':>9}")
    measure("loading the journal", home, "sql", "select 1")
    measure("full report", home, "report")
    measure("nothing new", home, "report")
    extra = lengthened(synthetic.play(run, *cells[-1][:3], SAMPLES, max_turns=8, seed=0))
    with journal.claim(run.name):
        synthetic.store(journal, extra)
    measure("one more episode", home, "report")
    sizes = [path.stat().st_size for path in home.glob("report/episodes/*.html")]
    front = (home / "report" / "index.html").stat().st_size
    print(f"front page {front / 1e3:.0f} kB; episode pages {sum(sizes) / len(sizes) / 1e3:.0f} kB")
    compare_highlighters(extra[2].kernels[0].code)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=10_000)
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), parser.parse_args().episodes)
