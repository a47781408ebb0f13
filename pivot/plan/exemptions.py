"""Keeps GitOps tools off a standby's copies until a failover, and then lets them back."""

import orjson

from pivot.objects import meta
from pivot.objects.keys import Obj
from pivot.providers.rules import Rules

# Holds the earlier value of each annotation that pivot set, or null.
EXEMPT = "pivot.internal/exempt-v1"


def exempted(obj: Obj, rules: Rules) -> Obj:
    present = meta.annotations(obj)
    added = {
        name: value for name, value in rules.exemptions(obj).items() if present.get(name) != value
    }
    if not added or EXEMPT in present:
        return obj
    earlier = orjson.dumps({name: present.get(name) for name in sorted(added)}).decode()
    return meta.with_metadata(obj, annotations={**present, **added, EXEMPT: earlier})


def is_exempt(obj: Obj) -> bool:
    return EXEMPT in meta.annotations(obj)


def unexempted(obj: Obj) -> Obj:
    present = meta.annotations(obj)
    if EXEMPT not in present:
        return obj
    restored = {**present, **orjson.loads(present[EXEMPT]), EXEMPT: None}
    return meta.with_metadata(obj, annotations={k: v for k, v in restored.items() if v is not None})
