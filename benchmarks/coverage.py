"""How often the leaderboard's 95% intervals hold the truth, in worlds where it is known.

Each trial draws problems of varied difficulty, then samples on each, and is ranked by the real SQL
as a board of its own. Student's t on the same per-problem means is the peer.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import duckdb
import numpy as np
from scipy import stats

from warpboard.warehouse import schema

MEASURES = ("score", "correct_rate", "fast_1")
_AS_EPISODES = """
CREATE OR REPLACE TABLE simulated AS
SELECT * FROM scored_episodes WHERE false
UNION ALL BY NAME
SELECT
    lpad(trial::VARCHAR, 6, '0') AS board, 'm' || model AS model, 'p' || problem AS problem,
    'v' AS problem_version, true AS scored, gain > 0 AS solved, nullif(gain, 0) AS speedup,
    kernel_score(nullif(gain, 0)) AS score, TIMESTAMP '2026-01-01' AS started_at
FROM drawn
"""


def draw(rng, skills, trials, problems, samples):
    """Speedups, 0 for a failure, by trial, model, problem and sample."""
    cells = (trials, len(skills), problems, 1)
    edge = np.reshape(skills, (1, -1, 1, 1)) + rng.normal(0, 0.6, cells)
    edge = edge - rng.normal(0, 1, (trials, 1, problems, 1))
    shape = (*cells[:3], samples)
    headroom = rng.normal(-0.2, 0.6, (trials, 1, problems, 1))
    speedup = np.exp(0.3 * edge + headroom + rng.normal(0, 0.4, shape))
    return speedup * (rng.random(shape) < 1 / (1 + np.exp(-edge)))


def by_problem(speedups):
    measured = (speedups / (1 + speedups), speedups > 0, speedups > 1)
    return {name: values.mean(axis=-1) for name, values in zip(MEASURES, measured, strict=True)}


def truth(skill):
    many = draw(np.random.default_rng(0), [skill], 1, 500_000, 1)
    return {name: values.mean() for name, values in by_problem(many).items()}


@contextmanager
def empty_warehouse() -> Iterator[duckdb.DuckDBPyConnection]:
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(Path(folder) / "w.db") as opened:
        opened.execute("SET enable_progress_bar = false")
        schema.install(opened)
        yield opened


def ranked(connection, speedups, macro="leaderboard_from", order="board, model"):
    """The columns of a ranking macro over the simulated episodes, as arrays."""
    trial, model, problem, _ = np.indices(speedups.shape).reshape(4, -1)
    drawn = {"trial": trial, "model": model, "problem": problem, "gain": speedups.ravel()}
    connection.register("drawn", drawn)
    connection.execute(_AS_EPISODES)
    return connection.execute(f"FROM {macro}('simulated') ORDER BY {order}").fetchnumpy()


def coverage(connection, skill, problems, samples, trials):
    """For each measure, the share of our intervals and of Student's that hold the truth."""
    speedups = draw(np.random.default_rng(1), [skill], trials, problems, samples)
    board, true, shares = ranked(connection, speedups), truth(skill), {}
    for name, values in by_problem(speedups[:, 0]).items():
        ours = (board[f"{name}_low"] <= true[name]) & (true[name] <= board[f"{name}_high"])
        reach = stats.t.ppf(0.975, problems - 1) * stats.sem(values, axis=1)
        shares[name] = (ours.mean(), np.mean(abs(values.mean(axis=1) - true[name]) <= reach))
    return shares


if __name__ == "__main__":
    print("Coverage in 2,000 trials: ours (Student's t)")
    print(f"{'correct':>8}{'problems':>9}{'samples':>8}", *(f"{name:>15}" for name in MEASURES))
    with empty_warehouse() as warehouse:
        for skill, problems, samples in product((-2, 0, 2), (5, 10, 20, 100), (1, 4)):
            shares = coverage(warehouse, skill, problems, samples, 2000).values()
            cells = (f"{ours:8.1%} ({peer:4.0%})" for ours, peer in shares)
            print(f"{truth(skill)['correct_rate']:8.0%}{problems:9}{samples:8}", *cells, flush=True)
