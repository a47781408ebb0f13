"""A daemon through a disaster, as a real Prometheus sees it."""

import signal

import pytest

from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.seeding import seed
from tests.daemon.replicas import Replica, write_config
from tests.deploy.prometheus import scraping
from tests.support.commands import pivot
from tests.support.planes import start_pair
from tests.support.standbys import Sites
from tests.telemetry.scrapes import program

BMC = "cluster-0-host-0-bmc"
READY, ANSWERS = "max(pivot_recovery_ready) == 1", "max(pivot_source_reachable) == 1"


@pytest.mark.thorough
@pytest.mark.parametrize("turned_round", [False, True])
def test_monitoring_outlives_the_managing_cluster(tmp_path, monkeypatch, turned_round):
    program("prometheus")
    monkeypatch.chdir(tmp_path)
    with start_pair() as (a, b):
        seed(a, metal3_fleet("fleet", 1, 1, 1))
        jobs = {
            "standby": {"action": "sync", "from": "a", "to": "b", "schedule": "every 3s"},
            "swap": {"action": "failover", "from": "a", "to": "b", "alternate": True},
        }
        clusters = {"a": a, "b": b}
        config = write_config(
            tmp_path / "pivot.yaml", "fleet", clusters, jobs, failover_check_interval="5s"
        )
        with (
            Replica(config, tmp_path / "log") as daemon,
            scraping(tmp_path, [daemon.address.rpartition(":")[2]]) as prometheus,
        ):
            prometheus.wait(READY)
            sites = Sites(a, b, "fleet")
            if turned_round:
                pivot("run", "swap", "--config", config).expect(0)
                daemon.until(lambda: daemon.runs("standby", side="b", result="succeeded"), "a sync")
                sites = sites.swapped

            # So that no sync gets the edit.
            daemon.process.send_signal(signal.SIGSTOP)
            sites.patch(sites.source, "Secret", BMC, {"data": {"password": "bmV3"}})
            sites.source.kill()
            daemon.process.send_signal(signal.SIGCONT)

            prometheus.wait('ALERTS{alertname="PivotSourceUnreachable", job_name="standby"}')
            prometheus.wait("time() - max(pivot_failover_check_timestamp_seconds) < 5")
            prometheus.wait(f"({READY}) and on() max(pivot_standby_lag_seconds) > 10")

            pivot("failover", "--source-is-down", *sites.alone).expect(0)
            prometheus.wait(f"({ANSWERS}) and on() max(pivot_held_back_age_seconds) > 0")
            sites.release("--spares")
            prometheus.wait('ALERTS{alertname="PivotNotReadyToRecover"}')

            sites.source.restart_apiserver()
            prometheus.wait('ALERTS{alertname="PivotSidesDiverged", alertstate="firing"}')
            assert sites.running(sites.source) == set()
            sites.swapped.run("resolve", "--keep", "old-source")
            prometheus.wait(f"({READY}) and on() max(pivot_diverged_objects) == 0")
            for plane in (a, b):
                assert sites.on(plane).one("Secret", BMC)["data"]["password"] == "bmV3"
