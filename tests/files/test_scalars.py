"""Scalars mean what they mean to kubectl."""

import json
import os
import random
import shutil
import subprocess

import pytest

from pivot.files import parse_documents

MEANINGS = {
    "y": True, "Yes": True, "ON": True, "n": False, "off": False, "yEs": "yEs", "'yes'": "yes",
    "~": None, "Null": None, "0644": 420, "0o17": 15, "089": 89, "0x1F": 31, "-0x1F": -31,
    "0b11": 3, "0x": "0x", "1_000": 1000, "+1": 1, "1e3": 1000, "1.0": 1, "1.": 1, "1.10": 1.1,
    ".5": 0.5, "._5": "._5", "1e999": "1e999", "1e21": 1e21, "1.2.3": "1.2.3", "=": "=", "<<": "<<",
    "9223372036854775807": 2**63 - 1, "9223372036854775808": 2.0**63,
    "12:30:45": "12:30:45", "52:54:00:12:34:56": "52:54:00:12:34:56", "2024-01-01": "2024-01-01",
    "2024-01-01T00:00:00Z": "2024-01-01T00:00:00Z", "!!str 1": "1", "!!int '1'": 1, "! 12": "12",
    "!!binary aGk=": "hi", "!!python/name:os.system x": "x", "!!set {a}": {"a": None},
    "{1: a, 1.5: b, y: c, 0x10: d}": {"1": "a", "1.5": "b", "true": "c", "16": "d"},
    "{1e5: a, 1e6: b, 123456.789: c}": {"100000": "a", "1e+06": "b", "123456.79": "c"},
    "{a: 1, a: 2}": {"a": 2},
    "{a: 1, <<: {a: 2, b: 3}, b: 4}": {"a": 2, "b": 4},
    "{<<: [{a: 1}, {a: 2}], '<<': 1}": {"a": 1, "<<": 1},
    "[&a 1, &a 2, *a]": [1, 2, 2],
}  # fmt: skip


def read(text):
    return parse_documents(text.encode(), "f.yaml")[0].value


@pytest.mark.parametrize(("text", "meaning"), MEANINGS.items())
def test_meaning(text, meaning):
    value = read(f"key: {text}")["key"]
    assert (value, type(value)) == (meaning, type(meaning))


@pytest.mark.skipif(not shutil.which("kubectl"), reason="kubectl is not on PATH")
def test_kubectl_agrees(tmp_path):
    rng = random.Random(1)
    pieces = [*"0001789", *"._-+eExob:", "0x", "0b", "f", "y", "99999999"]
    made = ("".join(rng.choices(pieces, k=rng.randint(1, 6))) for _ in range(6000))
    scalars = [each for each in made if each != "-" and not each.endswith(":")]
    keys = [f"{each}: v" for each in scalars if len(each) < 16]
    text = "apiVersion: example.com/v1\nkind: T\nmetadata: {name: a}\nspec:\n"
    text += "".join(f"- {each}\n" for each in [*MEANINGS, *scalars, *keys])
    done = subprocess.run(
        ["kubectl", "annotate", "--local", "--server=https://127.0.0.1:1", "-f-", "-ojson", "a=b"],
        input=text,
        text=True,
        capture_output=True,
        env=os.environ | {"KUBECONFIG": str(tmp_path / "none")},
    )
    assert done.returncode == 0, done.stderr

    def integer(digits):
        return int(digits) if -(2**63) <= int(digits) < 2**63 else float(digits)

    assert read(text)["spec"] == json.loads(done.stdout, parse_int=integer)["spec"]
