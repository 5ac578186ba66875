SELECT run_name, runs.started_at, state, planned_episodes, episodes, cost_usd, skipped, config
FROM runs
LEFT JOIN (
    SELECT
        run_name, count(*) AS episodes,
        CASE WHEN count(cost_usd) = count(*) THEN sum(cost_usd) END AS cost_usd
    FROM episodes
    GROUP BY run_name
) USING (run_name)
ORDER BY runs.started_at DESC, run_name;
