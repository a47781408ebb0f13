"""Dry runs against real admission webhooks."""

import pytest

from pivot.sandbox.api import address
from pivot.sandbox.fleet import SECRET_MARKER, metal3_fleet
from pivot.sandbox.seeding import seed
from tests.preflight.helpers import HOST, ids, only, planned, refused
from tests.support.commands import between, pivot
from tests.support.dumps import assert_empty, dump
from tests.support.proxy import Answer, FaultProxy
from tests.support.webhooks import Webhook

PAUSED = "baremetalhost.metal3.io/paused"
FOR_MOVE = "clusterctl.cluster.x-k8s.io/delete-for-move"


@pytest.mark.thorough
def test_denials_on_both_sides_are_refused_and_masked(planes, namespace, spare):
    def on_source(call):
        if call.kind == "BareMetalHost" and call.operation == "UPDATE":
            return "firmware is no longer supported"
        if call.kind == "HardwareData" and call.operation == "UPDATE":
            return None if call.object["metadata"].get("finalizers") else "keep it guarded"
        if call.kind == "Secret" and call.operation == "DELETE":
            return f"never {call.old['data']}"
        return None

    def on_target(call):
        if call.kind == "BareMetalHost":
            del call.object["metadata"]["annotations"][PAUSED]
        elif call.kind == "HardwareData":
            call.object["spec"]["hardware"]["hostname"] = "renamed"
        elif call.kind == "Secret":
            return f"too weak: {call.object['data']}"
        return None

    with (
        Webhook(planes.source, namespace, on_source) as source,
        Webhook(planes.target, namespace, on_target, mutating=True) as target,
    ):
        result = refused(planes, namespace)

    assert result.findings() == {
        ("pause-denied", "BareMetalHost/spare-0"),
        ("delete-denied", "HardwareData/spare-0"),
        ("delete-denied", "Secret/spare-0-bmc"),
        ("create-mutated", "BareMetalHost/spare-0"),
        ("create-mutated", "HardwareData/spare-0"),
        ("create-denied", "Secret/spare-0-bmc"),
    }
    assert "too weak" in only(result, "create-denied")["details"][0]
    assert "the target would unpause its copy" in result.out
    assert all(call.dry_run for call in source.calls + target.calls)


def test_what_depends_on_an_earlier_step_only_warns(planes, namespace, spare):
    def on_source(call):
        marked = call.old and FOR_MOVE in call.old["metadata"].get("annotations", {})
        if call.operation == "DELETE" and call.kind == "BareMetalHost" and not marked:
            return "set the delete-for-move annotation first"
        return None

    def on_target(call):
        if call.operation == "CREATE" and call.kind == "HardwareData":
            if not planes.target.api.find(*HOST, namespace, "spare-0"):
                return 'BareMetalHost "spare-0" not found'
            call.object["metadata"].setdefault("labels", {})["adding"] = "is-fine"
        return None

    with (
        Webhook(planes.source, namespace, on_source),
        Webhook(planes.target, namespace, on_target, mutating=True),
    ):
        result = pivot("move", *between(*planes, namespace), "-o", "json").expect(0)

    assert result.findings("warning") >= {
        ("delete-unconfirmed", "BareMetalHost/spare-0"),
        ("create-unconfirmed", "HardwareData/spare-0"),
    }
    assert_empty(dump(planes.source, namespace))


@pytest.mark.thorough
def test_a_dead_webhook_is_one_finding_and_can_be_waited_for(planes, namespace, spare):
    with Webhook(planes.target, namespace) as webhook:
        webhook.down()
        result = refused(planes, namespace)
        assert result.findings() == {("webhook-down", None)}
        assert webhook.name in only(result, "webhook-down")["message"]

        def recover_for_second_round(request):
            if request.path.endswith("accessreviews") and request.attempt == 2:
                webhook.up()

        with FaultProxy(planes.target, recover_for_second_round) as target:
            flags = between(planes.source, target, namespace)
            assert pivot("plan", *flags, "--wait", "2m", "-o", "json").expect(0).findings() == set()


def test_an_outage_of_the_api_server_is_no_finding(planes, namespace, spare):
    first = []

    def unavailable_for_a_while(request):
        if request.method == "POST" and request.path.endswith("secrets") and not request.answered:
            first.append(request.time)
            return Answer(503) if request.time < first[0] + 2 else None
        return None

    with FaultProxy(planes.target, unavailable_for_a_while) as target:
        assert planned((planes.source, target), namespace).findings() == set()


def test_a_missing_namespace_has_a_stand_in(planes, namespace, tmp_path):
    seed(planes.source, metal3_fleet(namespace, clusters=0, spares=1))
    patch = tmp_path / "edits.yaml"
    patch.write_text("edits: [{target: {kind: Secret}, mergePatch: {type: kubernetes.io/tls}}]")

    def policy_of_default(request):
        if request.method == "POST" and request.path.endswith("/default/baremetalhosts"):
            return Answer(403, 'admission webhook "policy" denied the request: not in default')
        return None

    with FaultProxy(planes.target, policy_of_default) as target:
        result = planned((planes.source, target), namespace, "--patch", patch)

    assert result.findings() == {("create-denied", "Secret/spare-0-bmc")}
    assert "create-unconfirmed" in ids(result)


def test_a_moves_dry_runs_do_not_grow_with_the_fleet(planes, namespace):
    objects = metal3_fleet(namespace, clusters=0, spares=6)
    objects[-3]["spec"]["description"] = "the only one with this field"
    seed(planes.source, objects)
    planes.target.api.ensure_namespace(namespace)

    with Webhook(planes.target, namespace) as webhook:
        pivot("move", *between(*planes, namespace)).expect(0)

    assert sorted((call.kind, call.name) for call in webhook.calls if call.dry_run) == [
        ("BareMetalHost", "spare-0"),
        ("BareMetalHost", "spare-5"),
        ("HardwareData", "spare-0"),
        # Once more with its owner, for the rights that this takes.
        ("HardwareData", "spare-0"),
        ("Secret", "spare-0-bmc"),
    ]


def test_a_denied_patch_does_not_quote_the_stored_object(planes, namespace, spare):
    status = {"status": {"errorMessage": f"{SECRET_MARKER}in-a-bmc-error"}}
    planes.source.api.patch(*address(spare[0]), status, subresource="status")

    def quote(call):
        return call.old["status"]["errorMessage"] if call.kind == "BareMetalHost" else None

    with Webhook(planes.source, namespace, quote):
        result = planned(planes, namespace)

    assert only(result, "pause-denied")["details"][0].endswith("***")
