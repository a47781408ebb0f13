"""What an earlier pivot wrote must keep opening. Never edit the fixtures: add new ones."""

import gzip
import json
from pathlib import Path

import pytest

from pivot.errors import RefusedError
from pivot.graph.fates import Fate
from pivot.graph.selection import Selection
from pivot.move.history import flags_of
from pivot.move.opening import describe_request
from pivot.objects.keys import Key
from pivot.state import manifest
from pivot.state.records import Record, State

FIXTURES = Path(__file__).parent / "fixtures"


def record(name):
    return Record.decode((FIXTURES / f"record-v1-{name}.json").read_text(), name)


def test_version_1_records_open():
    begun, released = record("open"), record("released")

    assert (begun.state, begun.seconds_paused(), begun.target.uid) == (State.OPEN, None, "")
    assert (released.state, released.seconds_paused()) == (State.RELEASED, 1.5)
    assert released.manifest == ["pivot-run-4f1c9a02be-9d2f6b1c07aa34e5"]
    assert flags_of(released) == "-n fleet --namespace-map fleet=metal"
    assert Record.decode(released.encode(), "again") == released


def test_promise_5_todays_command_still_recognises_a_version_1_run_as_its_own():
    assert describe_request(Selection(("fleet",)), {}) == record("open").request


def test_a_version_1_manifest_opens():
    packed = gzip.compress((FIXTURES / "manifest-v1.json").read_bytes())
    host = Key("metal3.io", "BareMetalHost", "fleet", "host-0")

    entries = manifest.decode([packed[:20], packed[20:]])

    secret = entries[Key("", "Secret", "fleet", "host-0-bmc")]
    assert (secret.fate, secret.anchors, secret.owners) == (Fate.MOVE, (host,), ("uid-host",))
    assert (secret.copy.namespace, secret.copy_uid) == ("metal", "uid-secret-copy")
    assert secret.has_secret and entries[host].has_status and entries[host].version == "57"
    assert entries[Key("", "ServiceAccount", "fleet", "bystander")].copy is None


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ('{"version": 2}', "has format 2. Upgrade pivot"),
        *((text, "is damaged") for text in ("", "[]", "null", '{"version": 1}')),
    ],
)
def test_an_unknown_or_damaged_record_is_refused(text, says):
    with pytest.raises(RefusedError, match=says):
        Record.decode(text, "here")


@pytest.mark.parametrize(
    ("document", "says"),
    [
        ({"version": 2}, "format 2"),
        ([], "damaged"),
        ({"version": 1}, "damaged"),
        ({"version": 1, "entries": [[["short"], "move", "uid"]]}, "damaged"),
    ],
)
def test_an_unknown_or_damaged_manifest_is_refused(document, says):
    packed = gzip.compress(json.dumps(document).encode())
    with pytest.raises(ValueError, match=says):
        manifest.decode([packed])
    with pytest.raises(ValueError, match="damaged"):
        manifest.decode([packed[:-5]])
