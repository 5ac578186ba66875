import random

import pytest

from warpboard.evaluation.judge.timing import median
from warpboard.evaluation.judge.timing.energy import power_w


@pytest.mark.parametrize("count", [6, 20, 40])
def test_the_interval_covers_the_true_median(count):
    draw = random.Random(count)
    summaries = [
        median.summarise([draw.lognormvariate(0, 1) for _ in range(count)]) for _ in range(2000)
    ]
    coverage = sum(s.low_us <= 1 <= s.high_us for s in summaries) / len(summaries)
    assert 0.94 <= coverage <= 0.985


def test_steady_times_stop_sooner_than_noisy_ones():
    assert median.enough([10.0] * 20, elapsed_s=0.1)
    assert not median.enough([10.0, 12.0] * 10, elapsed_s=0.1)
    assert median.enough([10.0, 12.0] * 20, elapsed_s=0.1)


def test_a_slow_kernel_gets_few_samples_but_never_fewer_than_six():
    assert median.enough([2e6] * 6, elapsed_s=12)
    assert not median.enough([2e6] * 5, elapsed_s=10)


def test_one_delayed_exchange_does_not_raise_the_judges_bound():
    assert median.least_credible_us([1300, 90_000, 1250], overhead_us=1200) < 0
    assert median.least_credible_us([9000, 9100], overhead_us=1200) == 7000


def test_power_is_taken_between_steps_of_the_counter():
    readings = [(tick / 200, 30_000 * (tick // 20)) for tick in range(160)]
    assert power_w(readings) == pytest.approx(300)
    assert power_w(readings[:50]) is None
    held_up = readings[:15] + readings[28:]  # the first step is seen 40 ms late
    assert power_w(held_up[:55]) is None
    assert power_w(held_up[:75]) == pytest.approx(300)
    assert power_w(readings[::7]) == pytest.approx(300, rel=0.1)  # every reading is slow


def test_only_feedback_stops_early_and_only_at_a_tighter_interval():
    steady, loose = [100.0, 100.5] * 5, [100.0, 101.5] * 5
    assert median.enough(steady, 0, brief=True)
    assert not median.enough(steady, 0)
    assert not median.enough(steady[:9], 0, brief=True)
    assert not median.enough(loose, 0, brief=True)
    assert median.enough(loose * 2, 0)
