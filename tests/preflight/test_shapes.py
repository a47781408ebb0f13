"""Pruning, as the API server does it, and sampling."""

import pytest

from pivot.move.preflight.samples import sample
from pivot.move.preflight.schemas import schemas_of
from pivot.move.preflight.shapes import shape_of, unknown_fields
from pivot.move.preflight.validation import violations
from pivot.objects.compare import differences
from pivot.objects.keys import Key
from pivot.sandbox.definitions import definition, establish

TEXT, KEEP = {"type": "string"}, {"x-kubernetes-preserve-unknown-fields": True}


def fields(**properties):
    return {"type": "object", "properties": properties}


def test_unknown_fields_are_those_that_the_api_server_drops(planes, namespace):
    schema = fields(
        spec=fields(
            plain=fields(a=TEXT),
            items={"type": "array", "items": fields(a=TEXT)},
            map={"type": "object", "additionalProperties": fields(a=TEXT)},
            open=fields(closed=fields(a=TEXT)) | KEEP,
            anything=KEEP,
            embedded=fields(a=TEXT) | {"x-kubernetes-embedded-resource": True},
        )
    )
    pair = {"a": "1", "b": "2"}
    inner = {"apiVersion": "v1", "kind": "Inner", "metadata": {"name": "inner"}}
    spec = {"plain": pair, "items": [{"a": "1"}, pair], "map": {"key": pair}}
    spec |= {"open": {"closed": pair, "free": pair}, "anything": [pair], "embedded": inner | pair}
    crd = definition("preflight.pivot.test/v1", "Shaped", status=False)
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = schema
    establish(planes.target.api, [crd])
    obj = {"apiVersion": "preflight.pivot.test/v1", "kind": "Shaped", "spec": spec, "status": pair}

    metadata = {"namespace": "default", "name": namespace}
    stored = planes.target.api.create(obj | {"metadata": metadata}, dryRun="All")

    dropped = {
        ".".join(map(str, each.path)).replace(".1", "[]").replace("key", "*")
        for each in differences(obj, stored)
        if each.actual is None
    }
    assert len(dropped) == 6
    assert unknown_fields(shape_of(obj), schema) == dropped


def test_the_stored_version_prunes_too_unless_a_webhook_converts():
    versions = [
        {"name": name, "storage": name == "v1", "schema": {"openAPIV3Schema": {"title": name}}}
        for name in ("v1", "v2", "v3")
    ]
    assert schemas_of({"spec": {"versions": versions}}, "v2") == [{"title": "v1"}, {"title": "v2"}]
    converted = {"versions": versions, "conversion": {"strategy": "Webhook"}}
    assert schemas_of({"spec": converted}, "v2") == [{"title": "v2"}]


def test_a_sample_is_small_and_covers_every_kind_and_namespace():
    keys = [Key("", kind, ns, f"n{n}") for kind in "AB" for ns in "xyz" for n in range(50)]
    chosen = sample(keys, lambda key: {"name": key.name})
    assert len(chosen) == 2 * 2 + 2
    assert {key.kind for key in chosen} == {"A", "B"}
    assert {key.namespace for key in chosen} == {"x", "y", "z"}
    assert sample(reversed(keys), lambda key: {"name": key.name}) == chosen


@pytest.mark.parametrize("odd", ["", "Zone-25", "zone-25-", "zone-25" * 9, 25, None, ["a"], {}])
def test_a_sample_has_the_object_with_an_odd_value(odd):
    keys = [Key("", "A", "x", f"{n:02}") for n in range(50)]
    chosen = sample(keys, lambda key: {"zone": odd if key.name == "25" else f"zone-{key.name}"})
    assert keys[25] in chosen and len(chosen) <= 3


def test_validation_knows_defaults_and_nulls_and_quotes_no_value():
    schema = fields(a=TEXT | {"default": "x"}, b=TEXT | {"enum": ["x"]}, c=TEXT, d=TEXT)
    schema["required"] = ["a", "c"]
    assert violations({"b": "hunter2", "d": None}, schema, "status") == [
        "status.b breaks the rule `enum`",
        "status.c breaks the rule `required`",
    ]
