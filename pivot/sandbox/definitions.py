"""Builds schemaless CRDs, and installs any CRD."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from pivot.sandbox.api import Api, Object, wait_for

_AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


def definition(
    api_version: str,
    kind: str,
    *,
    plural: str = "",
    status: bool = True,
    namespaced: bool = True,
    labels: Mapping[str, str] | None = None,
) -> Object:
    """A CRD that keeps whatever fields it is given."""
    group, version = api_version.split("/")
    plural = plural or _plural(kind.lower())
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}", "labels": dict(labels or {})},
        "spec": {
            "group": group,
            "names": {"kind": kind, "plural": plural},
            "scope": "Namespaced" if namespaced else "Cluster",
            "versions": [
                {
                    "name": version,
                    "served": True,
                    "storage": True,
                    "schema": {"openAPIV3Schema": schema},
                    "subresources": {"status": {}} if status else {},
                }
            ],
        },
    }


def establish(api: Api, definitions: Sequence[Object]) -> None:
    """Create the CRDs that are missing, and wait until discovery lists them all."""
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(api.ensure, definitions))
    wanted = {(crd["spec"]["group"], crd["spec"]["names"]["plural"]) for crd in definitions}

    def served() -> set[tuple[str, str]]:
        return {
            (group["metadata"]["name"], resource["resource"])
            for group in api.request("GET", "/apis", accept=_AGGREGATED)["items"]
            for version in group["versions"]
            for resource in version.get("resources", ())
        }

    wait_for(lambda: wanted <= served(), "the new CRDs to be served")


def _plural(singular: str) -> str:
    if singular.endswith("y") and singular[-2:-1] not in "aeiou":
        return singular[:-1] + "ies"
    return singular + ("es" if singular.endswith("s") else "s")
