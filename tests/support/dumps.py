"""End states: what a namespace holds, and whether a copy equals its original.

Failures name paths and never values, which may be secret.
"""

import json
from concurrent.futures import ThreadPoolExecutor

from tests.support.history import Key, key_of

NOT_COPIED = ("clusterctl.cluster.x-k8s.io/block-move", "baremetalhost.metal3.io/status")
_REMAPPED = ("observedGeneration", "credentialsVersion")
_AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
_ABSENT = object()


class Dump(dict):
    """Objects by Key."""

    def __repr__(self):
        return f"<{len(self)} objects>"

    def of_kind(self, kind):
        return [body for key, body in self.items() if key.kind == kind]

    def one(self, kind, name):
        (found,) = (body for body in self.of_kind(kind) if body["metadata"]["name"] == name)
        return found

    def without(self, *names):
        """All but these, each given as (kind, name)."""
        return Dump({key: body for key, body in self.items() if (key.kind, key.name) not in names})


def dump(plane, namespace, extra_kinds=()):
    """A namespace's custom objects, Secrets and ConfigMaps, and any (apiVersion, kind) named."""
    kinds = {("v1", "Secret"), ("v1", "ConfigMap"), *extra_kinds}
    for group in plane.api.request("GET", "/apis", accept=_AGGREGATED)["items"]:
        name, version = group["metadata"]["name"], group["versions"][0]
        if "." in name and (name == "cluster.k8s.io" or not name.endswith(".k8s.io")):
            kinds |= {
                (f"{name}/{version['version']}", resource["responseKind"]["kind"])
                for resource in version.get("resources", ())
                if resource["scope"] == "Namespaced"
            }
    with ThreadPoolExecutor(4) as pool:
        lists = pool.map(lambda kind: plane.api.list(*kind, namespace), sorted(kinds))
        return Dump({key_of(body): body for items in lists for body in items})


def assert_empty(objects):
    _report("left behind", [str(key) for key in objects])


def assert_arrived(before, after):
    """`after` is a faithful copy of `before`. An owner outside `before` must have been dropped."""
    problems = _membership(before, after)
    common = [key for key in before if key in after]
    uids = {before[key]["metadata"]["uid"]: after[key]["metadata"]["uid"] for key in common}
    for key in common:
        original, copy = before[key], after[key]
        expected = _view(original, uids, NOT_COPIED)
        actual = _view(copy, {uid: uid for uid in _owner_uids(copy)}, ())
        found = differences(without_remapped(expected), without_remapped(actual))
        found += _stale(key, before, after) + _extra_managers(original, copy)
        if "deletionTimestamp" in copy["metadata"]:
            found.append("is terminating")
        problems += [f"{key}: {problem}" for problem in found]
    _report("did not arrive intact", problems)


def assert_unchanged(before, after):
    """The very same objects with the same content, as after a rollback or a refusal."""

    def view(body):
        identity = {field: body["metadata"].get(field) for field in ("uid", "deletionTimestamp")}
        return _view(body, {uid: uid for uid in _owner_uids(body)}, ()) | identity

    problems = _membership(before, after)
    for key in before.keys() & after.keys():
        found = differences(view(before[key]), view(after[key]))
        found += _extra_managers(before[key], after[key])
        problems += [f"{key}: {problem}" for problem in found]
    _report("changed", problems)


def differences(left, right, path=""):
    """The paths at which two values differ."""
    if isinstance(left, dict) and isinstance(right, dict):
        return [
            found
            for field in sorted(left.keys() | right.keys())
            for found in differences(
                left.get(field, _ABSENT), right.get(field, _ABSENT), f"{path}.{field}"
            )
        ]
    return [] if left == right else [path.lstrip(".")]


def without_remapped(body):
    """Blanks the status fields that must differ on a copy."""

    def blank(value):
        if isinstance(value, list):
            return [blank(item) for item in value]
        if isinstance(value, dict):
            return {k: None if k in _REMAPPED else blank(v) for k, v in value.items()}
        return value

    return body | {"status": blank(body.get("status") or {})}


def _view(body, uids, skipped):
    metadata = body["metadata"]
    annotations = metadata.get("annotations", {})
    return {field: value for field, value in body.items() if field != "metadata"} | {
        "labels": metadata.get("labels", {}),
        "annotations": {k: v for k, v in annotations.items() if k not in skipped},
        "finalizers": sorted(metadata.get("finalizers", ())),
        "owners": {
            f"{owner['apiVersion']}/{owner['kind']}/{owner['name']}": owner
            | {"uid": uids[owner["uid"]]}
            for owner in metadata.get("ownerReferences", ())
            if owner["uid"] in uids
        },
        "managers": _managers(body, uids, skipped),
    }


def _managers(body, uids, skipped):
    """Each manager's fields as a set of paths, with owner UIDs mapped through `uids`."""

    def paths(fields, above=()):
        for step, below in fields.items():
            if above[-1:] == ("f:annotations",) and step[2:] in skipped:
                continue
            if above[-1:] == ("f:ownerReferences",) and step.startswith("k:"):
                if (uid := json.loads(step[2:])["uid"]) not in uids:
                    continue
                step = uids[uid]
            if below:
                yield from paths(below, (*above, step))
            elif step != "." or above[-1] not in ("f:annotations", "f:ownerReferences"):
                yield (*above, step)

    def stale_uids(fields):
        owners = fields.get("f:metadata", {}).get("f:ownerReferences", {})
        named = {json.loads(step[2:])["uid"] for step in owners if step.startswith("k:")}
        return named - _owner_uids(body)

    found = {}
    for entry in body["metadata"].get("managedFields", ()):
        fields = entry.get("fieldsV1", {})
        owned = set(paths(fields)) | stale_uids(fields)
        if owned and not entry["manager"].startswith("pivot"):
            parts = ("manager", "operation", "apiVersion", "subresource")
            found[" ".join(entry.get(part, "") for part in parts).strip()] = owned
    return found


def _extra_managers(before, after):
    def count(body):
        entries = body["metadata"].get("managedFields", ())
        return sum(entry["manager"].startswith("pivot") for entry in entries)

    return ["has several pivot field managers"] if count(after) > count(before) + 1 else []


def _stale(key, before, after):
    """What pointed at the source's generation or Secret must point at the target's."""
    original, copy = before[key], after[key]
    problems = []
    generation = copy["metadata"].get("generation")
    observed = dict(_generations(copy.get("status")))
    for path, value in _generations(original.get("status")):
        if path not in observed:
            continue
        current = value == original["metadata"].get("generation")
        may_lag = key.kind == "Cluster" or not current  # unpausing bumps a Cluster's generation
        if observed[path] > generation or (observed[path] < generation and not may_lag):
            problems.append(f"status{path} is not the copy's generation")
    for field in ("goodCredentials", "triedCredentials"):
        was, now = (body.get("status", {}).get(field, {}) for body in (original, copy))
        secret = Key("", "Secret", key.namespace, was.get("credentials", {}).get("name"))
        if secret in before and secret in after:
            matched = was.get("credentialsVersion") == before[secret]["metadata"]["resourceVersion"]
            matches = now.get("credentialsVersion") == after[secret]["metadata"]["resourceVersion"]
            if matched != matches:
                problems.append(f"status.{field}.credentialsVersion does not follow its Secret")
    return problems


def _generations(value, path=""):
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            if step == "observedGeneration":
                yield f"{path}.{step}", item
            else:
                yield from _generations(item, f"{path}.{step}")


def _owner_uids(body):
    return {owner["uid"] for owner in body["metadata"].get("ownerReferences", ())}


def _membership(before, after):
    assert before, "there is nothing to compare"
    return [f"{key}: missing" for key in before if key not in after] + [
        f"{key}: unexpected" for key in after if key not in before
    ]


def _report(title, problems):
    if problems:
        raise AssertionError("\n  ".join([f"{len(problems)} {title}:", *sorted(problems)[:30]]))
