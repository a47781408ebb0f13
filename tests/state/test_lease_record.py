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
    ("holder", "age", "live", "free"),
    [
        ("pod", 1, "pod", False),
        # By this clock it has run out, but the holder's may be behind.
        ("pod", 300, None, False),
        ("pod", 700, None, True),
        ("pod", None, None, False),
        ("", 1, None, True),
    ],
)
def test_the_time_of_renewal_frees_a_lease_only_beyond_doubt(holder, age, live, free):
    renewed = age and (datetime.now(UTC) - timedelta(seconds=age)).isoformat()
    spec = {"holderIdentity": holder, "leaseDurationSeconds": 60, "renewTime": renewed}

    lease = Lease({"spec": spec})

    assert (lease.live_holder(), lease.is_plainly_free()) == (live, free)
