"""Objects that a third cluster needs a copy of, while the originals stay where they are."""

from collections.abc import Mapping
from dataclasses import dataclass

from pivot.objects.keys import GroupKind


@dataclass(frozen=True, slots=True, kw_only=True)
class Supply:
    # What the user chooses by name. These are not copied.
    chosen: GroupKind
    # References are followed to these kinds, one step for each.
    steps: tuple[GroupKind, ...]
    # State that belongs to the third cluster once the copy exists, even if it removes the field.
    theirs: Mapping[GroupKind, tuple[str, ...]]
