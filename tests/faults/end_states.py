"""How both clusters stand after a command, without what differs from one run to the next."""

import base64
import gzip
import json
import re

from tests.support.dumps import NOT_COPIED, differences, without_remapped
from tests.support.journals import page_text
from tests.support.promises import CAPI_PAUSE, HOLD, HOST_PAUSE

__all__ = ["content", "describe", "differences"]

_UID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_PAUSES = (HOLD, CAPI_PAUSE, HOST_PAUSE)


def content(objects):
    """What a copy shares with its original, paused or not."""
    return {f"{key.kind}/{key.name}": _content(body) for key, body in objects.items()}


def describe(objects, pages, namespace):
    """`objects` and `pages` give, by side, the fleet's namespace and the state namespace."""
    names = {
        body["metadata"]["uid"]: f"{key.kind}/{key.name} on the {side}"
        for side in objects
        for key, body in objects[side].items()
    }

    def stable(value):
        text = json.dumps(value).replace(namespace, "fleet")
        return json.loads(_UID.sub(lambda uid: names.get(uid[0], "gone"), text))

    described = {}
    for side in objects:
        by_role = _by_role(pages[side])
        _assert_tidy(side, by_role)
        standbys = [_read(page) for page in by_role.get("standby", {}).values()]
        ids = {each["id"] for each in standbys}
        described[side] = {
            "objects": {
                f"{key.kind}/{key.name}": _content(body) | _bookkeeping(body, ids)
                for key, body in objects[side].items()
            },
            "epochs": {
                key[3]: {"number": number, "here": here, "lineage": sorted(set(stable(lineage)))}
                for page in by_role.get("epochs", {}).values()
                for key, number, here, lineage in _read(page)["epochs"]
            },
            "standbys": {
                str(number): _standby(each, by_role.get("vault"))
                for number, each in enumerate(standbys)
            },
        }
    return stable(described)


def _by_role(pages):
    found = {}
    for key, page in pages.items():
        role = page["metadata"].get("labels", {}).get("pivot.internal/journal")
        found.setdefault(role, {})[key.name] = page
    return found


def _read(page):
    return json.loads(page_text(page))


def _assert_tidy(side, by_role):
    assert "manifest" not in by_role, f"a manifest is left on the {side}"
    for record in map(_read, by_role.get("record", {}).values()):
        state = record["state"]
        assert state in ("done", "rolled-back"), f"a run is left {state} on the {side}"
    standbys = [_read(page) for page in by_role.get("standby", {}).values()]
    named = {name for each in standbys for name in each["vault"]}
    assert by_role.get("vault", {}).keys() == named, f"a standby's Secret is left on the {side}"
    for each in standbys:
        assert not each.keys() & {"writing", "unused"}, f"a record is half written on the {side}"


def _standby(page, secrets):
    packed = b"".join(base64.b64decode(secrets[name]["data"]["vault"]) for name in page["vault"])
    vault = json.loads(gzip.decompress(packed)) if packed else {}
    return {
        "units": {
            key[3]: unit
            | {time: bool(unit[time]) for time in ("synced_at", "source_down")}
            # It is a hash of names that include the namespace.
            | {"members": None}
            for key, unit in page["units"]
        },
        "data": {each["key"][3]: _content(each["object"]) for each in vault.get("dormant", ())},
    }


def _content(body):
    metadata = body["metadata"]
    found = {field: value for field, value in without_remapped(body).items() if field != "metadata"}
    if body["kind"] == "Cluster":
        found["spec"] = found["spec"] | {"paused": None}
    return found | {
        "labels": metadata.get("labels", {}),
        "annotations": {
            name: value
            for name, value in metadata.get("annotations", {}).items()
            if name not in (*NOT_COPIED, *_PAUSES)
        },
        "finalizers": sorted(metadata.get("finalizers", ())),
        "owners": sorted(
            each["name"] + each["kind"] for each in metadata.get("ownerReferences", ())
        ),
        "terminating": "deletionTimestamp" in metadata,
    }


def _bookkeeping(body, standby_ids):
    metadata = body["metadata"]
    annotations = metadata.get("annotations", {})
    holder = json.loads(annotations.get(HOLD, "{}")).get("run")
    if holder not in (None, "fence"):
        holder = "its standby" if holder in standby_ids else "another"
    return {
        "paused": [body.get("spec", {}).get("paused"), *(name in annotations for name in _PAUSES)],
        "held by": holder,
        "managers": {
            f"{each['manager']} {each['operation']} {each.get('subresource', '')}": each["fieldsV1"]
            for each in metadata.get("managedFields", ())
            if not each["manager"].startswith("pivot")
        },
    }
