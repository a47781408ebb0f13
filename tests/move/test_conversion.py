"""A target that stores a kind in a newer version, and converts it with a webhook."""

import contextlib
import copy
import secrets

import pytest

from pivot.objects.compare import Difference
from pivot.plan.conversion import means_the_same
from pivot.providers import load_rules
from pivot.sandbox.api import address
from pivot.sandbox.definitions import definition, establish
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.parts import build, owner
from pivot.sandbox.seeding import seed
from tests.preflight.helpers import only, refused
from tests.support.commands import between, pivot
from tests.support.webhooks import Converter


def convert(obj, _):
    spec = {name: value for name, value in obj["spec"].items() if value and name != "retired"}
    obj["spec"] = spec | {"timeout": "5m0s"}
    obj.get("status", {}).pop("phase", None)
    whole = str([obj["spec"], obj.get("status")])
    obj["metadata"].setdefault("annotations", {})["cluster.x-k8s.io/conversion-data"] = whole


@pytest.fixture
def seeded(planes, namespace):
    group = f"{secrets.token_hex(3)}.pivot.test"
    older, newer = (definition(f"{group}/{version}", "Rack") for version in ("v1", "v2"))

    def seeded(**spec):
        fleet = metal3_fleet(namespace, 1, 1, 0)
        (cluster,) = (each for each in fleet if each["kind"] == "Cluster")
        rack = build(f"{group}/v1", "Rack", namespace, "rack", [owner(cluster)])
        rack |= {"spec": spec | {"timeout": "5m"}, "status": {"phase": "Up", "ready": True}}
        seed(planes.source, [*fleet, rack])
        return address(rack)

    with contextlib.closing(Converter(planes.target, convert)) as converter:
        both = [*newer["spec"]["versions"], copy.deepcopy(older["spec"]["versions"][0])]
        both[1]["storage"] = False
        newer["spec"] |= {"versions": both, "conversion": converter.conversion}
        establish(planes.source.api, [older])
        establish(planes.target.api, [newer])
        yield seeded
        # The planes are shared, and a kind whose webhook is gone cannot be listed.
        plain = {"spec": {"conversion": {"strategy": "None", "webhook": None}}}
        planes.target.api.patch(*address(newer), plain)


def test_a_conversion_that_keeps_the_meaning_passes(planes, namespace, seeded):
    rack = seeded(zone="a", spare="", shared=False)

    pivot("move", *between(*planes, namespace)).expect(0)

    assert planes.target.api.get(*rack)["spec"] == {"zone": "a", "timeout": "5m0s"}
    assert not planes.source.api.find(*rack)


def test_a_conversion_that_drops_a_value_is_refused_until_it_is_allowed(planes, namespace, seeded):
    rack = seeded(retired=7)
    result = refused(planes, namespace)
    assert result.findings() == {("changed-by-conversion", "Rack/rack")}
    (detail,) = only(result, "changed-by-conversion")["details"]
    assert detail.startswith("spec.retired")

    pivot("move", *between(*planes, namespace), "--allow", "changed-by-conversion").expect(0)

    assert planes.target.api.get(*rack)["status"] == {"ready": True}


@pytest.mark.parametrize(
    ("field", "wanted", "actual", "passes"),
    [
        ("revisionHistoryLimit", 1, None, True),
        ("revisionHistoryLimit", 1, 2, False),
        ("replicas", 3, None, False),
        ("timeout", "90m", "1h30m0s", True),
        ("timeout", "90m", "1h0m0s", False),
        ("apiVersion", "a.io/v1", "a.io/v2", True),
        ("apiVersion", "a.io/v1", "b.io/v1", False),
    ],
)
def test_what_passes_unasked(field, wanted, actual, passes):
    rule = load_rules().kind(("cluster.x-k8s.io", "MachineDeployment"))
    difference = Difference(("spec", field), wanted, actual)
    assert means_the_same(difference, rule) == passes
