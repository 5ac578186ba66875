-- The leaderboard's measures, cut in other ways. Every problem has the same weight in each.

CREATE OR REPLACE MACRO fast_p(p) AS TABLE
SELECT
    model,
    avg(internal.share_above(speedups, p, samples)) AS fast_p,
    avg(internal.share_above(kernelbench_speedups, p, samples)) AS kernelbench_fast_p,
    board
FROM internal.cells('scored_episodes')
GROUP BY board, model
ORDER BY board, fast_p DESC, model;

CREATE OR REPLACE VIEW fast_p_curve AS
SELECT model, p::DOUBLE AS p, avg(internal.share_above(speedups, p, samples)) AS fast_p, board
FROM internal.cells('scored_episodes'), (
    SELECT unnest([0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75, 2, 2.5, 3, 4, 5, 7.5, 10]::DOUBLE[]) AS p
)
GROUP BY board, model, p
ORDER BY board, model, p;

CREATE OR REPLACE VIEW by_samples AS
SELECT
    model, k, avg(pass_at_k(samples, solved, k)) AS pass_at_k,
    avg(best_of_k(scores, k)) AS best_of_k, count(*) AS problems, board
FROM (SELECT *, unnest(range(1, samples + 1)) AS k FROM internal.cells('scored_episodes'))
GROUP BY board, model, k
ORDER BY board, model, k;

CREATE OR REPLACE VIEW by_level AS
SELECT
    model, level, avg(score) AS score, avg(correct_rate) AS correct_rate, avg(fast_1) AS fast_1,
    count(score) AS problems, board
FROM problem_scores
GROUP BY board, model, level
ORDER BY board, level, score DESC, model;

CREATE OR REPLACE VIEW by_family AS
SELECT
    model, family, avg(score) AS score, avg(correct_rate) AS correct_rate, avg(fast_1) AS fast_1,
    count(score) AS problems, board
FROM problem_scores
GROUP BY board, model, family
ORDER BY board, family, score DESC, model;

CREATE OR REPLACE VIEW by_tier AS
SELECT
    model, tier, avg(score) AS score, avg(correct_rate) AS correct_rate, avg(fast_1) AS fast_1,
    count(score) AS problems, board
FROM problem_scores JOIN internal.boards('scored_episodes') USING (board)
GROUP BY board, model, tier
ORDER BY model, board;

CREATE OR REPLACE VIEW problem_difficulty AS
SELECT
    problem, 1 - avg(score) AS difficulty, avg(correct_rate) AS correct_rate,
    max(best_speedup) AS best_speedup, count(score) AS models,
    count(*) FILTER (solved > 0) AS solved_by, bool_or(weak_baseline) AS weak_baseline,
    any_value(level) AS level, any_value(family) AS family, problem_version, board
FROM problem_scores
GROUP BY board, problem, problem_version
ORDER BY board, difficulty DESC, problem;

CREATE OR REPLACE VIEW best_kernels AS
WITH _best AS (
    SELECT problem, model, speedup, flags, run_name, episode_id, problem_version, board
    FROM scored_episodes
    WHERE speedup IS NOT NULL
    QUALIFY row_number() OVER (
        PARTITION BY board, problem, problem_version ORDER BY speedup DESC, episode_id
    ) = 1
)
SELECT
    _best.problem, _best.model, _best.speedup, runtime_us, _best.flags, run_name, episode_id,
    kernel_id, _best.problem_version, board, code
FROM _best
JOIN episodes USING (run_name, episode_id)
LEFT JOIN kernels USING (run_name, episode_id, kernel_id)
ORDER BY board, _best.problem;

CREATE OR REPLACE VIEW frontier AS
WITH _priced AS MATERIALIZED (
    SELECT model, score, cost_per_episode_usd, board
    FROM leaderboard
    WHERE rank IS NOT NULL AND cost_per_episode_usd IS NOT NULL
)
SELECT
    model, score, cost_per_episode_usd,
    NOT EXISTS (
        FROM _priced AS rival
        WHERE rival.board = own.board
            AND rival.score >= own.score AND rival.cost_per_episode_usd <= own.cost_per_episode_usd
            AND (rival.score > own.score OR rival.cost_per_episode_usd < own.cost_per_episode_usd)
    ) AS on_frontier,
    board
FROM _priced AS own
ORDER BY board, cost_per_episode_usd, model;
