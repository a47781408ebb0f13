from pathlib import Path

import pytest

from pivot.errors import UsageError
from pivot.files.edits import load_edits

EXAMPLE = Path(__file__).parents[2] / "config" / "patch.example.yaml"


def load(tmp_path, text):
    (tmp_path / "p.yaml").write_text(text)
    return load_edits(tmp_path / "p.yaml")


def test_the_example_does_what_it_says():
    cluster, template, secret = load_edits(EXAMPLE)
    assert cluster.origin == f"{EXAMPLE}:5"
    metadata = {"name": "a", "labels": {"env": "prod", "example.com/bootstrap": "x"}}
    obj = {"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster", "metadata": metadata}
    assert [each.matches(obj) for each in (cluster, template, secret)] == [True, False, False]
    labels = cluster.apply(obj)["metadata"]["labels"]
    assert labels == {"env": "prod", "example.com/managed-from": "site-b"}


def test_documents_join_and_layout_does_not_change_the_digest(tmp_path):
    first, second, third = load(
        tmp_path,
        "edits: [{target: {kind: A, labelSelector: 'a,b==1'}, mergePatch: {p: 1, q: 2}}]\n---\n"
        "version: 1\nedits:\n"
        "- {mergePatch: {q: 2, p: 1}, target: {kind: a, labelSelector: 'b=1, a'}}\n"
        "- {target: {kind: A}, jsonPatch: [{op: add, path: /a, value: null}]}\n",
    )
    assert first.digest == second.digest != third.digest
    assert third.patch == ({"op": "add", "path": "/a", "value": None},)


@pytest.mark.parametrize(
    ("target", "patch", "message"),
    [
        ("{kind: A}", "mergepatch: {a: 1}", ":3: .*Did you mean `mergePatch`"),
        ("{kind: A}", "", ":2: .*either a mergePatch or a jsonPatch"),
        ("{kind: A}", "mergePatch: {kind: B}", ":3: .*would touch kind"),
        ("{kind: A}", "jsonPatch:\n  - {op: remove, path: /metadata/uid}", ":4: .*metadata.uid"),
        ("{kind: A}", "jsonPatch: [{op: add, path: /a}]", ":3: .*needs `value`"),
        ("{kind: A}", "jsonPatch: [{op: remove, path: spec.a}]", ":3: .*like /spec/a/0"),
        ("{kind: A, name: }", "mergePatch: {a: 1}", ":2: .*name: must be text"),
        ("{kind: A, labelSelector: ''}", "mergePatch: {a: 1}", ":2: .*labelSelector: is empty"),
        ("{kind: A, name: ^a.*}", "mergePatch: {a: 1}", ":2: .*glob"),
        ("{kind: A, name: \u201ca\u201d}", "mergePatch: {a: 1}", ":2: .*glob"),
        ("{kind: \uff21}", "mergePatch: {a: 1}", ":2: .*ASCII"),
        ("{kind: A, group: x.io/v1}", "mergePatch: {a: 1}", ":2: .*without its version"),
        ("{kind: A, labelSelector: a in b}", "mergePatch: {a: 1}", r":2: .*expected '\('"),
        ("{kind: A}", "other: 1\nversion: 2", ":4: this pivot reads only version 1"),
    ],
)
def test_refusals(tmp_path, target, patch, message):
    with pytest.raises(UsageError, match=message):
        load(tmp_path, f"edits:\n- target: {target}\n  {patch}\n")
