"""What the kinds that users describe in a provider file are checked for."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import orjson

from pivot.objects import marks, meta, paths
from pivot.objects.findings import Check, Finding, Severity
from pivot.objects.keys import GroupKind, Obj, key_of
from pivot.providers.model import Fleet, Provider
from pivot.providers.rules import Rules

NOT_READY = Check(
    "not-ready",
    "Add --wait 10m to wait until it is ready, or --skip-unready to leave its Cluster behind.",
    transient=True,
)
DESCRIBED_KIND_UNKNOWN = Check(
    "described-kind-unknown", "Check the group and the kind in the provider file.", Severity.WARNING
)

PROVIDER_FILE_MISSING = Check(
    "provider-file-missing",
    "Add the --provider-file that you used when you made the standby.",
    overridable=False,
)


@dataclass(frozen=True, slots=True)
class Requirement:
    """A condition that is true, or a field that has one of the values or, with none, any."""

    condition: str = ""
    field: str = ""
    values: tuple[Any, ...] = ()

    def unmet(self, obj: Obj) -> str | None:
        if self.condition:
            met = meta.is_true(obj, self.condition)
            return None if met else f"Its condition {self.condition} is not True."
        # What the field does hold may be secret, and is not shown.
        found = [value for _, value in paths.find(obj, self.field)]
        if not self.values:
            return None if found and all(found) else f"Its {self.field} is not set."
        if found and all(value in self.values for value in found):
            return None
        wanted = " or ".join(orjson.dumps(value).decode() for value in self.values)
        return f"Its {self.field} is not {wanted}."


def unready(obj: Obj, requirements: Iterable[Requirement]) -> Iterator[Finding]:
    if problem := next(filter(None, (each.unmet(obj) for each in requirements)), None):
        yield NOT_READY.on(key_of(obj), problem)


def unknown_kinds(fleet: Fleet, places: dict[GroupKind, str]) -> Iterator[Finding]:
    for kind, place in places.items():
        if kind not in fleet.catalog.kinds:
            yield DESCRIBED_KIND_UNKNOWN.on(
                None, f"The source has no kind {kind}, which {place} describes."
            )


def paused_by_other_rules(copies: Iterable[Obj], rules: Rules) -> Iterator[Finding]:
    """Such copies would stay paused for good, or be deleted as if nothing ran them."""
    kinds = {
        key_of(obj).group_kind
        for obj in copies
        if marks.PAUSE in meta.annotations(obj) and not rules.of(obj).pause
    }
    for kind in sorted(kinds):
        yield PROVIDER_FILE_MISSING.on(
            None,
            f"The standby has paused {kind} objects, and pivot needs their provider file to "
            "unpause them.",
        )


PROVIDER = Provider(
    name="described", checks=(NOT_READY, DESCRIBED_KIND_UNKNOWN, PROVIDER_FILE_MISSING)
)
