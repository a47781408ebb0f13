"""Whether Flux or Argo CD would disturb a move: unpause, prune a copy, or recreate a host."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set

import orjson

from pivot.objects import meta, paths
from pivot.objects.findings import Check, Finding
from pivot.objects.keys import GroupKind, Key, Obj, group_of, key_of
from pivot.objects.marks import SUSPENSION
from pivot.providers.appliers import APPLICATION_SET, TOOLS, Mark, Tool, set_resumes
from pivot.providers.model import Provider
from pivot.wording import joined

GITOPS_ACTIVE = Check(
    "gitops-active",
    "Suspend it, then run the command again.",
    about="A Flux Kustomization or HelmRelease, or an Argo CD Application, tracks objects of the "
    "fleet and is not suspended. It could unpause them, prune their copies, or create a "
    "deleted host again. Automated sync counts even without self-heal or prune, because the "
    "next commit syncs everything.",
)
GITOPS_RESUMES = Check(
    "gitops-resumes",
    "Suspend the object that would resume it too, or put the suspension in Git or in the "
    "ApplicationSet's template.",
    about="A GitOps object is suspended, but its parent or its ApplicationSet may resume it. A "
    "parent is accepted if it is suspended too, or shows that Git has the suspension. An "
    "ApplicationSet is accepted if its template has no automated sync, if it ignores "
    "differences in `/spec/syncPolicy`, or if it preserves the `skip-reconcile` annotation.",
)
GITOPS_RECREATES = Check(
    "gitops-recreates",
    "Suspend it, or take the objects out of Git. "
    "If the objects are marked as exempt in Git too, add --allow gitops-recreates.",
    about="The objects are exempt from Flux, but still in Git. An exemption is deleted with its "
    "object, so Flux would create them again on the source. A HelmRelease has no inventory "
    "before Flux 2.8, and whatever has its labels then counts as being in Git.",
)
GITOPS_UNSEEN = Check(
    "gitops-unseen",
    "Grant this user list on that kind. Or make sure that it is suspended or gone, and add "
    "--allow gitops-unseen.",
    about="Objects bear the mark of a GitOps object that this user cannot list, or that neither "
    "cluster has. It may run in a third cluster.",
)
CHECKS = (GITOPS_ACTIVE, GITOPS_RESUMES, GITOPS_RECREATES, GITOPS_UNSEEN)

KINDS = (*(tool.kind for tool in TOOLS), APPLICATION_SET)

_TOOL_OF = {tool.kind: tool for tool in TOOLS}
_MOST_NAMED = 3
_OR_FLAG = "For a move or a planned failover, --suspend-gitops does it."


def exemptions(obj: Obj) -> dict[str, str]:
    """The annotations that exempt an object from the tools whose marks it bears."""
    return {
        name: value
        for tool in TOOLS
        if any(tool.marks(obj))
        for name, value in tool.exemptions(obj).items()
    }


def is_marked(obj: Obj) -> bool:
    return any(any(tool.marks(obj)) for tool in TOOLS)


def named_namespaces(kind: GroupKind, objects: Iterable[Obj]) -> set[str]:
    """Where the objects say that their appliers of this kind are."""
    tool = _TOOL_OF.get(kind)
    return {mark.namespace for obj in objects for mark in tool.marks(obj)} - {""} if tool else set()


def suspended(applier: Obj, run: str) -> Obj:
    """One that is suspended already is its user's, and gets no mark."""
    tool = _TOOL_OF[key_of(applier).group_kind]
    if not tool.activity(applier):
        return applier
    path, value = tool.suspension
    mark = orjson.dumps({"run": run, "was": paths.get(applier, path)}).decode()
    annotations = {**meta.annotations(applier), SUSPENSION: mark}
    return paths.put(meta.with_metadata(applier, annotations=annotations), path, value)


def resumed(applier: Obj, run: str) -> Obj:
    """As it was, if this run has suspended it."""
    try:
        mark = orjson.loads(meta.annotations(applier)[SUSPENSION])
        by, was = mark["run"], mark["was"]
    except (KeyError, TypeError, ValueError):
        return applier
    if by != run:
        return applier
    path, _ = _TOOL_OF[key_of(applier).group_kind].suspension
    applier = meta.without_annotations(applier, {SUSPENSION})
    return paths.put(applier, path, was)


class Appliers:
    """The Kustomizations, HelmReleases, Applications and ApplicationSets of one cluster."""

    def __init__(
        self, cluster: str, found: Iterable[Obj], hidden: Mapping[GroupKind, Set[str]] | None = None
    ) -> None:
        """`hidden` has each kind that cannot be listed everywhere, with where it could be."""
        self.cluster = cluster
        self.objects = {key_of(obj): obj for obj in found}
        self._hidden = hidden or {}
        self._named: dict[tuple[GroupKind, str], list[Key]] = {}
        self._in_git: dict[Key, set[Key]] = {}
        for key, obj in self.objects.items():
            self._named.setdefault((key.group_kind, key.name), []).append(key)
            tool = _TOOL_OF.get(key.group_kind)
            for applied in tool.in_git(obj) if tool else ():
                self._in_git.setdefault(applied, set()).add(key)

    def named(self, tool: Tool, mark: Mark) -> list[Key]:
        found = self._named.get((tool.kind, mark.name), ())
        return [key for key in found if mark.namespace in ("", key.namespace)]

    def hides(self, tool: Tool, mark: Mark) -> bool:
        return tool.kind in self._hidden and mark.namespace not in self._hidden[tool.kind]

    def tracking(self, obj: Obj) -> list[Key]:
        marked = {key for t in TOOLS for mark in t.marks(obj) for key in self.named(t, mark)}
        # One that writes to another cluster may merely have an object of the same name there.
        listing = (
            key
            for key in self._in_git.get(key_of(obj), ())
            if _TOOL_OF[key.group_kind].is_local(self.objects[key])
        )
        return sorted(marked.union(listing))

    def review(self, objects: Iterable[Obj], deleted: Set[Key] = frozenset()) -> Iterator[Finding]:
        """One finding for each applier that could touch these objects during the move."""
        for applier, exposed, missed in self._in_reach(objects, deleted):
            tool = _TOOL_OF[applier.group_kind]
            activity = tool.activity(self.objects[applier])
            where = f"On the {self.cluster}, it"
            if activity and exposed:
                message = f"{where} {activity}, and it tracks {_some(exposed)}."
                yield GITOPS_ACTIVE.on(applier, message, remedy=f"{tool.how_to_suspend} {_OR_FLAG}")
            elif activity and missed:
                message = (
                    f"{where} {activity}, and would create {_some(missed)} again after the move."
                )
                yield GITOPS_RECREATES.on(applier, message)
            else:
                for cause in self._resumers(applier, {applier}):
                    yield GITOPS_RESUMES.on(applier, f"{where} is suspended, but {cause}.")

    def to_suspend(self, objects: Iterable[Obj], deleted: Set[Key] = frozenset()) -> list[Key]:
        """Those that could touch these objects, each after all that could resume it."""
        order: list[Key] = []
        seen: set[Key] = set()

        def visit(key: Key) -> None:
            seen.add(key)
            child = self.objects[key]
            is_active = _TOOL_OF[key.group_kind].activity(child)
            for parent in self.tracking(child):
                agrees = _TOOL_OF[parent.group_kind].agrees(self.objects[parent], child)
                if not (
                    parent in seen or self._spares(parent, child) or (agrees and not is_active)
                ):
                    visit(parent)
            if is_active:
                order.append(key)

        for applier, _, _ in self._in_reach(objects, deleted):
            if applier not in seen:
                visit(applier)
        return order

    def suspended_by(self, runs: Set[str]) -> list[Key]:
        found = self.objects.items()
        return [key for key, obj in found if any(resumed(obj, run) is not obj for run in runs)]

    def with_suspended(self, keys: Collection[Key]) -> "Appliers":
        found = (suspended(obj, "") if key in keys else obj for key, obj in self.objects.items())
        return Appliers(self.cluster, found, self._hidden)

    def _in_reach(
        self, objects: Iterable[Obj], deleted: Set[Key]
    ) -> Iterator[tuple[Key, list[Key], list[Key]]]:
        """Each applier with the objects that it may change, and those it would create again."""
        tracked: dict[Key, list[Obj]] = {}
        for obj in objects:
            for applier in self.tracking(obj):
                tracked.setdefault(applier, []).append(obj)
        for applier, found in sorted(tracked.items()):
            exposed = [key_of(obj) for obj in found if not self._spares(applier, obj)]
            # An exemption on the live object goes when the object does.
            missed = [k for k in map(key_of, found) if k in deleted and self._has(applier, k)]
            if exposed or missed:
                yield applier, exposed, missed

    def review_pruning(self, objects: Sequence[Obj]) -> Iterator[Finding]:
        """Only what would delete these objects, since nothing less should hold a recovery up."""
        doomed: dict[Key, list[Key]] = {}
        for obj in objects:
            for applier in self.tracking(obj):
                tool, key = _TOOL_OF[applier.group_kind], key_of(obj)
                prunes = tool.prunes_by_mark and tool.prunes_by_mark(self.objects[applier])
                if prunes and not (tool.is_exempt(obj) or self._has(applier, key)):
                    doomed.setdefault(applier, []).append(key)
        for applier, keys in sorted(doomed.items()):
            message = f"On the {self.cluster}, it would prune {_some(keys)}, which its Git lacks."
            remedy = _TOOL_OF[applier.group_kind].how_to_suspend
            yield GITOPS_ACTIVE.on(applier, message, remedy=remedy)
        pruning = [tool for tool in TOOLS if tool.prunes_by_mark]
        yield from review_unseen(objects, [self], expected=False, tools=pruning)

    def _has(self, applier: Key, key: Key) -> bool:
        """For an object that the applier tracks: whether Git has it, as far as anyone can tell."""
        reports = _TOOL_OF[applier.group_kind].has_inventory(self.objects[applier])
        return not reports or applier in self._in_git.get(key, ())

    def _spares(self, applier: Key, obj: Obj) -> bool:
        tool = _TOOL_OF[applier.group_kind]
        return tool.is_exempt(obj) and (
            tool.exempts_from_apply or not self._has(applier, key_of(obj))
        )

    def _resumers(self, key: Key, seen: set[Key]) -> Iterator[str]:
        child = self.objects[key]
        for owner in meta.owners(child):
            kind = (group_of(owner.get("apiVersion", "")), owner.get("kind"))
            if kind == APPLICATION_SET:
                parent = Key(*APPLICATION_SET, key.namespace, owner.get("name", ""))
                if parent not in self.objects and APPLICATION_SET in self._hidden:
                    yield f"{parent}, which this user cannot list, may resume {key}"
                elif parent in self.objects and set_resumes(self.objects[parent], child):
                    yield f"{parent} would resume {key}"
        for parent in self.tracking(child):
            tool = _TOOL_OF[parent.group_kind]
            if (
                parent in seen
                or self._spares(parent, child)
                or tool.agrees(self.objects[parent], child)
            ):
                continue
            seen.add(parent)
            if activity := tool.activity(self.objects[parent]):
                yield f"{parent} {activity}, and may resume {key}"
            else:
                yield from self._resumers(parent, seen)


def review_unseen(
    objects: Iterable[Obj],
    clusters: Iterable[Appliers],
    *,
    expected: bool,
    tools: Sequence[Tool] = TOOLS,
) -> Iterator[Finding]:
    """Marks whose applier cannot be judged. `expected` says that a cluster should have each."""
    clusters = list(clusters)
    unseen: dict[tuple[str, str], set[Key]] = {}
    for obj in objects:
        for tool in tools:
            marks = set(tool.marks(obj))
            for mark in marks if marks and not tool.is_exempt(obj) else ():
                name = "/".join(filter(None, (tool.kind.kind, mark.namespace, mark.name)))
                if hiding := [each.cluster for each in clusters if each.hides(tool, mark)]:
                    reason = f"which this user cannot list on the {' or the '.join(hiding)}"
                elif (
                    expected
                    and mark.certain
                    and not any(each.named(tool, mark) for each in clusters)
                ):
                    reason = "which is in neither cluster and may be running in a third"
                else:
                    continue
                unseen.setdefault((name, reason), set()).add(key_of(obj))
    for (applier, reason), keys in sorted(unseen.items()):
        verb = "is" if len(keys) == 1 else "are"
        yield GITOPS_UNSEEN.on(None, f"{_some(keys)} {verb} tracked by {applier}, {reason}.")


def next_steps(
    moved: Iterable[tuple[Obj, Obj]],
    source: Appliers | None,
    target: Appliers,
    runs: Set[str] = frozenset(),
) -> list[str]:
    """What is left to do after a move, given each object as the source and the target had it."""
    old: set[Key] = set()
    new: set[Key] = set()
    marked = exempt = False
    for original, copy in moved:
        old.update(source.tracking(original) if source else ())
        new.update(target.tracking(copy))
        for tool in TOOLS:
            if marks := list(tool.marks(original)):
                marked |= any(mark.certain for mark in marks)
                exempt |= tool.is_exempt(copy)
    if not (marked or old or new):
        return []

    # Their parents must be resumed too.
    old.update(source.suspended_by(runs) if source else ())
    new.update(target.suspended_by(runs))

    def listed(keys: set[Key]) -> str:
        return f" ({', '.join(map(str, sorted(keys)))})" if keys else ""

    then = ", then take the exemptions off the objects" if exempt else ""
    steps = [
        "Change Git, so that the target applies the moved objects and the source no longer does.",
        f"Resume GitOps on the target{listed(new)}{then}.",
    ]
    if source:
        steps.append(
            f"Resume GitOps on the source{listed(old)}, once it has fetched that commit. "
            "Any sooner, it would create the moved objects again, unpaused and without status."
        )
    return steps


def _some(keys: Collection[Key]) -> str:
    return joined(sorted(keys), _MOST_NAMED)


PROVIDER = Provider(name="gitops", exemptions=exemptions)
