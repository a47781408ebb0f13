"""A live cluster whose lists are continued by watches, so that none has to be made twice."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import trio

from pivot.cluster.reading.sources import ClusterSource, Scope
from pivot.kube import ApiError, Client, ExpiredError, KubeError, Listing, Watch, WatchEvent
from pivot.objects.keys import Key, key_of
from pivot.objects.resources import Catalog, Resource

# Each watch holds a connection, and a process may often have only 1,024 files open.
_MOST_WATCHES = 300


def wall_time(moment: float) -> datetime:
    """For a moment on trio's clock."""
    return datetime.now(UTC) - timedelta(seconds=trio.current_time() - moment)


@dataclass(kw_only=True)
class _Followed:
    resource: Resource
    # Of the latest list: its resourceVersion, and when it began.
    version: str = ""
    listed_at: float = 0.0
    watch: Watch | None = None
    is_watched: bool = False
    # The server has refused to watch it.
    is_refused: bool = False
    must_list: bool = False
    # The latest event of each object, until it is taken.
    events: dict[Key, WatchEvent] = field(default_factory=dict)

    @property
    def current_at(self) -> float:
        return self.watch.current_at(self.listed_at) if self.watch else self.listed_at


class WatchedSource(ClusterSource):
    """A scope that cannot be watched is simply listed each time.

    A watch that is cut or goes silent resumes from its last event, and `current_at` stands still
    meanwhile. One whose version has expired starts again from a new list.
    """

    def __init__(
        self, client: Client, catalog: Catalog, wake: Callable[[], None] = lambda: None
    ) -> None:
        """`wake` is called whenever there is something to take, or to list."""
        super().__init__(client, catalog)
        self._wake = wake
        self._lists: dict[Scope, _Followed] = {}
        # The scopes that matter between two full readings.
        self.scopes: set[Scope] = set()
        self._noted: set[Key] | None = None

    def follow(self, scopes: Iterable[Scope], nursery: trio.Nursery) -> None:
        """Watches each of these from its latest list, unless it is watched already."""
        self.scopes = self._lists.keys() & set(scopes)
        room = _MOST_WATCHES - sum(each.is_watched for each in self._lists.values())
        for scope in sorted(self.scopes):
            each = self._lists[scope]
            if (
                room > 0
                and each.version
                and not (each.is_watched or each.is_refused or each.must_list)
            ):
                each.is_watched, room = True, room - 1
                nursery.start_soon(self._watch, scope, each)

    def is_watched(self, scope: Scope) -> bool:
        return scope in self._lists and self._lists[scope].is_watched

    def is_current(self, scope: Scope) -> bool:
        """Whether its events may stand in for a list."""
        return scope in self.scopes and self.is_watched(scope) and not self._lists[scope].must_list

    @property
    def has_lost_a_watch(self) -> bool:
        lists = map(self._lists.__getitem__, self.scopes)
        return any(each.must_list and not each.is_watched for each in lists)

    def current_at(self, scopes: Iterable[Scope]) -> float:
        """On trio's clock: every change to these from before then is in a list or an event."""
        times = (self._lists[scope].current_at for scope in scopes)
        return min(times, default=trio.current_time())

    def expire(self, scopes: Iterable[Scope]) -> None:
        """The next scan of these is a list. Their watches go on."""
        for scope in self._lists.keys() & set(scopes):
            self._lists[scope].must_list = True

    def take(self, scope: Scope) -> dict[Key, WatchEvent]:
        each = self._lists[scope]
        events, each.events = each.events, {}
        return events

    def note_events(self) -> None:
        self._noted = {key for each in self._lists.values() for key in each.events}

    def noted_events(self) -> set[Key]:
        """The objects whose events were waiting at `note_events`, or have come since."""
        noted, self._noted = self._noted or set(), None
        return noted

    async def _listing(
        self,
        resource: Resource,
        namespace: str,
        whole: bool,
        without: Sequence[str],
        labels: str,
        brief: bool,
    ) -> Listing:
        scope, began = Scope(resource.group_kind, namespace), trio.current_time()
        # A list of content fills in what is known, and does not show what has gone.
        is_scan = not (without or labels or (whole and scope in self._lists))
        listing = await super()._listing(resource, namespace, whole, without, labels, brief)
        if is_scan:
            each = self._lists.setdefault(scope, _Followed(resource=resource))
            each.version, each.listed_at, each.must_list = listing.resource_version, began, False
        return listing

    async def _watch(self, scope: Scope, each: _Followed) -> None:
        try:
            async with self._client.watch(
                each.resource, scope.namespace, since=each.version, metadata_only=True
            ) as each.watch:
                async for event in each.watch:
                    each.events[key := key_of(event.object)] = event
                    if self._noted is not None:
                        self._noted.add(key)
                    self._wake()
        except ExpiredError:
            each.must_list = True
            self._wake()
        except ApiError:
            # Such as for want of the right. If the kind has gone or fails, its list will say so.
            each.is_refused = True
        except KubeError:
            # If the cluster is still out of reach by then, the list will say so.
            each.must_list = True
            self._wake()
        finally:
            each.watch, each.is_watched = None, False
