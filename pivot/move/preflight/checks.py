"""The checks of this package. docs/checks.md describes each."""

from pivot.objects.findings import Check, Severity
from pivot.providers import gitops

_WARNING = Severity.WARNING

PERMISSION_MISSING = Check(
    "permission-missing",
    "Grant these permissions, or use a context that has them.",
    overridable=False,
)
FIELD_PRUNED = Check(
    "field-pruned",
    "Upgrade the provider on the target, or take the fields off the copies with --patch.",
    overridable=False,
)
CREATE_DENIED = Check(
    "create-denied", "Change the target's rule or feature gate, or edit the copies with --patch."
)
CREATE_MUTATED = Check(
    "create-mutated",
    "Exempt the copies from the mutating webhook, or give them its values with --patch.",
    overridable=False,
)
STATUS_DENIED = Check(
    "status-denied", "Correct the status on the source, or edit the copies with --patch."
)
QUOTA_EXCEEDED = Check("quota-exceeded", "Raise the quota, or delete what is no longer needed.")
PAUSE_DENIED = Check("pause-denied", "Correct the object, or the source's rule that rejects it.")
DELETE_DENIED = Check(
    "delete-denied",
    "Remove the source's rule that denies it. If that rule lets a move's deletes through, "
    "add --allow delete-denied.",
)
WEBHOOK_DOWN = Check(
    "webhook-down",
    "Check the webhook's pods and certificate, or wait for it (--wait).",
    transient=True,
)
CREATE_UNCONFIRMED = Check(
    "create-unconfirmed",
    "If the real create fails too, the move stops before its commit.",
    _WARNING,
)
DELETE_UNCONFIRMED = Check(
    "delete-unconfirmed",
    "If the real delete fails too, the object stays on the source, paused, and the move exits 1.",
    _WARNING,
)
NOT_CHECKED = Check("not-checked", "Grant that permission, or check by hand.", _WARNING)
PROVIDER_OLDER = Check(
    "provider-older",
    "Upgrade them on the target, unless its clusterctl inventory is out of date.",
    _WARNING,
)
NO_CONTROLLERS = Check(
    "no-controllers",
    "Check that these controllers run on the target. With --wait-healthy, pivot waits until they "
    "have taken over.",
    _WARNING,
)
IMAGES_ON_SOURCE = Check(
    "images-on-source",
    "Keep that address serving. Never change a provisioned host's image URL: that wipes the host.",
    _WARNING,
)

CHECKS = (
    *(value for value in list(globals().values()) if isinstance(value, Check)),
    *gitops.CHECKS,
)
