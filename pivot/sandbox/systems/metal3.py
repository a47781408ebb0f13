"""The default demo."""

from pivot.sandbox import crds
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.systems import System

SYSTEM = System(
    summary="Cluster API on Metal3 hosts",
    crds=crds.own,
    fleet=lambda size: metal3_fleet(
        size.namespace, size.clusters, size.machines, size.spares, "consumer"
    ),
    resources="baremetalhosts,machines",
)
