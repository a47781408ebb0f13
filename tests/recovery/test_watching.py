"""`sync --watch`: what a change costs, and what happens when a watch fails."""

import json
import os
import random
import secrets
import threading
import time
from collections import Counter

import pytest

from pivot.sandbox.api import address, wait_for
from pivot.sandbox.definitions import definition, establish
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.parts import build, owner
from pivot.sandbox.seeding import seed
from tests.support.history import History
from tests.support.promises import assert_promises
from tests.support.proxy import Answer
from tests.support.standbys import HOST_PAUSE, Sites, writes
from tests.support.watching import is_list, losing, watching

HOST, MACHINE, BMC = "cluster-0-host-0", "cluster-0-machine-0", "cluster-0-host-0-bmc"
NOTHING = {"created": 0, "updated": 0, "pruned": 0}


def wrote(report):
    return any(report["written"].values())


def label(value):
    return {"metadata": {"labels": {"rack": str(value)}}}


def edit(watcher, sites, kind, name, patch, plane=None, until=wrote, **options):
    before = len(watcher.rounds)
    sites.patch(plane or sites.source, kind, name, patch, **options)
    return watcher.next_round(until, after=before)


def fleet_lists(requests):
    return [each.path for each in requests if is_list(each) and "-state/" not in each.path]


def assert_in_step(sites):
    """A sync that reads everything afresh finds nothing to write, and the same of each unit."""

    def units():
        (record,) = sites.stored(sites.target)
        found = json.loads(record["data"]["standby.json"])
        return [(key, unit | {"synced_at": ""}) for key, unit in found["units"]], found["hazards"]

    before = units()
    assert sites.sync().json["written"] == NOTHING
    assert units() == before


def test_an_edit_costs_the_same_requests_whatever_the_fleet(planes, namespace):
    sites, costs = Sites(*planes, namespace), []
    seed(planes.source, metal3_fleet(namespace, 1, 1, 0))
    with watching(sites) as watcher:
        for number in range(2):
            watcher.await_quiet()
            with watcher.requests() as made:
                report = edit(watcher, sites, "BareMetalHost", HOST, label(number))
                watcher.await_quiet()
            assert report["written"] == NOTHING | {"updated": 1}
            assert fleet_lists(made) == []
            costs.append(Counter(each.method for each in made if "/leases" not in each.path))
            if not number:
                seed(planes.source, metal3_fleet(namespace, 1, 2, 2, prefix="more-"))
                count = len(sites.on(planes.source))
                watcher.next_round(lambda each, n=count: each["objects"] == n, after=0)
                watcher.await_quiet()

    assert costs[0] == costs[1] and costs[0].total() < 20
    assert_in_step(sites)


def test_an_idle_standby_lists_nothing_and_keeps_its_age(small):
    with watching(small, heartbeat=1, stream=3) as watcher:
        first = watcher.next_round()["units"][0]["syncedAt"]
        with watcher.requests() as made:
            began = time.monotonic()
            last = watcher.next_round(lambda _: time.monotonic() > began + 5)["units"][0]

    assert not any(map(is_list, made))
    assert {each.path.rpartition("/")[2][:13] for each in made} == {"pivot-standby"}
    assert last["complete"] and last["syncedAt"] > first


def test_edits_have_the_effect_of_a_whole_sync(small):
    unready = {"status": {"provisioning": {"state": "deprovisioning"}}}
    with watching(small) as watcher:
        version = {"credentialsVersion": None}
        secret = small.patch(small.source, "Secret", BMC, {"data": {"password": "bmV3"}})
        version["credentialsVersion"] = secret["metadata"]["resourceVersion"]
        status = {"status": {"goodCredentials": version}}
        edit(watcher, small, "BareMetalHost", HOST, status, subresource="status")
        watcher.await_quiet(0.5)
        edit(watcher, small, "Secret", BMC, label("by-hand"), small.target)
        copies = small.on(small.target)
        assert "rack" not in copies.one("Secret", BMC)["metadata"].get("labels", {})
        assert (
            copies.one("BareMetalHost", HOST)["status"]["goodCredentials"]["credentialsVersion"]
            == copies.one("Secret", BMC)["metadata"]["resourceVersion"]
        )

        report = edit(watcher, small, "BareMetalHost", HOST, unready, subresource="status")
        assert any("deprovisioning" in (each["unsettled"] or "") for each in report["units"])

        before = len(watcher.rounds)
        small.target.api.delete("v1", "Secret", small.namespace, "cluster-0-ca")
        watcher.next_round(lambda each: each["written"]["created"], after=before)

    assert_in_step(small)


def test_who_manages_a_cluster_is_never_taken_from_a_watch(planes, small):
    with watching(small) as watcher:
        watcher.await_quiet(0.5)
        watcher.target.on_events = losing()
        small.patch(small.target, "Cluster", "cluster-0", {"spec": {"paused": False}})

        with History(planes, small.namespace) as history:
            report = edit(watcher, small, "Machine", MACHINE, label(1), until=lambda _: True)

    assert report["outcome"] == "incomplete"
    assert not writes(history, "target")


def test_nothing_is_pruned_on_the_word_of_a_watch(planes, small):
    cluster = small.on(small.source).one("Cluster", "cluster-0")
    extra = build("v1", "Secret", small.namespace, "extra")
    extra["metadata"]["ownerReferences"] = [owner(cluster) | {"uid": cluster["metadata"]["uid"]}]
    small.source.api.create(extra)

    with watching(small) as watcher, History(planes, small.namespace) as history:
        watcher.await_quiet(0.5)
        watcher.source.on_events = losing("/metal3machines")
        small.patch(
            small.source, "Metal3Machine", MACHINE, {"spec": {"userData": {"name": "extra"}}}
        )
        report = edit(watcher, small, "Secret", "extra", {"metadata": {"ownerReferences": None}})

    assert report["written"] == NOTHING | {"updated": 2}
    assert "DELETED" not in {event.type for event in history.events}


@pytest.mark.thorough
def test_a_full_reading_counts_what_the_watches_missed(small):
    with watching(small, heartbeat=1, full=6) as watcher:
        assert watcher.next_round(lambda each: "missedChanges" in each)["missedChanges"] == 0
        watcher.source.on_events = losing("/machines")

        report = edit(watcher, small, "Machine", MACHINE, label(1))

    assert report["missedChanges"] == 1


@pytest.mark.thorough
def test_a_silent_watch_makes_the_standby_age_and_then_resumes(small):
    thaw = threading.Event()

    def stalled(request):
        if request.is_watch and request.path.endswith("/machines") and not thaw.is_set():
            thaw.wait(120)

    with watching(small, "--request-timeout", "3s", heartbeat=1, stream=3) as watcher:
        try:
            watcher.source.hook = stalled
            watcher.next_round(lambda each: each["units"][0]["ageSeconds"] > 8)
            before = len(watcher.rounds)
            small.patch(small.source, "Machine", MACHINE, label(1))
        finally:
            thaw.set()
        watcher.next_round(wrote, after=before)
        watcher.next_round(lambda each: each["units"][0]["ageSeconds"] < 5)


@pytest.mark.thorough
def test_without_the_right_to_watch_it_lists(small):
    def forbidden(request):
        return Answer(403, reason="Forbidden") if request.is_watch else None

    with watching(small, heartbeat=1, hook=forbidden) as watcher:
        assert edit(watcher, small, "Machine", MACHINE, label(1))["written"]["updated"] == 1


@pytest.mark.thorough
def test_a_kind_may_come_and_go(planes, small):
    version = f"{secrets.token_hex(4)}.example.org/v1"
    crd = definition(version, "Widget")
    widget = build(version, "Widget", small.namespace, "w")
    widget["metadata"]["labels"] = {"clusterctl.cluster.x-k8s.io/move": ""}
    machine = address(small.on(small.source).one("Machine", MACHINE))

    with watching(small):
        try:
            for plane in reversed(planes):
                establish(plane.api, [crd])
            small.source.api.create(widget)
            wait_for(lambda: small.target.api.find(*address(widget)), "the new kind's copy", 90)
        finally:
            for plane in planes:
                plane.api.delete(*address(crd))
        small.source.api.patch(*machine, label(1))
        wait_for(lambda: "rack" in small.target.api.get(*machine)["metadata"]["labels"], "it", 90)


class Mishaps:
    """Random changes to a watched fleet, and faults of its watches."""

    def __init__(self, sites, watcher, chance):
        self.sites, self.watcher, self.chance = sites, watcher, chance
        self.proxies = (watcher.source, watcher.target)
        self._expired, self._flowing = set(), threading.Event()
        self._flowing.set()
        for proxy in self.proxies:
            proxy.hook, proxy.on_events = self._answer, self._held_back

    def _answer(self, request):
        if request.is_watch and not request.answered and request.path in self._expired:
            self._expired.discard(request.path)
            return Answer(410, reason="Expired")
        return None

    def _held_back(self, _, piece):
        self._flowing.wait(60)
        return piece

    def _any(self, plane):
        return self.chance.choice(sorted(self.sites.on(plane).values(), key=address))

    def edit(self):
        body = self._any(self.sites.source)
        self.sites.source.api.patch(*address(body), label(self.chance.randrange(99)))

    def unsettle(self):
        state = self.chance.choice(["provisioned", "deprovisioning"])
        status = {"status": {"provisioning": {"state": state}}}
        self.sites.patch(self.sites.source, "BareMetalHost", HOST, status, subresource="status")

    def rotate(self):
        password = {"data": {"password": self.chance.choice(["YQ==", "Yg==", "Yw=="])}}
        self.sites.patch(self.sites.source, "Secret", BMC, password)

    def add_or_remove(self):
        name = f"note-{self.chance.randrange(2)}"
        note = build("v1", "ConfigMap", self.sites.namespace, name)
        note["metadata"]["labels"] = {"clusterctl.cluster.x-k8s.io/move": ""}
        api = self.sites.source.api
        api.delete(*address(note)) if api.find(*address(note)) else api.create(note)

    def meddle(self):
        self.sites.patch(self.sites.target, "Machine", MACHINE, label("meddled"))

    def cut(self):
        self.chance.choice(self.proxies).cut()

    def expire(self):
        proxy = self.chance.choice(self.proxies)
        paths = sorted({each.path for each in proxy.log if each.is_watch})
        self._expired |= set(self.chance.sample(paths, min(len(paths), 8)))
        proxy.cut()

    def stall(self):
        self._flowing.clear()

    def flow(self):
        self._flowing.set()


_STEPS = ["edit"] * 5 + ["unsettle", "rotate", "add_or_remove", "meddle", "cut", "expire"]
_SEQUENCES = 12 if os.environ.get("PIVOT_SEQUENCES") == "long" else 2


@pytest.mark.thorough
@pytest.mark.parametrize("number", range(_SEQUENCES))
def test_a_standby_catches_up_after_watches_are_cut_expired_and_stalled(planes, small, number):
    chance = random.Random(f"{os.environ.get('PIVOT_FAULT_SEED', '1')}.{number}")
    with History(planes, small.namespace) as history, watching(small) as watcher:
        mishaps = Mishaps(small, watcher, chance)
        try:
            for step in chance.choices([*_STEPS, "stall", "flow", "flow"], k=25):
                print(step)
                getattr(mishaps, step)()
                time.sleep(chance.choice([0, 0.05, 0.3]))
        finally:
            mishaps.flow()
        wait_for(lambda: not wrote(small.sync("--dry-run").json), "the standby", 90)
        watcher.await_quiet()

    # The notes are deleted by the test, not by pivot.
    assert_promises([each for each in history.events if "note-" not in each.key.name])
    hosts = small.on(small.target).of_kind("BareMetalHost")
    assert all(HOST_PAUSE in each["metadata"]["annotations"] for each in hosts)
    assert_in_step(small)
