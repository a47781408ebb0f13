"""What identifies an object within one cluster."""

from functools import lru_cache
from typing import Any, NamedTuple

# Objects stay as the API server sent them, so that fields pivot does not know survive.
Obj = dict[str, Any]


class GroupKind(NamedTuple):
    group: str
    kind: str

    def __str__(self) -> str:
        return f"{self.kind}.{self.group}" if self.group else self.kind


# Every pass over a fleet asks for these, and there are few.
_group_kind = lru_cache(maxsize=4096)(GroupKind)


class Key(NamedTuple):
    """The namespace of a cluster-scoped object is the empty string."""

    group: str
    kind: str
    namespace: str
    name: str

    @property
    def group_kind(self) -> GroupKind:
        return _group_kind(self[0], self[1])

    @property
    def path(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    def __str__(self) -> str:
        _, kind, namespace, name = self
        return f"{kind}/{namespace}/{name}" if namespace else f"{kind}/{name}"

    def to_json(self) -> dict[str, str]:
        return {"group": self[0], "kind": self[1], "namespace": self[2], "name": self[3]}


SECRET = GroupKind("", "Secret")
CONFIG_MAP = GroupKind("", "ConfigMap")
NAMESPACE = GroupKind("", "Namespace")


@lru_cache(maxsize=4096)
def group_of(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def key_of(obj: Obj) -> Key:
    metadata = obj["metadata"]
    group = group_of(obj["apiVersion"])
    return Key(group, obj["kind"], metadata.get("namespace", ""), metadata["name"])
