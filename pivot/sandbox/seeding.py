"""Creates generated objects on a plane, as their users and controllers would have."""

import copy
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from pivot.errors import UsageError
from pivot.sandbox.api import Api, ApiError, Object, address
from pivot.sandbox.crds import CLUSTERCTL
from pivot.sandbox.parts import build
from pivot.sandbox.plane import Plane

_IN_FLIGHT = 8
_STRICT = "Strict"  # a field that the schema would prune is an error

_USER, _CAPI, _CAPM3 = "kubectl", "manager", "cluster-api-provider-metal3-manager"
_BMO, _IPAM = "baremetal-operator", "ip-address-manager"
_CONTROLLERS = {"metal3.io": _BMO, "ipam.metal3.io": _IPAM}
_USER_KINDS = {
    "Cluster",
    "BareMetalHost",
    "IPPool",
    "KubeadmControlPlane",
    "MachineDeployment",
    "Metal3Cluster",
}
# What a controller adds to an object that someone else created.
_ADDED_LATER = {
    "Cluster": (_CAPI, ["metadata.finalizers"]),
    "Machine": (_CAPI, ["spec.providerID", "spec.bootstrap.dataSecretName"]),
    "BareMetalHost": (_BMO, ["metadata.finalizers"]),
}
_PROVIDERS = (
    ("capi-system", "cluster-api", "CoreProvider", "v1.13.4"),
    ("capi-kubeadm-bootstrap-system", "bootstrap-kubeadm", "BootstrapProvider", "v1.13.4"),
    (
        "capi-kubeadm-control-plane-system",
        "control-plane-kubeadm",
        "ControlPlaneProvider",
        "v1.13.4",
    ),
    ("capm3-system", "infrastructure-metal3", "InfrastructureProvider", "v1.14.0"),
    ("metal3-ipam-system", "ipam-metal3", "IPAMProvider", "v1.12.6"),
)

_Key = tuple[str, str, str, str]


def seed(plane: Plane, objects: Iterable[Object]) -> list[Object]:
    """Create the objects and their namespaces, and return them as stored, in the same order.

    An owner with no UID is looked up among `objects`, then on the plane. Seed before starting
    real controllers: each object exists for a moment without its status.
    """
    wanted: dict[_Key, Object] = {}
    for body in objects:
        if wanted.setdefault(_key(*address(body)), body) is not body:
            raise UsageError(f"{'/'.join(address(body)[1:])} is given twice.", "Rename one.")
    for namespace in {key[2] for key in wanted} - {""}:
        plane.api.ensure_namespace(namespace)
    seeder = _Seeder(plane.api, wanted)
    pool = ThreadPoolExecutor(_IN_FLIGHT)
    try:
        while waiting := [key for key in wanted if key not in seeder.stored]:
            # If every object waits for an owner there is a cycle, which `complete` closes.
            ready = [key for key in waiting if seeder.has_owners(key)] or waiting[:1]
            list(pool.map(seeder.create, ready))
        list(pool.map(seeder.complete, wanted))
        list(pool.map(seeder.write_status, wanted))
    finally:
        pool.shutdown(cancel_futures=True)
    return [seeder.stored[key] for key in wanted]


def seed_providers(plane: Plane) -> None:
    """Add the inventory that `clusterctl move` wants in both clusters. Safe to repeat."""
    for namespace, name, role, version in _PROVIDERS:
        labels = {
            CLUSTERCTL: "",
            f"{CLUSTERCTL}/core": "inventory",
            "cluster.x-k8s.io/provider": name,
        }
        short = name if role == "CoreProvider" else name.rpartition("-")[2]
        body = build(f"{CLUSTERCTL}/v1alpha3", "Provider", namespace, name, labels=labels)
        plane.api.ensure_namespace(namespace)
        plane.api.ensure(body | {"providerName": short, "type": role, "version": version})


class _Seeder:
    def __init__(self, api: Api, wanted: dict[_Key, Object]) -> None:
        self.stored: dict[_Key, Object] = {}
        self._api = api
        self._wanted = wanted
        self._patches: dict[_Key, Object] = {}

    def has_owners(self, key: _Key) -> bool:
        owners = self._wanted[key]["metadata"].get("ownerReferences", ())
        found = (self._owner_key(key, owner) for owner in owners)
        return all(owner is None or owner in self.stored for owner in found)

    def create(self, key: _Key) -> None:
        body = copy.deepcopy({k: v for k, v in self._wanted[key].items() if k != "status"})
        if owners := self._owners(key):
            body["metadata"]["ownerReferences"] = owners
        else:
            body["metadata"].pop("ownerReferences", None)
        self._patches[key] = {}
        for path in _ADDED_LATER.get(body["kind"], ("", []))[1]:
            _move_field(path.split("."), body, self._patches[key])
        if body["kind"] == "Machine":
            in_plane = "cluster.x-k8s.io/control-plane" in body["metadata"].get("labels", {})
            manager = "capi-kubeadmcontrolplane" if in_plane else "capi-machineset"
            self.stored[key] = self._api.apply(body, manager, fieldValidation=_STRICT)
        else:
            manager = _creator(body)
            self.stored[key] = self._api.create(body, fieldManager=manager, fieldValidation=_STRICT)

    def complete(self, key: _Key) -> None:
        body, patch = self._wanted[key], self._patches[key]
        created_with = self.stored[key]["metadata"].get("ownerReferences", ())
        if len(created_with) < len(body["metadata"].get("ownerReferences", ())):
            patch.setdefault("metadata", {})["ownerReferences"] = self._owners(key)
        if patch:
            self._patch(key, patch, _ADDED_LATER.get(body["kind"], (_controller(body),))[0])

    def write_status(self, key: _Key) -> None:
        body = self._wanted[key]
        if not body.get("status"):
            return
        status = _observed(body["status"], self.stored[key]["metadata"].get("generation", 1))
        for field in ("goodCredentials", "triedCredentials"):
            if name := status.get(field, {}).get("credentials", {}).get("name"):
                where = ("v1", "Secret", key[2], name)
                if secret := self.stored.get(_key(*where)) or self._api.find(*where):
                    status[field]["credentialsVersion"] = secret["metadata"]["resourceVersion"]
        try:
            self._patch(key, {"status": status}, _controller(body), "status")
        except ApiError as error:
            if error.status != 404:  # a kind with no status subresource
                raise
            self._patch(key, {"status": status}, _controller(body))

    def _patch(self, key: _Key, patch: Object, manager: str, subresource: str = "") -> None:
        self.stored[key] = self._api.patch(
            *address(self._wanted[key]),
            patch,
            subresource=subresource,
            fieldManager=manager,
            fieldValidation=_STRICT,
        )

    def _owner_key(self, key: _Key, owner: Object) -> _Key | None:
        keys = (_key(owner["apiVersion"], owner["kind"], at, owner["name"]) for at in (key[2], ""))
        return next((candidate for candidate in keys if candidate in self._wanted), None)

    def _owners(self, key: _Key) -> list[Object]:
        """The references to those owners that exist by now."""
        references = []
        for owner in self._wanted[key]["metadata"].get("ownerReferences", ()):
            found = self._owner_key(key, owner)
            if "uid" in owner:
                references.append(owner)
            elif found is None:
                live = self._api.get(owner["apiVersion"], owner["kind"], key[2], owner["name"])
                references.append(owner | {"uid": live["metadata"]["uid"]})
            elif found in self.stored:
                references.append(owner | {"uid": self.stored[found]["metadata"]["uid"]})
        return references


def _key(api_version: str, kind: str, namespace: str, name: str) -> _Key:
    return api_version.rpartition("/")[0], kind, namespace, name


def _controller(body: Object) -> str:
    if body["kind"].startswith("Metal3"):
        return _CAPM3
    return _CONTROLLERS.get(body["apiVersion"].rpartition("/")[0], _CAPI)


def _creator(body: Object) -> str:
    kind = body["kind"]
    if kind in _USER_KINDS or kind.endswith("Template") or body.get("type") == "Opaque":
        return _USER
    return _controller(body)


def _move_field(path: list[str], source: Object, target: Object) -> None:
    head, *rest = path
    if head in source and not rest:
        target[head] = source.pop(head)
    elif head in source:
        _move_field(rest, source[head], target.setdefault(head, {}))
        if not target[head]:
            del target[head]


def _observed(value: Any, generation: int) -> Any:
    """A copy in which every observedGeneration is current."""
    if isinstance(value, list):
        return [_observed(item, generation) for item in value]
    if isinstance(value, dict):
        return {
            field: generation if field == "observedGeneration" else _observed(item, generation)
            for field, item in value.items()
        }
    return value
