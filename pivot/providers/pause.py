"""A kind's own pause: putting it on, and taking it off so that the user's value comes back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pivot.objects import managers, marks, meta, paths
from pivot.objects.keys import Obj

_MARK_PATH = ("metadata", "annotations", marks.PAUSE)


@dataclass(frozen=True, slots=True)
class Pause:
    path: paths.FieldPath
    value: Any
    # The controller looks only at whether the field is there.
    any_value: bool = False
    # Values that a controller sets and later removes by itself, so they cannot be relied on.
    borrowed: tuple[Any, ...] = ()
    # Among related objects, a higher rank is paused later and unpaused later.
    rank: int = 0
    # A status field without which a copy is never unpaused.
    needs: str = ""

    @classmethod
    def annotation(cls, name: str, *, borrowed: tuple[str, ...] = (), rank: int = 0) -> "Pause":
        return cls(("metadata", "annotations", name), managers.PIVOT, True, borrowed, rank)

    def is_paused(self, obj: Obj) -> bool:
        """Whether the object is paused, by pivot or its user, and will stay so."""
        value = paths.get(obj, self.path)
        if value is None or value in self.borrowed:
            return False
        return self.any_value or bool(value == self.value)

    def is_set(self, obj: Obj) -> bool:
        """Whether the controller is stopped right now, even if only by a borrowed value."""
        return self.is_paused(obj) or paths.get(obj, self.path) in self.borrowed

    def applied(self, obj: Obj, run: str) -> Obj:
        """The object paused. One that is paused already, by its user too, is left as it is."""
        if self.is_paused(obj):
            return obj
        users = self.without_pause(obj)
        owners = managers.owners_of(managers.entries(users), self.path)
        mark = marks.PauseMark(run, paths.get(users, self.path), owners)
        return paths.put(paths.put(obj, self.path, self.value), _MARK_PATH, mark.encode())

    def suspended(self, obj: Obj, run: str) -> Obj:
        """The object unpaused for now. Its mark keeps the user's own pause, if there is one."""
        if not self.is_set(obj):
            return obj
        users = self.without_pause(obj)
        owners = managers.owners_of(managers.entries(users), self.path)
        mark = marks.PauseMark(run, paths.get(users, self.path), owners)
        return paths.put(self.removed(obj), _MARK_PATH, mark.encode())

    def removed(self, obj: Obj) -> Obj:
        """The object without this pause, whoever set it."""
        entries = managers.revoked(managers.entries(obj), self.path)
        obj = paths.put(obj, self.path, None)
        return meta.with_metadata(obj, managedFields=entries, annotations=meta.annotations(obj))

    def without_pause(self, obj: Obj) -> Obj:
        """The object as its user left it, field managers included."""
        mark = marks.pause_mark(obj)
        if mark is None:
            return obj
        obj = _without(obj, marks.PAUSE)
        ours = [self.value, mark.was]
        if self.any_value and mark.was not in (None, *self.borrowed):
            # `suspended` has recorded a pause. It left none, and a controller may fill the gap.
            ours += [None, *self.borrowed]
        # Any other value was set by someone else since, and is theirs.
        if paths.get(obj, self.path) not in ours:
            return obj
        entries = managers.revoked(managers.entries(obj), self.path)
        entries = managers.granted(entries, self.path, mark.field_owners)
        obj = paths.put(obj, self.path, mark.was)
        return meta.with_metadata(obj, managedFields=entries, annotations=meta.annotations(obj))


@dataclass(frozen=True, slots=True)
class Detach:
    """Makes the controller forget the real machine. It works only on an unpaused object."""

    annotation: str
    # What keeps its own record of the machine until then, and needs no controller to act on it.
    service: str
    # Whether that service may have a record of it, going by its status.
    is_known: Callable[[Obj], bool]
    # Whether the controller, on seeing the annotation, would detach it and do nothing else.
    is_possible: Callable[[Obj], bool]
    is_reported: Callable[[Obj], bool]

    def is_attached(self, obj: Obj) -> bool:
        # A status outlasts the annotation until the controller has looked again.
        detached = self.annotation in meta.annotations(obj) and self.is_reported(obj)
        return self.is_known(obj) and not detached

    def can_apply(self, obj: Obj) -> bool:
        """A terminating object must never lose its pause."""
        return self.is_attached(obj) and self.is_possible(obj) and not meta.terminating(obj)

    def applied(self, obj: Obj, run: str) -> Obj:
        present = meta.annotations(obj)
        if self.annotation in present:
            return obj
        return meta.with_metadata(
            obj, annotations={**present, self.annotation: "", marks.DETACH: run}
        )

    def without_pause(self, obj: Obj) -> Obj:
        if marks.DETACH not in meta.annotations(obj):
            return obj
        return _without(_without(obj, marks.DETACH), self.annotation)


def _without(obj: Obj, annotation: str) -> Obj:
    entries = [entry for entry in managers.entries(obj) if entry.get("manager") != managers.PIVOT]
    entries = managers.revoked(entries, ("metadata", "annotations", annotation))
    return meta.with_metadata(meta.without_annotations(obj, [annotation]), managedFields=entries)
