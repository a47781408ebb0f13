"""Status that a copy goes without while its health is awaited, since it would look healthy."""

from pivot.objects import paths
from pivot.objects.keys import Obj
from pivot.plan.content import with_condition
from pivot.providers.model import Kind


def without_probes(obj: Obj, rule: Kind) -> Obj:
    if rule.health_probe:
        obj = paths.put(obj, paths.parse(rule.health_probe), None)
    for list_at, kind in rule.health_conditions:
        obj = with_condition(obj, list_at, kind, None)
    return obj
