"""The checks of this package."""

from pivot.objects.findings import Check, Severity
from pivot.providers import gitops

_WARNING = Severity.WARNING

PERMISSION_MISSING = Check(
    "permission-missing",
    "Grant these permissions, or use a context that has them.",
    overridable=False,
    about="Access reviews deny something that this plan needs. The finding has one list for each "
    "cluster.",
)
FIELD_PRUNED = Check(
    "field-pruned",
    "Upgrade the provider on the target, or take the fields off the copies with --patch.",
    overridable=False,
    about="The target's CRD would drop a field. Every object is checked, status included.",
)
CREATE_DENIED = Check(
    "create-denied",
    "Change the target's rule or feature gate, or edit the copies with --patch.",
    about="The target's schema, a webhook, a policy or a quota rejects a copy or its namespace. "
    "`plan` tries every object in a dry run. A move tries a sample with every sort of "
    "value, so a rule about one name can escape it, and the move then stops before its "
    "commit.",
)
CREATE_MUTATED = Check(
    "create-mutated",
    "Exempt the copies from the mutating webhook, or give them its values with --patch.",
    overridable=False,
    about="The target would unpause a copy, or change or drop a value. Adding fields is fine.",
)
STATUS_DENIED = Check(
    "status-denied",
    "Correct the status on the source, or edit the copies with --patch.",
    about="The target's schema rejects an object's status. No dry run can show a status write, so "
    "pivot checks the schema itself. It cannot foresee a CEL rule or a webhook that "
    "rejects a status or the unpause.",
)
QUOTA_EXCEEDED = Check(
    "quota-exceeded",
    "Raise the quota, or delete what is no longer needed.",
    about="The copies, or the journal, would together exceed a ResourceQuota's count. A quota "
    "that cannot be listed is not checked.",
)
PAUSE_DENIED = Check(
    "pause-denied",
    "Correct the object, or the source's rule that rejects it.",
    about="The source rejects the pause patch, or takes the pause off.",
)
DELETE_DENIED = Check(
    "delete-denied",
    "Remove the source's rule that denies it. If that rule lets a move's deletes through, "
    "add --allow delete-denied.",
    about="The source rejects the finalizer patch or the delete.",
)
WEBHOOK_DOWN = Check(
    "webhook-down",
    "Check the webhook's pods and certificate, or wait for it (--wait).",
    transient=True,
    about="An API server cannot call a webhook for a second on end.",
)
CREATE_UNCONFIRMED = Check(
    "create-unconfirmed",
    "If the real create fails too, the move stops before its commit.",
    _WARNING,
    about="A create fails, but perhaps only because an earlier step has not run. The target may "
    "lack the namespace, an owner or a class so far. Create the namespace first for a "
    "definite answer.",
)
DELETE_UNCONFIRMED = Check(
    "delete-unconfirmed",
    "If the real delete fails too, the object stays on the source, paused, and the move exits 1.",
    _WARNING,
    about="A delete fails, but perhaps only because an earlier step has not run. The object is "
    "not paused yet, and still has its users.",
)
NOT_CHECKED = Check(
    "not-checked",
    "Grant that permission, or check by hand.",
    _WARNING,
    about="A check needs a permission that the move itself does not.",
)
PROVIDER_OLDER = Check(
    "provider-older",
    "Upgrade them on the target, unless its clusterctl inventory is out of date.",
    _WARNING,
    about="clusterctl's inventory gives the target an older provider. One that the inventory "
    "lacks is no finding, since operators install without it.",
)
NO_CONTROLLERS = Check(
    "no-controllers",
    "Check that these controllers run on the target. With --wait-healthy, pivot waits until they "
    "have taken over.",
    _WARNING,
    about="A controller has neither a leader's Lease renewed in the last 5 minutes nor an "
    "available Deployment, under its usual names.",
)
IMAGES_ON_SOURCE = Check(
    "images-on-source",
    "Keep that address serving. Never change a provisioned host's image URL: that wipes the host.",
    _WARNING,
    about="An image URL has the address of the source's API server or of one of its Nodes, a "
    "`.svc` name, or Ironic's port 6180, and no address of the target.",
)

CHECKS = (
    *(value for value in list(globals().values()) if isinstance(value, Check)),
    *gitops.CHECKS,
)
