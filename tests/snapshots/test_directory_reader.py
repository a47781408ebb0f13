import json
import os

import pytest

from pivot.errors import UsageError
from pivot.snapshots.directory.reader import read_directory

HEAD = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: a\n"


def secret(name, **fields):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, **fields}


def fill(path, files):
    for name, content in files.items():
        (path / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def test_a_directory_as_people_have_it(tmp_path):
    allow_list = secret("f") | {"apiVersion": "x.io/v1", "kind": "AllowList", "items": [1]}
    files = {
        "Secret__a.yaml": secret("a"),
        "again.yml": f"---\n---\n{HEAD}  namespace: null\n---\n# end\n",
        "b.JSON": {"apiVersion": "v1", "kind": "List", "items": [secret("b")]},
        "c.json": {
            "apiVersion": "v1",
            "kind": "SecretList",
            "items": [{"metadata": {"name": "c"}}],
        },
        "d.json": [secret("d")],
        "f.json": allow_list,
        "none.yaml": "apiVersion: v1\nkind: List\nitems: []\n",
        "values.yaml": secret("g"),
        "README.md": "# Backup: {",
        ".hidden.yaml": "{",
        "blank.yaml": "",
        "admin.yaml": "apiVersion: v1\nkind: Config\nusers: []\n",
        "kustomization.yaml": "resources: [b.json]\n",
    }
    (tmp_path / "sub.yaml").mkdir()
    fill(tmp_path / "sub.yaml", {"e": secret("e")})
    (tmp_path / "e.yaml").symlink_to("sub.yaml/e")
    skipped = []
    objects = read_directory(fill(tmp_path, files), skipped.append)
    assert objects == [*map(secret, "abcde"), allow_list, secret("g")]
    assert list(map(str, skipped)) == [
        ".hidden.yaml (hidden)",
        "README.md (not named as YAML or JSON)",
        "admin.yaml:1 (another tool's settings)",
        "blank.yaml (empty)",
        "kustomization.yaml:1 (another tool's settings)",
        "sub.yaml (a subdirectory)",
    ]


def test_a_whole_number_may_have_a_point(tmp_path):
    obj = secret("a") | {"metadata": {"name": "a", "generation": 2.0}}
    [read] = read_directory(fill(tmp_path, {"a.json": obj}))
    assert repr(read["metadata"]["generation"]) == "2"


def test_string_data_wins_over_data(tmp_path):
    fill(tmp_path, {"s.yaml": HEAD + "data: {a: eA==, b: eA==}\nstringData: {b: é}\n"})
    assert read_directory(tmp_path) == [secret("a", data={"a": "eA==", "b": "w6k="})]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "---\npassword: hunter2\n", ":6: this is not a Kubernetes object"),
        ("hunter2\n", ":1: this is not a Kubernetes object"),
        ("kind: Secret\nmetadata: {name: a}\n", ":1: apiVersion is missing"),
        (HEAD.replace("name", "generateName"), ":3: metadata.name is missing"),
        (HEAD.replace("name: a", "name: ../a"), ":4: metadata.name is not a name"),
        (HEAD + "  namespace: 7\n", ":5: metadata.namespace is a whole number"),
        (HEAD + "  labels:\n    a: b\n    c: 1\n", ":7: .*is a whole number.*Put it in quotes"),
        (HEAD + "  annotations: {a: yes}\n", ":5: .*is a boolean"),
        (HEAD + "  ownerReferences: {kind: A}\n", ":5: .*must be a list"),
        (HEAD + "  ownerReferences:\n  - {apiVersion: v1, kind: A, name: a}\n", ":6: .*uid is"),
        (HEAD + "data:\n  a: hunter2\n", ":6: .*not base64.*stringData"),
        (HEAD + "stringData: {password:hunter2}\n", ":5: a value in stringData is missing"),
        (HEAD.replace("Secret", "secret"), ":2: kind is in the wrong case. Write Secret"),
        ("apiVersion: v1\nkind: list\nitems: []\n", ":2: this has items"),
        (HEAD + "sops: {}\n", ":5: .*SOPS"),
        ("kind: List\nitems:\n- kind: A\n  apiVersion: v1\n  metadata: 3\n", ":5: metadata is"),
        ("kind: List\nitems: 3\n", ":2: a List needs"),
        ("kind: SecretList\nmetadata: {continue: x}\nitems: []\n", ":2: this is one page"),
        (f"{HEAD}---\n{HEAD}type: x\n", r":6: Secret/a is also at .*x\.yaml:1, with other content"),
    ],
)
def test_errors_name_the_file_and_line(tmp_path, text, message):
    with pytest.raises(UsageError, match=rf"x\.yaml{message}") as caught:
        read_directory(fill(tmp_path, {"x.yaml": text}))
    assert "hunter2" not in str(caught.value)


def test_a_file_that_a_full_disk_emptied_is_an_error(tmp_path):
    with pytest.raises(UsageError, match="named for an object but is empty"):
        read_directory(fill(tmp_path, {"Secret__a.yaml": secret("a"), "Secret__b.yaml": ""}))


def test_unusable_directories(tmp_path):
    with pytest.raises(UsageError, match="does not exist"):
        read_directory(tmp_path / "absent")
    with pytest.raises(UsageError, match="holds no Kubernetes objects"):
        read_directory(tmp_path)
    os.mkfifo(tmp_path / "pipe.yaml")
    with pytest.raises(UsageError, match="is a pipe"):
        read_directory(tmp_path)
    with pytest.raises(UsageError, match="Not a directory"):
        read_directory(tmp_path / "pipe.yaml")
