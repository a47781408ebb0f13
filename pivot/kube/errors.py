"""What can go wrong in talking to a cluster, once retries are over."""

from pivot.errors import PivotError


class KubeError(PivotError):
    """A request to a cluster failed."""

    # The name of the client that sent it, such as "source".
    cluster = ""


class UnreachableError(KubeError):
    """No answer came. A write may still have been applied."""


class CredentialError(KubeError):
    """A token file, a credential plugin or an identity provider gave no usable credential."""


class ApiError(KubeError):
    """The server answered with a failure. `message` is its own text, made safe to show."""

    # The server as a whole has too much to do.
    overload = False

    def __init__(
        self, cause: str, remedy: str = "", *, status: int = 0, reason: str = "", message: str = ""
    ) -> None:
        super().__init__(cause, remedy)
        self.status = status
        self.reason = reason
        self.message = message


class NotFoundError(ApiError):
    """The API server says that the object, or its namespace, does not exist."""


class NotServedError(ApiError):
    """Any other 404. The kind may be gone, or a gateway may have no route to it."""


class ConflictError(ApiError):
    """The object changed or was replaced, so a precondition failed. Read it again."""


class AlreadyExistsError(ApiError):
    """The name is taken, perhaps by an earlier attempt of this request whose reply was lost."""


class ForbiddenError(ApiError):
    """The user lacks a permission."""


class DeniedError(ApiError):
    """Validation, an admission webhook or a policy rejected the content of the request."""


class ExpiredError(ApiError):
    """The server no longer has that resourceVersion. List again."""


class UnauthorizedError(ApiError):
    """The server does not accept the credentials."""
