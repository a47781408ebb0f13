"""Replicas share the jobs between them."""

import random
from collections import Counter

import pytest

from pivot.daemon.sharing import jobs_to_ask_for
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.seeding import seed
from tests.daemon.replicas import Replica, write_config
from tests.support.standbys import Sites


@pytest.mark.parametrize("number", range(30))
def test_asking_ends_with_an_even_share(number):
    chance = random.Random(number)
    replicas = "abcd"[: chance.randint(1, 4)]
    holders = {f"job-{n}": chance.choice(replicas[:2]) for n in range(chance.randint(1, 12))}

    for _ in range(10):
        for replica in chance.sample(replicas, len(replicas)):
            holders |= dict.fromkeys(jobs_to_ask_for(holders, replica), replica)

    load = Counter(holders.values())
    assert max(load.values()) - min(load[each] for each in replicas) <= 1
    assert not any(jobs_to_ask_for(holders, each) for each in replicas)


@pytest.mark.thorough
def test_a_second_replica_takes_half_of_the_standbys_and_gives_them_back(
    planes, namespace, tmp_path
):
    parts = {name: Sites(*planes, f"{namespace}-{name}") for name in ("east", "west")}
    for part in parts.values():
        seed(planes.source, metal3_fleet(part.namespace, 1, 1, 0))
    sync = {"action": "sync", "watch": True, "from": "a", "to": "b"}
    jobs = {name: sync | {"namespaces": [part.namespace]} for name, part in parts.items()}
    clusters = dict(zip("ab", planes, strict=True))
    file = write_config(tmp_path / "daemon.json", namespace, clusters, jobs)

    def held(replica):
        return {name for name in jobs if replica.metric("pivot_lease_held", job_name=name)}

    def edits_arrive(replica, rack):
        labels = {"metadata": {"labels": {"rack": rack}}}
        for part in parts.values():
            part.patch(planes.source, "Cluster", "cluster-0", labels)
        copies = (part.on for part in parts.values())
        for on in copies:
            replica.until(lambda on=on: rack_of(on(planes.target)) == rack, "the edit")

    def rack_of(objects):
        return objects.one("Cluster", "cluster-0")["metadata"].get("labels", {}).get("rack")

    with Replica(file, tmp_path / "1") as first:
        first.until(lambda: len(first.logged("synced")) == 2, "both standbys")
        with Replica(file, tmp_path / "2") as second:
            second.until(lambda: held(second), "a job for the second replica")
            edits_arrive(second, "1")
            assert (held(first), held(second)) == ({"west"}, {"east"})
            assert second.logged("following changes", job="east")
            assert len(first.logged("giving the job up")) == 1
            second.process.kill()
        first.until(lambda: held(first) == jobs.keys(), "the job to come back")
        edits_arrive(first, "2")
        first.stop()
