-- Rankings. Two models are only ever compared on the problems, at the versions, that both played.

CREATE OR REPLACE MACRO internal.model_tests(source) AS TABLE
WITH _names AS MATERIALIZED (
    -- The join below has a row for each pair of models and problem, so it runs on numbers.
    SELECT board, model, row_number() OVER (ORDER BY board, model)::INT AS entry,
        dense_rank() OVER (ORDER BY board)::SMALLINT AS family
    FROM (SELECT DISTINCT board, model FROM query_table(source))
),
_numbered AS MATERIALIZED (
    SELECT family, entry, hash(family, problem, problem_version) AS task, score
    FROM (SELECT board, model, problem, problem_version, score FROM query_table(source))
    JOIN _names USING (board, model)
    WHERE score IS NOT NULL
),
_shared AS (
    SELECT x.family, x.entry AS a, y.entry AS b, x.score AS score_a, y.score AS score_b
    FROM _numbered AS x JOIN _numbered AS y ON x.task = y.task AND x.entry < y.entry
)
SELECT one.model, two.model AS other, tests.* EXCLUDE (family, a, b), one.board
FROM internal.both_ways('_shared') AS tests
JOIN _names AS one ON one.entry = tests.a
JOIN _names AS two ON two.entry = tests.b;

CREATE OR REPLACE MACRO comparisons_from(source) AS TABLE
WITH _cells AS MATERIALIZED (
    SELECT board, model, problem, problem_version, score FROM internal.cells(source)
)
FROM internal.model_tests('_cells')
ORDER BY board, model, other;

CREATE OR REPLACE VIEW comparisons AS FROM comparisons_from('scored_episodes');

CREATE OR REPLACE MACRO tier_comparisons_from(source) AS TABLE
WITH _cells AS MATERIALIZED (
    SELECT setting, model, problem, problem_version, score, {'tier': tier, 'board': board} AS side
    FROM internal.cells(source) JOIN internal.boards(source) USING (board)
    WHERE samples > 0
),
_shared AS (
    SELECT
        setting AS family, struct_insert(x.side, model := model) AS a,
        struct_insert(y.side, model := model) AS b, x.score AS score_a, y.score AS score_b
    FROM _cells AS x JOIN _cells AS y USING (setting, model, problem, problem_version)
    WHERE x.side.tier < y.side.tier
)
SELECT
    a.model AS model, a.tier AS tier, b.tier AS other, * EXCLUDE (family, a, b),
    a.board AS board, b.board AS other_board
FROM internal.both_ways('_shared')
ORDER BY family, model, tier, other, board, other_board;

CREATE OR REPLACE VIEW tier_comparisons AS FROM tier_comparisons_from('scored_episodes');

-- One row for each board and model, with everything but the statistics.
CREATE OR REPLACE MACRO internal.totals(source) AS TABLE
WITH _problems AS (
    SELECT
        board, problem,
        arg_max(problem_version, (played_at, problem_version)) AS newest_version,
        count(speed_of_light_sum) > 0 AS has_roofline,
        max(weak_baseline) > 0 AS has_weak_baseline,
        count(*) OVER (PARTITION BY board) AS board_problems
    FROM query_table(source)
    WHERE samples > 0
    GROUP BY board, problem
),
-- The most samples a problem that every model of the board usually has.
_draws AS (
    SELECT board, min(usual) AS k
    FROM (
        SELECT board, quantile_disc(samples, 0.5) AS usual
        FROM query_table(source) WHERE samples > 0 GROUP BY board, model
    )
    GROUP BY board
)
SELECT
    board, model,
    avg(score) AS score,
    avg(correct_rate) AS correct_rate,
    avg(fast_1) AS fast_1,
    avg(internal.share_above(speedups, 1.5, samples)) AS fast_1_5,
    avg(internal.share_above(speedups, 2, samples)) AS fast_2,
    exp(sum(list_sum([ln(_s) FOR _s IN speedups])) / nullif(sum(len(speedups)), 0))
        AS geomean_speedup,
    list_median(flatten(list(speedups))) AS median_speedup,
    avg(coalesce(speed_of_light_sum, 0) / nullif(samples, 0)) FILTER (has_roofline)
        AS speed_of_light,
    any_value(k) AS k,
    avg(pass_at_k(samples, solved, k)) AS pass_at_k,
    avg(best_of_k(scores, k)) AS best_of_k,
    avg(len(kernelbench_speedups) / nullif(samples, 0)) AS kernelbench_fast_0,
    avg(internal.share_above(kernelbench_speedups, 1, samples)) AS kernelbench_fast_1,
    avg(internal.share_above(kernelbench_speedups, 2, samples)) AS kernelbench_fast_2,
    count(score) AS problems,
    count(score) FILTER (problem_version = newest_version) AS current_problems,
    coalesce(current_problems / max(board_problems), 0) AS coverage,
    sum(samples)::BIGINT AS episodes,
    sum(solved)::BIGINT AS solved,
    sum(infra_errors)::BIGINT AS infra_errors,
    sum(problem_errors)::BIGINT AS problem_errors,
    count(score) FILTER (has_weak_baseline) AS weak_baselines,
    sum(flagged)::BIGINT AS flagged,
    sum(input_tokens)::BIGINT AS input_tokens,
    sum(output_tokens)::BIGINT AS output_tokens,
    CASE WHEN bool_and(all_priced) THEN sum(cost_usd) END AS cost_usd,
    sum(scored_cost_usd) / nullif(sum(priced), 0) AS cost_per_episode_usd,
    cost_per_episode_usd * sum(samples) / nullif(sum(solved), 0) AS cost_per_solved_usd,
    bool_or(mixed) AS mixed
FROM query_table(source)
LEFT JOIN _problems USING (board, problem)
LEFT JOIN _draws USING (board)
GROUP BY board, model;

CREATE OR REPLACE MACRO leaderboard_from(source) AS TABLE
WITH _cells AS MATERIALIZED (FROM internal.cells(source)),
_measures AS (
    SELECT
        {'board': board, 'model': model, 'measure': unnest(['score', 'correct', 'fast'])} AS series,
        unnest([list(score), list(correct_rate), list(fast_1)]) AS numbers
    FROM _cells
    WHERE samples > 0
    GROUP BY board, model
),
_intervals AS (
    SELECT
        series.board AS board, series.model AS model,
        max(low) FILTER (series.measure = 'score') AS score_low,
        max(high) FILTER (series.measure = 'score') AS score_high,
        max(low) FILTER (series.measure = 'correct') AS correct_rate_low,
        max(high) FILTER (series.measure = 'correct') AS correct_rate_high,
        max(low) FILTER (series.measure = 'fast') AS fast_1_low,
        max(high) FILTER (series.measure = 'fast') AS fast_1_high
    FROM internal.intervals('_measures')
    GROUP BY ALL
),
_totals AS MATERIALIZED (FROM internal.totals('_cells')),
-- Any two models with over half of the problems have some in common.
_ranked AS (SELECT board, model FROM _totals WHERE coverage > 0.5),
_duels AS (
    FROM internal.model_tests('_cells') AS tests
    SEMI JOIN _ranked ON _ranked.board = tests.board AND _ranked.model = tests.other
),
_ranks AS (
    SELECT
        board, model,
        rank() OVER (PARTITION BY board ORDER BY count(*) FILTER (difference < 0)) AS rank,
        1 + count(*) FILTER (conclusion = 'worse') AS best_rank,
        count(*) OVER (PARTITION BY board) - count(*) FILTER (conclusion = 'better') AS worst_rank
    FROM _ranked LEFT JOIN _duels USING (board, model)
    GROUP BY board, model
)
SELECT
    rank, model, score, score_low, score_high,
    correct_rate, fast_1, geomean_speedup, cost_usd, problems, episodes,
    CASE WHEN enough THEN least(best_rank, rank) END AS rank_low,
    CASE WHEN enough THEN greatest(worst_rank, rank) END AS rank_high,
    tier, scripted,
    nullif(concat_ws(
        '; ',
        CASE
            WHEN problems = 0 THEN 'no episode could be scored'
            WHEN NOT enough THEN format(
                'too little data for intervals: they need {} problems', internal.enough_problems()
            )
        END,
        CASE WHEN problems > 0 AND coverage < 1 THEN format(
            '{} {}% of the problems',
            CASE WHEN rank IS NULL THEN 'not ranked: has only' ELSE 'has' END,
            floor(100 * coverage)::INT
        ) END,
        CASE WHEN problems > current_problems THEN 'played older versions of problems' END,
        CASE WHEN mixed THEN 'pools episodes whose settings or prompts differ' END,
        CASE WHEN weak_baselines > 0 THEN 'problems with a weak_baseline: ' || weak_baselines END
    ), '') AS note,
    correct_rate_low, correct_rate_high, fast_1_low, fast_1_high,
    fast_1_5, fast_2, median_speedup, speed_of_light, k, pass_at_k, best_of_k,
    kernelbench_fast_0, kernelbench_fast_1, kernelbench_fast_2,
    coverage, solved, infra_errors, problem_errors, weak_baselines, flagged,
    input_tokens, output_tokens, cost_per_episode_usd, cost_per_solved_usd,
    hardware, backend, "precision", tf32, variant, max_turns, max_tool_calls, board
FROM (SELECT *, problems >= internal.enough_problems() AS enough FROM _totals)
JOIN internal.boards(source) USING (board)
LEFT JOIN _ranks USING (board, model)
LEFT JOIN _intervals USING (board, model)
ORDER BY scripted, board, rank NULLS LAST, score DESC NULLS LAST, model;

CREATE OR REPLACE VIEW leaderboard AS FROM leaderboard_from('scored_episodes');

CREATE OR REPLACE MACRO run_leaderboard(name) AS TABLE
WITH _of_run AS (FROM scored_episodes WHERE run_name = name)
FROM leaderboard_from('_of_run');
