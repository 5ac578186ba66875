-- Rankings. Two models are only ever tested on the problems, at the versions, that both played.

CREATE OR REPLACE MACRO internal.model_tests(source) AS TABLE
WITH _names AS MATERIALIZED (
    -- The join below has a row for each pair of models and problem, so it runs on numbers.
    SELECT board, model, row_number() OVER (ORDER BY board, model)::INT AS entry,
        dense_rank() OVER (ORDER BY board)::SMALLINT AS family
    FROM (SELECT DISTINCT board, model FROM query_table(source))
),
_numbered AS MATERIALIZED (
    SELECT family, entry, hash(family, problem, problem_version) AS task, score, noise
    FROM (SELECT board, model, problem, problem_version, score, noise FROM query_table(source))
    JOIN _names USING (board, model)
    WHERE score IS NOT NULL
),
_shared AS (
    SELECT
        x.family, x.entry AS a, y.entry AS b, x.score AS score_a, y.score AS score_b,
        x.noise + y.noise AS noise
    FROM _numbered AS x JOIN _numbered AS y ON x.task = y.task AND x.entry < y.entry
)
SELECT
    one.model, two.model AS other,
    tests.* EXCLUDE (family, a, b, differing_problems, problems_needed), one.board,
    differing_problems, problems_needed
FROM internal.both_ways('_shared') AS tests
JOIN _names AS one ON one.entry = tests.a
JOIN _names AS two ON two.entry = tests.b;

CREATE OR REPLACE MACRO comparisons_from(source) AS TABLE
WITH _cells AS MATERIALIZED (
    SELECT board, model, problem, problem_version, score, noise FROM internal.cells(source)
)
FROM internal.model_tests('_cells')
ORDER BY board, model, other;

CREATE OR REPLACE VIEW comparisons AS FROM comparisons_from('scored_episodes');

-- Each player against itself, under two choices of one condition. `source` gives for each board and
-- model its `player`, its `choice`, and the `rest` of its conditions.
CREATE OR REPLACE MACRO internal.condition_tests(episodes, source) AS TABLE
WITH _cells AS MATERIALIZED (
    SELECT
        rest, player, problem, problem_version, score, noise,
        {'choice': choice, 'board': board, 'player': player} AS side
    FROM internal.cells(episodes) JOIN query_table(source) USING (board, model)
    WHERE samples > 0
),
_shared AS (
    SELECT
        rest AS family, x.side AS a, y.side AS b, x.score AS score_a, y.score AS score_b,
        x.noise + y.noise AS noise
    FROM _cells AS x JOIN _cells AS y USING (rest, player, problem, problem_version)
    WHERE x.side.choice < y.side.choice
)
SELECT
    a.player AS model, a.choice AS choice, b.choice AS other,
    * EXCLUDE (family, a, b, differing_problems, problems_needed),
    a.board AS board, b.board AS other_board, differing_problems, problems_needed
FROM internal.both_ways('_shared')
ORDER BY family, model, choice, other, board, other_board;

CREATE OR REPLACE MACRO tier_comparisons_from(source) AS TABLE
WITH _tiers AS (
    SELECT DISTINCT board, model, model AS player, tier AS choice, setting AS rest
    FROM query_table(source)
)
SELECT * RENAME (choice AS tier) FROM internal.condition_tests(source, '_tiers');

CREATE OR REPLACE VIEW tier_comparisons AS FROM tier_comparisons_from('scored_episodes');

CREATE OR REPLACE VIEW backend_comparisons AS
WITH _backends AS (
    SELECT DISTINCT
        board, model, model AS player, backend AS choice,
        replace(board, concat(', ', backend, ', ', "precision"), ', ' || "precision") AS rest
    FROM scored_episodes
)
SELECT * RENAME (choice AS backend) FROM internal.condition_tests('scored_episodes', '_backends');

-- The label of a model in an experiment is `MODEL [EXPERIMENT]`.
CREATE OR REPLACE VIEW experiment_comparisons AS
WITH _experiments AS (
    SELECT DISTINCT
        board, model, coalesce(replace(model, ' [' || experiment || ']', ''), model) AS player,
        coalesce(experiment, 'none') AS choice, board AS rest
    FROM scored_episodes
)
SELECT * EXCLUDE (other_board) RENAME (choice AS experiment)
FROM internal.condition_tests('scored_episodes', '_experiments');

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
    avg(own_time_share) AS own_time_share,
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
    sum(unjudged_holdouts)::BIGINT AS unjudged_holdouts,
    count(score) FILTER (has_weak_baseline) AS weak_baselines,
    sum(flagged)::BIGINT AS flagged,
    sum(input_tokens)::BIGINT AS input_tokens,
    sum(output_tokens)::BIGINT AS output_tokens,
    CASE WHEN bool_and(all_priced) THEN sum(cost_usd) END AS cost_usd,
    sum(cost_usd) AS known_cost_usd,
    sum(scored_cost_usd) / nullif(sum(priced), 0) AS cost_per_episode_usd,
    cost_per_episode_usd * sum(samples) / nullif(sum(solved), 0) AS cost_per_solved_usd,
    bool_or(mixed) AS mixed,
    min(min(first_toolset)) OVER of_board <> max(max(last_toolset)) OVER of_board AS mixed_tools,
    min(oldest_rules) < max(max(newest_rules)) OVER of_board AS older_rules,
    min(oldest_prompt) < max(max(newest_prompt)) OVER of_board AS older_prompt,
    max(agent) AS agent,
    arg_max(agent_version, played_at) AS agent_version,
    max(experiment) AS experiment
FROM query_table(source)
LEFT JOIN _problems USING (board, problem)
LEFT JOIN _draws USING (board)
GROUP BY board, model
WINDOW of_board AS (PARTITION BY board);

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
-- Enough problems earn a rank whatever others play, so no newcomer can take it away. On a small
-- board it takes over half as many as the middle model has, of those that solved any.
_ranked AS MATERIALIZED (
    SELECT board, model, problems, round(score, 12) AS score
    FROM _totals
    WHERE problems > 0
    QUALIFY problems >= internal.enough_problems()
        OR 2 * current_problems > coalesce(
            median(problems) FILTER (solved > 0) OVER (PARTITION BY board), 0
        )
),
_duels AS (
    SELECT
        own.board, own.model, conclusion, problems_needed,
        coalesce(
            tests.problems >= internal.enough_problems()
            OR 2 * tests.problems > least(own.problems, rival.problems),
            false
        ) AS met,
        CASE WHEN met THEN difference < 0 AND differing_problems > 0
        ELSE own.score < rival.score END AS lost
    FROM _ranked AS own
    JOIN _ranked AS rival ON rival.board = own.board AND rival.model <> own.model
    LEFT JOIN internal.model_tests('_cells') AS tests
        ON tests.board = own.board AND tests.model = own.model AND tests.other = rival.model
),
_ranks AS (
    SELECT
        board, model,
        rank() OVER (PARTITION BY board ORDER BY count(*) FILTER (lost)) AS rank,
        1 + count(*) FILTER (conclusion = 'worse') AS best_rank,
        count(*) OVER (PARTITION BY board) - count(*) FILTER (conclusion = 'better') AS worst_rank,
        count(*) FILTER (NOT met) AS strangers,
        CASE WHEN count(*) FILTER (conclusion IN ('better', 'worse')) = 0
        THEN min(problems_needed) END AS needed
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
        CASE WHEN strangers > 0
        THEN 'placed by its own score against those with which it shares too few problems' END,
        CASE WHEN older_rules THEN
            'has verdicts under older rules of the judge than others here, so `warpboard rescore` '
            || 'the runs and see `warpboard leaderboard --rescored`'
        END,
        CASE WHEN older_prompt THEN 'has episodes with an older prompt than others here' END,
        CASE WHEN mixed_tools THEN 'episodes on this board were offered different tools' END,
        CASE WHEN mixed THEN 'pools episodes whose settings or prompts differ' END,
        CASE WHEN weak_baselines > 0 THEN 'problems with a weak_baseline: ' || weak_baselines END
    ), '') AS note,
    correct_rate_low, correct_rate_high, fast_1_low, fast_1_high,
    fast_1_5, fast_2, median_speedup, speed_of_light, k, pass_at_k, best_of_k,
    kernelbench_fast_0, kernelbench_fast_1, kernelbench_fast_2,
    coverage, solved, infra_errors, problem_errors, weak_baselines, flagged,
    input_tokens, output_tokens, cost_per_episode_usd, cost_per_solved_usd,
    hardware, backend, "precision", tf32, variant, max_turns, max_tool_calls, board,
    own_time_share, known_cost_usd, unjudged_holdouts, libraries, agent, agent_version, experiment,
    CASE WHEN problems < needed THEN needed END AS problems_needed, imported
FROM (SELECT *, problems >= internal.enough_problems() AS enough FROM _totals)
JOIN internal.boards(source) USING (board)
LEFT JOIN _ranks USING (board, model)
LEFT JOIN _intervals USING (board, model)
ORDER BY scripted, board, rank NULLS LAST, score DESC NULLS LAST, model;

CREATE OR REPLACE VIEW leaderboard AS FROM leaderboard_from('scored_episodes');

CREATE OR REPLACE MACRO run_leaderboard(name) AS TABLE
WITH _of_run AS (FROM scored_episodes WHERE run_name = name)
FROM leaderboard_from('_of_run');
