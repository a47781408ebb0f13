"""Every short history of three clusters keeps the rules.

docs/contributing/testing.md describes the model.
"""

import os

import pytest

from pivot.plan import ownership
from tests.ownership.search import search

# Steps, units, and the most kills in one history.
QUICK = [(3, 1, 1), pytest.param(4, 1, 1, marks=pytest.mark.thorough)]
DEEP = [(4, 1, 1), (4, 2, 1)]


@pytest.mark.parametrize(
    ("depth", "units", "kills"), DEEP if os.environ.get("PIVOT_MODEL_DEPTH") == "deep" else QUICK
)
def test_no_history_breaks_a_rule(depth, units, kills, capsys):
    states, broken = search(depth, units, kills)
    with capsys.disabled():
        print(f"\n{depth} steps, {units} units: {states:,} states, {len(broken)} rules broken")
    assert not broken, "\n".join(f"{rule}\n  " + "\n  ".join(path) for rule, path in broken.items())


@pytest.mark.parametrize(
    ("name", "mistake", "rule"),
    [
        ("related", lambda one, other: True, "3: a copy is replaced by an unrelated object's"),
        ("_is_behind", lambda source, target: False, "1: a failover ignores a note"),
    ],
)
def test_the_search_finds_a_mistake(monkeypatch, name, mistake, rule):
    monkeypatch.setattr(ownership, name, mistake)
    assert rule in search(3, 1, 0)[1]
