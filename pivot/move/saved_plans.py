"""`plan --out` and `move --plan`: what was reviewed is what runs."""

import os
import shlex
from dataclasses import replace
from pathlib import Path

from pivot.api.commands import cluster_flags
from pivot.api.options import FleetOptions, HandoverOptions, SelectionOptions
from pivot.api.specs import MoveSpec
from pivot.apply.request import Request
from pivot.cluster.opened import Clusters
from pivot.errors import RefusedError, UsageError
from pivot.files.limits import printable
from pivot.files.plans import FILE_VERSION, KIND, PlanFile, read_plan, write_plan
from pivot.files.rules import descriptions, rules_with
from pivot.graph.fates import Fate
from pivot.objects.keys import Obj
from pivot.plan import checks, saved
from pivot.plan.hooks import Hooks, Point
from pivot.plan.model import Plan

# These fail only while a move runs, so no plan can have shown them, and --allow may add them.
_UNPLANNABLE = {
    check.id
    for check in (
        checks.TARGET_GONE,
        checks.MOVE_BLOCKED,
        checks.PAUSE_UNACKNOWLEDGED,
        checks.DETACH_FAILED,
        checks.COPY_LOST,
        checks.SOURCE_CHANGED,
        checks.TARGET_UNHEALTHY,
        checks.HOOK_FAILED,
    )
}


def save(path: Path, spec: MoveSpec, clusters: Clusters, request: Request, plan: Plan) -> None:
    assert clusters.target is not None
    selection, options = spec.fleet.selection, spec.handover
    patches = [Path(name).resolve() for name in selection.patch_files]
    if not all(patch.is_file() for patch in patches):
        raise UsageError(
            "A saved plan reads its patches again when it is run.", "Give --patch a regular file."
        )
    if path.resolve() in patches:
        raise UsageError("--out would overwrite a patch file.", "Name another file.")
    stamped = saved.edits_write_secrets(plan)
    going = plan.fates.having(Fate.MOVE, Fate.COPY, Fate.DROP)
    document = {
        "kind": KIND,
        "version": FILE_VERSION,
        "source": clusters.source_identity.to_json(),
        "target": clusters.target.identity.to_json(),
        "thirdClusters": {cluster.name: cluster.identity.to_json() for cluster in clusters.third},
        "selection": request.selection.to_json(),
        "skipUnready": selection.skip_unready,
        "namespaceMap": dict(request.mapping.namespaces),
        "translate": selection.translate,
        "patches": [
            {
                "path": os.path.relpath(patch, path.resolve().parent),
                "stamp": _stamp(patch) if stamped else "",
            }
            for patch in patches
        ],
        "providers": descriptions(clusters.rules),
        "allow": list(spec.fleet.allow),
        "overridden": [
            {"id": finding.check.id, "object": finding.key and finding.key.to_json()}
            for finding in plan.findings
            if finding.allowed
        ],
        "stage": options.stage,
        "detachHosts": options.detach_hosts is True,
        "noDetachHosts": options.detach_hosts is False,
        "suspendGitops": options.suspend_gitops,
        "hooks": _hooks(spec),
        "objects": [_pinned(key.to_json(), saved.pin(plan, key)) for key in going],
    }
    write_plan(path, PlanFile.model_validate(document))


def command_for(path: Path, fleet: FleetOptions) -> str:
    """The move that follows the plan: the file has all but the kubeconfigs and provider files."""
    files = [word for name in fleet.selection.provider_files for word in ("--provider-file", name)]
    hooks = ["--hooks", fleet.hooks[0].origin] if fleet.hooks else []
    plan = shlex.join([*files, *hooks, "--plan", str(path)])
    return " ".join(["pivot move", *cluster_flags(fleet.kubeconfigs), plan])


def following(
    path: Path, spec: MoveSpec, *, rolling_back: bool = False
) -> tuple[FleetOptions, HandoverOptions, saved.Reviewed]:
    """The options of the plan's move. Flags that were given too must agree with it.

    A rollback applies no edits, so it works even if the patch files have changed or gone.
    """
    plan, fleet = read_plan(path), spec.fleet
    selection = _selection(plan, fleet.selection)
    _check_agreement(path, plan, selection, spec)
    if descriptions(rules_with(selection.provider_files)) != plan.providers:
        raise UsageError(
            f"The plan {printable(path)} was made with other provider files.",
            "Give the same --provider-file flags, or make a new plan.",
        )
    if _hooks(spec) != plan.hooks and not rolling_back:
        raise UsageError(
            f"The plan {printable(path)} was made with other hooks: "
            f"{printable(', '.join(plan.hooks)) or 'none'}.",
            "Give the same --hooks file, or make a new plan.",
        )
    for name, cluster in plan.third_clusters.items():
        if name not in fleet.kubeconfigs.third and not rolling_back:
            raise UsageError(
                f"The plan {printable(path)} was checked against the {name} cluster at "
                f"{printable(cluster.server)}.",
                f"Give --{name}-kubeconfig, or make a new plan.",
            )
    reviewed = saved.Reviewed(
        printable(path),
        (plan.source.uid, plan.source.server),
        (plan.target.uid, plan.target.server),
        {
            each.object.key: saved.Pin(
                Fate(each.fate), each.uid, each.on_target, each.parts, each.secret_version
            )
            for each in plan.objects
        },
        frozenset((each.id, each.object.key if each.object else None) for each in plan.overridden),
        {name: (each.uid, each.server) for name, each in plan.third_clusters.items()},
    )
    patches = () if rolling_back else _patches(path, plan, fleet.selection.patch_files)
    selection = replace(selection, patch_files=patches)
    return (
        replace(fleet, selection=selection, allow=(*plan.allow, *fleet.allow)),
        replace(
            spec.handover,
            stage=plan.stage,
            detach_hosts=_detach_hosts(plan, spec),
            suspend_gitops=plan.suspend_gitops,
        ),
        reviewed,
    )


def _hooks(spec: MoveSpec) -> list[str]:
    """A notification changes nothing about a move."""
    return list(Hooks(spec.fleet.hooks).due(set(Point) - {Point.AFTER_RUN}))


def _detach_hosts(plan: PlanFile, spec: MoveSpec) -> bool | None:
    """A plan that was made with neither flag leaves the choice to its move."""
    stated = plan.detach_hosts or plan.no_detach_hosts
    return plan.detach_hosts if stated else spec.handover.detach_hosts


def _pinned(name: Obj, pin: saved.Pin) -> Obj:
    return {
        "object": name,
        "fate": pin.fate.value,
        "uid": pin.uid,
        "onTarget": pin.on_target,
        "parts": pin.parts,
        "secretVersion": pin.secret_version,
    }


def _selection(plan: PlanFile, given: SelectionOptions) -> SelectionOptions:
    selection = plan.selection
    return replace(
        given,
        namespaces=tuple(selection.namespaces),
        all_namespaces=not selection.namespaces,
        clusters=tuple(selection.clusters),
        selector=selection.selector,
        spares=selection.spares,
        include=tuple(selection.include),
        exclude=tuple(selection.exclude),
        skip_unready=plan.skip_unready,
        to_namespace="",
        translate=plan.translate,
        namespace_map=plan.namespace_map,
    )


def _check_agreement(path: Path, plan: PlanFile, planned: SelectionOptions, spec: MoveSpec) -> None:
    given, options = spec.fleet.selection, spec.handover
    new_names = {planned.namespace_map.get(name, name) for name in planned.namespaces}
    added = {text for text in spec.fleet.allow if text.partition("=")[0] not in _UNPLANNABLE}
    pairs: dict[str, tuple[object, object]] = {
        "-n": (set(given.namespaces), set(planned.namespaces)),
        "-A": (given.all_namespaces, planned.all_namespaces),
        "--cluster": (set(given.clusters), set(planned.clusters)),
        "--selector": (given.selector, planned.selector),
        "--spares": (given.spares, planned.spares),
        "--include": (set(given.include), set(planned.include)),
        "--exclude": (set(given.exclude), set(planned.exclude)),
        "--skip-unready": (given.skip_unready, planned.skip_unready),
        "--to-namespace": ({given.to_namespace} - {""}, new_names),
        "--namespace-map": (dict(given.namespace_map), planned.namespace_map),
        "--translate": (given.translate, planned.translate),
        "--allow": (added - set(plan.allow), set()),
        "--suspend-gitops": (options.suspend_gitops, plan.suspend_gitops),
        "--no-stage": (not options.stage, not plan.stage),
        "--detach-hosts": (options.detach_hosts, not plan.no_detach_hosts),
        "--no-detach-hosts": (options.detach_hosts is False, not plan.detach_hosts),
    }
    if differing := [flag for flag, (typed, stored) in pairs.items() if typed and typed != stored]:
        raise UsageError(
            f"The plan {printable(path)} was not made with this {', '.join(differing)}.",
            "Leave that out, since the plan says what to move, or make a new plan.",
        )


def _patches(path: Path, plan: PlanFile, given: tuple[str, ...]) -> tuple[str, ...]:
    """`--patch` may say where the files are now. What they do is checked object by object."""
    home = path.resolve().parent
    files = given or tuple(os.path.normpath(home / patch.path) for patch in plan.patches)
    if len(files) != len(plan.patches):
        raise UsageError(
            f"The plan {printable(path)} was not made with this --patch.",
            "Leave that out, or make a new plan.",
        )
    for name, patch in zip(files, plan.patches, strict=True):
        if patch.stamp and Path(name).exists() and _stamp(Path(name)) != patch.stamp:
            raise RefusedError(
                f"{printable(name)} edits objects with secret content, and has been written "
                "since the plan was made.",
                f"{saved.PLAN_STALE.remedy} To finish a move that has committed, give its own "
                "flags in place of --plan; `pivot status` shows them.",
            )
    return files


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size} bytes at {status.st_mtime_ns}"
