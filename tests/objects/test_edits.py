import copy
import traceback

import pytest

from pivot.errors import UsageError
from pivot.objects.edits import Edit, Target
from pivot.objects.selectors import parse_selector

HOST = {
    "apiVersion": "example.com/v1",
    "kind": "Host",
    "metadata": {"name": "web-1", "namespace": "edge", "labels": {"rack": "a"}},
    "spec": {"disks": ["a", "b"], "token": "hunter2"},
}
SECRET = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "data": {"a": "YQ=="}}


def edit(*patch, merge=None):
    return Edit(Target("*"), merge or patch, "p.yaml:3")


@pytest.mark.parametrize(
    ("target", "matches"),
    [
        (Target("host"), True),
        (Target("Hos"), False),
        (Target("Host", group=""), False),
        (Target("Host", "example.com", "ed*", "web-[0-9]"), True),
        (Target("Host", namespace=""), False),
        (Target("Host", name="web"), False),
        (Target("Host", selector=parse_selector("rack=a")), True),
        (Target("Host", selector=parse_selector("rack=b")), False),
    ],
)
def test_targets(target, matches):
    assert Edit(target, {"a": 1}, "").matches(HOST) is matches


def test_a_merge_patch_sets_removes_and_replaces_lists():
    patch = {"spec": {"disks": ["c"], "token": None, "bmc": {"port": 1, "gone": None}}}
    assert edit(merge=patch).apply(HOST)["spec"] == {"disks": ["c"], "bmc": {"port": 1}}


@pytest.mark.parametrize(
    "change",
    [
        edit(merge={"spec": {"new": []}}),
        edit(
            {"op": "test", "path": "/metadata/name", "value": "web-1"},
            {"op": "add", "path": "/spec/new", "value": []},
        ),
    ],
)
def test_the_result_shares_nothing(change):
    before = copy.deepcopy(HOST)
    spec = change.apply(HOST)["spec"]
    spec["new"].append(1)
    spec["disks"].clear()
    assert before == HOST
    assert change.apply(HOST)["spec"]["new"] == []


def test_string_data_is_folded():
    edited = edit(merge={"stringData": {"b": "b"}}).apply(SECRET)
    assert edited == SECRET | {"data": {"a": "YQ==", "b": "Yg=="}}


@pytest.mark.parametrize(
    "path",
    ["apiVersion", "kind", "metadata"]
    + [f"metadata/{name}" for name in ("name", "namespace", "uid", "resourceVersion")]
    + ["metadata/ownerReferences", "metadata/managedFields", "metadata/ownerReferences/0/uid"],
)
def test_protected_fields(path):
    merge = None
    for step in reversed(path.split("/")):
        merge = {step: merge}
    for patch in (
        merge,
        ({"op": "remove", "path": f"/{path}"},),
        ({"op": "copy", "from": "/spec", "path": f"/{path}"},),
        ({"op": "move", "from": f"/{path}", "path": "/spec/x"},),
        ({"op": "replace", "path": "", "value": {}},),
    ):
        with pytest.raises(UsageError, match="no edit may change"):
            Edit(Target("*"), patch, "")


def test_strategic_directives_are_refused():
    with pytest.raises(UsageError, match="strategic"):
        edit(merge={"spec": {"disks": [{"$patch": "delete"}]}})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (edit({"op": "test", "path": "/spec/token", "value": "hunter3"}), "failed"),
        (edit({"op": "add", "path": "/spec/no/x", "value": "hunter3"}), "does not have"),
        (edit({"op": "remove", "path": "/spec/disks/2"}), "does not have"),
        (edit({"op": "remove", "path": "/spec/disks/x"}), "does not have"),
        (edit({"op": "remove", "path": "/spec/token/0"}), "does not have"),
        (edit({"op": "copy", "from": "/spec/disks/-", "path": "/spec/x"}), "does not have"),
        (edit(merge={"metadata": {"labels": {"a": 1}}}), "Put it in quotes"),
        (
            edit(*({"op": "copy", "from": "/spec", "path": f"/spec/{n}"} for n in range(18))),
            "large",
        ),
    ],
)
def test_failures_name_the_origin_and_object_but_no_value(change, message):
    with pytest.raises(
        UsageError, match=f"p.yaml:3: cannot edit Host/edge/web-1: .*{message}"
    ) as e:
        change.apply(HOST)
    assert "hunter" not in "".join(traceback.format_exception(e.value)) + repr(change)


def test_secret_content_stays_in_data():
    assert edit({"op": "move", "from": "/data/a", "path": "/data/b"}).apply(SECRET)["data"]["b"]
    with pytest.raises(UsageError, match="out of its data"):
        edit({"op": "copy", "from": "/data", "path": "/metadata/annotations"}).apply(SECRET)


def test_the_digest_follows_meaning():
    edits = [
        Edit(Target("A"), {"a": 1}, ""),
        Edit(Target("A"), {"a": 2}, ""),
        Edit(Target("A", name="x"), {"a": 1}, ""),
        Edit(Target("A", namespace="x"), {"a": 1}, ""),
        Edit(Target("A", selector=parse_selector("x")), {"a": 1}, ""),
    ]
    assert len({each.digest for each in edits}) == len(edits)
    assert Edit(Target("A"), {"a": 1}, "elsewhere:9").digest == edits[0].digest
