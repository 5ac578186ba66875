"""How long loading takes at 10,000 episodes, and `from leaderboard` at 100,000.

10,000 made-up episodes go through the journal. Their rows are then copied ten times in SQL, as
more samples, more problems or more models, since each of these loads the statistics differently.
"""

import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
from scipy import stats

from benchmarks import synthetic
from warpboard.warehouse.database import FILENAME, load
from warpboard.warehouse.journal import Journal

SHAPES = {
    "20 models × 250 problems × 2 tiers × 10 samples": "copy AS sample",
    "20 models × 2,500 problems × 2 tiers": "problem || copy AS problem",
    "100 models × 500 problems × 2 tiers": (
        "concat(model, nullif(copy // 2, 0)) AS model, "
        "concat(problem, nullif(copy % 2, 0)) AS problem"
    ),
}
TENFOLD = """
INSERT INTO episodes
SELECT episodes.* REPLACE (
    episode_id || copy AS episode_id, speedup * (0.55 + copy / 10) AS speedup, {}
)
FROM episodes, range(1, 10) AS copies(copy)
"""
BY_PROBLEM = """
SELECT list(score) FROM (
    SELECT board, model, avg(score) AS score FROM scored_episodes WHERE scored
    GROUP BY board, model, problem
) GROUP BY board, model
"""


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def time_loading(home: Path) -> None:
    (run,) = synthetic.write_home(home, models=20, problems=250, samples=1, max_turns=4)
    print(f"first load of 10,000 episodes: {seconds(lambda: load(home)):.1f} s")
    shutil.copy(home / FILENAME, home / "ten_thousand.duckdb")
    print(f"a load with nothing new: {seconds(lambda: load(home)):.3f} s")
    journal, times = Journal(home), []
    with journal.claim(run.name):
        for sample in range(1, 8):
            for problem in map(synthetic.make_problem, range(20)):
                cell = (synthetic.PLAYERS[0], problem, "default", sample)
                synthetic.store(journal, synthetic.play(run, *cell, max_turns=4, seed=0))
            times.append(seconds(lambda: load(home)))
    print(f"a load of 20 more during that run: {statistics.median(times):.3f} s")


def leaderboard(path: Path) -> None:
    with duckdb.connect(path, read_only=True) as connection:
        connection.execute("FROM leaderboard").fetchall()


def scipy_intervals(path: Path) -> None:
    """The peer: one of the leaderboard's three intervals, and none of its tests."""
    with duckdb.connect(path, read_only=True) as connection:
        for (scores,) in connection.execute(BY_PROBLEM).fetchall():
            stats.bootstrap((scores,), np.mean, n_resamples=1000, method="percentile")


def time_ranking(source: Path) -> None:
    print("\n100,000 episodes; median of 5, each on a new connection")
    print(f"{'':50}{'from leaderboard':>18}{'scipy, score only':>20}")
    for shape, change in SHAPES.items():
        path = Path(shutil.copy(source, source.with_name("large.duckdb")))
        with duckdb.connect(path) as connection:
            connection.execute(TENFOLD.format(change))
        ours, peer = (
            statistics.median(seconds(partial(work, path)) for _ in range(5))
            for work in (leaderboard, scipy_intervals)
        )
        print(f"{shape:50}{ours:16.2f} s{peer:18.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        time_loading(Path(folder))
        time_ranking(Path(folder) / "ten_thousand.duckdb")
