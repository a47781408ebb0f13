"""Compares a fleet before and after a move, for the demo to show."""

from collections.abc import Callable, Iterable
from typing import Any

from pivot.sandbox.api import Object, address
from pivot.sandbox.plane import Plane
from pivot.sandbox.systems import System

Fleet = dict[tuple[str, str, str, str], Object]

# Each names a generation or a resourceVersion of its own cluster, so a move must change it.
_REMAPPED = ("observedGeneration", "credentialsVersion")


def read(plane: Plane, like: Iterable[Object]) -> Fleet:
    """Everything on the plane that has the kind, namespace and name of one of these objects."""
    names = {address(body) for body in like}
    listed = (body for scope in {name[:3] for name in names} for body in plane.api.list(*scope))
    return {address(body): body for body in listed if address(body) in names}


def judge(system: System, before: Fleet, source: Plane, target: Plane) -> list[tuple[bool, str]]:
    """Whether every object is where its system expects it after a move, and unchanged."""

    def having(*outcomes: str) -> Fleet:
        return {name: body for name, body in before.items() if system.outcome(body) in outcomes}

    carried = [system.arrives_as(body) for body in having("moved", "copied").values()]
    expected = {address(body): body for body in carried}
    left = read(source, having("moved", "dropped").values())
    rows = compare(expected, left, read(target, carried))
    if kept := having("copied", "stays"):
        there = read(source, kept.values())
        same = sum(
            name in there and _content(there[name]) == _content(body) for name, body in kept.items()
        )
        rows.append(
            (same == len(kept), f"{same:,} of {len(kept):,} objects that stay are unchanged")
        )
    if behind := having("stays", "dropped"):
        strays = len(read(target, behind.values()))
        rows.append(
            (
                not strays,
                f"{strays:,} of {len(behind):,} objects that should not move are on the target",
            )
        )
    return rows


def _content(body: Object) -> list[Any]:
    marks = (body["metadata"].get(field) for field in ("labels", "annotations"))
    return [body.get("spec"), body.get("data"), *marks]


def compare(before: Fleet, source: Fleet, target: Fleet) -> list[tuple[bool, str]]:
    def owners(fleet: Fleet) -> Callable[[Object], Any]:
        names = {body["metadata"]["uid"]: name for name, body in fleet.items()}
        return lambda body: sorted(
            names.get(owner["uid"], ()) for owner in body["metadata"].get("ownerReferences", [])
        )

    def row(
        what: str, old: Callable[[Object], Any], new: Callable[[Object], Any] | None = None
    ) -> tuple[bool, str]:
        equal = sum(
            name in target and old(body) == (new or old)(target[name])
            for name, body in before.items()
        )
        return equal == len(before), f"{equal:,} of {len(before):,} objects have the same {what}"

    def marks(body: Object) -> list[Any]:
        return [body["metadata"].get(field) for field in ("labels", "annotations", "finalizers")]

    return [
        row("spec and data", lambda body: (body.get("spec"), body.get("data"))),
        row("status", lambda body: _without_remapped(body.get("status"))),
        row("labels, annotations and finalizers", marks),
        row("owners, under their new UIDs", owners(before), owners(target)),
        (not source, f"{len(source):,} objects that should be gone are left on the source"),
    ]


def _without_remapped(value: Any) -> Any:
    if isinstance(value, dict):
        return {k: _without_remapped(item) for k, item in value.items() if k not in _REMAPPED}
    return [_without_remapped(item) for item in value] if isinstance(value, list) else value
