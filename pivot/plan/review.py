"""Checks a fleet and its place on the target, and gives every finding at once."""

from collections import Counter
from collections.abc import Iterator, Mapping, Set
from difflib import get_close_matches

from pivot.graph.fates import Fate, Fates
from pivot.graph.mapping import KeyMapping
from pivot.graph.model import EdgeKind, owner_key
from pivot.graph.selection import Selection
from pivot.objects import marks, masking, meta
from pivot.objects.findings import Finding
from pivot.objects.keys import Key, Obj
from pivot.objects.patterns import Pattern
from pivot.objects.resources import Catalog
from pivot.objects.selectors import parse_selector
from pivot.plan import checks, content
from pivot.plan.copies import Copies, CopyState, OwnedCopies
from pivot.plan.editing import leftover_namespaces
from pivot.plan.unfollowed import review_unfollowed
from pivot.providers.model import Anchor, Control, Kind
from pivot.providers.references import Relation
from pivot.wording import counted

_MOST_DETAILS = 10


class FleetView:
    """What the providers' checks see: each object as it would be copied, but under its old name."""

    def __init__(self, fates: Fates, mapping: KeyMapping) -> None:
        self._fates = fates
        self._mapping = mapping
        self.catalog = fates.graph.catalog

    def get(self, key: Key) -> Obj | None:
        graph = self._fates.graph
        obj = graph.objects.get(key) or graph.objects.get(graph.resolve(key))
        if obj is None:
            return None
        obj = graph.rules.without_pause(obj)
        for edit in self._mapping.edits_for(obj) if self._mapping.edits and self.goes(key) else ():
            obj = edit.apply(obj)
        return obj

    def goes(self, key: Key) -> bool:
        carried = self._fates.carried
        return key in carried or self._fates.graph.resolve(key) in carried

    def target_key(self, key: Key) -> Key:
        return self._mapping.key(key)

    def rule(self, key: Key) -> Kind:
        return self._fates.graph.rules.kind(key)

    def left_behind(self) -> list[Key]:
        return self._fates.having(Fate.STAY)


def review_selection(
    fates: Fates,
    selection: Selection,
    mapping: KeyMapping,
    target: Mapping[Key, Obj] | None = None,
) -> Iterator[Finding]:
    """A flag that matches nothing is a mistake, unless an earlier run took what it names."""
    graph = fates.graph
    # A key that the source still has says nothing new.
    only_there = {k: obj for k, obj in (target or {}).items() if k not in graph.objects}
    copied = _copied_earlier((target or {}) if mapping.namespaces else only_there, mapping)
    known = copied | graph.objects
    clusters = {
        key: known[key]
        for key in (*copied, *graph.where(lambda rule: rule.anchor))
        if graph.rules.kind(key).anchor is Anchor.CLUSTER and selection.covers(key.namespace)
    }
    names = {key.name for key in clusters}
    for name in sorted(set(selection.clusters) - names):
        near = get_close_matches(name, names, n=1)
        hint = f"; did you mean {near[0]!r}?" if near else ""
        yield checks.CLUSTER_NOT_FOUND.on(None, f"no Cluster is called {name!r}{hint}")
    selector = parse_selector(selection.selector)
    if selection.selector and not any(selector.matches(meta.labels(c)) for c in clusters.values()):
        yield checks.CLUSTER_NOT_FOUND.on(None, f"no Cluster has the labels {selector}")
    if not fates.having(Fate.MOVE):
        where = ", ".join(selection.namespaces) or "any namespace"
        yield checks.EMPTY_SELECTION.on(None, f"the selection matches nothing in {where}")
    elif empty := sorted(set(selection.namespaces) - {key.namespace for key in known}):
        yield checks.PATTERN_UNUSED.on(None, f"-n {', '.join(empty)} matches nothing")
    for flag, patterns in (("--include", selection.include), ("--exclude", selection.exclude)):
        for text in patterns:
            matcher = Pattern.parse(text).bind(graph.catalog)
            # Leaving out a kind of which there happens to be no object is no mistake.
            if not matcher.kinds or ("/" in text and not any(map(matcher.matches, known))):
                yield checks.PATTERN_UNUSED.on(None, f"{flag} {text} matches nothing")
    if fates.carried and (mapping.namespaces or mapping.edits):
        gone = [key for key in known if key in fates.carried or key not in graph.objects]
        for old in sorted(mapping.namespaces.keys() - {key.namespace for key in gone}):
            yield checks.PATTERN_UNUSED.on(
                None, f"the namespace {old} is to be renamed, but nothing in it is selected"
            )
        for edit in mapping.edits:
            if not any(edit.matches(known[key]) for key in gone):
                yield checks.PATTERN_UNUSED.on(None, f"the edit at {edit.origin} matches nothing")


def _copied_earlier(target: Mapping[Key, Obj], mapping: KeyMapping) -> dict[Key, Obj]:
    """The target's copies, under the names that they had on the source."""
    old_names = {new: old for old, new in mapping.namespaces.items()}
    copied = {}
    for key, obj in target.items():
        if marks.copy_mark(obj):
            namespace = old_names.get(key.namespace, key.namespace)
            copied[key._replace(namespace=namespace)] = meta.with_metadata(obj, namespace=namespace)
    return copied


def review_source(fates: Fates, mapping: KeyMapping, owned: OwnedCopies) -> Iterator[Finding]:
    graph, view = fates.graph, FleetView(fates, mapping)
    kept, staying = set(fates.having(Fate.COPY)), set(fates.having(Fate.STAY))
    for provider in graph.rules.providers:
        yield from provider.review(view) if provider.review else ()
    yield from review_unfollowed(fates)
    at_a_border = graph.orphans.union(graph.unresolved, graph.tails(staying), graph.heads(staying))
    for key, rule in graph.with_rules():
        if key in staying:
            continue
        obj = graph.objects[key]
        if meta.terminating(obj):
            yield checks.OBJECT_TERMINATING.on(key, "it is being deleted")
        if (run := marks.paused_by(obj)) and run not in owned.runs:
            yield _paused_by_another_run(key, run)
        if rule.check:
            yield from rule.check(view.get(key) or obj, view)
        if key in kept and _is_exclusive(fates, key):
            yield checks.LIVE_ON_BOTH_SIDES.on(
                key, f"it would run in both clusters: {fates.reasons[key]}"
            )
        if key in graph.allocators and not (
            rule.allocator or rule.pause or key in graph.unstoppable
        ):
            yield checks.POOL_NOT_KNOWN.on(
                key,
                "A claim names it as its pool, and pivot does not know how to pause it. "
                "It could hand out the same address in both clusters.",
            )
        if key in at_a_border:
            yield from _review_edges(fates, key, staying, moves=key not in kept)
        if mapping.namespaces and key in fates.carried:
            for path, old in leftover_namespaces(obj, mapping, graph.rules):
                yield checks.NAMESPACE_LEFT_OVER.on(
                    key, f"{path} still names the old namespace {old}"
                )


def review_kinds(
    fates: Fates, target: Catalog, mapping: KeyMapping | None = None
) -> Iterator[Finding]:
    objects = fates.graph.objects
    mapping = mapping or KeyMapping()
    counts = Counter(
        (mapping.key(key).group_kind, mapping.api_version(objects[key])) for key in fates.carried
    )
    for (kind, api_version), count in sorted(counts.items()):
        served, version = target.kinds.get(kind), api_version.rpartition("/")[2]
        if served is None:
            yield checks.KIND_NOT_SERVED.on(
                None, f"the target does not serve {kind} ({counted(count, 'object')} to copy)"
            )
        elif served.at(version) is None:
            theirs = ", ".join(each.version for each in served.versions)
            yield checks.KIND_NOT_SERVED.on(
                None,
                f"the target serves {kind} as {theirs}, but not as {version} "
                f"({counted(count, 'object')} to copy)",
            )


def review_target(copies: Copies, *, may_share_uids: bool = False) -> Iterator[Finding]:
    fates = copies.fates
    for key in sorted(fates.carried.difference(copies.sources.values())):
        other = copies.sources[copies.mapping.key(key)]
        yield checks.NAME_COLLISION.on(key, f"it and {other} would get the same name on the target")
    for key, source in copies.sources.items():
        if key not in copies.target or copies.state(key) is not CopyState.FOREIGN:
            continue
        actual, rule = copies.target[key], copies.rules.kind(key)
        if meta.uid(actual) == meta.uid(copies.original(key)) and not may_share_uids:
            yield checks.SAME_CLUSTER.on(
                None,
                "the source and the target are the same cluster: their objects have the same UIDs",
            )
            return
        found = content.foreign_differences(copies.wanted(key), actual, copies.rules)
        diff = [masking.describe(each, rule.secret_fields) for each in found[:_MOST_DETAILS]]
        if meta.terminating(actual):
            yield checks.OBJECT_TERMINATING.on(
                source, "the target is deleting an object of this name"
            )
        elif (run := marks.paused_by(actual)) and run not in copies.owned.runs:
            yield _paused_by_another_run(source, run, " on the target")
        elif rule.anchor or (_is_member(fates, source) and not _one_is_a_copy(actual, copies, key)):
            message = "the target already has an object of this name, which pivot did not create"
            yield checks.ALREADY_ON_TARGET.on(source, message, *diff)
        else:
            if diff:
                yield checks.TARGET_DIFFERS.on(
                    source, "the target already has a different object of this name", *diff
                )
            if _is_exclusive(fates, source) and fates.of[source] is not Fate.COPY:
                yield checks.LIVE_ON_BOTH_SIDES.on(
                    source, "the target already runs an object of this name"
                )


def _paused_by_another_run(key: Key, run: str, where: str = "") -> Finding:
    remedy = None
    if run == marks.FENCE:
        remedy = "Another cluster has taken it over. To bring it back, fail over from there."
    elif run == marks.RESTORING:
        remedy = "Finish it, by running that `pivot restore --in-place` again."
    elif run == marks.RESTORED:
        remedy = "Check it against the real machines, then run `pivot release` on that cluster."
    elif marks.is_standby(run):
        remedy = "It is part of a standby. " + (
            "Sync from this source first, which adopts the standby. Or remove the standby, by "
            "running its sync with --remove."
            if where
            else "Run the command from the cluster that manages it."
        )
    message = f"{marks.describe_run(run)} has paused it{where}"
    return checks.HELD_BY_ANOTHER_RUN.on(key, message, remedy=remedy)


def _is_exclusive(fates: Fates, key: Key) -> bool:
    graph = fates.graph
    return key in graph.allocators or key in graph.unstoppable


def _is_member(fates: Fates, key: Key) -> bool:
    return fates.graph.controls[key] is Control.THROUGH_ANCHOR and key in fates.anchors


def _one_is_a_copy(actual: Obj, copies: Copies, key: Key) -> bool:
    """Whether an earlier move copied one from the other, as it does with what Clusters share."""
    original = copies.original(key)
    return any(
        (mark := marks.copy_mark(copy)) is not None and mark.source_uid == meta.uid(other)
        for copy, other in ((actual, original), (original, actual))
    )


def _review_edges(fates: Fates, key: Key, staying: Set[Key], *, moves: bool) -> Iterator[Finding]:
    graph = fates.graph
    for reference in meta.owners(graph.objects[key]) if moves else ():
        owner = graph.by_uid.get(reference.get("uid", ""))
        if owner is None or owner in staying:
            what = f"{owner} stays" if owner else f"{owner_key(key, reference)} was not found"
            yield checks.OWNER_STAYS.on(key, f"its owner {what}, so the copy drops that reference")
    for link in graph.unresolved.get(key, ()):
        if not link.optional and not _owns_namesake(fates, key, link.to):
            yield checks.REFERENCE_MISSING.on(
                key, f"{link.via} names {link.to}, which was not found"
            )
    reported = set()
    for edge in graph.edges_from(key):
        head = edge.head
        if head not in staying or (head, edge.kind) in reported:
            continue
        reported.add((head, edge.kind))
        if graph.rules.why_local(graph.objects[head]):
            yield checks.LEFT_BEHIND.on(head, f"it stays, because {fates.reasons[head]}")
        elif edge.kind is EdgeKind.OWNS:
            if moves:
                yield checks.DEPENDENT_STAYS.on(
                    head, f"it loses its owner {key}, and stays: {fates.reasons[head]}"
                )
        elif _is_needed(fates, key, head):
            yield checks.REFERENCE_STAYS.on(
                key, f"{edge.via} names {head}, which stays: {fates.reasons[head]}"
            )


def _owns_namesake(fates: Fates, key: Key, named: Key) -> bool:
    """A global identity owns its Secret, in whichever namespace its controller runs."""
    return not key.namespace and any(
        each._replace(namespace=named.namespace) == named for each in fates.graph.dependents(key)
    )


def _is_needed(fates: Fates, key: Key, other: Key) -> bool:
    """Whether the object itself names the other, rather than the other claiming to be its part."""
    graph = fates.graph
    return any(
        graph.resolve(link.to) == other and link.relation in (Relation.USES, Relation.HOLDS)
        for link in graph.links(key, graph.objects[key])
    )
