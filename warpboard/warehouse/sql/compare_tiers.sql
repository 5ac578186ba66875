WITH _chosen AS (FROM scored_episodes WHERE run_name = coalesce($run::VARCHAR, run_name))
FROM tier_comparisons_from('_chosen')
WHERE tier = $one AND other = $other
ORDER BY board, model
