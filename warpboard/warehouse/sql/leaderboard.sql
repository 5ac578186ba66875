WITH _chosen AS (
    FROM query_table(if($rescored, 'rescored_episodes', 'scored_episodes'))
    WHERE run_name = coalesce($run::VARCHAR, run_name)
)
FROM leaderboard_from('_chosen')
