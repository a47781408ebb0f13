"""Which cluster is which."""

from dataclasses import dataclass, field

from pivot.objects.keys import Obj

# On kube-system. It tells a cluster from the one whose etcd backup it was restored from.
CLUSTER_ID = "pivot.internal/cluster-id"


@dataclass(frozen=True, slots=True)
class Identity:
    """A cluster can have many URLs, so it is known by the UID of kube-system where possible."""

    uid: str
    server: str
    # What it takes to ask the cluster whether it is up: its CA, and the name in its certificate.
    authority: str = field(default="", compare=False, repr=False)
    server_name: str = field(default="", compare=False, repr=False)

    def to_json(self) -> Obj:
        return {"uid": self.uid, "server": self.server}

    @property
    def stored_as(self) -> str:
        """Stored objects have a uid like `directory:HASH`. Empty for a cluster."""
        return self.uid.rpartition(":")[0]

    def same_as(self, other: "Identity") -> bool:
        return self.uid == other.uid if self.uid and other.uid else self.server == other.server
