"""What could not be read is not absent, and an unrelated kind that is broken stops nothing."""

import contextlib
import os
import signal
from dataclasses import replace

import orjson
import pytest

from pivot.apply import removal
from pivot.cluster.reading import listing
from pivot.sandbox.api import ApiError, address, wait_for
from pivot.sandbox.definitions import definition
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.seeding import seed
from tests.faults.trial import COMMIT, PAUSED, Trial
from tests.support.commands import pivot
from tests.support.dumps import assert_unchanged
from tests.support.history import History
from tests.support.planes import Pair, start_pair
from tests.support.promises import assert_promises
from tests.support.proxy import Answer, FaultProxy
from tests.support.standbys import Sites

NO_ROUTE = Answer(404, body=b"404 page not found\n")
NOT_YOU = Answer(403, 'it is forbidden: User "me" cannot list this resource', "Forbidden")
NOBODY = Answer(403, body=b"Forbidden")
BROKEN = Answer(500, "conversion webhook failed")
UNSEEN = ("kinds-not-seen", None)
AT_RISK = ("dependents-unseen", None)
WIDGETS = definition("example.test/v1", "Widget")
WIDGETS["spec"]["versions"] += [WIDGETS["spec"]["versions"][0] | {"name": "v2", "storage": False}]


@pytest.fixture(autouse=True)
def _no_second_thoughts(monkeypatch):
    monkeypatch.setattr(listing, "BRIEF_SECONDS", 0)


def failing(plural, answer):
    return lambda request: answer if plural in request.path.split("/") else None


def stale(group):
    def hook(request):
        if request.path == "/apis" and request.answered:
            root = orjson.loads(request.response)
            others = [each for each in root["items"] if each["metadata"]["name"] != group]
            down = {"version": "v1alpha1", "freshness": "Stale"}
            items = [*others, {"metadata": {"name": group}, "versions": [down]}]
            return Answer(200, body=orjson.dumps(root | {"items": items}))
        return NO_ROUTE if request.path.startswith(f"/apis/{group}/") else None

    return hook


HOSTS_HIDDEN = {
    "no route": failing("baremetalhosts", NO_ROUTE),
    "null items": failing("baremetalhosts", Answer(200, body=b'{"items": null}')),
    "broken": failing("baremetalhosts", BROKEN),
    "forbidden": failing("baremetalhosts", NOT_YOU),
    "stale group": stale("metal3.io"),
}


def dependent(plane, owner, api_version, kind, name="w"):
    metadata = owner["metadata"]
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    reference |= {key: metadata[key] for key in ("name", "uid")}
    place = {"namespace": metadata["namespace"], "name": name, "ownerReferences": [reference]}
    return plane.api.create({"apiVersion": api_version, "kind": kind, "metadata": place})


def assert_orphaned(plane, body):
    """With no owner left, the garbage collector will never take it."""
    assert not plane.api.get(*address(body))["metadata"].get("ownerReferences")


def remove(plane, body):
    plane.api.patch(*address(body), {"metadata": {"finalizers": None}})
    plane.api.delete(*address(body))


@pytest.mark.thorough
def test_hosts_that_cannot_be_listed_are_neither_pruned_nor_left_out(small, tmp_path):
    small.sync()
    before = small.on(small.target)
    with FaultProxy(small.source) as proxy:
        through = replace(small, source=proxy)
        for proxy.hook in HOSTS_HIDDEN.values():
            result = through.sync("--retry-for", "0s", code=3)
            assert "metal3.io" in result.err
            with pytest.raises(AssertionError, match="exit 3, not 0"):
                through.snapshot(tmp_path, "--retry-for", "0s")
        for proxy.hook in (HOSTS_HIDDEN["forbidden"], HOSTS_HIDDEN["stale group"]):
            assert through.sync("--allow", "cannot-read").json["written"]["pruned"] == 0
    assert small.on(small.target).keys() == before.keys()


@pytest.mark.thorough
def test_a_standby_whose_hosts_cannot_be_listed_is_left_alone(small):
    small.sync()
    before = small.on(small.target)
    with FaultProxy(small.target) as proxy:
        through = replace(small, target=proxy)
        for proxy.hook in HOSTS_HIDDEN.values():
            through.sync("--retry-for", "0s", code=3)
            flags = ["--retry-for", "0s", "--allow", "standby-incomplete"]
            assert "metal3.io" in through.lose_source(*flags, code=3).err
    assert_unchanged(before, small.on(small.target))


@pytest.mark.thorough
def test_fence_does_not_pass_over_hosts_that_it_cannot_list(small):
    small.sync()
    small.lose_source()
    with FaultProxy(small.source) as proxy:
        for proxy.hook in HOSTS_HIDDEN.values():
            pivot("fence", *replace(small, source=proxy).both, "--retry-for", "0s").expect(3)


@pytest.mark.thorough
@pytest.mark.parametrize("side", ["source", "target"])
def test_a_rollback_that_cannot_list_the_hosts_is_not_done(planes, namespace, side):
    trial = Trial(planes, namespace)
    trial.stop_at(PAUSED)
    with trial.tap() as tap:
        getattr(tap, side).hook = HOSTS_HIDDEN["forbidden"]
        assert "BareMetalHost" in trial.run("rollback", via=tap).expect(1).json["error"]
    trial.run("rollback").expect(0)
    trial.assert_rolled_back()


def test_a_rollback_needs_no_rights_to_kinds_that_were_never_copied(planes, namespace):
    trial = Trial(planes, namespace)
    trial.stop_at(PAUSED)
    with trial.tap() as tap:
        tap.target.hook = failing("machinepools", NOT_YOU)
        trial.run("rollback", via=tap).expect(0)
    assert any(request.status == 403 for request in tap.target.log)


def test_retiring_does_not_take_unreadable_hosts_for_deleted(planes, namespace):
    trial = Trial(planes, namespace)
    trial.stop_at(COMMIT)
    with trial.tap() as tap:
        tap.source.hook = HOSTS_HIDDEN["forbidden"]
        assert "BareMetalHost" in trial.run("move", via=tap).expect(1).json["error"]
    trial.run("move").expect(0)
    trial.assert_moved()


@pytest.mark.thorough
def test_a_move_orphans_what_its_user_may_not_list(planes, small):
    machine = small.on(small.source).one("Machine", "cluster-0-machine-0")
    account = dependent(small.source, machine, "v1", "ServiceAccount")
    hook = failing("serviceaccounts", NOT_YOU)
    with History(planes, small.namespace) as history, FaultProxy(small.source, hook) as proxy:
        result = pivot("move", *replace(small, source=proxy).both).expect(0)
    assert UNSEEN in result.findings("warning")
    assert_orphaned(small.source, account)
    assert not small.on(small.source)
    assert_promises(history.events, left=[("ServiceAccount", "w")])


@pytest.mark.thorough
def test_a_move_is_refused_where_the_garbage_collector_may_be_blind_too(small):
    with FaultProxy(small.source) as proxy:
        flags = replace(small, source=proxy).both
        for proxy.hook in (failing("serviceaccounts", NOBODY), stale("example.test")):
            assert pivot("move", *flags).expect(3).findings() == {AT_RISK}
        assert not proxy.writes
        proxy.hook = stale("metrics.k8s.io")
        pivot("plan", *flags).expect(0)
        proxy.hook = failing("serviceaccounts", BROKEN)
        pivot("move", *flags, "--allow", "dependents-unseen").expect(0)


def test_a_prune_orphans_what_its_user_may_not_list(small):
    small.sync()
    name = ("HardwareData", "spare-0")
    account = dependent(small.target, small.on(small.target).one(*name), "v1", "ServiceAccount")
    remove(small.source, small.on(small.source).one(*name))
    with FaultProxy(small.target, failing("serviceaccounts", NOT_YOU)) as proxy:
        assert replace(small, target=proxy).sync().json["written"]["pruned"] == 1
    assert_orphaned(small.target, account)


def test_a_prune_disowns_what_has_appeared_since_the_last_full_reading(small):
    small.sync()
    name = ("HardwareData", "spare-0")
    copy, accounts = small.on(small.target).one(*name), []
    remove(small.source, small.on(small.source).one(*name))

    def appear(request):
        if request.is_write and not accounts:
            accounts.append(None)
            accounts[0] = dependent(small.target, copy, "v1", "ServiceAccount")

    with FaultProxy(small.target, appear) as proxy:
        assert replace(small, target=proxy).sync().json["written"]["pruned"] == 1
    assert_orphaned(small.target, accounts[0])


def test_what_nothing_pauses_is_not_left_terminating_for_its_dependents(small):
    (pool,) = small.on(small.source).of_kind("IPPool")
    small.source.api.patch(*address(pool), {"spec": {"clusterName": None}})
    for side in ("source", "target"):
        with FaultProxy(getattr(small, side), failing("serviceaccounts", NOT_YOU)) as proxy:
            small.target.api.ensure_namespace(small.namespace)
            assert AT_RISK in pivot("plan", *replace(small, **{side: proxy}).both).findings()


def test_a_rollback_spares_dependents_that_it_cannot_list(planes, namespace):
    trial = Trial(planes, namespace)
    trial.stop_at(PAUSED)
    copy = trial.target.api.get(*trial.address(("Cluster", "cluster-0")))
    account = dependent(trial.target, copy, "v1", "ServiceAccount")
    with trial.tap() as tap:
        tap.target.hook = failing("serviceaccounts", BROKEN)
        assert trial.run("rollback", via=tap).expect(1).findings() == {AT_RISK}
        assert not trial.is_paused(trial.source, ("Cluster", "cluster-0"))
        tap.target.hook = failing("serviceaccounts", NOT_YOU)
        trial.run("rollback", via=tap).expect(0)
    assert_orphaned(trial.target, account)


@pytest.mark.thorough
def test_a_kind_that_never_answers_is_given_up_on(small):
    with FaultProxy(small.source) as proxy:
        proxy.hook = lambda request: proxy.block() if "serviceaccounts" in request.path else None
        result = replace(small, source=proxy).sync("--request-timeout", "2s")
    assert UNSEEN in result.findings("warning")
    assert len([each for each in proxy.log if "serviceaccounts" in each.path]) <= 3


@pytest.fixture(scope="module")
def private():
    kinds = {obj["kind"] for obj in metal3_fleet("any", 1, 1, 1, "consumer")}
    with start_pair(kinds=kinds) as pair:
        for plane in pair:
            plane.install([WIDGETS])
        yield Pair(*pair)


@pytest.fixture
def widgets(private, namespace):
    """A standby of a fleet whose Cluster owns a Widget, which owns a Secret."""
    sites, source = Sites(*private, namespace), private.source
    seed(source, metal3_fleet(namespace, 1, 1, 1, "consumer"))
    widget = dependent(source, sites.on(source).one("Cluster", "cluster-0"), *widget_in(sites)[:2])
    dependent(source, widget, "v1", "Secret", "of-widget")
    sites.sync()
    assert private.target.api.find(*widget_in(sites))
    return sites


def widget_in(sites):
    return "example.test/v1", "Widget", sites.namespace, "w"


@contextlib.contextmanager
def dead_webhook(plane, namespace):
    """Widgets are stored in an older version, and nothing listens where they are converted."""

    def lists():
        try:
            return plane.api.list("example.test/v2", "Widget", namespace, limit="500") is not None
        except ApiError:
            return False

    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": {"url": "https://127.0.0.1:1/"}}
    versions = [each | {"storage": not each["storage"]} for each in WIDGETS["spec"]["versions"]]
    dead = {"versions": versions, "conversion": {"strategy": "Webhook", "webhook": webhook}}
    plane.api.patch(*address(WIDGETS), {"spec": dead})
    try:
        wait_for(lambda: not lists(), "the conversion to fail")
        yield
    finally:
        conversion = {"strategy": "None", "webhook": None}
        plane.api.patch(*address(WIDGETS), {"spec": WIDGETS["spec"] | {"conversion": conversion}})
        wait_for(lists, "the conversion to work")


def test_a_restore_prunes_nothing_of_a_kind_that_its_snapshot_could_not_list(widgets, tmp_path):
    with FaultProxy(widgets.source, failing("widgets", NOBODY)) as proxy:
        store = replace(widgets, source=proxy).snapshot(tmp_path)
    assert pivot("restore", *widgets.alone, *store).expect(0).json["written"]["pruned"] == 0
    assert widgets.target.api.find(*widget_in(widgets))


def test_a_dead_conversion_webhook_on_the_source(widgets, tmp_path):
    source, target = widgets.source, widgets.target
    with FaultProxy(source, failing("widgets", NOBODY)) as proxy:
        assert replace(widgets, source=proxy).sync().json["written"]["pruned"] == 0
    remove(source, widgets.on(source).one("HardwareData", "spare-0"))
    with dead_webhook(source, widgets.namespace):
        result = widgets.sync()
        widgets.snapshot(tmp_path)
        assert pivot("move", *widgets.both).expect(3).findings() == {AT_RISK}
    assert UNSEEN in result.findings("warning")
    assert result.json["written"]["pruned"] == 1
    assert target.api.find(*widget_in(widgets))
    assert widgets.on(target).one("Secret", "of-widget")


@pytest.mark.thorough
def test_a_dead_conversion_webhook_on_the_standby(private, namespace, tmp_path):
    sites, (source, target) = Sites(*private, namespace), private
    seed(source, metal3_fleet(namespace, 1, 1, 1, "consumer"))
    sites.sync()
    name = ("HardwareData", "spare-0")
    widget = dependent(target, sites.on(target).one(*name), *widget_in(sites)[:2])
    source.api.create(widget | {"metadata": {"namespace": namespace, "name": "unrelated"}})
    remove(source, sites.on(source).one(*name))
    with dead_webhook(source, namespace), dead_webhook(target, namespace):
        result = sites.sync()
        assert ("dependents-unseen", "BareMetalHost/spare-0") in result.findings("warning")
        assert result.json["written"]["pruned"] == 0
        pivot("restore", *sites.alone, *sites.snapshot(tmp_path)).expect(0)
        sites.lose_source()
        pivot("fence", *sites.both).expect(0)
    assert target.api.get(*address(widget))["metadata"]["ownerReferences"]
    assert sites.on(target).one(*name)
    assert "cluster-0" in sites.running(target) - sites.running(source)


@pytest.mark.thorough
def test_a_move_waits_for_a_garbage_collector_that_is_down(widgets, monkeypatch):
    source = widgets.source
    monkeypatch.setattr(removal, "ORPHAN_PATIENCE", 0.2)
    secret = widgets.on(source).one("Secret", "cluster-0-ca")
    account = dependent(source, secret, "v1", "ServiceAccount")
    collector = source.pids["collector"]
    with FaultProxy(source, failing("serviceaccounts", NOT_YOU)) as proxy:
        flags = replace(widgets, source=proxy).both
        os.kill(collector, signal.SIGSTOP)
        try:
            for _ in range(2):
                assert "garbage collector" in pivot("move", *flags).expect(1).json["error"]
        finally:
            os.kill(collector, signal.SIGCONT)
        monkeypatch.undo()
        pivot("move", *flags).expect(0)
    assert_orphaned(source, account)
    assert not widgets.on(source)
