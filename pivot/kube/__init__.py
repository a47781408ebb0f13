"""The Kubernetes client: kubeconfigs, credentials, retries, discovery and watches.

The names that need trio load on first use. The flags import `Access`, and loading the client with
it would nearly double the time of `pivot --help`. Python has no call of its own for lazy names.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from pivot.kube.access import Access, ClientSettings, RequestRecord
from pivot.kube.errors import (
    AlreadyExistsError,
    ApiError,
    ConflictError,
    CredentialError,
    DeniedError,
    ExpiredError,
    ForbiddenError,
    KubeError,
    NotFoundError,
    NotServedError,
    UnauthorizedError,
    UnreachableError,
)

__all__ = [
    "Access",
    "AlreadyExistsError",
    "ApiError",
    "Client",
    "ClientSettings",
    "ConflictError",
    "CredentialError",
    "DeniedError",
    "ExpiredError",
    "ForbiddenError",
    "KubeError",
    "Listing",
    "NotFoundError",
    "NotServedError",
    "RequestRecord",
    "UnauthorizedError",
    "UnreachableError",
    "Watch",
    "WatchEvent",
    "answers",
    "connect",
    "read_catalog",
]

if TYPE_CHECKING:
    from pivot.kube.catalog import read_catalog
    from pivot.kube.client import Client, Listing, connect
    from pivot.kube.handshake import answers
    from pivot.kube.watch import Watch, WatchEvent
else:
    _HOMES = {
        "Client": "client",
        "Listing": "client",
        "Watch": "watch",
        "WatchEvent": "watch",
        "answers": "handshake",
        "connect": "client",
        "read_catalog": "catalog",
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
