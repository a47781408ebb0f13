"""The systems that `pivot demo --provider` can show.

A module here that defines `SYSTEM` is one, under its own name with dashes for underscores.
"""

import importlib
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from pivot.errors import UsageError
from pivot.sandbox.api import Object
from pivot.sandbox.plane import Plane

# Where an object is afterwards: on the target, in both clusters, on the source, or nowhere.
Outcome = Literal["moved", "copied", "stays", "dropped"]


@dataclass(frozen=True)
class Size:
    namespace: str
    clusters: int = 1
    machines: int = 1
    spares: int = 0


@dataclass(frozen=True, kw_only=True)
class System:
    summary: str
    crds: Callable[[], list[Object]]
    fleet: Callable[[Size], list[Object]]
    # More flags for plan and move.
    flags: tuple[str, ...] = ()
    # Files that those flags name: a flag equal to a key here becomes the file's path.
    files: Mapping[str, str] = field(default_factory=dict)
    # Runs on (source, target) once the fleet is seeded.
    prepare: Callable[[Plane, Plane], None] | None = None
    outcome: Callable[[Object], Outcome] = lambda _: "moved"
    # What the target should hold for an object, where a move is meant to change it.
    arrives_as: Callable[[Object], Object] = lambda body: body
    # For `kubectl get`.
    resources: str = "clusters,machines"


def available() -> dict[str, System]:
    names = sorted(module.name for module in pkgutil.iter_modules(__path__))
    modules = {name: importlib.import_module(f"{__name__}.{name}") for name in names}
    return {
        name.replace("_", "-"): module.SYSTEM
        for name, module in modules.items()
        if hasattr(module, "SYSTEM")
    }


def named(name: str) -> System:
    systems = available()
    if name not in systems:
        raise UsageError(
            f"The demo has no provider {name!r}.", f"Choose from {', '.join(systems)}."
        )
    return systems[name]
