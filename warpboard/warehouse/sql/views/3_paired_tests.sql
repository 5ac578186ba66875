-- Whether one set of scores is higher than another on the same problems.

-- Two-sided tail of Student's t, as a finite series (Abramowitz and Stegun 26.7.3 and 26.7.4).
CREATE OR REPLACE MACRO internal.t_tail(t, df) AS
1 - (df % 2) * 2 / pi() * atan(abs(t) / sqrt(df)) - abs(t) / sqrt(pi() * (df + t * t)) * list_sum([
    exp(lgamma((_j + 1) / 2) - lgamma(_j / 2 + 1) - _j / 2 * ln(1 + t * t / df))
    FOR _j IN range(df % 2, df - 1, 2)
]);

-- Its 97.5% point (Abramowitz and Stegun 26.7.5), within 0.001 from 4 degrees of freedom.
CREATE OR REPLACE MACRO internal.t_975(df) AS
1.959964 + (2.372271 + (2.822499 + (2.555850 + 1.589534 / df) / df) / df) / df;

-- Paired t-tests. `source` has one row a shared problem: family, a, b, score_a and score_b.
-- Holm's correction spans each family.
CREATE OR REPLACE MACRO internal.paired_tests(source) AS TABLE
WITH _pairs AS (
    SELECT
        family, a, b, count(*) AS problems, avg(score_a) AS score_a, avg(score_b) AS score_b,
        -- Rounded, so that the order of a sum cannot break a tie.
        round(avg(score_a - score_b), 12) AS difference,
        count(*) FILTER (abs(score_a - score_b) > 1e-12) AS differing,
        CASE WHEN count(*) >= internal.enough_problems()
        THEN greatest(stddev_samp(score_a - score_b) / sqrt(count(*)), 1e-12) END AS error
    FROM query_table(source)
    GROUP BY family, a, b
),
_tested AS (
    SELECT
        *,
        -- Differences that happen to be alike would make t claim more than their signs can show.
        CASE WHEN error IS NOT NULL
        THEN least(1, greatest(internal.t_tail(t, problems - 1), 0.5 ** (differing - 1), 1e-12))
        END AS p_value
    FROM (SELECT *, difference / error AS t FROM _pairs)
),
_stepped AS (
    SELECT
        *,
        p_value * (
            count(p_value) OVER (PARTITION BY family) + 1
            - rank() OVER (PARTITION BY family ORDER BY p_value NULLS LAST)
        ) AS step
    FROM _tested
)
SELECT
    family, a, b, problems, score_a, score_b, difference,
    difference - internal.t_975(problems - 1) * error AS difference_low,
    difference + internal.t_975(problems - 1) * error AS difference_high,
    p_value,
    CASE WHEN p_value IS NOT NULL
    THEN least(1, max(step) OVER (PARTITION BY family ORDER BY p_value NULLS LAST)) END AS p_holm
FROM _stepped;

CREATE OR REPLACE MACRO internal.conclusion(difference, p_holm) AS
CASE
    WHEN p_holm IS NULL THEN 'too little data'
    WHEN p_holm >= 0.05 THEN 'no clear difference'
    WHEN difference > 0 THEN 'better'
    ELSE 'worse'
END;

-- Each pair is tested once, and shown from both sides.
CREATE OR REPLACE MACRO internal.both_ways(source) AS TABLE
SELECT
    family,
    CASE WHEN side = 1 THEN a ELSE b END AS a,
    CASE WHEN side = 1 THEN b ELSE a END AS b,
    internal.conclusion(side * difference, p_holm) AS conclusion,
    problems,
    CASE WHEN side = 1 THEN score_a ELSE score_b END AS score_a,
    CASE WHEN side = 1 THEN score_b ELSE score_a END AS score_b,
    side * difference + 0 AS difference,
    least(side * difference_low, side * difference_high) AS difference_low,
    greatest(side * difference_low, side * difference_high) AS difference_high,
    p_value,
    p_holm
FROM internal.paired_tests(source), (VALUES (1), (-1)) AS sides(side);
