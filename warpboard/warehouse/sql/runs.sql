SELECT
    run_name, state, coalesce(finished_episodes, 0) AS finished_episodes, planned_episodes,
    coalesce(errors, 0) AS errors, cost_usd, started_at, finished_at, sweep, hardware
FROM runs
LEFT JOIN (
    SELECT
        run_name,
        count(*) AS finished_episodes,
        count(*) FILTER (outcome IN ('infra_error', 'problem_error')) AS errors,
        CASE WHEN count(cost_usd) = count(*) THEN sum(cost_usd) END AS cost_usd
    FROM episodes
    GROUP BY run_name
) USING (run_name)
ORDER BY started_at, run_name
