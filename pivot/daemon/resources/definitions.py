"""The two CRDs. `pivot config crds` prints them, and deploy/crds holds that output."""

from collections.abc import Iterator
from typing import get_args

from pivot.daemon.file_format import CONTRADICTIONS, KEYS_OF, REQUIRED_OF, Action, JobKeys
from pivot.daemon.job_maker import JOB_NAME
from pivot.daemon.jobs import HANDOVERS
from pivot.durations import DURATION_PATTERN
from pivot.objects.keys import Obj
from pivot.objects.marks import GROUP
from pivot.objects.resources import Resource

JOBS = Resource(GROUP, "v1alpha1", "PivotJob", "pivotjobs")
RUNS = Resource(GROUP, "v1alpha1", "PivotRun", "pivotruns")

# These name a file of the daemon's, or reach beyond any list of namespaces.
FILE_ONLY = frozenset(
    {
        "all_namespaces",
        "patches",
        "plan",
        "provider_files",
        "report",
        "state_namespace",
        "translate",
    }
)
# Where the job's state is found.
_NEVER_CHANGED = ("action", "to", "home")
# What finds an interrupted move or failover in the journal, so that it can always be finished.
FIXED_FOR_HANDOVERS = (
    *("from", "namespaces", "clusters", "selector", "spares", "include", "exclude"),
    *("to_namespace", "namespace_map", "dry_run"),
)
_BY_NAME = {
    "store": "The name of a store in the daemon's configuration.",
    "backup_to": "The name of a store for a snapshot before the move's first write.",
    "recipients": "The names of the daemon's keys to encrypt to.",
    "identities": "The names of the daemon's keys to decrypt with.",
    "hooks": "The names of the daemon's hooks. At each point they are called in this order.",
    "fleet": "The name that groups the snapshots. Default: NAMESPACE-NAME.",
}
_DURATIONS = (
    *("start_deadline", "timeout", "retry_backoff", "request_timeout", "retry_for"),
    *("pause_timeout", "lease_duration", "wait", "wait_healthy", "keep_for", "ready_max_age"),
)
_NAMESPACE = {"type": "string", "pattern": "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$", "maxLength": 63}
_TEXT = {"type": "string"}
_TIME = {"type": "string", "format": "date-time"}
# The API server works out a rule's cost from these.
_MOST_ITEMS, _LONGEST = 500, 1000


def definitions() -> list[Obj]:
    job_status = {
        "holder": _TEXT,
        "schedule": _TEXT,
        "nextRun": _TIME,
        "running": _TEXT,
        "lastResult": _TEXT,
        "lastRun": _TIME,
        "lastSuccess": _TIME,
    }
    job_columns = {
        "Action": ".spec.action",
        "Schedule": ".status.schedule",
        "Last result": ".status.lastResult",
        "Next run": ".status.nextRun",
        "Recoverable": _status_of("Recoverable"),
        "Ready": _status_of("Ready"),
    }
    name_rule = _rule(
        f"self.metadata.name.matches('^{JOB_NAME}$')",
        "A job's name has up to 40 lower-case letters, digits and inner hyphens.",
    )
    run_spec = {
        "type": "object",
        "required": ["job"],
        "properties": {
            "job": {
                "type": "string",
                "pattern": f"^{JOB_NAME}$",
                "description": "The PivotJob in this namespace to run once.",
            }
        },
        "x-kubernetes-validations": [
            _rule("self == oldSelf", "A PivotRun cannot be changed. Create another.")
        ],
    }
    run_status = {
        "run": _TEXT,
        "requested": _TIME,
        "started": _TIME,
        "finished": _TIME,
        "result": _TEXT,
        "report": {"type": "object", "x-kubernetes-preserve-unknown-fields": True},
    }
    run_columns = {
        "Job": ".spec.job",
        "Status": '.status.conditions[?(@.type=="Ready")].reason',
        "Finished": ".status.finished",
    }
    return [
        _definition(JOBS, _job_spec(), job_status, job_columns, name_rule),
        _definition(RUNS, run_spec, run_status, run_columns),
    ]


def _job_spec() -> Obj:
    described = JobKeys.model_json_schema(mode="serialization")["properties"]
    keys = [key for key in described if key not in FILE_ONLY]
    return {
        "type": "object",
        "required": ["action", "namespaces"],
        "properties": {key: _property(key, described[key]) for key in keys},
        "x-kubernetes-validations": list(_rules(keys)),
    }


def _property(key: str, described: Obj) -> Obj:
    """With no default, which the API server would write into every job."""
    (schema,) = (each for each in described.get("anyOf", [described]) if each["type"] != "null")
    kept = {name: value for name, value in schema.items() if name not in ("title", "default")}
    kept["description"] = _BY_NAME.get(key, described["description"])
    text = {"type": "string", "minLength": 1, "maxLength": _LONGEST}
    if "exclusiveMinimum" in kept:
        kept |= {"minimum": kept["exclusiveMinimum"], "exclusiveMinimum": True}
    match kept["type"]:
        case "string" if key in _DURATIONS:
            return kept | text | {"pattern": f"^{DURATION_PATTERN}$"}
        case "string":
            return kept | (_NAMESPACE if key == "to_namespace" else text)
        case "array" if key == "namespaces":
            return kept | {"items": _NAMESPACE, "minItems": 1, "maxItems": _MOST_ITEMS}
        case "array":
            return kept | {"items": text, "maxItems": _MOST_ITEMS}
        case "object":
            return kept | {"additionalProperties": _NAMESPACE, "maxProperties": _MOST_ITEMS}
    return kept


def _rules(keys: list[str]) -> Iterator[Obj]:
    def is_set(key: str) -> str:
        is_switch = key in JobKeys.model_fields and JobKeys.model_fields[key].annotation is bool
        return f"has(self.{key}) && self.{key}" if is_switch else f"has(self.{key})"

    def is_kept(key: str) -> str:
        new, old = f"self.{key}", f"oldSelf.{key}"
        return f"has({new}) ? has({old}) && {new} == {old} : !has({old})"

    for key in keys:
        takers = [action for action in get_args(Action) if key in KEYS_OF[action]]
        if len(takers) < len(KEYS_OF):
            message = f"`{key}` is only for: {', '.join(takers)}."
            yield _rule(f"!has(self.{key}) || self.action in {takers}", message)
    for action in get_args(Action):
        for key in required_of(action):
            yield _rule(
                f"self.action != '{action}' || has(self.{key})", f"A {action} needs `{key}`."
            )
    for one, other in CONTRADICTIONS:
        if FILE_ONLY.isdisjoint((one, other)):
            message = f"`{one}` and `{other}` contradict each other. Give only one."
            yield _rule(f"!({is_set(one)} && {is_set(other)})", message)
    yield _rule(
        "!has(self.from) || !has(self.to) || self.from != self.to",
        "`to` is the same cluster as `from`.",
    )
    for key in _NEVER_CHANGED:
        yield _rule(is_kept(key), f"`{key}` cannot be changed. Create another job.")
    for key in FIXED_FOR_HANDOVERS:
        message = f"`{key}` of a move or a failover cannot be changed. Create another job."
        yield _rule(f"!(self.action in {list(HANDOVERS)}) || ({is_kept(key)})", message)


def required_of(action: str) -> list[str]:
    """A drill with no target would start servers in the daemon's own pod."""
    return [*REQUIRED_OF[action], *(["to"] if action == "drill" else [])]


def _definition(
    resource: Resource, spec: Obj, status: Obj, columns: dict[str, str], *rules: Obj
) -> Obj:
    condition = {
        "type": "object",
        "required": ["type", "status", "reason", "message", "lastTransitionTime"],
        "properties": {
            **dict.fromkeys(("type", "reason", "message"), _TEXT),
            "status": {"type": "string", "enum": ["True", "False", "Unknown"]},
            "lastTransitionTime": _TIME,
            "observedGeneration": {"type": "integer"},
        },
    }
    common = {
        "observedGeneration": {"type": "integer"},
        "conditions": {
            "type": "array",
            "items": condition,
            "x-kubernetes-list-type": "map",
            "x-kubernetes-list-map-keys": ["type"],
        },
    }
    schema: Obj = {
        "type": "object",
        "required": ["spec"],
        "properties": {
            "spec": spec,
            # Without a status, Flux would take a resource that no daemon has seen for healthy.
            "status": {
                "type": "object",
                "default": {"observedGeneration": -1},
                "properties": common | status,
            },
        },
    }
    if rules:
        schema["x-kubernetes-validations"] = list(rules)
    shown = [{"name": name, "type": "string", "jsonPath": path} for name, path in columns.items()]
    age = {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{resource.plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": resource.kind, "plural": resource.plural, "categories": ["pivot"]},
            "versions": [
                {
                    "name": resource.version,
                    "served": True,
                    "storage": True,
                    "subresources": {"status": {}},
                    "additionalPrinterColumns": [*shown, age],
                    "schema": {"openAPIV3Schema": schema},
                }
            ],
        },
    }


def _rule(rule: str, message: str) -> Obj:
    return {"rule": rule, "message": message}


def _status_of(condition: str) -> str:
    return f'.status.conditions[?(@.type=="{condition}")].status'
