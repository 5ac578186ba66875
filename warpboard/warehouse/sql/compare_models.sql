WITH _chosen AS (FROM scored_episodes WHERE run_name = coalesce($run::VARCHAR, run_name))
FROM comparisons_from('_chosen')
WHERE model = $one AND other = $other
ORDER BY board
