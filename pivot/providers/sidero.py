"""Sidero Metal. Nothing pauses it, and it wipes an accepted Server that has no ServerBinding."""

from collections.abc import Iterator
from dataclasses import replace

from pivot.objects import paths
from pivot.objects.keys import GroupKind, Key, Obj, key_of
from pivot.providers import cluster_api_contract as contract
from pivot.providers.cluster_api import INFRASTRUCTURE
from pivot.providers.controllers import Controllers
from pivot.providers.model import Control, Kind, Provider
from pivot.providers.references import Link, Ref, Relation, holds, mentions
from pivot.providers.tables import by_contract, secret

METAL = "metal.sidero.dev"
SERVER = GroupKind(METAL, "Server")
SERVER_CLASS = GroupKind(METAL, "ServerClass")
ENVIRONMENT = GroupKind(METAL, "Environment")
BINDING = GroupKind(INFRASTRUCTURE, "ServerBinding")

_CONTROLLERS = Controllers(
    ("sidero-system/sidero-controller-manager", "sidero-system/caps-controller-manager")
)
_STOPPED = Kind(control=Control.UNSTOPPABLE, controllers=lambda _: _CONTROLLERS)
_SHARED = Kind(control=Control.INERT, shared=True, controller_fields=("status",))
_CLASS = Ref("spec.serverClassRef", SERVER_CLASS)
_ENVIRONMENT = Ref("spec.environmentRef", ENVIRONMENT)
_PATCHES = ("spec.configPatches", "spec.strategicPatches")


def _machines_binding(machine: Obj) -> Iterator[Link]:
    if name := paths.get(machine, "spec.serverRef.name"):
        yield Link(Key(*BINDING, "", name), Relation.HOLDS, "the name in spec.serverRef")


def _servers_binding(server: Obj) -> Iterator[Link]:
    """So that no Server is ever without it, should someone start Sidero half way."""
    binding = Key(*BINDING, "", key_of(server).name)
    yield Link(binding, Relation.USES, "its name", optional=True, first=True)


PROVIDER = Provider(
    name="sidero",
    extensible=True,
    kinds={
        **by_contract(INFRASTRUCTURE, "MetalCluster"),
        GroupKind(INFRASTRUCTURE, "MetalMachine"): replace(
            _STOPPED, refs=(holds("spec.serverRef", SERVER), _CLASS), links=_machines_binding
        ),
        GroupKind(INFRASTRUCTURE, "MetalMachineTemplate"): replace(
            contract.TEMPLATE, refs=(Ref("spec.template.spec.serverClassRef", SERVER_CLASS),)
        ),
        BINDING: replace(
            _STOPPED, cluster_wide=True, refs=(mentions("spec.metalMachineRef"), _CLASS)
        ),
        SERVER: replace(
            _STOPPED,
            cluster_wide=True,
            refs=(
                secret("spec.bmc.userFrom.secretKeyRef"),
                secret("spec.bmc.passFrom.secretKeyRef"),
                _ENVIRONMENT,
            ),
            links=_servers_binding,
            secret_fields=("spec.bmc.user", "spec.bmc.pass", *_PATCHES),
        ),
        SERVER_CLASS: replace(_SHARED, refs=(_ENVIRONMENT,), secret_fields=_PATCHES),
        ENVIRONMENT: _SHARED,
    },
)
