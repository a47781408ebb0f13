"""The parts of `metadata` and `status` that every kind shares."""

from collections.abc import Iterable

from pivot.objects import paths
from pivot.objects.keys import Obj


def uid(obj: Obj) -> str:
    return str(obj["metadata"].get("uid", ""))


def version(obj: Obj) -> str:
    return str(obj["metadata"].get("resourceVersion", ""))


def labels(obj: Obj) -> dict[str, str]:
    return obj["metadata"].get("labels") or {}


def annotations(obj: Obj) -> dict[str, str]:
    return obj["metadata"].get("annotations") or {}


def finalizers(obj: Obj) -> list[str]:
    return obj["metadata"].get("finalizers") or []


def owners(obj: Obj) -> list[Obj]:
    return obj["metadata"].get("ownerReferences") or []


def terminating(obj: Obj) -> bool:
    return bool(obj["metadata"].get("deletionTimestamp"))


def with_metadata(obj: Obj, **fields: object) -> Obj:
    """A copy with these metadata fields. An empty value removes one, as the API server does."""
    metadata = {**obj["metadata"], **fields}
    for name, value in fields.items():
        if not value:
            del metadata[name]
    return {**obj, "metadata": metadata}


def without_annotations(obj: Obj, names: Iterable[str]) -> Obj:
    present = annotations(obj)
    unwanted = present.keys() & names
    if not unwanted:
        return obj
    return with_metadata(obj, annotations={k: v for k, v in present.items() if k not in unwanted})


def condition(obj: Obj, kind: str, at: str = "status.conditions") -> Obj | None:
    conditions = paths.get(obj, at)
    if not isinstance(conditions, list):
        return None
    return next((c for c in conditions if isinstance(c, dict) and c.get("type") == kind), None)


def is_true(obj: Obj, kind: str, at: str = "status.conditions") -> bool:
    return (condition(obj, kind, at) or {}).get("status") == "True"
