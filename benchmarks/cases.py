"""Plays published kernels as episodes through `warpboard run`, and checks every verdict.

WARPBOARD_CASES names a folder whose expected.csv has the columns kernel, problem, outcome and
message_contains. Each problem is one run, with a scripted player for each of its kernels. The
runs overlap, and share the GPU and the warehouse.

    python -m benchmarks.cases [--home DIR]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from benchmarks.published import CASES, expected_verdicts

WARPBOARD = [sys.executable, "-m", "warpboard"]
VERDICTS = """
select episodes.model, episodes.outcome, episodes.speedup, judged.message, judged.build_route
from episodes left join evaluations as judged using (episode_id)
order by episodes.started_at
"""


def player(case):
    return f"scripted/{Path(case['kernel']).stem}"


def write_sweep(folder, problem, cases):
    models = []
    for case in cases:
        script = folder / f"{Path(case['kernel']).stem}.yaml"
        call = {"tool": "submit_kernel", "kernel": str(CASES / case["kernel"])}
        script.write_text(yaml.safe_dump({"turns": [{"calls": [call]}]}))
        models.append({"model": player(case), "script": str(script)})
    sweep = folder / f"{Path(problem).stem}.sweep.yaml"
    fields = {
        "name": Path(problem).stem,
        "models": models,
        "problems": [str(CASES / problem)],
    }
    sweep.write_text(yaml.safe_dump(fields))
    return sweep


def play(folder, cases, home):
    runs = []
    for problem in sorted({case["problem"] for case in cases}):
        own = [case for case in cases if case["problem"] == problem]
        sweep = write_sweep(folder, problem, own)
        command = [*WARPBOARD, "run", sweep, "--backend", "cuda", "--home", home]
        runs.append(subprocess.Popen(command, stdout=subprocess.DEVNULL))
    for run in runs:
        run.wait()  # what it did not play shows in the comparison


def faults(case, verdict):
    if verdict is None:
        yield "it was not played"
    elif verdict["outcome"] != case["outcome"]:
        yield f"expected {case['outcome']}: {verdict['message']}"
    elif case["message_contains"] not in (verdict["message"] or ""):
        yield f"the message lacks {case['message_contains']!r}: {verdict['message']}"
    elif case["outcome"] == "correct" and verdict["build_route"] != "split":
        yield "expected the split route"


def compare(cases, home):
    rows = subprocess.check_output([*WARPBOARD, "sql", VERDICTS, "--json", "--home", home])
    verdicts = {row["model"]: row for row in json.loads(rows)}
    agreeing = 0
    for case in cases:
        verdict = verdicts.get(player(case))
        found = list(faults(case, verdict))
        agreeing += not found
        outcome, route, speedup = map((verdict or {}).get, ("outcome", "build_route", "speedup"))
        timed = f"{speedup:.2f}×" if speedup else ""
        print(f"{case['kernel']:36}{outcome!s:15}{route!s:8}{timed:>10}  {''.join(found) or 'ok'}")
    return agreeing


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--home", type=Path, help="keep the results here")
    home = parser.parse_args().home
    cases = expected_verdicts()
    with tempfile.TemporaryDirectory() as folder:
        home, began = home or Path(folder) / "results", time.perf_counter()
        play(Path(folder), cases, home)
        seconds = time.perf_counter() - began
        subprocess.run([*WARPBOARD, "sql", "from leaderboard", "--home", home], check=True)
        agreeing = compare(cases, home)
    print(f"{agreeing} of {len(cases)} verdicts agree with expected.csv, in {seconds:.0f} s.")
    sys.exit(agreeing != len(cases))


if __name__ == "__main__":
    main()
