"""The objects with which Flux and Argo CD apply what Git holds, and the marks that they leave."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from pivot.objects import managers, meta, paths
from pivot.objects.keys import GroupKind, Key, Obj, key_of

_KUSTOMIZE = "kustomize.toolkit.fluxcd.io"
_HELM = "helm.toolkit.fluxcd.io"
_HELM_KEEP = "helm.sh/resource-policy"
_ARGO = "argocd.argoproj.io"
_SYNC_OPTIONS = f"{_ARGO}/sync-options"
_SKIP_RECONCILE = f"{_ARGO}/skip-reconcile"
# Argo CD's own default, and that of its Helm chart.
_INSTANCE_LABELS = ("app.kubernetes.io/instance", f"{_ARGO}/instance")

APPLICATION_SET = GroupKind("argoproj.io", "ApplicationSet")


class Mark(NamedTuple):
    """Names the applier of the object that bears it. An empty namespace stands for any."""

    namespace: str
    name: str
    # False for a label that other tools set too.
    certain: bool = True


@dataclass(frozen=True, slots=True, kw_only=True)
class Tool:
    kind: GroupKind
    marks: Callable[[Obj], Iterator[Mark]]
    # What an applier reports to be in Git.
    in_git: Callable[[Obj], set[Key]]
    # Whether it reports that at all. If not, Git may have whatever bears its mark.
    has_inventory: Callable[[Obj], bool] = lambda _: True
    # What an applier does by itself, or None if it is suspended.
    activity: Callable[[Obj], str | None]
    # Whether an applier prunes what merely bears its mark. None if it prunes only its inventory.
    prunes_by_mark: Callable[[Obj], bool] | None = None
    # Whether an applier writes to the cluster that holds it.
    is_local: Callable[[Obj], bool]
    is_exempt: Callable[[Obj], bool]
    exemptions: Callable[[Obj], dict[str, str]]
    # Whether an exemption also stops updates from Git, or only pruning.
    exempts_from_apply: bool
    # Given an applier and a suspended one that it applies: whether Git has the suspension too.
    agrees: Callable[[Obj, Obj], bool]
    how_to_suspend: str
    # The field with which pivot suspends one, and its value.
    suspension: tuple[paths.FieldPath, object] = (("spec", "suspend"), True)


def _has(obj: Obj, name: str, value: str) -> bool:
    """Flux takes a label or an annotation, in any case."""
    return any(
        found.get(name, "").lower() == value for found in (meta.labels(obj), meta.annotations(obj))
    )


def _flux_marks(group: str) -> Callable[[Obj], Iterator[Mark]]:
    def marks(obj: Obj) -> Iterator[Mark]:
        labels = meta.labels(obj)
        if name := labels.get(f"{group}/name"):
            yield Mark(labels.get(f"{group}/namespace", ""), name)

    return marks


def _flux_inventory(applier: Obj) -> set[Key]:
    found = set()
    for _, entry in paths.find(applier, "status.inventory.entries[].id"):
        namespace, _, rest = str(entry).partition("_")
        if len(parts := rest.rsplit("_", 2)) == 3:
            name, group, kind = parts
            found.add(Key(group, kind, namespace, name.replace("__", ":")))
    return found


def _flux_activity(applier: Obj) -> str | None:
    return None if paths.get(applier, "spec.suspend") else "is not suspended"


def _flux_agrees(_: Obj, child: Obj) -> bool:
    return any(
        entry.get("manager") in ("kustomize-controller", "helm-controller")
        and paths.get(entry, ("fieldsV1", "f:spec", "f:suspend")) is not None
        for entry in managers.entries(child)
    )


def _argo_marks(obj: Obj) -> Iterator[Mark]:
    def mark(instance: str, *, certain: bool) -> Mark:
        # An Application outside Argo CD's own namespace is written NAMESPACE_NAME.
        namespace, _, name = instance.rpartition("_")
        return Mark(namespace, name, certain)

    key = key_of(obj)
    instance, _, tracked = meta.annotations(obj).get(f"{_ARGO}/tracking-id", "").partition(":")
    kind, _, place = tracked.partition(":")
    namespace, _, name = place.partition("/")
    # Argo CD ignores an annotation that was copied from another object.
    if (kind, name) == (f"{key.group}/{key.kind}", key.name) and key.namespace in ("", namespace):
        yield mark(instance, certain=True)
    for label in _INSTANCE_LABELS:
        if value := meta.labels(obj).get(label):
            yield mark(value, certain=label.startswith(_ARGO))


def _argo_resources(application: Obj) -> Iterator[tuple[Key, Obj]]:
    for _, entry in paths.find(application, "status.resources[]"):
        yield Key(*(entry.get(part, "") for part in Key._fields)), entry


def _automation(application: Obj) -> Obj | None:
    automated = paths.get(application, "spec.syncPolicy.automated")
    return (
        automated if isinstance(automated, dict) and automated.get("enabled") is not False else None
    )


def _is_skipped(application: Obj) -> bool:
    value = paths.get(application, ("metadata", "annotations", _SKIP_RECONCILE))
    return value in ("1", "t", "T", "true", "True", "TRUE")


def _argo_activity(application: Obj) -> str | None:
    if _is_skipped(application):
        return None
    if (automated := _automation(application)) is None:
        return "is in the middle of a sync" if application.get("operation") else None
    # Even without these, the next commit syncs everything.
    names = {"selfHeal": "self-heal", "prune": "prune"}
    extras = " and ".join(word for field, word in names.items() if automated.get(field))
    return f"syncs automatically, with {extras}" if extras else "syncs automatically"


def _options(obj: Obj, annotation: str) -> list[str]:
    return [each.strip() for each in meta.annotations(obj).get(annotation, "").split(",")]


def _argo_exemptions(obj: Obj) -> dict[str, str]:
    def merged(annotation: str, *options: str) -> str:
        names = {"", *(option.partition("=")[0] for option in options)}
        kept = (each for each in _options(obj, annotation) if each.partition("=")[0] not in names)
        return ",".join([*kept, *options])

    compare = f"{_ARGO}/compare-options"
    return {
        _SYNC_OPTIONS: merged(_SYNC_OPTIONS, "Prune=false", "Delete=false"),
        compare: merged(compare, "IgnoreExtraneous"),
    }


def set_resumes(application_set: Obj, application: Obj) -> bool:
    """Whether an ApplicationSet would make a suspended Application of its own sync again."""
    spec = application_set.get("spec") or {}
    template = spec.get("template") or {}
    if _is_skipped(application) and (
        _is_skipped(template)
        or _SKIP_RECONCILE in paths.get(spec, "preservedFields.annotations", ())
    ):
        return False
    if paths.get(spec, "strategy.type") == "RollingSync":
        return True
    ignored = {
        path.replace(".", "/")
        for rule in spec.get("ignoreApplicationDifferences") or ()
        if rule.get("name") in (None, "", key_of(application).name)
        for path in (*rule.get("jsonPointers", ()), *rule.get("jqPathExpressions", ()))
    }
    policy = "/spec/syncPolicy"
    enough = {"/spec", policy, f"{policy}/automated"}
    if paths.get(application, "spec.syncPolicy.automated.enabled") is False:
        enough.add(f"{policy}/automated/enabled")
    if _automation(application) is not None:
        return True
    return not ignored & enough and (
        _automation(template) is not None or "automated" in spec.get("templatePatch", "")
    )


TOOLS = (
    Tool(
        kind=GroupKind(_KUSTOMIZE, "Kustomization"),
        marks=_flux_marks(_KUSTOMIZE),
        in_git=_flux_inventory,
        activity=_flux_activity,
        is_local=lambda applier: not paths.get(applier, "spec.kubeConfig"),
        is_exempt=lambda obj: (
            _has(obj, f"{_KUSTOMIZE}/reconcile", "disabled")
            or _has(obj, f"{_KUSTOMIZE}/ssa", "ignore")
        ),
        exemptions=lambda _: {
            f"{_KUSTOMIZE}/{what}": "disabled" for what in ("reconcile", "prune")
        },
        exempts_from_apply=True,
        agrees=_flux_agrees,
        how_to_suspend="Suspend it with `flux suspend kustomization NAME -n NAMESPACE`.",
    ),
    Tool(
        kind=GroupKind(_HELM, "HelmRelease"),
        marks=_flux_marks(_HELM),
        in_git=_flux_inventory,
        # None has before Flux 2.8.
        has_inventory=lambda release: paths.get(release, "status.inventory") is not None,
        activity=_flux_activity,
        is_local=lambda applier: not paths.get(applier, "spec.kubeConfig"),
        is_exempt=lambda obj: (
            _has(obj, f"{_HELM}/driftDetection", "disabled")
            and meta.annotations(obj).get(_HELM_KEEP) == "keep"
        ),
        exemptions=lambda _: {f"{_HELM}/driftDetection": "disabled", _HELM_KEEP: "keep"},
        exempts_from_apply=True,
        agrees=_flux_agrees,
        how_to_suspend="Suspend it with `flux suspend helmrelease NAME -n NAMESPACE`.",
    ),
    Tool(
        kind=GroupKind("argoproj.io", "Application"),
        marks=_argo_marks,
        in_git=lambda application: {
            key for key, entry in _argo_resources(application) if not entry.get("requiresPruning")
        },
        activity=_argo_activity,
        prunes_by_mark=lambda application: (
            not _is_skipped(application) and bool(paths.get(_automation(application), "prune"))
        ),
        is_local=lambda application: (
            paths.get(application, "spec.destination.server") == "https://kubernetes.default.svc"
            or paths.get(application, "spec.destination.name") == "in-cluster"
        ),
        is_exempt=lambda obj: "Prune=false" in _options(obj, _SYNC_OPTIONS),
        exemptions=_argo_exemptions,
        exempts_from_apply=False,
        agrees=lambda parent, child: any(
            key == key_of(child) and entry.get("status") == "Synced"
            for key, entry in _argo_resources(parent)
        ),
        how_to_suspend="Turn its automated sync off with `argocd app set NAME --sync-policy none`.",
        suspension=(("metadata", "annotations", _SKIP_RECONCILE), "true"),
    ),
)


def unprunable(obj: Obj) -> Obj:
    """Keeps every tool from pruning the object, and leaves each free to update it."""
    added = {f"{_KUSTOMIZE}/prune": "disabled", _HELM_KEEP: "keep", **_argo_exemptions(obj)}
    return meta.with_metadata(obj, annotations={**meta.annotations(obj), **added})
