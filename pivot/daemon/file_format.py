"""The keys of the daemon's file. config/daemon.schema.json is made from these models."""

from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, ConfigDict, Field, field_validator

from pivot.api.options import STATE_NAMESPACE
from pivot.files.hooks import NamedHooks
from pivot.files.models import Duration, FileModel, Texts
from pivot.objects.keys import Obj

Action = Literal["snapshot", "sync", "drill", "move", "failover"]


def _no_switch(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be an integer")
    return value


Count = Annotated[int, BeforeValidator(_no_switch)]


class _Keys(FileModel):
    model_config = ConfigDict(use_attribute_docstrings=True, str_strip_whitespace=True)

    @field_validator("*", mode="before")
    @classmethod
    def _given(cls, value: object) -> object:
        # A template's unset variable must not turn one cluster into all of them.
        if value is None or (isinstance(value, str) and not value.strip()):
            raise ValueError("has no value. Give it one, or leave the key out")
        return value


class ClusterKeys(_Keys):
    kubeconfig: str = ""
    """The cluster's kubeconfig. It is read again for each run."""
    context: str = ""
    """A context of that kubeconfig. Default: the current one."""
    in_cluster: bool = False
    """Use the pod's service account instead of a kubeconfig."""


class TimingKeys(_Keys):
    schedule: Duration = ""
    """Five fields as in a CronJob, @daily and the like, "every 15m", or one instant. `6#1` is the
    first Saturday, and `L` the month's last day. With none, the job runs only on request."""
    time_zone: str = ""
    """The schedule's zone, such as Europe/Berlin. Default: the file's."""
    start_deadline: Duration = ""
    """How late a run may begin. Default: 10m for a move or a failover, otherwise no limit."""
    suspend: bool = False
    """Begin no scheduled run."""
    timeout: Duration = ""
    """How long one attempt may take. Default: no limit for a move or a failover, otherwise 1h."""
    retries: Annotated[int, Field(ge=0, le=100), BeforeValidator(_no_switch)] = 2
    """Further attempts after a failure."""
    retry_backoff: Duration = "30s"
    """The wait before the first retry. It doubles each time, up to 10m."""


class SelectionKeys(_Keys):
    namespaces: Texts = Field(default=[])
    """The fleet's namespaces."""
    all_namespaces: bool = False
    """Every namespace."""
    clusters: Annotated[Texts, Field(min_length=1)] = Field(default=[])
    """Only these Clusters of the fleet, with their hosts."""
    selector: str = ""
    """Only the Clusters with these labels."""
    spares: bool = False
    """With `clusters` or `selector`, the spare hosts too."""
    include: Texts = Field(default=[])
    """Also take KIND or KIND/NAME."""
    exclude: Texts = Field(default=[])
    """Leave KIND or KIND/NAME behind."""
    provider_files: Texts = Field(default=[])
    """Files that describe kinds of your own."""
    allow: Texts = Field(default=[])
    """Checks to override: ID, or ID=KIND/NAME."""


class LimitKeys(_Keys):
    concurrency: Count | None = None
    """Requests in flight to each cluster. Default: 16, and up to 64 over a slow link."""
    qps: Annotated[float, Field(gt=0)] | None = None
    """The most requests a second to each cluster."""
    request_timeout: Duration = ""
    """How long to wait for an answer to one request. Default: 30s, or 10s for a sync."""
    retry_for: Duration = ""
    """How long to retry a request after a temporary failure. Default: 2m, or 10s for a sync."""
    pause_timeout: Duration = ""
    """How long controllers may take to stop working after the pause. Default: 5m."""
    lease_duration: Duration = ""
    """The duration of a run's Leases on its namespaces. Default: 15s."""


class CopyKeys(_Keys):
    skip_unready: bool = False
    """Leave Clusters and spares that are not ready behind."""
    to_namespace: str = ""
    """The namespace's name on the target."""
    namespace_map: dict[str, str] = Field(default={})
    """New names of namespaces, by their old ones."""
    patches: Texts = Field(default=[])
    """Files of edits to apply on the way."""
    translate: str = ""
    """Move into another API group."""
    tinkerbell: str = ""
    """The cluster that has the Tinkerbell Hardware, if it is a third one."""


class HandoverKeys(_Keys):
    wait: Duration = ""
    """How long to wait for passing states, such as provisioning, to end."""
    wait_healthy: Duration = ""
    """How long to wait for the target's controllers to take over."""
    detach_hosts: bool = False
    """Detach the hosts from the source's Ironic, even if pivot sees no operator there."""
    no_detach_hosts: bool = False
    """Do not detach them: the source's Ironic is stopped for good, or both clusters share it."""
    no_stage: bool = False
    """Pause first, then copy."""
    no_rollback: bool = False
    """After a failure, leave things as they are."""
    suspend_gitops: bool = False
    """Suspend the Flux and Argo CD objects that track the fleet. A rollback resumes them."""


class JobKeys(TimingKeys, SelectionKeys, LimitKeys, CopyKeys, HandoverKeys):
    action: Action
    """The command that the job runs."""
    source: str = Field("", alias="from")
    """The cluster that manages the fleet at first."""
    to: str = ""
    """The target, which also keeps the job's Lease and state. For a drill, a scratch cluster."""
    home: str = ""
    """Where a job with no target keeps its Lease and state. Default: the file's."""
    state_namespace: str = ""
    """The namespace of journals, Leases and state. Default: the file's."""
    dry_run: bool = False
    """Check, and write nothing to the fleet."""
    watch: bool = False
    """Sync continuously."""
    follow_epoch: bool = True
    """After a handover, work from the cluster that manages the fleet."""
    alternate: bool = False
    """Fail over from whichever cluster manages the fleet."""
    plan: str = ""
    """A plan that `pivot plan --out` saved."""
    wave_size: Count | None = None
    """The most Clusters that a move hands over with one commit."""
    backup_to: str = ""
    """A store for a snapshot before the move's first write."""
    store: str = ""
    """A directory, or s3://BUCKET/PREFIX. A sync only asks it whether the fleet could recover."""
    recipients: Texts = Field(default=[])
    """Public keys to encrypt to, or files of them."""
    no_encryption: bool = False
    """Store the Secrets in the clear."""
    fleet: str = ""
    """The name that groups the snapshots. Default: the job's."""
    keep: Count | None = None
    """Remove all but this many snapshots."""
    keep_for: Duration = ""
    """Remove snapshots that are older than this, but leave 3. Past either limit, one goes."""
    keep_hourly: Count | None = None
    """Also keep the last snapshot of each of this many hours."""
    keep_daily: Count | None = None
    """Also keep the last snapshot of each of this many days."""
    keep_weekly: Count | None = None
    """Also keep the last snapshot of each of this many weeks."""
    keep_monthly: Count | None = None
    """Also keep the last snapshot of each of this many months."""
    ready_max_age: Duration = ""
    """For a sync: the age past which its standby, or the newest snapshot, is not ready."""
    identities: Texts = Field(default=[])
    """Files of private keys."""
    snapshot: str = ""
    """A snapshot's id, or a fleet's name for its newest. Default: the newest."""
    report: str = ""
    """A file that gets the JSON report of the latest run."""
    hooks: Texts = Field(default=[])
    """Names from the file's `hooks`. At each point they are called in this order."""

    def given(self) -> dict[str, Any]:
        """What the file sets, by the file's own keys."""
        return self.model_dump(by_alias=True, exclude_unset=True)


class KeyKeys(_Keys):
    recipients: Texts = Field(default=[])
    """Public keys to encrypt to, or files of them."""
    identities: Texts = Field(default=[])
    """Files of private keys."""


class GrantKeys(_Keys):
    fleet_namespaces: Annotated[Texts, Field(min_length=1)]
    """The only namespaces whose objects these jobs may touch, on any cluster."""
    clusters: Annotated[Texts, Field(min_length=1)]
    """The clusters that they may name."""
    stores: Texts = Field(default=[])
    """The stores that they may name. They can read and prune all that is in one."""
    keys: Texts = Field(default=[])
    """The keys that they may name."""
    hooks: Texts = Field(default=[])
    """The hooks that they may name."""
    cluster_scoped: bool = False
    """Let them take cluster-scoped objects along."""
    no_encryption: bool = False
    """Let them store Secrets in the clear."""
    provider_files: Texts = Field(default=[])
    """Files that describe kinds of your own, for all of these jobs."""


class ResourcesKeys(_Keys):
    cluster: str
    """The cluster that has the PivotJobs and PivotRuns."""
    namespaces: Annotated[dict[str, GrantKeys], Field(max_length=100)]
    """The namespaces to read them from, each with what its jobs may use."""
    stores: dict[str, str] = Field(default={})
    """Directories or s3://BUCKET/PREFIX, under names that you choose."""
    keys: dict[str, KeyKeys] = Field(default={})
    """Age keys, under names that you choose."""


class FileKeys(_Keys):
    listen: Duration = "127.0.0.1:9464"
    """HOST:PORT for metrics, probes and JSON. A change needs a restart."""
    clusters: Annotated[dict[str, ClusterKeys], Field(min_length=1)]
    """The management clusters, under names that you choose."""
    jobs: dict[str, JobKeys] = Field(default={})
    """The jobs, by name."""
    hooks: NamedHooks = Field(default={})
    """Programs and URLs that jobs may call, under names that you choose."""
    resources: ResourcesKeys | None = None
    """Read further jobs from a cluster, as PivotJobs."""
    home: str = ""
    """Where jobs with no target keep their Lease and state."""
    state_namespace: str = STATE_NAMESPACE
    """The namespace of journals, Leases and state."""
    time_zone: str = "UTC"
    """The zone of every schedule that names none."""
    job_lease_duration: Duration = "30s"
    """How long the jobs of a dead replica wait for another."""
    status_interval: Duration = "1m"
    """How often a job's clusters are asked for epochs, pauses and the standby's age."""
    failover_check_interval: Duration = "5m"
    """How often a sync job's standby gets a failover dry run."""


_COMMON = {
    *("action", "state_namespace", "report", "hooks"),
    *(key for group in (TimingKeys, SelectionKeys, LimitKeys) for key in group.model_fields),
}
_BETWEEN = {*_COMMON, *CopyKeys.model_fields, "from", "to", "dry_run"}
_ENCRYPTION = {"recipients", "no_encryption"}

KEYS_OF: dict[str, set[str]] = {
    "snapshot": {*_COMMON, *_ENCRYPTION, "from", "home", "follow_epoch"}
    | {"store", "fleet", "keep", "keep_for"}
    | {"keep_hourly", "keep_daily", "keep_weekly", "keep_monthly"},
    "sync": {*_BETWEEN, "watch", "follow_epoch", "detach_hosts", "no_detach_hosts"}
    | {"store", "snapshot", "ready_max_age"},
    "drill": {*_COMMON, *CopyKeys.model_fields, "to", "home", "store", "identities", "snapshot"},
    "move": {*_BETWEEN, *HandoverKeys.model_fields, *_ENCRYPTION}
    | {"plan", "backup_to", "wave_size"},
    "failover": {*_BETWEEN, *HandoverKeys.model_fields, "alternate"},
}
REQUIRED_OF = {
    "snapshot": ["from", "store"],
    "drill": ["store"],
    **{action: ["from", "to"] for action in ("sync", "move", "failover")},
}
CONTRADICTIONS = (
    ("watch", "schedule"),
    ("watch", "dry_run"),
    ("home", "to"),
    ("wave_size", "plan"),
    ("alternate", "patches"),
    ("alternate", "translate"),
)


def json_schema() -> Obj:
    schema = FileKeys.model_json_schema()
    for model in (schema, *schema["$defs"].values()):
        for described in (model, *model.get("properties", {}).values()):
            described.pop("title", None)
            if described.get("default") in ("", None, [], {}):
                described.pop("default", None)
    schema["$defs"]["JobKeys"]["allOf"] = [
        {
            "if": {"properties": {"action": {"const": action}}},
            "then": {
                "required": REQUIRED_OF[action],
                "propertyNames": {"enum": sorted(KEYS_OF[action])},
            },
        }
        for action in get_args(Action)
    ]
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": dialect, "title": "The configuration of pivot daemon", **schema}
