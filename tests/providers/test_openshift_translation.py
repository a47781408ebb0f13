"""The translation's pure parts."""

from pivot.objects.keys import Key
from pivot.providers.openshift import TRANSLATION

OLD, NEW = "cluster.k8s.io/v1alpha1", "machine.openshift.io/v1beta1"
OLD_LABEL, NEW_LABEL = (f"{p}/cluster-api-cluster" for p in ("sigs.k8s.io", "machine.openshift.io"))


def machine(**metadata):
    return {"apiVersion": OLD, "kind": "Machine", "metadata": {"name": "m", **metadata}}


def test_field_managers_follow_their_fields():
    def fields(label, finalizer):
        owned = {"f:labels": {f"f:{label}": {}}, "f:finalizers": {f'v:"{finalizer}"': {}}}
        return {"f:metadata": owned}

    old = fields(OLD_LABEL, "machine.cluster.k8s.io") | {"f:spec": {"f:versions": {}}}
    entry = {"manager": "installer", "apiVersion": OLD, "fieldsV1": old}

    (translated,) = TRANSLATION.apply(machine(managedFields=[entry]))["metadata"]["managedFields"]

    new = fields(NEW_LABEL, "machine.machine.openshift.io")
    assert translated == {"manager": "installer", "apiVersion": NEW, "fieldsV1": new}


def test_where_both_spellings_are_present_the_new_one_wins():
    finalizers = ["machine.cluster.k8s.io", "example.com/own", "machine.machine.openshift.io"]
    body = machine(labels={NEW_LABEL: "new", OLD_LABEL: "old", "a": "b"}, finalizers=finalizers)

    translated = TRANSLATION.apply(body)

    assert translated["metadata"]["labels"] == {NEW_LABEL: "new", "a": "b"}
    assert translated["metadata"]["finalizers"] == [finalizers[2], finalizers[1]]
    assert TRANSLATION.apply(translated) == translated


def test_other_kinds_keep_their_keys_labels_and_data():
    body = machine(labels={OLD_LABEL: "x"}) | {"apiVersion": "v1", "kind": "ConfigMap"}
    body["data"] = {OLD_LABEL: OLD}
    key = Key("cluster.x-k8s.io", "Machine", "ns", "m")

    assert TRANSLATION.apply(body) == body
    assert TRANSLATION.key(key) == key
