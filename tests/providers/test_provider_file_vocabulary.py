"""A provider file can say what the built-in tables say, and add to the short ones."""

import pytest
import yaml

from pivot.errors import UsageError
from pivot.files.providers import load_providers
from pivot.objects.keys import key_of
from pivot.providers import load_rules
from tests.graph.memory import found, named, plan_of, thing
from tests.providers import fleets

GROUP = "widgets.example.com"


@pytest.fixture
def described(tmp_path):
    def rules(*kinds):
        path = tmp_path / "widgets.yaml"
        entries = [{"group": GROUP, "kind": "Widget"} | each for each in kinds]
        path.write_text(yaml.safe_dump({"name": "widgets", "kinds": entries}))
        return load_rules(load_providers([path]))

    return rules


def planned(rules, spec, *others, **selection):
    workload = fleets.plain("fleet")
    widget = thing("Widget", "w", workload.cluster, spec=spec)
    return plan_of([*workload.objects, widget, *others], rules=rules, **selection)


@pytest.mark.parametrize(("kind", "fate"), [("", "move"), ("Key", "move"), ("Vault", "stay")])
def test_a_reference_counts_only_when_its_test_passes(described, kind, fate):
    when = {"field": "type", "oneOf": ["Key"], "unset": True}
    reference = {"path": "spec.login", "kind": "Secret", "when": when}
    rules = described({"controller": "none", "references": [reference]})
    plan = planned(rules, {"login": {"name": "x", "type": kind}}, thing("Secret", "x"))
    assert named(plan.fates)["Secret/x"] == fate


def test_a_reference_may_have_a_fixed_namespace(described):
    reference = {"path": "spec.login", "kind": "Secret", "namespace": "system"}
    rules = described({"controller": "none", "references": [reference]})
    here, there = thing("Secret", "x"), thing("Secret", "x", namespace="system")
    fates = planned(rules, {"login": "x"}, here, there).fates.of
    assert (fates[key_of(here)], fates[key_of(there)]) == ("stay", "copy")


def test_a_selector_takes_what_is_cluster_wide_off_the_source(described):
    selects = [{"path": "spec.racks", "group": GROUP, "kind": "Rack"}]
    rack = {"kind": "Rack", "controller": "unstoppable", "clusterWide": True}
    rules = described({"controller": "none", "selects": selects}, rack)
    racks = [thing("Rack", row, namespace="", labels={"row": row}) for row in "ab"]
    plan = planned(rules, {"racks": {"matchLabels": {"row": "a"}}}, *racks)
    assert [named(plan.fates)[f"Rack/{row}"] for row in "ab"] == ["move", "stay"]
    assert not plan.findings


def test_a_file_can_refuse_a_kind_or_wait_for_a_field_to_clear(described):
    ready = [{"field": "spec.task", "unset": True}]
    rules = described({"controller": "none", "refuse": "Its disk is local.", "ready": ready})
    plan = planned(rules, {"task": "t"})
    assert {(f.check.id, f.message) for f in plan.findings} == {
        ("no-safe-move", "Its disk is local."),
        ("not-ready", "Its spec.task is still set."),
    }


def test_an_unstoppable_kind_may_be_a_host_with_a_pause_and_controllers_to_stop(described):
    more = {"host": True, "last": True, "deleteActs": False, "stop": ["system/manager"]}
    rules = described({"controller": "unstoppable", "pause": {"annotation": "a.b/off"}, **more})
    spare = thing("Widget", "spare")
    rule = rules.of(spare)
    assert named(planned(rules, {}, spare).fates)["Widget/spare"] == "move"
    assert rule.controllers(spare).deployments == ("system/manager",)
    assert (rules.control(spare), rules.delete_acts(spare), rule.last) == (
        "unstoppable",
        False,
        True,
    )
    assert rule.pause.path[-1] == "a.b/off"


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"controller": "none", "host": True}, "needs `controller: unstoppable`"),
        ({"controller": "unstoppable", "stop": ["manager"]}, "must be NAMESPACE/NAME"),
        ({"controller": "none", "shared": True, "clusterWide": True}, "cannot be shared"),
        (
            {"controller": "none", "ready": [{"condition": "A", "unset": True}]},
            "either a condition",
        ),
    ],
)
def test_what_contradicts_itself_is_refused(described, entry, words):
    with pytest.raises(UsageError, match=words):
        described(entry)


@pytest.mark.parametrize(
    ("builder", "kind"),
    [
        (fleets.helm, "HelmChartProxy"),
        (fleets.hetzner, "HetznerBareMetalHost"),
        (fleets.openstack, "Image"),
        (fleets.kamaji, "KamajiControlPlane"),
    ],
)
def test_a_description_that_is_older_than_a_table_opens_and_takes_nothing_away(
    described, builder, kind
):
    fleet = builder("fleet")
    group = key_of(fleet.one(kind)).group
    rules = described({"group": group, "kind": kind, "controller": "follows-cluster"})
    with_file, without = plan_of(fleet.everything, rules=rules), plan_of(fleet.everything)
    assert with_file.fates.of == without.fates.of
    assert with_file.fates.graph.controls == without.fates.graph.controls
    assert found(with_file) == found(without)
