"""What pivot knows of one cluster's objects, and the cheapest way to bring that up to date.

Everything is listed as metadata. Content is fetched only for what is wanted, and again only
when its resourceVersion has changed, so unrelated Secrets are never downloaded.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cache
from http import HTTPStatus

import trio

from pivot import tasks
from pivot.cluster.reading.aside import Aside
from pivot.cluster.reading.listing import KindFailsError
from pivot.cluster.reading.sources import Scope, Source
from pivot.cluster.reading.watching import WatchedSource
from pivot.kube import ForbiddenError
from pivot.objects import meta
from pivot.objects.keys import GroupKind, Key, Obj, group_of, key_of
from pivot.objects.resources import ANY_KIND, Resource
from pivot.objects.selectors import Selector
from pivot.objects.sharing import share
from pivot.providers import load_rules
from pivot.providers.rules import Rules

# Up to this many objects of one kind are fetched one by one rather than listed.
_FEW = 4
# A list can leave out this many unwanted objects by name before its URL grows too long.
_MOST_LEFT_OUT = 40
_ANY_LABELS = Selector()
# An unrelated kind that has failed is left alone this long, or each reading would wait for it.
_REST_SECONDS = 60.0
_built_in_rules = cache(load_rules)


@dataclass(frozen=True, slots=True)
class Gap:
    """Why a scope is not listed."""

    cause: str
    # The API server denies this user, and may well serve others.
    for_lack_of_rights: bool
    since: float


class Inventory:
    def __init__(self, source: Source, versions: Mapping[GroupKind, str]) -> None:
        self._source = source
        self._versions = versions
        self._watched: WatchedSource | None = None
        # Whether a scan takes a watched scope's events in place of a list.
        self.trusts_watches = False
        self.catalog = source.catalog
        self.objects: dict[Key, Obj] = {}
        # Known, but left out of `objects` for as long as they cannot matter.
        self.aside = Aside()
        self._whole: set[Key] = set()
        self._by_kind: dict[GroupKind, dict[str, set[Key]]] = defaultdict(lambda: defaultdict(set))
        self.listed: set[Scope] = set()
        self.unlisted: dict[Scope, Gap] = {}
        self.unreadable: set[Key] = set()

    @property
    def forbidden(self) -> set[Scope]:
        return {scope for scope, gap in self.unlisted.items() if gap.for_lack_of_rights}

    def resource(self, of: tuple[str, ...]) -> Resource:
        """The version in which a Key's or a GroupKind's objects are read and written."""
        kind = GroupKind(of[0], of[1])
        served = self.catalog.kinds[kind]
        return served.at(self._versions.get(kind, "")) or served.preferred

    def is_whole(self, key: Key) -> bool:
        return key in self._whole and key not in self.aside

    def scope_of(self, key: Key) -> Scope:
        everywhere = Scope(key.group_kind, "")
        return everywhere if everywhere in self.listed else Scope(key.group_kind, key.namespace)

    def covers(self, key: Key) -> bool:
        """Whether a list would have shown the object."""
        return key not in self.aside and self._has_listed(Scope(key.group_kind, key.namespace))

    def _has_listed(self, scope: Scope) -> bool:
        if scope in self.unlisted:
            return False
        return scope in self.listed or Scope(scope.kind, "") in self.listed

    def gap_in(self, scope: Scope) -> Gap | None:
        """Why no list shows the scope's objects, if one was tried."""
        if scope in self.listed:
            return None
        return self.unlisted.get(scope) or self.unlisted.get(Scope(scope.kind, ""))

    def hides(self, key: Key) -> bool:
        """Whether the object may exist although it was not found."""
        return key not in self.objects and (
            key in self.unreadable
            or self.gap_in(Scope(key.group_kind, key.namespace)) is not None
            or self.catalog.hides(key.group_kind)
        )

    def unread_kinds(self) -> frozenset[GroupKind]:
        """The kinds of which it may lack objects for want of a list."""
        groups = (GroupKind(group_of(each), ANY_KIND) for each in self.catalog.unavailable)
        return self.catalog.unread.union(groups, (scope.kind for scope in self.unlisted))

    def put(self, obj: Obj) -> Obj:
        key = key_of(obj)
        share(obj, self.objects.get(key))
        self._notice(key)
        self.objects[key] = obj
        self._whole.add(key)
        self._by_kind[key.group_kind][key.namespace].add(key)
        return obj

    def forget(self, key: Key) -> None:
        self._notice(key)
        self.objects.pop(key, None)
        self._whole.discard(key)
        self._by_kind[key.group_kind][key.namespace].discard(key)

    def set_aside(self, keys: Set[Key]) -> None:
        """Leaves these out of `objects`, and no others.

        They all come back as soon as one of them is asked for or changes its outline, or an object
        of a fleet's kinds appears. Any of that may tie them to the rest.
        """
        self.objects.update(self.aside)
        self.aside = Aside({key: self.objects.pop(key) for key in self.objects.keys() & keys})

    def _notice(self, key: Key) -> None:
        if key in self.aside:
            self.set_aside(frozenset())

    def keep_current_by(self, source: WatchedSource) -> None:
        self._source = self._watched = source

    def is_watched(self, scope: Scope) -> bool:
        whole_cluster = Scope(scope.kind, "")
        return bool(self._watched and any(map(self._watched.is_current, (scope, whole_cluster))))

    def catch_up(
        self, scopes: Iterable[Scope] | None = None, but: Set[Key] = frozenset()
    ) -> set[Key]:
        """Takes in what the watches have told, and returns the objects of which that is news.

        An event may be older than what pivot has read or written since, so it is never taken for
        an object's content. It only says what to read again.
        """
        watched, changed = self._watched, set[Key]()
        if watched is None:
            return changed
        taken = map(watched.take, watched.scopes if scopes is None else scopes)
        for key, event in (each for events in taken for each in events.items()):
            known, obj = self.objects.get(key) or self.aside.get(key), event.object
            if key in but:
                continue
            if event.type == "DELETED":
                if known and meta.uid(known) == meta.uid(obj):
                    self.forget(key)
                    changed.add(key)
            elif self._note(key, obj):
                changed.add(key)
        return changed

    async def scan(
        self,
        scopes: Iterable[Scope],
        *,
        whole: Iterable[GroupKind] = (),
        only: Selector = _ANY_LABELS,
        rules: Rules | None = None,
    ) -> None:
        """List these scopes. Kinds in `whole` come with their content the first time.

        `only` is for listing again: objects that it does not match are left as they were known.

        A kind that the `rules` know gets the usual patience, and then raises KindFailsError. Any
        other kind that fails, and every kind that is forbidden, is noted in `unlisted`.
        """
        with_content, knows = set(whole), (rules or _built_in_rules()).knows

        async def one(scope: Scope) -> None:
            own = knows(scope.kind)
            if not own and self._failed_lately(scope):
                return
            again = self._has_listed(scope)
            if again and self.trusts_watches and self._watched and self._watched.is_current(scope):
                self.catch_up([scope])
                return
            content = scope.kind in with_content and not again
            # Where it would leave out nothing, a long selector costs the server more than the list.
            labels = only if again and any(self._by_kind[scope.kind].values()) else _ANY_LABELS
            try:
                found = await self._source.list(
                    self.resource(scope.kind),
                    scope.namespace,
                    whole=content,
                    labels=str(labels),
                    brief=not own,
                )
            except (ForbiddenError, KindFailsError) as error:
                if own and error.status != HTTPStatus.FORBIDDEN:
                    raise
                denied = isinstance(error, ForbiddenError)
                self._lose_sight_of(scope, Gap(error.cause, denied, trio.current_time()))
                return
            self._replace(scope, found, labels, whole=content)
            if not again:
                self.listed.add(scope)
                self.unlisted.pop(scope, None)

        await tasks.each(one, sorted(s for s in set(scopes) if s.kind in self.catalog.kinds))

    def _failed_lately(self, scope: Scope) -> bool:
        gap = self.unlisted.get(scope)
        if gap is None or gap.for_lack_of_rights:
            return False
        return trio.current_time() < gap.since + _REST_SECONDS

    def _lose_sight_of(self, scope: Scope, gap: Gap) -> None:
        """What an earlier list showed may be out of date by now."""
        if self._has_listed(scope):
            self._replace(scope, [], _ANY_LABELS, whole=False)
            self.listed -= {
                each
                for each in self.listed
                if each.kind == scope.kind and scope.namespace in ("", each.namespace)
            }
        self.unlisted[scope] = gap

    async def fetch(self, keys: Iterable[Key]) -> None:
        """Get the content of these objects, unless it is already here."""
        missing: dict[Scope, set[Key]] = defaultdict(set)
        for key in keys:
            if not self.is_whole(key) and key.group_kind in self.catalog.kinds:
                missing[Scope(key.group_kind, key.namespace)].add(key)
        await tasks.each(lambda scope: self._fetch(scope, missing[scope]), sorted(missing))

    async def refresh(self, keys: Iterable[Key]) -> None:
        """Get the content of these objects again, whether or not it has changed."""
        wanted = set(keys)
        self._whole -= wanted
        await self.fetch(wanted)

    async def read(self, key: Key) -> Obj | None:
        """The object as it is now."""
        obj = await self._source.get(self.resource(key), key)
        if obj is None:
            self.forget(key)
            return None
        return self.put(obj)

    async def peek(self, key: Key) -> Obj | None:
        """The object, if it exists and may be read, without making it part of the inventory."""
        if key.group_kind not in self.catalog.kinds:
            return None
        try:
            return await self._source.get(self.resource(key), key)
        except ForbiddenError:
            return None

    async def _fetch(self, scope: Scope, keys: set[Key]) -> None:
        for key in keys:
            self._notice(key)
        others = self._keys_in(scope) - keys
        unwanted = sorted(key.name for key in others - self._whole)
        if (
            len(keys) > max(_FEW, len(others) // 4)
            and len(unwanted) <= _MOST_LEFT_OUT
            and self.covers(next(iter(keys)))
        ):
            found = await self._source.list(
                self.resource(scope.kind), scope.namespace, whole=True, without=unwanted
            )
            in_view = (obj for obj in found if key_of(obj) not in self.aside)
            for key in keys - {key_of(self.put(obj)) for obj in in_view}:
                self.forget(key)
        else:
            await tasks.each(self._read_if_allowed, sorted(keys))

    async def _read_if_allowed(self, key: Key) -> None:
        try:
            await self.read(key)
            self.unreadable.discard(key)
        except ForbiddenError:
            self.forget(key)
            self.unreadable.add(key)

    def _keys_in(self, scope: Scope) -> set[Key]:
        found = self._by_kind[scope.kind]
        return set(found[scope.namespace]) if scope.namespace else set().union(*found.values())

    def _replace(
        self, scope: Scope, found: Sequence[Obj], labels: Selector, *, whole: bool
    ) -> None:
        listed = {key_of(obj): obj for obj in found}
        known = self._keys_in(scope)
        if labels.requirements:
            known = self.objects.keys() & known
        for key in known - listed.keys():
            if not labels.requirements or labels.matches(meta.labels(self.objects[key])):
                self.forget(key)
        for key, obj in listed.items():
            if whole:
                self.put(obj)
            else:
                self._note(key, obj)

    def _note(self, key: Key, metadata: Obj) -> bool:
        """Returns whether this is another version than the known one."""
        known = self.objects.get(key) or self.aside.get(key)
        if known and meta.version(known) == meta.version(metadata):
            return False
        if not self.aside.takes(key, metadata):
            if self.aside and not known and self._may_be_of_a_fleet(key.group_kind):
                self.set_aside(frozenset())
            self.put(metadata)
        self._whole.discard(key)
        return True

    def _may_be_of_a_fleet(self, kind: GroupKind) -> bool:
        return self.catalog.kinds[kind].custom or _built_in_rules().knows(kind)
