"""What makes a saved plan stale, and how its file is read."""

import json
import os
from dataclasses import replace
from pathlib import Path

import pytest

from pivot.api.options import FleetOptions, HandoverOptions, SelectionOptions
from pivot.api.specs import MoveSpec
from pivot.errors import RefusedError, UsageError
from pivot.files.plans import read_plan, write_plan
from pivot.graph.mapping import KeyMapping
from pivot.move.saved_plans import following
from pivot.objects import paths
from pivot.objects.edits import Edit, Target
from pivot.objects.keys import key_of
from pivot.plan import saved
from pivot.sandbox.fleet import metal3_fleet
from tests.graph.memory import RULES, find, plan_of, stored, thing

# Written by `pivot plan --out` for metal3_fleet("fleet", 1, 0, 1). Never regenerate it.
VERSION_1 = Path(__file__).with_name("plan-v1.json")


def spec(allow=(), **selection):
    return MoveSpec(fleet=FleetOptions(selection=SelectionOptions(**selection), allow=allow))


def fleet():
    objects = metal3_fleet("fleet", 1, 1, 0)
    variables = [{"name": "password", "value": "hunter2"}]
    find(objects, "Cluster", "cluster-0")["spec"]["topology"] = {"variables": variables}
    return stored(objects)


def reviewed(plan):
    pins = {key: saved.pin(plan, key) for key in plan.fates.carried}
    return saved.Reviewed("plan.json", ("a", ""), ("b", ""), pins, frozenset())


def changed(objects, name, fields):
    key = key_of(find(objects.values(), *name.split("/")))
    obj = objects[key]
    for path, value in {"metadata.resourceVersion": "2", **fields}.items():
        obj = paths.put(obj, paths.parse(path), value)
    return objects | {key: obj}


def complaints(plan, objects, **options):
    return [finding.message for finding in plan.staleness(plan_of(objects, **options))]


@pytest.mark.parametrize(
    ("name", "fields", "complaint"),
    [
        ("Cluster/cluster-0", {"status.phase": "Unknown"}, None),
        ("BareMetalHost/cluster-0-host-0", {"status.errorMessage": "x"}, None),
        ("Machine/cluster-0-machine-0", {"metadata.finalizers": []}, None),
        ("Cluster/cluster-0", {"metadata.labels[cluster.x-k8s.io/cluster-name]": None}, None),
        ("Machine/cluster-0-machine-0", {"spec.version": "v2"}, "its spec changed"),
        ("Cluster/cluster-0", {"spec.paused": True}, "its spec changed"),
        ("Cluster/cluster-0", {"metadata.labels.env": "x"}, "its labels changed"),
        ("Cluster/cluster-0", {"metadata.finalizers": ["a/b"]}, "its finalizers changed"),
        ("Secret/cluster-0-ca", {"metadata.uid": "new"}, "deleted and created again"),
        ("Secret/cluster-0-ca", {"data[tls.key]": "eA=="}, "secret content"),
        (
            "Cluster/cluster-0",
            {
                "spec.topology.variables": [{"name": "password", "value": "x"}],
                "metadata.generation": 2,
            },
            "secret content",
        ),
    ],
)
def test_what_makes_a_plan_stale(name, fields, complaint):
    objects = fleet()
    found = complaints(reviewed(plan_of(objects)), changed(objects, name, fields))
    assert [complaint in each for each in found] == ([True] if complaint else [])


def test_objects_that_come_go_or_appear_on_the_target_make_it_stale():
    objects = fleet()
    plan, ca = reviewed(plan_of(objects)), key_of(find(objects.values(), "Secret", "cluster-0-ca"))
    more = objects | stored([thing("Secret", "cluster-0-etcd"), thing("Secret", "unrelated")])
    assert complaints(plan, more) == ["it would move, and is not in the plan"]
    assert complaints(plan, {k: v for k, v in objects.items() if k != ca}) == [
        "it is in the plan, but it is gone from the source"
    ]
    namesake = {ca: paths.put(objects[ca], ("metadata", "uid"), "theirs")}
    assert complaints(plan, objects, target=namesake) == [
        "the target now has an object of this name"
    ]


def test_a_running_move_is_not_stopped_by_its_own_pause_or_a_write_to_a_secrets_metadata():
    objects = fleet()
    plan = reviewed(plan_of(objects))
    assert complaints(plan, objects) == []
    paused = {
        k: p.applied(v, "run") if (p := RULES.kind(k).pause) else v for k, v in objects.items()
    }
    paused = changed(paused, "Cluster/cluster-0", {"metadata.generation": 2})
    assert complaints(plan, changed(paused, "Secret/cluster-0-ca", {})) == []
    assert complaints(plan, changed(paused, "Secret/cluster-0-ca", {"data[tls.key]": "eA=="}))


@pytest.mark.parametrize("field", ["spec", "status"])
def test_another_edit_makes_it_stale(field):
    def editing(value):
        return KeyMapping(edits=(Edit(Target("Machine"), {field: {"x": value}}, "patch:1"),))

    plan = reviewed(plan_of(fleet(), mapping=editing(1)))
    assert complaints(plan, fleet(), mapping=editing(1)) == []
    assert "or an edit did" in complaints(plan, fleet(), mapping=editing(2))[0]


def test_an_override_covers_only_what_was_reviewed():
    plan = reviewed(plan_of(fleet()))
    now = plan_of(
        changed(fleet(), "BareMetalHost/cluster-0-host-0", {"status.operationalStatus": "error"})
    )
    now = replace(now, findings=[replace(each, allowed=True) for each in now.findings])
    assert ["did not override host-error" in each.message for each in plan.staleness(now)] == [True]


def test_no_pin_depends_on_secret_content():
    objects = changed(fleet(), "Machine/cluster-0-machine-0", {"spec.apiToken": "hunter2"})
    text = json.dumps(list(objects.values())).replace("hunter2", "letmein")
    others = {key_of(obj): obj for obj in json.loads(text)}
    for obj in others.values():
        obj.get("data", {}).update(dict.fromkeys(obj.get("data", ()), "eA=="))
    assert reviewed(plan_of(others)).pins == reviewed(plan_of(objects)).pins


def test_a_version_1_plan_still_reads_and_still_matches_its_fleet(tmp_path):
    options, _, stored_plan = following(VERSION_1, spec(allow=("source-changed",)))
    assert (options.selection.namespaces, options.allow) == (("fleet",), ("source-changed",))
    now = reviewed(plan_of(metal3_fleet("fleet", 1, 0, 1))).pins
    assert {k: pin.parts for k, pin in stored_plan.pins.items()} == {
        k: pin.parts for k, pin in now.items()
    }
    write_plan(tmp_path / "again.json", read_plan(VERSION_1))
    assert (tmp_path / "again.json").read_bytes() == VERSION_1.read_bytes()


@pytest.mark.parametrize(
    ("options", "flag"),
    [
        (spec(namespaces=("other",)), "-n"),
        (spec(clusters=("cluster-0",)), "--cluster"),
        (spec(to_namespace="new"), "--to-namespace"),
        (spec(patch_files=("x.yaml",)), "--patch"),
        (spec(allow=("host-error",)), "--allow"),
        (MoveSpec(handover=HandoverOptions(stage=False)), "--no-stage"),
    ],
)
def test_a_flag_that_contradicts_the_plan_is_refused(options, flag):
    with pytest.raises(UsageError, match=f"not made with this {flag}"):
        following(VERSION_1, options)


@pytest.mark.parametrize("typed", [None, True, False])
@pytest.mark.parametrize("planned", [None, True, False])
def test_a_plan_leaves_detaching_to_its_move_unless_it_was_made_with_a_flag(
    tmp_path, planned, typed
):
    flags = {"detach_hosts": planned is True, "no_detach_hosts": planned is False}
    write_plan(file := tmp_path / "plan.json", read_plan(VERSION_1).model_copy(update=flags))
    move = MoveSpec(handover=HandoverOptions(detach_hosts=typed))
    if {planned, typed} == {True, False}:
        with pytest.raises(UsageError, match=r"not made with this --(no-)?detach-hosts"):
            following(file, move)
    else:
        assert following(file, move)[1].detach_hosts is (typed if planned is None else planned)


def test_a_patch_with_secret_content_is_pinned_by_its_size_and_time(tmp_path):
    patch, plan = tmp_path / "patch.yaml", tmp_path / "plan.json"
    patch.write_text("x")
    os.utime(patch, ns=(0, 10**9))
    patches = [{"path": "patch.yaml", "stamp": f"1 bytes at {10**9}"}]
    plan.write_text(json.dumps(json.loads(VERSION_1.read_text()) | {"patches": patches}))
    assert following(plan, spec())[0].selection.patch_files == (str(patch),)

    patch.write_text("y")

    with pytest.raises(RefusedError, match="written since"):
        following(plan, spec())
    assert following(plan, spec(), rolling_back=True)[0].selection.patch_files == ()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: "", "is empty"),
        (lambda text: text[:900], "cut short"),
        (lambda text: "[1]", "not a saved plan"),
        (lambda text: '{"version": 1, "steps": []}', "plan -o json"),
        (lambda text: text + text, "a second document"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "plan.json:3: .*format 2"),
        (lambda text: text.replace('"stage": true', '"stage": "no"'), r"plan.json:\d+: stage"),
        (lambda text: text.replace('"selection"', '"selecton"'), "Did you mean `selection`"),
    ],
)
def test_a_bad_file_gets_a_clear_error(tmp_path, spoil, message):
    (tmp_path / "plan.json").write_text(spoil(VERSION_1.read_text()))
    with pytest.raises(UsageError, match=message):
        read_plan(tmp_path / "plan.json")
