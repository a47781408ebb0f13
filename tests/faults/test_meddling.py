"""Somebody changes the source or the target while a move runs."""

import base64

import pytest

from pivot.sandbox.fleet import SECRET_MARKER
from pivot.sandbox.parts import secret
from tests.faults.trial import (
    CLUSTER,
    HOST,
    HOST_SECRET,
    INFRA_CLUSTER,
    INFRA_MACHINE,
    MACHINE,
    MIRRORED,
    PAUSED,
    RELEASED,
    SPARE,
    SPARE_DATA,
    SPARE_SECRET,
    STAGING,
    VERIFIED,
)

NEWCOMER = ("Secret", "newcomer")
PASSWORD = base64.b64encode(f"{SECRET_MARKER}-rotated".encode()).decode()
HOST_PAUSE = "baremetalhost.metal3.io/paused"


def meddle(trial):
    """An edit, a rotated Secret and a new dependent."""
    trial.change(trial.source, SPARE, {"metadata": {"labels": {"rack": "8"}}})
    trial.change(trial.source, HOST_SECRET, {"data": {"password": PASSWORD}})
    parent = trial.before.one(*INFRA_CLUSTER)
    reference = {field: parent[field] for field in ("apiVersion", "kind")}
    reference |= {field: parent["metadata"][field] for field in ("name", "uid")}
    trial.source.api.create(secret(trial.namespace, NEWCOMER[1], {"key": "new"}, [reference]))


def assert_meddling_is_on(trial, side):
    objects = trial.objects(side)
    assert objects.one(*SPARE)["metadata"]["labels"]["rack"] == "8"
    assert objects.one(*HOST_SECRET)["data"]["password"] == PASSWORD
    assert objects.one(*NEWCOMER)["metadata"]["ownerReferences"][0]["name"] == INFRA_CLUSTER[1]


def unpause(trial, name):
    without_pause = {"metadata": {"annotations": {HOST_PAUSE: None}}}
    trial.change(
        trial.source, name, {"spec": {"paused": False}} if name == CLUSTER else without_pause
    )


def named(check, *names):
    return {(check, "/".join(name)) for name in names}


def test_promise_4_changes_during_staging_are_carried(trial):
    expected = []
    with trial.tap() as tap:
        tap.after(STAGING, lambda: meddle(trial) or expected.append(trial.objects("source")))
        trial.run("move", via=tap).expect(0)

    assert_meddling_is_on(trial, "target")
    trial.assert_moved(*expected)


def test_a_warning_that_first_appears_during_staging_is_shown_once(trial):
    change = {"spec": {"preprovisioningNetworkDataName": "absent"}}
    with trial.tap() as tap:
        tap.after(STAGING, lambda: trial.change(trial.source, HOST, change))
        result = trial.run("move", via=tap).expect(0)

    assert result.err.count(f"names Secret/{trial.namespace}/absent") == 1


def test_promises_1_and_4_changes_and_an_unpause_during_the_freeze_are_caught(either_way):
    trial = either_way

    def wake():
        meddle(trial)
        unpause(trial, HOST)
        unpause(trial, CLUSTER)
        trial.observe_cluster(trial.source)

    with trial.tap() as tap:
        tap.after(PAUSED, wake)
        trial.run("move", via=tap).expect(0)

    assert_meddling_is_on(trial, "target")
    assert not trial.names("source")
    trial.assert_promises()


@pytest.mark.thorough
def test_promise_1_a_source_that_does_not_stay_paused_is_never_committed(trial):
    def gitops(request):
        if request.answered and request.write and request.write.matches(PAUSED):
            unpause(trial, CLUSTER)

    with trial.tap() as tap:
        tap.rules.append(gitops)
        result = trial.run("move", via=tap).expect(1)

    assert result.findings() == named("source-unpaused", CLUSTER)
    assert result.json["state"] == "rolled-back"
    assert not trial.names("target") and not trial.is_paused(trial.source, HOST)
    trial.assert_promises()


@pytest.mark.thorough
def test_promise_4_changes_after_the_verification_stay_until_they_are_allowed(either_way):
    trial = either_way
    with trial.tap() as tap:
        tap.after(VERIFIED, lambda: meddle(trial))
        result = trial.run("move", via=tap).expect(1)

    assert result.findings() == named("source-changed", SPARE, HOST_SECRET, NEWCOMER)
    owners = {HOST, INFRA_MACHINE, MACHINE, INFRA_CLUSTER, CLUSTER}
    assert trial.names("source") == {SPARE, HOST_SECRET, NEWCOMER, *owners}
    assert_meddling_is_on(trial, "source")
    assert all(trial.is_paused(trial.source, name) for name in (CLUSTER, HOST, SPARE))
    # The target was unpaused with what was verified, which is not what the source has now.
    late = [
        ("unpaused without what it needs", "Secret"),
        ("unpaused without what it needs", "Cluster"),
    ]
    trial.assert_promises(but=late)

    one = trial.run("move", "--allow", f"source-changed={'/'.join(SPARE)}").expect(1)
    assert one.findings() == named("source-changed", HOST_SECRET, NEWCOMER)
    trial.run("move", "--allow", "source-changed").expect(0)

    # What was never copied is not deleted even then, nor left to the garbage collector.
    assert trial.names("source") == {NEWCOMER}
    assert "ownerReferences" not in trial.objects("source").one(*NEWCOMER)["metadata"]


@pytest.mark.thorough
def test_promises_3_and_4_hold_for_a_change_just_ahead_of_its_delete(trial):
    stripping = {"phase": "released", "side": "source", "method": "PATCH"}
    deleting = stripping | {"method": "DELETE"}
    label = {"metadata": {"labels": {"rack": "8"}}}
    with trial.tap() as tap:
        tap.before(
            deleting | {"resource": "metal3clusters"},
            lambda: trial.change(trial.source, INFRA_CLUSTER, label),
        )
        tap.before(stripping | {"resource": "serviceaccounts"}, lambda: unpause(trial, SPARE))
        result = trial.run("move", "--concurrency", 1, via=tap).expect(1)

    assert result.findings() == named("source-changed", INFRA_CLUSTER) | named(
        "source-unpaused", SPARE
    )
    assert trial.names("source") == {INFRA_CLUSTER, CLUSTER, SPARE, SPARE_DATA, SPARE_SECRET}
    assert trial.objects("source").one(*INFRA_CLUSTER)["metadata"]["finalizers"]
    assert trial.is_paused(trial.source, SPARE)
    trial.assert_promises(but=[("active on both sides", "BareMetalHost")])


@pytest.mark.thorough
def test_promise_3_a_cluster_unpaused_after_the_commit_is_paused_again_and_kept(trial):
    with trial.tap() as tap:
        tap.after(RELEASED, lambda: unpause(trial, CLUSTER))
        result = trial.run("move", via=tap).expect(1)

    assert result.findings() == named("source-unpaused", CLUSTER)
    assert trial.names("source") >= {CLUSTER, MACHINE, INFRA_MACHINE, HOST, HOST_SECRET}
    assert trial.is_paused(trial.source, CLUSTER)
    trial.run("move").expect(0)
    woken = (CLUSTER, INFRA_CLUSTER, MACHINE, INFRA_MACHINE)
    trial.assert_moved(but=[("active on both sides", kind) for kind, _ in woken])


@pytest.mark.thorough
def test_promise_1_a_resumed_commit_waits_for_a_source_that_was_unpaused_meanwhile(trial):
    trial.stop_at(MIRRORED)
    unpause(trial, CLUSTER)
    trial.change(trial.source, MACHINE, {"metadata": {"labels": {"since": "then"}}})

    result = trial.run("move").expect(1)

    assert result.findings() == named("source-unpaused", CLUSTER) | named("source-changed", MACHINE)
    assert all(trial.is_paused(plane, CLUSTER) for plane in trial.planes)
    trial.run("move", "--allow", "source-changed").expect(0)
    trial.assert_moved(but=[("deleted with an unequal copy", "Machine")])


@pytest.mark.thorough
def test_promise_4_a_copy_deleted_before_the_commit_is_made_again(trial):
    with trial.tap() as tap:
        tap.after(PAUSED, lambda: trial.remove(trial.target, HOST_SECRET))
        trial.run("move", via=tap).expect(0)
    trial.assert_moved()


@pytest.mark.thorough
def test_promise_4_a_copy_deleted_after_the_commit_keeps_its_original(trial):
    with trial.tap() as tap:
        tap.after(RELEASED, lambda: trial.remove(trial.target, SPARE_SECRET))
        result = trial.run("move", via=tap).expect(1)

    assert result.findings() == named("copy-lost", SPARE_SECRET)
    assert trial.names("source") == {SPARE_SECRET, SPARE}
    ours = [("deleted without its pause", "Secret"), ("unpaused without what it needs", SPARE[0])]
    trial.assert_promises(but=ours)
    trial.run("move", "--allow", "copy-lost").expect(0)
    assert not trial.names("source")


@pytest.mark.thorough
def test_promise_2_a_resumed_commit_unpauses_nothing_while_a_copy_is_missing(trial):
    trial.stop_at(MIRRORED)
    trial.remove(trial.target, HOST_SECRET)

    assert trial.run("move").expect(1).findings() == named("copy-lost", HOST_SECRET)

    assert trial.is_paused(trial.target, HOST) and trial.is_paused(trial.target, CLUSTER)
    assert len(trial.objects("source")) == len(trial.before)
    trial.assert_promises()


@pytest.mark.thorough
def test_promise_1_a_host_that_is_created_again_on_the_source_is_paused(trial):
    host = trial.before.one(*SPARE)
    again = {field: host[field] for field in ("apiVersion", "kind", "spec")}
    again["metadata"] = {"name": SPARE[1], "namespace": trial.namespace}
    gone = {"phase": "released", "method": "DELETE", "resource": "baremetalhosts", "name": SPARE[1]}
    with trial.tap() as tap:
        tap.after(gone, lambda: trial.source.api.create(again) and None)
        result = trial.run("move", via=tap).expect(1)

    assert result.findings() == named("source-changed", SPARE)
    assert trial.is_paused(trial.source, SPARE)
