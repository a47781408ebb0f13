"""The marks that pivot leaves on objects. Each is written by the request that it describes,
so no kill can separate a pause from its record, or a copy from its origin."""

from dataclasses import dataclass, field
from typing import Any

import orjson

from pivot.errors import RefusedError
from pivot.objects import managers, meta
from pivot.objects.keys import Obj, key_of

# The API group of pivot's own resources.
GROUP = "pivot.internal"
PAUSE = "pivot.internal/pause"
PAUSE_VERSION = 1
# Holds the id of the run that detached the object.
DETACH = "pivot.internal/detach-v1"
# On a GitOps object: the run that suspended it, and what its field held before.
SUSPENSION = "pivot.internal/suspension-v1"
# Stands where a run's id does in a pause mark. No rollback or resume will ever unpause it.
FENCE = "fence"
# Likewise for what a restore has put into a live cluster: until it is whole, and until `release`.
RESTORING, RESTORED = "restoring", "restored"
# Begins a standby's id, which stands there too.
STANDBY = "s"

_COPY_PREFIX = f"{managers.PIVOT}/copy/v1/"


@dataclass(frozen=True, slots=True)
class PauseMark:
    """An annotation: which run paused the object, and what the pause field held before."""

    run: str
    was: Any = None
    field_owners: list[Obj] = field(default_factory=list)

    def encode(self) -> str:
        fields = {"v": PAUSE_VERSION, "run": self.run, "was": self.was}
        if self.field_owners:
            fields["managers"] = self.field_owners
        return orjson.dumps(fields).decode()


def pause_mark(obj: Obj) -> PauseMark | None:
    text = meta.annotations(obj).get(PAUSE)
    if text is None:
        return None
    try:
        fields = orjson.loads(text)
        if fields["v"] == PAUSE_VERSION:
            return PauseMark(str(fields["run"]), fields["was"], list(fields.get("managers", [])))
    except (ValueError, KeyError, TypeError):
        pass
    raise RefusedError(
        f"{key_of(obj)} has a {PAUSE} annotation that this version of pivot cannot read.",
        "Upgrade pivot if a newer version wrote it. Otherwise remove the annotation.",
    )


def is_standby(run: str) -> bool:
    """Whether the id in a mark is a standby's. A run's is hexadecimal."""
    return run.startswith(STANDBY)


def describe_run(run: str) -> str:
    """Who has paused an object, for a message."""
    if run == FENCE:
        return "a fence"
    if run in (RESTORING, RESTORED):
        return "a restore"
    return "a sync" if is_standby(run) else f"run {run}"


def is_restored(obj: Obj) -> bool:
    """Whether a restore in place has paused the object."""
    return paused_by(obj) in (RESTORING, RESTORED)


def paused_by(obj: Obj) -> str | None:
    """The run that has paused or detached the object."""
    annotations = meta.annotations(obj)
    mark = pause_mark(obj) if PAUSE in annotations else None
    return mark.run if mark else annotations.get(DETACH)


@dataclass(frozen=True, slots=True)
class CopyMark:
    """A field-manager entry: which run made this copy, and of which object.

    A label or annotation would cost one more write an object to take off again. This entry owns
    a field that does not exist, so it changes nothing and can stay. It gives pivot a right to
    the object only while the journal says that the run is open.
    """

    run: str
    source_uid: str

    def entry(self, api_version: str) -> Obj:
        return {
            "manager": f"{_COPY_PREFIX}{self.run}/{self.source_uid}",
            # The API server merges old Update entries into one, but never Apply entries.
            "operation": "Apply",
            "apiVersion": api_version,
            "fieldsType": "FieldsV1",
            "fieldsV1": {"f:metadata": {"f:annotations": {"f:pivot.internal/copy": {}}}},
        }


def copy_mark(obj: Obj) -> CopyMark | None:
    for entry in managers.entries(obj):
        name = entry.get("manager", "")
        if name.startswith(_COPY_PREFIX):
            run, _, source_uid = name.removeprefix(_COPY_PREFIX).partition("/")
            return CopyMark(run, source_uid)
    return None
