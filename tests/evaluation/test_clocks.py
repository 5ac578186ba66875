from warpboard.evaluation.clocks import summarise
from warpboard.evaluation.cupti import Activity

HOLD = Activity(0, 1_000_000, "_ZN2at4cuda11spin_kernelEl")
COPY = Activity(1_100_000, 1_102_000, None)


def test_the_span_covers_every_stream_and_leaves_out_the_harness():
    work = [Activity(1_001_000, 1_021_000, "side"), Activity(1_002_000, 1_005_000, "main")]
    claim = summarise([HOLD, *work, COPY], copies=1, host_us=5)
    assert (claim["time_us"], claim["launches"]) == (20, 2)
    assert claim["kernels_us"] == {"side": 20, "main": 3}


def test_work_slipped_in_after_the_call_widens_the_span():
    work = [Activity(1_001_000, 1_002_000, "token"), Activity(1_050_000, 1_091_000, "late")]
    assert summarise([HOLD, *work, COPY], copies=1, host_us=5)["time_us"] == 90


def test_a_kernel_named_like_the_hold_is_still_counted():
    work = Activity(1_001_000, 1_008_000, "my_spin_kernel")
    assert summarise([HOLD, work, COPY], copies=1, host_us=5)["time_us"] == 7
