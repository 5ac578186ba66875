-- Change over time: from one run of a sweep to the next, and from a first verdict to a later one.

CREATE OR REPLACE VIEW history AS
WITH _cells AS MATERIALIZED (
    SELECT
        run_name, board, model, problem, problem_version, avg(score) AS score,
        avg(solved::INT) AS correct_rate
    FROM scored_episodes
    WHERE scored
    GROUP BY run_name, board, model, problem, problem_version
),
_entries AS MATERIALIZED (
    SELECT
        sweep, model, run_name, started_at, avg(score) AS score, avg(correct_rate) AS correct_rate,
        count(*) AS problems,
        lag(run_name) OVER (PARTITION BY sweep, board, model ORDER BY started_at, run_name)
            AS previous_run,
        board
    FROM _cells JOIN runs USING (run_name)
    GROUP BY sweep, board, model, run_name, started_at
),
_shared AS (
    SELECT
        run_name AS family, board AS a, model AS b, now.score AS score_a, earlier.score AS score_b
    FROM _entries
    JOIN _cells AS now USING (run_name, board, model)
    JOIN (SELECT * EXCLUDE (run_name), run_name AS previous_run FROM _cells) AS earlier
        USING (previous_run, board, model, problem, problem_version)
)
SELECT
    sweep, model, run_name, started_at, score, correct_rate, _entries.problems, previous_run,
    tests.problems AS shared_problems, difference AS change, difference_low AS change_low,
    difference_high AS change_high, p_holm,
    internal.conclusion(difference, p_holm) = 'worse' AS regression, board
FROM _entries
LEFT JOIN internal.paired_tests('_shared') AS tests
    ON tests.family = run_name AND tests.a = board AND tests.b = model
ORDER BY sweep, board, model, started_at;

CREATE OR REPLACE VIEW rescores AS
SELECT
    run_name, model, problem, was.outcome AS first_outcome, again.outcome,
    was.speedup AS first_speedup, again.speedup, was.hardware AS first_hardware, again.hardware,
    code_version, rescored_at, episode_id
FROM evaluations AS again JOIN episodes AS was USING (run_name, episode_id)
WHERE rescored_at IS NOT NULL AND NOT holdout
ORDER BY run_name, model, problem, episode_id, rescored_at;

-- The episodes of each rescored run, once for each device that judged it again, at their latest
-- verdict there. An episode that left no kernel has nothing to judge, and stays a failure.
CREATE OR REPLACE VIEW internal.rescored AS
WITH _latest AS (
    SELECT * REPLACE (coalesce(again.hardware, was.device) AS hardware)
    FROM evaluations AS again
    JOIN (SELECT run_name, episode_id, hardware AS device FROM episodes) AS was
        USING (run_name, episode_id)
    WHERE rescored_at IS NOT NULL
    QUALIFY row_number() OVER (
        PARTITION BY run_name, episode_id, coalesce(again.hardware, was.device), holdout, variant
        ORDER BY position DESC
    ) = 1
),
_holdouts AS (
    SELECT
        run_name, episode_id, hardware,
        count(*) FILTER (outcome NOT IN ('correct', 'infra_error', 'problem_error')) AS failed
    FROM _latest WHERE holdout GROUP BY run_name, episode_id, hardware
)
SELECT
    was.* REPLACE (
        devices.hardware AS hardware,
        coalesce(again.outcome, was.outcome) AS outcome,
        again.speedup AS speedup,
        again.speedup_vs_reference AS speedup_vs_reference,
        again.speed_of_light AS speed_of_light,
        again.kernelbench_correct AS kernelbench_correct,
        again.flags AS flags,
        coalesce(_holdouts.failed, was.holdouts_failed) AS holdouts_failed
    )
FROM episodes AS was
JOIN (SELECT DISTINCT run_name, hardware FROM _latest) AS devices USING (run_name)
LEFT JOIN (FROM _latest WHERE NOT holdout) AS again
    ON again.run_name = was.run_name AND again.episode_id = was.episode_id
    AND again.hardware = devices.hardware
LEFT JOIN _holdouts
    ON _holdouts.run_name = was.run_name AND _holdouts.episode_id = was.episode_id
    AND _holdouts.hardware = devices.hardware
WHERE again.outcome IS NOT NULL OR was.kernel_id IS NULL;

CREATE OR REPLACE VIEW rescored_episodes AS FROM internal.scoring('internal.rescored');

CREATE OR REPLACE VIEW rescored_leaderboard AS FROM leaderboard_from('rescored_episodes');
