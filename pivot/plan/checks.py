"""The checks that apply to every provider."""

from pivot.objects.findings import Check, Severity

_WARNING = Severity.WARNING

EMPTY_SELECTION = Check(
    "empty-selection",
    "Check the source's context, -n and the selection flags.",
    overridable=False,
    about="Nothing would move.",
)
CLUSTER_NOT_FOUND = Check(
    "cluster-not-found",
    "Check the name or the labels, and the namespace.",
    overridable=False,
    about="`--cluster` or `-l` matches no Cluster.",
)
SAME_CLUSTER = Check(
    "same-cluster",
    "Point --to-kubeconfig at another cluster.",
    overridable=False,
    about="Both kubeconfigs lead to one cluster, or one was restored from the other's etcd "
    "backup. pivot knows a cluster by the UID of `kube-system`. Before pivot first writes "
    "to a restored one, run `kubectl annotate namespace kube-system "
    "pivot.internal/cluster-id=NAME` there, and never change that id.",
)
KIND_NOT_SERVED = Check(
    "kind-not-served",
    "Install the provider on the target, in a version that serves the source's API version.",
    overridable=False,
    about="The target lacks a kind, or shares no version of it with the source.",
)
OBJECT_TERMINATING = Check(
    "object-terminating",
    "Wait until it is gone (--wait), or leave its Cluster behind (--skip-unready).",
    transient=True,
    overridable=False,
    about="An object, or its namesake on the target, is being deleted.",
)
HELD_BY_ANOTHER_RUN = Check(
    "held-by-another-run",
    "Finish or roll back that run first; `pivot status` shows it.",
    transient=True,
    overridable=False,
    about="Another run has paused the object.",
)
UNFINISHED_RUN = Check(
    "unfinished-run",
    "Finish that run with `pivot move`, or roll it back with `pivot rollback`. Give either "
    "command the flags that the run was started with.",
    transient=True,
    about="A run with other flags is unfinished in one of the namespaces.",
)
ALREADY_ON_TARGET = Check(
    "already-on-target",
    "Find out which cluster manages it. pivot never overwrites an object that it did not create.",
    overridable=False,
    about="The target has a cluster, host or cluster member of that name, which pivot did not "
    "copy from the source.",
)
TARGET_DIFFERS = Check(
    "target-differs",
    "Make the two objects the same. Or add --allow target-differs, to use the target's object and "
    "leave the source's where it is.",
    about="The target has a different shared object of that name; the diff is masked. An "
    "identical one is adopted.",
)
CHANGED_BY_CONVERSION = Check(
    "changed-by-conversion",
    "Look these fields up in the provider's release notes. If the fleet can do without them, add "
    "--allow changed-by-conversion.",
    about="The target stores a kind in another API version, and converting it drops or changes a "
    "value. Fields that Cluster API's v1beta2 drops on purpose, empty values, respelt "
    "durations and changes of status do not count.",
)
NAME_COLLISION = Check(
    "name-collision",
    "Give each namespace its own name on the target.",
    overridable=False,
    about="Two objects would get the same name on the target.",
)
TOO_LARGE = Check(
    "too-large",
    "Divide the fleet among several namespaces, and among runs that each have a "
    "--state-namespace of their own.",
    overridable=False,
    about="There are more Clusters and spare hosts than pivot's records hold: 6,000 in one "
    "namespace, or 15,000 in one run or standby.",
)
NAMESPACE_TERMINATING = Check(
    "namespace-terminating",
    "Wait until the target has deleted it (--wait).",
    transient=True,
    overridable=False,
    about="The target is deleting the namespace.",
)
LIVE_ON_BOTH_SIDES = Check(
    "live-on-both-sides",
    "Move everything that uses it in one run, or give the source and the target one each.",
    about="An allocator such as an IPPool, or an object that no pause stops, would run in both "
    "clusters. A cluster-scoped pool other than in-cluster IPAM's counts too, since it is "
    "never deleted from the source.",
)
POOL_NOT_KNOWN = Check(
    "pool-not-known",
    "Describe its kind and its pause in a provider file, and add --provider-file. Or stop its "
    "controller in the cluster that does not manage the fleet, and add --allow pool-not-known.",
    harms_copy=True,
    about="A claim names a pool that pivot cannot pause. `sync` and `restore` refuse it too.",
)
REFERENCE_STAYS = Check(
    "reference-stays",
    "Select that object too, or make sure that the target has its own.",
    about="An object needs another that stays behind.",
)
CANNOT_READ = Check(
    "cannot-read",
    "Grant this user get and list on it.",
    about="One of the fleet's kinds or a needed object is forbidden, or discovery fails for one "
    "of its API groups.",
)
REFERENCE_MISSING = Check(
    "reference-missing",
    "Check that nothing needs it.",
    _WARNING,
    about="An object names another that does not exist.",
)
REFERENCE_MAY_STAY = Check(
    "reference-may-stay",
    "If the target needs that object, add --include KIND/NAME, or describe the reference in a "
    "provider file.",
    _WARNING,
    about="A field of an undescribed kind seems to name an object that stays. A name in an "
    "annotation or inside a longer text is not seen.",
)
OWNER_STAYS = Check(
    "owner-stays",
    "If the owner should move too, select it with --include.",
    _WARNING,
    about="An owner stays, so the copy drops that reference.",
)
DEPENDENT_STAYS = Check(
    "dependent-stays",
    "Delete it after the move if nothing needs it.",
    _WARNING,
    about="An object that stays loses its owner.",
)
LEFT_BEHIND = Check(
    "left-behind",
    "If the fleet needs it, create one of that name on the target.",
    _WARNING,
    about="An object is of use in the source only, as a ServiceAccount's token is.",
)
NOT_DETACHED = Check(
    "not-detached",
    "Delete its node from that service, or stop the service. Then add --allow not-detached.",
    about="A host is being deleted or is in mid-change, so the operator would not detach it. In a "
    "sync, it means that a fence has not finished detaching it.",
)
NO_OPERATOR = Check(
    "no-operator",
    "Start it. If it runs where pivot cannot see it, add --detach-hosts. If that service is "
    "stopped for good, or both clusters share it, add --no-detach-hosts.",
    transient=True,
    overridable=False,
    about="The hosts must be detached, but the source shows no baremetal-operator that could do "
    "it.",
)
HOSTS_STILL_KNOWN = Check(
    "hosts-still-known",
    "Unless both clusters share that service, make sure that it is stopped for good.",
    _WARNING,
    about="With `--no-detach-hosts`, the source's Ironic keeps the hosts' BMC credentials and "
    "last power state.",
)
KINDS_NOT_SEEN = Check(
    "kinds-not-seen",
    "If the fleet has objects of these kinds, grant list on them or repair what serves them.",
    _WARNING,
    about="Other kinds, or the CRDs, cannot be listed. If this user merely may not list a kind, "
    "its objects stay, and the garbage collector takes their references to moved owners "
    "off. A standby keeps its copies of such a kind.",
)
DEPENDENTS_UNSEEN = Check(
    "dependents-unseen",
    "Grant list on these kinds, or repair what serves them. If the fleet owns no such objects, "
    "add --allow dependents-unseen.",
    about="A delete could make the garbage collector take objects of a kind that cannot be "
    "listed. That is so if the kind fails, as with a dead conversion webhook, or if the "
    "owner is one that no pause stops. A move is refused, a rollback leaves its paused "
    "copies, and a sync keeps the stale ones.",
)
PATTERN_UNUSED = Check(
    "pattern-unused",
    "Check its spelling.",
    about="An `-n`, `--include`, `--exclude`, rename or edit matches nothing.",
)
NAMESPACE_LEFT_OVER = Check(
    "namespace-left-over",
    "If the field should follow the rename, set it with --patch.",
    _WARNING,
    about="A field that no provider lists seems to name a renamed namespace.",
)
STALE_IDENTIFIERS = Check(
    "stale-identifiers",
    "Find out whether a controller compares them. If so, correct them after the move.",
    _WARNING,
    about="Copies keep UIDs or resourceVersions of the source. pivot remaps owner references, "
    "whole status values, references with a `name` and a `uid`, and the fields that a "
    "provider lists. It only reports a UID in a tag, a providerID, an annotation or a "
    "Secret.",
)
SKIPPED = Check(
    "skipped",
    "Run the same command again when it is ready.",
    _WARNING,
    about="`--skip-unready` left a cluster or host behind.",
)

# These concern --to-directory and --from-directory.
CLUSTERCTL_FALLS_SHORT = Check(
    "clusterctl-falls-short",
    "Restore this directory with pivot, not clusterctl.",
    _WARNING,
    about="clusterctl cannot restore a written object as it was. clusterctl unpauses a Cluster "
    "that you paused, never unpauses a host that was written in mid-operation, and creates "
    "an object that no pause stops without its status.",
)
TAKEN_MID_CHANGE = Check(
    "taken-mid-change",
    "Write the directory again when nothing in the fleet is changing.",
    _WARNING,
    about="More than an object's status still changed in the last of eight readings.",
)
SOURCE_MAY_RUN = Check(
    "source-may-run",
    "Make sure that the source's controllers are stopped, or that it no longer has this fleet.",
    _WARNING,
    about="A directory is being restored. If its source still runs, the fleet will have two "
    "managers.",
)
STAYS_PAUSED = Check(
    "stays-paused",
    "Unpause it on the target when it should run.",
    _WARNING,
    about="An object is paused in its file, and nothing shows that the backup paused it.",
)
NOT_RESTORED = Check(
    "not-restored",
    "To restore it too, select it with --include.",
    _WARNING,
    about="An object in the directory is no part of the selection.",
)

# These can only be found while a move runs.
MOVE_BLOCKED = Check(
    "move-blocked",
    "Check that the provider's controller runs on the source, or raise --pause-timeout.",
    about="`block-move` is still set after `--pause-timeout`.",
)
PAUSE_UNACKNOWLEDGED = Check(
    "pause-unacknowledged",
    "Raise --pause-timeout. If the source's controllers are stopped, "
    "add --allow pause-unacknowledged.",
    about="A controller has not reported `Paused` in time.",
)
DETACH_FAILED = Check(
    "detach-failed",
    "Check the source's operator and provisioning service, or raise --pause-timeout. If that "
    "service is stopped for good, add --no-detach-hosts.",
    about="A host was not detached in time.",
)
NOT_ADOPTED = Check(
    "not-adopted",
    "The source's operator goes on trying. Check its log, and that of its provisioning service.",
    about="After a rollback, the source's Ironic has not adopted a host again in time.",
)
COPY_DIFFERS = Check(
    "copy-differs",
    "Find what changes it: a schema that lacks the field, a webhook, or a controller.",
    overridable=False,
    about="A copy does not stay as it was written.",
)
COPY_LOST = Check(
    "copy-lost",
    "If the copy is needed, create it from the source's object. Then add --allow copy-lost.",
    about="A copy has gone from the target, or has lost its status.",
)
SOURCE_CHANGED = Check(
    "source-changed",
    "Make the same change on the target by hand, then run again with --allow source-changed.",
    about="A source object changed after its copy was verified. It stays on the source, paused, "
    "and so do its owners. Once you allow it, a changed object is deleted, and a new one "
    "stays without its owner references.",
)
SOURCE_UNPAUSED = Check(
    "source-unpaused",
    "Stop whatever unpaused it, then run the same command again.",
    overridable=False,
    about="Something took the pause off on the source.",
)
TARGET_GONE = Check(
    "target-gone",
    "Make sure that the target cannot come back, then add --allow target-gone.",
    about="A rollback cannot reach a target that may have copies that nothing pauses.",
)
STEP_FAILED = Check(
    "step-failed",
    "Remove the cause, then run the same command again.",
    overridable=False,
    about="A write failed for good.",
)
TARGET_UNHEALTHY = Check(
    "target-unhealthy",
    "Check the target's controllers, then run the same command again. Keep the source until then.",
    about="`--wait-healthy` ran out.",
)
HOOK_FAILED = Check(
    "hook-failed",
    "Repair the hook, or add --allow hook-failed=NAME.",
    about="A hook has failed, has timed out or cannot be called. Or the run began with a hook "
    "that this command was not given. Before the commit the run is rolled back. After it "
    "the run is finished, and exits 1.",
)
OUTSIDE_NAMESPACES = Check(
    "outside-namespaces",
    "Leave it out with `exclude`, or ask for the daemon's `resources` to be widened.",
    overridable=False,
    about="A PivotJob's fleet needs an object outside the namespaces that the daemon's "
    "configuration grants to it. A cluster-scoped object needs `cluster_scoped: true` "
    "there.",
)

CHECKS = tuple(value for value in list(globals().values()) if isinstance(value, Check))
