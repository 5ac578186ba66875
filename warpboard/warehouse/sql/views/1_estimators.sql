-- The arithmetic behind the rankings. It is all SQL, so any DuckDB client gets the same numbers.

-- 0 for a failure, 0.5 at the baseline's speed, and never over 1, so no problem can dominate.
CREATE OR REPLACE MACRO kernel_score(speedup) AS coalesce(speedup / (1 + speedup), 0)::DOUBLE;

-- With fewer problems than this, no interval, rank range or test is given.
CREATE OR REPLACE MACRO internal.enough_problems() AS 5;

-- C(n, k) / C(total, k): the chance that k draws from `total` all fall among n of them.
CREATE OR REPLACE MACRO internal.all_among(n, total, k) AS
CASE WHEN n < k THEN 0 WHEN n = total THEN 1
ELSE exp(lgamma(n + 1) - lgamma(n - k + 1) - lgamma(total + 1) + lgamma(total - k + 1)) END;

-- These two average over every way to pick k of the samples, which makes them unbiased.
CREATE OR REPLACE MACRO pass_at_k(samples, solved, k) AS
CASE WHEN k BETWEEN 1 AND samples THEN 1 - internal.all_among(samples - solved, samples, k) END;

CREATE OR REPLACE MACRO best_of_k(scores, k) AS
CASE WHEN k BETWEEN 1 AND len(scores) THEN list_dot_product(
    list_sort(scores)::DOUBLE[],
    [
        internal.all_among(_place, len(scores), k) - internal.all_among(_place - 1, len(scores), k)
        FOR _place IN range(1, len(scores) + 1)
    ]::DOUBLE[]
) END;

-- Two-sided tail of Student's t, as a finite series (Abramowitz and Stegun 26.7.3 and 26.7.4).
CREATE OR REPLACE MACRO internal.t_tail(t, df) AS
1 - (df % 2) * 2 / pi() * atan(abs(t) / sqrt(df)) - abs(t) / sqrt(pi() * (df + t * t)) * list_sum([
    exp(lgamma((_j + 1) / 2) - lgamma(_j / 2 + 1) - _j / 2 * ln(1 + t * t / df))
    FOR _j IN range(df % 2, df - 1, 2)
]);

-- Its 97.5% point (Abramowitz and Stegun 26.7.5), within 0.001 from 4 degrees of freedom.
CREATE OR REPLACE MACRO internal.t_975(df) AS
1.959964 + (2.372271 + (2.822499 + (2.555850 + 1.589534 / df) / df) / df) / df;

-- One round of a 32-bit integer hash. DuckDB's own hash() and random() differ between releases.
CREATE OR REPLACE MACRO internal.scramble(x) AS (xor(x, x >> 16) * 73244475) & 4294967295;

-- n numbers between 0 and 1, the same for the same seed.
CREATE OR REPLACE MACRO internal.uniforms(seed, n) AS [
    (internal.scramble(_c) + 0.5::DOUBLE) / 4294967296 FOR _c IN [
        internal.scramble(_b) FOR _b IN [
            internal.scramble(_a) FOR _a IN range(seed * 1048576, seed * 1048576 + n)
        ]
    ]
];

-- Weights for a Bayesian bootstrap over up to n problems: each replicate gives each problem an
-- exponential weight. Half a failure and half a perfect result, with Gamma(1/2) weights, stand for
-- what a small sample has not met. For one pass or fail a problem, that is Jeffreys' interval.
CREATE OR REPLACE MACRO internal.replicates(n) AS TABLE
SELECT
    [-ln(_u) FOR _u IN draws[5:]] AS weights,
    -ln(draws[1]) * cos(2 * pi() * draws[2]) ** 2 AS worst,
    -ln(draws[3]) * cos(2 * pi() * draws[4]) ** 2 AS best
FROM (SELECT internal.uniforms(seed, n + 4) AS draws FROM range(1, 1001) AS seeds(seed));

-- 95% intervals of means over problems. `source` has board, model, problem and the three measures.
CREATE OR REPLACE MACRO internal.intervals(source) AS TABLE
WITH _entries AS MATERIALIZED (
    SELECT
        board, model, row_number() OVER () AS entry, max(count(*)) OVER () AS width,
        list_resize(list(1::DOUBLE), width, 0) AS present,
        list_resize(list(score ORDER BY problem), width, 0) AS scores,
        list_resize(list(correct_rate ORDER BY problem), width, 0) AS correct_rates,
        list_resize(list(fast_1 ORDER BY problem), width, 0) AS fast_rates
    FROM query_table(source)
    GROUP BY board, model
    HAVING count(*) >= internal.enough_problems()
),
_weights AS MATERIALIZED (FROM internal.replicates((SELECT max(width) FROM _entries))),
_means AS (
    SELECT
        entry,
        list_dot_product(weights, present) + worst + best AS total,
        list_dot_product(weights, scores) + best AS score,
        list_dot_product(weights, correct_rates) + best AS correct_rate,
        list_dot_product(weights, fast_rates) + best AS fast_1
    FROM _weights, _entries
)
SELECT board, model, score_ends, correct_rate_ends, fast_1_ends
FROM (
    SELECT
        entry,
        quantile_cont(score / total, [0.025, 0.975]) AS score_ends,
        quantile_cont(correct_rate / total, [0.025, 0.975]) AS correct_rate_ends,
        quantile_cont(fast_1 / total, [0.025, 0.975]) AS fast_1_ends
    FROM _means
    GROUP BY entry
)
JOIN _entries USING (entry);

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
    if(side = 1, a, b) AS a,
    if(side = 1, b, a) AS b,
    internal.conclusion(side * difference, p_holm) AS conclusion,
    problems,
    if(side = 1, score_a, score_b) AS score_a,
    if(side = 1, score_b, score_a) AS score_b,
    side * difference + 0 AS difference,
    least(side * difference_low, side * difference_high) AS difference_low,
    greatest(side * difference_low, side * difference_high) AS difference_high,
    p_value,
    p_holm
FROM internal.paired_tests(source), (VALUES (1), (-1)) AS sides(side);
