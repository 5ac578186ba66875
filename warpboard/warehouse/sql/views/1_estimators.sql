-- The arithmetic behind the rankings. It is all SQL, so any DuckDB client gets the same numbers.
-- These files use CASE and never if(), which clients before 2.0 cannot find in a stored view.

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
