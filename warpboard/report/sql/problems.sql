-- Each problem as it was last played.
SELECT
    problem,
    arg_max({'level': level, 'family': family, 'source': problem_source}, (started_at, episode_id))
        AS latest
FROM episodes
GROUP BY problem
ORDER BY problem;
