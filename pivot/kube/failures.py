"""Reads a failed response: which error it is, and whether trying again can help."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import orjson

from pivot.kube import errors
from pivot.objects.keys import Obj

_PASSING_STATUSES = frozenset({408, 429, 500, 502, 503, 504})
# A webhook chooses its own status code, so only the text tells a denial from the rest.
_DENIAL = re.compile(r'admission webhook ".*?" denied the request|Policy \'.*?\' .*denied request')
_NO_PERMISSION = re.compile(
    r'User ".*" cannot |attempting to grant RBAC|cannot set (blockOwnerDeletion|an ownerRef)'
)
# Faults of the request that the API server reports as its own, with a 500.
_HOPELESS = re.compile(
    r"request is too large|larger than max|resourceVersion should not be set"
    r"|failed to create typed (patch|live) object|invalid resource version|Precondition failed"
)
_OTHER_UID = re.compile(r"Precondition failed|metadata\.uid: Invalid value: .*immutable")
# All that the server says about a JSON patch that does not apply.
_PATCH_FAILED = "the server rejected our request due to an error in our request"

REMEDIES: dict[type[errors.ApiError], str] = {
    errors.NotFoundError: "Check that the object and its namespace exist in that cluster.",
    errors.NotServedError: (
        "Check that the kind's CRD is installed in that cluster, "
        "and that any gateway in front of it passes the request on."
    ),
    errors.ConflictError: "Something else has changed the object. Run the command again.",
    errors.AlreadyExistsError: "Find out what created that object, then run the command again.",
    errors.ForbiddenError: "Grant this user that permission, or use a context that has it.",
    errors.DeniedError: "Correct the object or the rule that rejects it, then try again.",
    errors.ExpiredError: "Run the command again.",
    errors.UnauthorizedError: "Log in again, or renew the credentials in the kubeconfig.",
    errors.ApiError: "Check the API server and its webhooks, then run the command again.",
}


@dataclass(frozen=True, slots=True, repr=False)
class Failure:
    """`message` is raw here, and may hold Secret content."""

    status: int
    reason: str
    message: str
    # False when the body is no Status, as from a gateway in front of the server.
    structured: bool = True
    # The name of the object that the Status is about.
    about: str = ""

    @classmethod
    def from_status(cls, status: Obj, code: int = 500) -> Self:
        reason, message = (str(status.get(field) or "") for field in ("reason", "message"))
        details = status.get("details")
        about = details.get("name") if isinstance(details, dict) else None
        return cls(code, reason, message, about=str(about or ""))

    @classmethod
    def from_response(cls, code: int, body: bytes) -> Self:
        try:
            status = orjson.loads(body)
        except orjson.JSONDecodeError:
            status = None
        if isinstance(status, dict) and status.get("kind") == "Status":
            return cls.from_status(status, code)
        return cls(code, "", body.decode(errors="replace").strip(), structured=False)

    @property
    def denial(self) -> bool:
        return _DENIAL.search(self.message) is not None

    @property
    def can_pass(self) -> bool:
        if self.denial or _HOPELESS.search(self.message):
            return False
        return self.status in _PASSING_STATUSES or "failed calling webhook" in self.message

    @property
    def overload(self) -> bool:
        """The cache of a kind also answers 429 while it starts, which says nothing about load."""
        return self.status == 429 and not self.denial and "initializing" not in self.message

    def error_type(self, body: object = None, names: Collection[str] = ()) -> type[errors.ApiError]:
        """`names` are those of the request's object and namespace."""
        if self.denial:
            return errors.DeniedError
        match self.status:
            case 401:
                return errors.UnauthorizedError
            case 403 if _NO_PERMISSION.search(self.message) or not self.structured:
                return errors.ForbiddenError
            # A gateway's own 404 must never read as "the object is gone".
            case 404 if self.reason == "NotFound" and self.about and self.about in names:
                return errors.NotFoundError
            case 404:
                return errors.NotServedError
            case 409 if self.reason == "AlreadyExists":
                return errors.AlreadyExistsError
            case 409 | 412:
                return errors.ConflictError
            case 410:
                return errors.ExpiredError
            case 422 | 500 if _OTHER_UID.search(self.message):
                return errors.ConflictError
            case 422 if self.message.startswith(_PATCH_FAILED) and _has_test(body):
                return errors.ConflictError
            case 400 | 403 | 413 | 422 if not self.can_pass:
                return errors.DeniedError
            case 500 if _HOPELESS.search(self.message):
                return errors.DeniedError
        return errors.ApiError


def _has_test(patch: object) -> bool:
    return isinstance(patch, list) and any(step.get("op") == "test" for step in patch)
