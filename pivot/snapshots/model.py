"""What a snapshot holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from pivot.objects.keys import Key, Obj

# "exact": read at one resourceVersion. "settled": read again and again until nothing changed.
Consistency = Literal["exact", "settled"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Snapshot:
    id: str
    taken_at: datetime
    # Of the source's kube-system namespace. Empty if the user could not read that.
    source_uid: str
    source_server: str
    # The source's CA as PEM text, and the name that its certificate is checked against.
    source_authority: str = ""
    source_server_name: str = ""
    selection: Obj
    # Whole, with status, UIDs and field managers, and without pivot's own pause.
    objects: Sequence[Obj] = field(repr=False)
    namespaces: Sequence[Obj] = field(default=(), repr=False)
    crds: Sequence[Obj] = field(default=(), repr=False)
    # Each has a name, a namespace, a type and a version.
    providers: Sequence[Obj] = ()
    # The objects that were in mid-change, and why.
    unsettled: Mapping[Key, str] = field(default_factory=dict)
    # Of each cluster and spare host.
    epochs: Mapping[Key, int] = field(default_factory=dict)
    self_hosted: Sequence[Key] = ()
    consistency: Consistency = "exact"
