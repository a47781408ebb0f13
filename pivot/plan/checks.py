"""The checks that apply to every provider. docs/checks.md describes each."""

from pivot.objects.findings import Check, Severity

_WARNING = Severity.WARNING

EMPTY_SELECTION = Check(
    "empty-selection", "Check the source's context, -n and the selection flags.", overridable=False
)
CLUSTER_NOT_FOUND = Check(
    "cluster-not-found", "Check the name or the labels, and the namespace.", overridable=False
)
SAME_CLUSTER = Check("same-cluster", "Point --to-kubeconfig at another cluster.", overridable=False)
KIND_NOT_SERVED = Check(
    "kind-not-served",
    "Install the provider on the target, in a version that serves the source's API version.",
    overridable=False,
)
OBJECT_TERMINATING = Check(
    "object-terminating",
    "Wait until it is gone (--wait), or leave its Cluster behind (--skip-unready).",
    transient=True,
    overridable=False,
)
HELD_BY_ANOTHER_RUN = Check(
    "held-by-another-run",
    "Finish or roll back that run first; `pivot status` shows it.",
    transient=True,
    overridable=False,
)
UNFINISHED_RUN = Check(
    "unfinished-run",
    "Finish that run with `pivot move`, or roll it back with `pivot rollback`. Give either "
    "command the flags that the run was started with.",
    transient=True,
)
ALREADY_ON_TARGET = Check(
    "already-on-target",
    "Find out which cluster manages it. pivot never overwrites an object that it did not create.",
    overridable=False,
)
TARGET_DIFFERS = Check(
    "target-differs",
    "Make the two objects the same. Or add --allow target-differs, to use the target's object and "
    "leave the source's where it is.",
)
CHANGED_BY_CONVERSION = Check(
    "changed-by-conversion",
    "Look these fields up in the provider's release notes. If the fleet can do without them, add "
    "--allow changed-by-conversion.",
)
NAME_COLLISION = Check(
    "name-collision", "Give each namespace its own name on the target.", overridable=False
)
TOO_LARGE = Check(
    "too-large",
    "Divide the fleet among several namespaces, and among runs that each have a "
    "--state-namespace of their own.",
    overridable=False,
)
NAMESPACE_TERMINATING = Check(
    "namespace-terminating",
    "Wait until the target has deleted it (--wait).",
    transient=True,
    overridable=False,
)
LIVE_ON_BOTH_SIDES = Check(
    "live-on-both-sides",
    "Move everything that uses it in one run, or give the source and the target one each.",
)
POOL_NOT_KNOWN = Check(
    "pool-not-known",
    "Describe its kind and its pause in a provider file, and add --provider-file. Or stop its "
    "controller in the cluster that does not manage the fleet, and add --allow pool-not-known.",
    harms_copy=True,
)
REFERENCE_STAYS = Check(
    "reference-stays", "Select that object too, or make sure that the target has its own."
)
CANNOT_READ = Check("cannot-read", "Grant this user get and list on it.")
REFERENCE_MISSING = Check("reference-missing", "Check that nothing needs it.", _WARNING)
REFERENCE_MAY_STAY = Check(
    "reference-may-stay",
    "If the target needs that object, add --include KIND/NAME, or describe the reference in a "
    "provider file.",
    _WARNING,
)
OWNER_STAYS = Check(
    "owner-stays", "If the owner should move too, select it with --include.", _WARNING
)
DEPENDENT_STAYS = Check(
    "dependent-stays", "Delete it after the move if nothing needs it.", _WARNING
)
LEFT_BEHIND = Check(
    "left-behind", "If the fleet needs it, create one of that name on the target.", _WARNING
)
NOT_DETACHED = Check(
    "not-detached",
    "Delete its node from that service, or stop the service. Then add --allow not-detached.",
)
NO_OPERATOR = Check(
    "no-operator",
    "Start it. If it runs where pivot cannot see it, add --detach-hosts. If that service is "
    "stopped for good, or both clusters share it, add --no-detach-hosts.",
    transient=True,
    overridable=False,
)
HOSTS_STILL_KNOWN = Check(
    "hosts-still-known",
    "Unless both clusters share that service, make sure that it is stopped for good.",
    _WARNING,
)
KINDS_NOT_SEEN = Check(
    "kinds-not-seen",
    "If the fleet has objects of these kinds, grant list on them or repair what serves them.",
    _WARNING,
)
DEPENDENTS_UNSEEN = Check(
    "dependents-unseen",
    "Grant list on these kinds, or repair what serves them. If the fleet owns no such objects, "
    "add --allow dependents-unseen.",
)
PATTERN_UNUSED = Check("pattern-unused", "Check its spelling.")
NAMESPACE_LEFT_OVER = Check(
    "namespace-left-over", "If the field should follow the rename, set it with --patch.", _WARNING
)
STALE_IDENTIFIERS = Check(
    "stale-identifiers",
    "Find out whether a controller compares them. If so, correct them after the move.",
    _WARNING,
)
SKIPPED = Check("skipped", "Run the same command again when it is ready.", _WARNING)

# These concern --to-directory and --from-directory.
CLUSTERCTL_FALLS_SHORT = Check(
    "clusterctl-falls-short", "Restore this directory with pivot, not clusterctl.", _WARNING
)
TAKEN_MID_CHANGE = Check(
    "taken-mid-change", "Write the directory again when nothing in the fleet is changing.", _WARNING
)
SOURCE_MAY_RUN = Check(
    "source-may-run",
    "Make sure that the source's controllers are stopped, or that it no longer has this fleet.",
    _WARNING,
)
STAYS_PAUSED = Check("stays-paused", "Unpause it on the target when it should run.", _WARNING)
NOT_RESTORED = Check("not-restored", "To restore it too, select it with --include.", _WARNING)

# These can only be found while a move runs.
MOVE_BLOCKED = Check(
    "move-blocked",
    "Check that the provider's controller runs on the source, or raise --pause-timeout.",
)
PAUSE_UNACKNOWLEDGED = Check(
    "pause-unacknowledged",
    "Raise --pause-timeout. If the source's controllers are stopped, "
    "add --allow pause-unacknowledged.",
)
DETACH_FAILED = Check(
    "detach-failed",
    "Check the source's operator and provisioning service, or raise --pause-timeout. If that "
    "service is stopped for good, add --no-detach-hosts.",
)
NOT_ADOPTED = Check(
    "not-adopted",
    "The source's operator goes on trying. Check its log, and that of its provisioning service.",
)
COPY_DIFFERS = Check(
    "copy-differs",
    "Find what changes it: a schema that lacks the field, a webhook, or a controller.",
    overridable=False,
)
COPY_LOST = Check(
    "copy-lost",
    "If the copy is needed, create it from the source's object. Then add --allow copy-lost.",
)
SOURCE_CHANGED = Check(
    "source-changed",
    "Make the same change on the target by hand, then run again with --allow source-changed.",
)
SOURCE_UNPAUSED = Check(
    "source-unpaused",
    "Stop whatever unpaused it, then run the same command again.",
    overridable=False,
)
TARGET_GONE = Check(
    "target-gone", "Make sure that the target cannot come back, then add --allow target-gone."
)
STEP_FAILED = Check(
    "step-failed", "Remove the cause, then run the same command again.", overridable=False
)
TARGET_UNHEALTHY = Check(
    "target-unhealthy",
    "Check the target's controllers, then run the same command again. Keep the source until then.",
)
HOOK_FAILED = Check("hook-failed", "Repair the hook, or add --allow hook-failed=NAME.")
OUTSIDE_NAMESPACES = Check(
    "outside-namespaces",
    "Leave it out with `exclude`, or ask for the daemon's `resources` to be widened.",
    overridable=False,
)

CHECKS = tuple(value for value in list(globals().values()) if isinstance(value, Check))
