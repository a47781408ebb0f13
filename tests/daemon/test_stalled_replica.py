"""A replica that stalls in the freeze, and wakes when its run is over."""

import signal
import threading

import pytest

from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.seeding import seed
from tests.daemon.replicas import Replica, write_config
from tests.daemon.test_replicas import MOVE, soon
from tests.support.proxy import FaultProxy


@pytest.mark.thorough
def test_it_does_not_say_that_a_moved_fleet_is_paused(planes, namespace, tmp_path):
    seed(planes.source, metal3_fleet(namespace, 1, 1, 0, "consumer"))
    file, stalled = tmp_path / "daemon.json", threading.Event()

    def stall(request):
        pause = request.is_write and request.answered and "/clusters/" in request.path
        if pause and not stalled.is_set():
            first.process.send_signal(signal.SIGSTOP)
            stalled.set()
            return source.block()
        return None

    with FaultProxy(planes.source, stall) as source:
        clusters = {"a": source, "b": planes.target}
        write_config(file, namespace, clusters, {"evacuate": MOVE})
        with Replica(file, tmp_path / "1") as first:
            write_config(file, namespace, clusters, {"evacuate": MOVE | {"schedule": soon(6)}})
            first.until(stalled.is_set, "the pause")
            with Replica(file, tmp_path / "2") as second:
                second.until(lambda: second.runs("evacuate", result="succeeded"), "the move")
                first.process.send_signal(signal.SIGCONT)
                first.until(lambda: first.logged("run interrupted"), "the run to stop")
            (said,) = first.logged("run interrupted")

    assert said["remedy"] == "The target has the fleet, and the source is cleaned up."
