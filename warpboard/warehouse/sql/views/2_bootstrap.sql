-- 95% intervals for a mean over problems, by a seeded Bayesian bootstrap (Rubin, 1981). Each
-- replicate gives each problem, with all of its samples, an exponential weight. Half a failure and
-- half a perfect result stand for what a small sample has not met. For one pass or fail a problem
-- that gives Jeffreys' interval, so five passes out of five do not read as certainty.

-- One round of a 32-bit integer hash. DuckDB's own hash() and random() differ between releases.
CREATE OR REPLACE MACRO internal.scramble(x) AS (xor(x, x >> 16) * 73244475) & 4294967295;

-- Up to 1,024 numbers between 0 and 1, the same for the same seed.
CREATE OR REPLACE MACRO internal.uniforms(seed, n) AS [
    (internal.scramble(_c) + 0.5::DOUBLE) / 4294967296 FOR _c IN [
        internal.scramble(_b) FOR _b IN [
            internal.scramble(_a) FOR _a IN range(seed * 1024, seed * 1024 + n)
        ]
    ]
];

-- Beyond this many problems, neighbours in value share one draw, which bounds the work. Scaled by
-- the cube root of their number it has the third moment of their summed weights, and one normal
-- term for the whole series makes up the variance.
CREATE OR REPLACE MACRO internal.weight_count() AS 64;

-- `worst` and `best` weigh the two halves, and are Gamma(1/2).
CREATE OR REPLACE VIEW internal.replicates AS
SELECT
    [-ln(_u) - 1 FOR _u IN draws[7:]] AS deviations,
    -ln(draws[1]) * cos(2 * pi() * draws[2]) ** 2 AS worst,
    -ln(draws[3]) * cos(2 * pi() * draws[4]) ** 2 AS best,
    sqrt(-2 * ln(draws[5])) * cos(2 * pi() * draws[6]) AS normal
FROM (
    SELECT internal.uniforms(seed, internal.weight_count() + 6) AS draws
    FROM range(1, 2001) AS seeds(seed)
);

-- `source` has a `series`, and its `numbers`: one between 0 and 1 for each problem.
CREATE OR REPLACE MACRO internal.intervals(source) AS TABLE
WITH _series AS MATERIALIZED (
    SELECT
        series, row_number() OVER (ORDER BY series) AS id, list_sort(numbers) AS sorted,
        len(numbers) AS n, list_avg(numbers) AS mean
    FROM query_table(source)
    WHERE len(numbers) >= internal.enough_problems()
),
_groups AS (
    SELECT
        id, (place * internal.weight_count()) // n AS slot, any_value(n) AS n,
        any_value(mean) AS mean, cbrt(count(*)) AS spread, avg(number - mean) * spread AS pull,
        sum((number - mean) ** 2) - pull ** 2 AS variance_left
    FROM (
        SELECT id, n, mean, unnest(range(n)) AS place, unnest(sorted) AS number FROM _series
    )
    GROUP BY id, slot
),
_vectors AS MATERIALIZED (
    SELECT
        id, any_value(n) AS n, any_value(mean) AS mean,
        sqrt(greatest(round(sum(variance_left), 9), 0)) AS rest,
        list_resize(list(spread ORDER BY slot), internal.weight_count(), 0) AS spreads,
        list_resize(list(pull ORDER BY slot), internal.weight_count(), 0) AS pulls
    FROM _groups
    GROUP BY id
),
_ends AS (
    SELECT
        id,
        any_value(mean) AS estimate,
        quantile_cont(
            mean
            + (list_dot_product(deviations, pulls) + normal * rest + best - mean * (best + worst))
            / (n + list_dot_product(deviations, spreads) + best + worst),
            [0.025, 0.975]
        ) AS ends
    FROM internal.replicates, _vectors
    GROUP BY id
)
-- The halves pull both ends past an estimate of exactly 0 or 1.
SELECT
    series,
    round(greatest(0, least(ends[1], estimate)), 12) AS low,
    round(least(1, greatest(ends[2], estimate)), 12) AS high
FROM _ends JOIN _series USING (id);
