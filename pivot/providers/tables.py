"""Shorthand for the tables of Cluster API providers."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from pivot.objects.findings import Finding
from pivot.objects.keys import CONFIG_MAP, SECRET, GroupKind, Obj
from pivot.providers import cluster_api_contract as contract
from pivot.providers.model import Control, Fleet, Kind
from pivot.providers.references import Ref, Selects

UNSTOPPABLE = replace(contract.OBJECT, control=Control.UNSTOPPABLE)
BOOTSTRAP_DATA = Ref("status.dataSecretName", SECRET, optional=True)


def secret(path: str) -> Ref:
    """One that a user brings, and may use for more than this."""
    return Ref(path, SECRET, shared=True)


def config_map(path: str) -> Ref:
    return Ref(path, CONFIG_MAP, shared=True)


def by_contract(group: str, *names: str) -> dict[GroupKind, Kind]:
    """Kinds that are known to need nothing more."""
    return {
        GroupKind(group, name): contract.TEMPLATE if name.endswith("Template") else contract.OBJECT
        for name in names
    }


def with_template(
    kind: GroupKind,
    *refs: Ref,
    secret_fields: tuple[str, ...] = (),
    selects: tuple[Selects, ...] = (),
    check: Callable[[Obj, Fleet], Iterable[Finding]] | None = None,
) -> dict[GroupKind, Kind]:
    """A kind that stops while its Cluster is paused, and its template, which has the same spec."""
    return {
        kind: replace(
            contract.OBJECT, refs=refs, secret_fields=secret_fields, selects=selects, check=check
        ),
        GroupKind(kind.group, f"{kind.kind}Template"): replace(
            contract.TEMPLATE,
            refs=tuple(
                replace(ref, path=f"spec.template.{ref.path}")
                for ref in refs
                if ref.path.startswith("spec.")
            ),
            secret_fields=tuple(f"spec.template.{path}" for path in secret_fields),
        ),
    }
