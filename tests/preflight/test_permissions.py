"""Users with few rights, as ServiceAccounts."""

import re
from types import SimpleNamespace

import pytest

from pivot.sandbox.api import address, wait_for
from tests.preflight.helpers import ids
from tests.support.commands import between, pivot
from tests.support.dumps import assert_arrived, assert_empty, dump

RBAC = "rbac.authorization.k8s.io"
LINE = re.compile(r"(?P<verbs>.*) (?P<plural>\w+)\.?(?P<group>[^/ ]*)(?P<part>/\w+)? in \S+")


class User:
    """Has no rights but those granted to it in one namespace."""

    def __init__(self, plane, namespace):
        self._api, self._namespace, self._roles = plane.api, namespace, 0
        token = plane.service_account_token(namespace, "mover")
        self.kubeconfig = plane.kubeconfig_for(token=token)

    def grant(self, lines):
        self._roles += 1
        rules = [
            {
                "apiGroups": [line["group"]],
                "resources": [line["plural"] + (line["part"] or "")],
                "verbs": line["verbs"].split(", "),
            }
            for line in map(LINE.fullmatch, lines)
        ]
        name = f"mover-{self._roles}"
        base = {
            "apiVersion": f"{RBAC}/v1",
            "metadata": {"namespace": self._namespace, "name": name},
        }
        self._api.create(base | {"kind": "Role", "rules": rules})
        binding = {"roleRef": {"apiGroup": RBAC, "kind": "Role", "name": name}}
        binding["subjects"] = [{"kind": "ServiceAccount", "name": "mover"}]
        self._api.create(base | {"kind": "RoleBinding"} | binding)
        wait_for(lambda: self._may(rules[0]), "the Role to take effect")

    def _may(self, rule):
        plural, _, part = rule["resources"][0].partition("/")
        asked = {"namespace": self._namespace, "group": rule["apiGroups"][0]}
        asked |= {"resource": plural, "subresource": part, "verb": rule["verbs"][0]}
        user = f"system:serviceaccount:{self._namespace}:mover"
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        review = {"spec": {"user": user, "resourceAttributes": asked}}
        return self._api.request("POST", path, review)["status"]["allowed"]


def lists(result):
    found = [each for each in result.json["findings"] if each["id"] == "permission-missing"]
    assert "403" not in result.err
    return {re.search("source|target", each["message"])[0]: each["details"] for each in found}


@pytest.mark.thorough
def test_what_is_listed_is_enough_for_a_move_in_one_namespace(planes, namespace, spare):
    before = dump(planes.source, namespace)
    users = SimpleNamespace(
        **{side: User(plane, namespace) for side, plane in planes._asdict().items()}
    )
    flags = [*between(users.source, users.target, namespace), "--state-namespace", namespace]
    journal = [
        f"get, list, create, update, delete configmaps in {namespace}",
        f"get, create, update, delete leases.coordination.k8s.io in {namespace}",
    ]

    # Nothing can be read, the journal included.
    blind = lists(pivot("move", *flags, "-o", "json").expect(3))
    assert blind["target"] == journal
    assert {*journal, f"get, list baremetalhosts.metal3.io in {namespace}"} < {*blind["source"]}
    for side, lines in blind.items():
        getattr(users, side).grant(lines)

    result = pivot("move", *flags, "-o", "json").expect(3)
    assert result.findings() == {("permission-missing", None)}
    everything = "get, list, create, update, patch, delete"
    assert lists(result) == {
        "source": [
            f"patch, delete {resource} in {namespace}"
            for resource in ("secrets", "baremetalhosts.metal3.io", "hardwaredata.metal3.io")
        ],
        "target": [
            f"{everything} secrets in {namespace}",
            f"{everything} baremetalhosts.metal3.io in {namespace}",
            f"update baremetalhosts.metal3.io/status in {namespace}",
            f"{everything} hardwaredata.metal3.io in {namespace}",
        ],
    }
    for side, lines in lists(result).items():
        getattr(users, side).grant(lines)

    moved = pivot("move", *flags, "-o", "json").expect(0)
    assert "not-checked" in ids(moved)

    def fleet(plane):
        return {k: obj for k, obj in dump(plane, namespace).items() if obj["kind"] != "ConfigMap"}

    assert_arrived(before, fleet(planes.target))
    assert_empty(fleet(planes.source))


def test_a_namespace_that_must_be_created_is_on_the_list(planes, namespace, spare):
    user = User(planes.target, namespace)
    name = f"{namespace}-cluster-wide"
    base = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": name}}
    rule = {"apiGroups": ["", "metal3.io", "coordination.k8s.io"], "verbs": ["*"]}
    rule["resources"] = ["secrets", "configmaps", "leases", "hardwaredata", "baremetalhosts"]
    role = base | {"kind": "ClusterRole", "rules": [rule]}
    binding = base | {
        "kind": "ClusterRoleBinding",
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": "mover", "namespace": namespace}],
    }
    try:
        planes.target.api.create(role)
        planes.target.api.create(binding)
        user.grant([f"get pods in {namespace}"])
        flags = [*between(planes.source, user, namespace), "--to-namespace", f"{namespace}-new"]
        result = pivot("move", *flags, "-o", "json").expect(3)
    finally:
        planes.target.api.delete(*address(role))
        planes.target.api.delete(*address(binding))

    assert lists(result) == {
        "target": [
            "get, create namespaces cluster-wide",
            f"update baremetalhosts.metal3.io/status in {namespace}-new",
        ]
    }
