"""Asks a cluster which of a set of permissions its user lacks, in as few requests as it can."""

from collections.abc import Iterable, Set
from typing import NamedTuple

from pivot import tasks
from pivot.kube import Client
from pivot.objects.keys import Obj
from pivot.objects.resources import Resource

_API = "authorization.k8s.io/v1"
_VERBS = ("get", "list", "create", "update", "patch", "delete")


class Need(NamedTuple):
    """An empty namespace means the whole cluster."""

    namespace: str
    group: str
    # A plural, or a plural and a subresource as RBAC writes them.
    resource: str
    verb: str


def needs(resource: Resource, namespace: str, *verbs: str, part: str = "") -> set[Need]:
    name = f"{resource.plural}/{part}" if part else resource.plural
    return {Need(namespace, resource.group, name, verb) for verb in verbs}


async def may_do_anything(client: Client) -> bool:
    return await _is_allowed(client, Need("", "*", "*", "*"))


async def lacking(client: Client, wanted: Set[Need]) -> set[Need]:
    """A list of rules may be incomplete, so only an access review can say no."""

    async def in_namespace(namespace: str) -> set[Need]:
        here = [need for need in wanted if need.namespace == namespace]
        if namespace:
            status = await _review(client, "SelfSubjectRulesReview", {"namespace": namespace})
            rules = status.get("resourceRules") or ()
            here = [need for need in here if not any(_grants(rule, need) for rule in rules)]
        allowed = await tasks.each(lambda need: _is_allowed(client, need), here)
        return {need for need, yes in zip(here, allowed, strict=True) if not yes}

    return set().union(*await tasks.each(in_namespace, {need.namespace for need in wanted}))


def spelled(missing: Iterable[Need]) -> list[str]:
    """One line for each resource in each namespace."""
    verbs: dict[tuple[str, str, str], set[str]] = {}
    for need in sorted(missing):
        verbs.setdefault(need[:3], set()).add(need.verb)
    lines = []
    for (namespace, group, resource), found in verbs.items():
        plural, slash, part = resource.partition("/")
        name = f"{plural}.{group}".rstrip(".") + slash + part
        where = f"in {namespace}" if namespace else "cluster-wide"
        lines.append(f"{', '.join(sorted(found, key=_VERBS.index))} {name} {where}")
    return lines


def _grants(rule: Obj, need: Need) -> bool:
    asked = {"apiGroups": need.group, "resources": need.resource, "verbs": need.verb}
    return not rule.get("resourceNames") and all(
        {value, "*"}.intersection(rule.get(field) or ()) for field, value in asked.items()
    )


async def _is_allowed(client: Client, need: Need) -> bool:
    plural, _, part = need.resource.partition("/")
    attributes = need._asdict() | {"resource": plural, "subresource": part}
    status = await _review(client, "SelfSubjectAccessReview", {"resourceAttributes": attributes})
    return bool(status.get("allowed"))


async def _review(client: Client, kind: str, spec: Obj) -> Obj:
    # A review stores nothing. Sent as a dry run, it does not wait for a Lease either.
    reply = await client.request(
        "POST",
        f"/apis/{_API}/{kind.lower()}s",
        query={"dryRun": "All"},
        body={"apiVersion": _API, "kind": kind, "spec": spec},
    )
    return reply.get("status") or {}
