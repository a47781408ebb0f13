"""A settled Cluster API and Metal3 fleet, as plain objects. `seeding.seed` creates them.

Owners are named without a UID. Every address is loopback.
"""

import re
from typing import Literal

from pivot.errors import UsageError
from pivot.sandbox import hosts
from pivot.sandbox.api import Object
from pivot.sandbox.clusters import ClusterObjects, Shape
from pivot.sandbox.parts import (
    SECRET_MARKER,
    SECRET_MARKER_BASE64,
)

__all__ = ["SECRET_MARKER", "SECRET_MARKER_BASE64", "metal3_fleet"]

MAX_HOSTS = 50_000


def metal3_fleet(
    namespace: str,
    clusters: int = 1,
    machines: int = 3,
    spares: int = 1,
    ownership: Literal["owner", "consumer"] = "owner",
    *,
    capm3: Literal["1.14", "1.13-dev"] = "1.14",
    prefix: str = "",
) -> list[Object]:
    """`clusters` clusters of `machines` machines each (12 objects a machine), and spare hosts.

    A Metal3Machine owns its host ("owner", CAPM3 up to 1.13) or only consumes it ("consumer").
    `capm3` picks the schema that the objects fit, and `prefix` starts every name.
    """
    if min(clusters, machines, spares) < 0 or clusters * max(machines, 1) + spares > MAX_HOSTS:
        raise UsageError(
            f"Cannot make {clusters} clusters of {machines} machines and {spares} spares.",
            f"Give counts of 0 or more that come to at most {MAX_HOSTS} hosts.",
        )
    if ownership not in ("owner", "consumer") or capm3 not in ("1.14", "1.13-dev"):
        raise UsageError(
            f"There is no fleet with ownership {ownership!r} on CAPM3 {capm3!r}.",
            "Choose owner or consumer, and 1.14 or 1.13-dev.",
        )
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", namespace):
        raise UsageError(
            f"{namespace!r} cannot name a namespace.",
            "Use up to 63 lower-case letters, digits and dashes.",
        )
    objects = []
    for number in range(clusters):
        name = f"{prefix}cluster-{number}"
        shape = Shape(ownership == "owner", capm3 == "1.13-dev")
        objects += ClusterObjects(namespace, name, machines, number * machines, shape).objects
    for number in range(spares):
        objects += hosts.spare(namespace, f"{prefix}spare-{number}", clusters * machines + number)
    return objects
