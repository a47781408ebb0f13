"""Whole fleets arrive as they were, judged by their end state and by the history of every write."""

import pytest

from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.seeding import seed
from tests.support.commands import between, pivot
from tests.support.dumps import assert_arrived, assert_empty, dump
from tests.support.history import History
from tests.support.promises import assert_promises


@pytest.mark.parametrize(
    ("ownership", "flags"), [("owner", []), ("consumer", []), ("consumer", ["--no-stage"])]
)
def test_promises_1_to_4_and_7_hold_for_a_fleet(planes, namespace, ownership, flags):
    seed(planes.source, metal3_fleet(namespace, 2, 2, 1, ownership))
    before = dump(planes.source, namespace)

    with History(planes, namespace) as history:
        report = pivot("move", *between(*planes, namespace), *flags, "-o", "json").expect(0).json

    assert_promises(history.events)
    assert_arrived(before, dump(planes.target, namespace))
    assert_empty(dump(planes.source, namespace))
    assert report["counts"]["move"] == len(before)
    assert [(each["severity"], each["id"]) for each in report["findings"]] == [
        ("warning", "no-controllers"),
        ("warning", "hosts-still-known"),
    ]
    assert report["nextSteps"] == []
    assert 0 < report["freezeSeconds"] < report["seconds"]
