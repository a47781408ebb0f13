"""Lists one kind, and tells a kind that fails from one that is gone and from an outage."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from pivot.errors import RefusedError
from pivot.kube import (
    ApiError,
    Client,
    CredentialError,
    ExpiredError,
    ForbiddenError,
    KubeError,
    Listing,
    NotFoundError,
    NotServedError,
    UnauthorizedError,
    UnreachableError,
    read_catalog,
)
from pivot.objects.keys import GroupKind
from pivot.objects.resources import NAMESPACES, Resource

# How long a `brief` list is tried again, and how long it waits for a server that is silent.
BRIEF_SECONDS = 3.0
_BRIEF_SILENCE = 10.0


class UnreadError(RefusedError):
    """Something that may be part of the fleet could not be read."""


class KindFailsError(UnreadError):
    """The cluster works, but does not list this kind. `status` is 0 if it gave none."""

    def __init__(self, error: KubeError) -> None:
        super().__init__(
            error.cause,
            "That kind may still have objects. Repair what serves it, such as a conversion "
            "webhook or a gateway, and run the command again.",
        )
        self.status = error.status if isinstance(error, ApiError) else 0


async def list_kind(
    client: Client,
    resource: Resource,
    send: Callable[[Client], Awaitable[Listing]],
    *,
    brief: bool,
) -> Listing:
    """ForbiddenError if the API server denies this user, and KindFailsError for any other fault
    of this kind alone. With `brief`, only a fault of the whole cluster gets the usual patience.
    """
    try:
        return await (_briefly(client, send) if brief else send(client))
    except (ExpiredError, UnauthorizedError, CredentialError):
        raise
    except KubeError as error:
        if _is_for_lack_of_rights(error) or (isinstance(error, UnreachableError) and not brief):
            raise
        if isinstance(error, NotFoundError | NotServedError):
            if await is_gone(client, resource.group_kind):
                return Listing([], "")
        else:
            await _await_cluster(client.hasty(0))
        raise KindFailsError(error) from None


async def is_gone(client: Client, kind: GroupKind) -> bool:
    """Whether its CRD has been removed since the catalog was read, and its objects with it."""
    return (await read_catalog(client)).lacks(kind)


async def _briefly(client: Client, send: Callable[[Client], Awaitable[Listing]]) -> Listing:
    silence = max(_BRIEF_SILENCE, client.timeout / 3)
    try:
        return await send(client.hasty(0, silence))
    except CredentialError:
        return await send(client)
    except ApiError as error:
        if error.overload or isinstance(error, UnauthorizedError):
            return await send(client)
        if type(error) is not ApiError:
            raise
    except UnreachableError:
        pass
    await _await_cluster(client)
    return await send(client.hasty(BRIEF_SECONDS, silence))


async def _await_cluster(client: Client) -> None:
    """Raises unless the cluster answers a request that has nothing to do with the kind."""
    with suppress(ForbiddenError):
        await client.get(NAMESPACES, "", "kube-system")


def _is_for_lack_of_rights(error: KubeError) -> bool:
    """A gateway's 403 has no reason."""
    return isinstance(error, ForbiddenError) and bool(error.reason)
