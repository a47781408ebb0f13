"""What a client and its siblings share."""

from dataclasses import dataclass, field

from pivot.kube.credentials import Credentials
from pivot.kube.endpoint import Endpoint


@dataclass(slots=True)
class Profile:
    endpoint: Endpoint
    credentials: Credentials
    namespace: str
    impersonation: tuple[tuple[str, str], ...] = ()
    compress: bool = True
    # Until the cluster has answered once, silence more likely means a wrong address than an outage.
    answered: bool = False
    warnings_seen: set[str] = field(default_factory=set)
    # Only the hash of each, since a header is not masked and may quote a secret.
    warning_headers: set[int] = field(default_factory=set)
