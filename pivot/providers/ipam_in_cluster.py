"""The in-cluster IPAM provider. Its IPAddress objects are the only record of what is in use."""

from collections.abc import Iterable
from dataclasses import replace

from pivot.objects.findings import Finding
from pivot.objects.keys import GroupKind
from pivot.providers.cluster_api import IPAM, OWN_PAUSE
from pivot.providers.cluster_api_contract import ADDRESS, CLAIM
from pivot.providers.model import Control, Kind, Provider
from pivot.providers.scene import SOURCE, Scene

_NAMES = ("InClusterIPPool", "InClusterPrefixPool")
_GLOBAL_POOLS = tuple(GroupKind(IPAM, f"Global{name}") for name in _NAMES)

_POOL = Kind(
    # The annotation stops the pool's claims. Its own controller only counts, in its status.
    control=Control.OWN_PAUSE,
    pause=OWN_PAUSE,
    allocator=True,
    root=True,
    controller_fields=("status",),
    reports_pause=False,
)
_GLOBAL_POOL = replace(_POOL, cluster_wide=True, scopes=lambda _: ((CLAIM, ""), (ADDRESS, "")))


def _require_every_address(scene: Scene) -> Iterable[Finding]:
    """To a user who may not list other namespaces, a pool would seem to have no addresses there.
    Asking for them makes that a finding."""
    if scene.of_kind(*_GLOBAL_POOLS):
        scene.look(SOURCE, ADDRESS)
    return ()


PROVIDER = Provider(
    name="ipam-in-cluster",
    extensible=True,
    kinds={GroupKind(IPAM, name): _POOL for name in _NAMES}
    | dict.fromkeys(_GLOBAL_POOLS, _GLOBAL_POOL),
    inspect=_require_every_address,
)
