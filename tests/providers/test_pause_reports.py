"""Which controllers a move waits for after the pause."""

import pytest

from pivot.providers import load_rules


@pytest.mark.parametrize(
    ("api_version", "kind", "awaited"),
    [
        ("cluster.x-k8s.io/v1beta2", "Machine", True),
        ("infrastructure.cluster.x-k8s.io/v1beta2", "Metal3Cluster", False),
        ("infrastructure.cluster.x-k8s.io/v1beta2", "UnheardOfCluster", False),
    ],
)
def test_only_a_controller_that_a_pause_wakes_is_waited_for(api_version, kind, awaited):
    status = {"conditions": [{"type": "Paused", "status": "False"}]}
    obj = {"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}, "status": status}
    assert bool(load_rules().unacknowledged(obj)) is awaited
