"""A Lease's clocks, which both runs and jobs go by."""

from datetime import UTC, datetime, timedelta

import pytest

from pivot.cluster.lease_record import Clocks, Lease, trusted_for


@pytest.mark.parametrize(
    ("now", "left"),
    [
        pytest.param(Clocks(104, 5004), 6, id="renewed lately"),
        pytest.param(Clocks(110, 5010), 0, id="two thirds are over"),
        pytest.param(Clocks(101, 9000), 0, id="the laptop slept"),
        pytest.param(Clocks(111, 4000), 0, id="the wall clock was set back"),
    ],
)
def test_promise_1_a_holder_trusts_its_lease_by_the_faster_clock(now, left):
    assert trusted_for(Clocks(100, 5000), 15, now) == left


@pytest.mark.parametrize(
    ("holder", "age", "live"),
    [("pod", 1, "pod"), ("pod", 300, None), ("pod", None, None), ("", 1, None)],
)
def test_a_report_goes_by_the_time_of_renewal(holder, age, live):
    renewed = age and (datetime.now(UTC) - timedelta(seconds=age)).isoformat()
    spec = {"holderIdentity": holder, "leaseDurationSeconds": 60, "renewTime": renewed}

    assert Lease({"spec": spec}).live_holder() == live
