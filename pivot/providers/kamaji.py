"""Kamaji, which runs each control plane as pods of the management cluster."""

from dataclasses import replace

from pivot.objects.keys import GroupKind
from pivot.providers import cluster_api_contract as contract
from pivot.providers.cluster_api import CONTROL_PLANE
from pivot.providers.described import refusing
from pivot.providers.model import Control, Kind, Provider
from pivot.providers.pause import Pause
from pivot.providers.tables import by_contract, secret

KAMAJI = "kamaji.clastix.io"

_REFUSE = refusing(
    "Kamaji runs this control plane as pods, with its data in a datastore. Neither the data nor "
    "the address that its nodes use would move with the objects.",
    "To move it, follow Kamaji's guide to backup and restore.",
)
# The Cluster's pause does not reach these. A delete that one acts on drops a tenant's data.
_OWN = Kind(
    control=Control.OWN_PAUSE, pause=Pause.annotation(f"{KAMAJI}/paused"), reports_pause=False
)
_CREDENTIALS = ("spec.basicAuth.*", "spec.tlsConfig.*.*")

PROVIDER = Provider(
    name="kamaji",
    extensible=True,
    kinds={
        GroupKind(CONTROL_PLANE, "KamajiControlPlane"): replace(contract.OBJECT, check=_REFUSE),
        **by_contract(CONTROL_PLANE, "KamajiControlPlaneTemplate"),
        GroupKind(KAMAJI, "TenantControlPlane"): replace(_OWN, check=_REFUSE),
        GroupKind(KAMAJI, "DataStore"): replace(
            _OWN,
            shared=True,
            refs=tuple(secret(f"{at}.secretReference") for at in _CREDENTIALS),
            secret_fields=tuple(f"{at}.content" for at in _CREDENTIALS),
        ),
        GroupKind(KAMAJI, "KubeconfigGenerator"): replace(_OWN, shared=True),
    },
)
