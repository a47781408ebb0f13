"""The commands that pivot prints for the user to run. Each must work as it is printed."""

import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path

from pivot.api.options import STATE_NAMESPACE, Kubeconfigs
from pivot.graph.selection import Selection
from pivot.kube.access import Access
from pivot.objects.findings import Check
from pivot.objects.identity import Identity
from pivot.objects.keys import Key, Obj
from pivot.plan import ownership

# What the user must fill in, where pivot was given no kubeconfig for a cluster.
_OTHER_SOURCE, _OTHER_TARGET = Access("SOURCE_KUBECONFIG"), Access("TARGET_KUBECONFIG")


@dataclass(frozen=True)
class Commands:
    kubeconfigs: Kubeconfigs
    # The selection and the mapping, as a run's record has them.
    request: Obj
    provider_files: Sequence[str] = ()
    _: KW_ONLY
    # The clusters behind the two kubeconfigs, where they were opened.
    source: Identity | None = None
    target: Identity | None = None

    def of(self, command: str, *more: str) -> str:
        """With both clusters."""
        words = [*cluster_flags(self.kubeconfigs), *selection_flags(self.request)]
        files = (word for name in self.provider_files for word in ("--provider-file", name))
        return f"`pivot {command} {' '.join([*words, *map(shlex.quote, (*files, *more))])}`"

    def on_target(self, command: str, *more: str) -> str:
        """For a command that needs no source."""
        kubeconfigs = replace(self.kubeconfigs, source=Access())
        request = {**self.swapped.request, "namespaceMap": {}}
        return replace(self, kubeconfigs=kubeconfigs, request=request).of(command, *more)

    @property
    def swapped(self) -> "Commands":
        source, renames = self.kubeconfigs.source, self.request["namespaceMap"]
        kubeconfigs = replace(
            self.kubeconfigs,
            source=self.kubeconfigs.target or _OTHER_SOURCE,
            target=_by_path(source),
        )
        selection = self.request["selection"]
        names = [renames.get(name, name) for name in selection["namespaces"]]
        request = self.request | {
            "selection": selection | {"namespaces": names},
            "namespaceMap": {new: old for old, new in renames.items()},
        }
        return Commands(
            kubeconfigs, request, self.provider_files, source=self.target, target=self.source
        )

    def in_state_namespace(self, name: str) -> "Commands":
        return replace(self, kubeconfigs=replace(self.kubeconfigs, state_namespace=name))

    def selecting(self, namespaces: Iterable[str], renames: Mapping[str, str]) -> "Commands":
        """All that is in these namespaces of the source."""
        request = self.request | {
            "selection": Selection(tuple(namespaces)).to_json(),
            "namespaceMap": {old: new for old, new in renames.items() if old != new},
        }
        return replace(self, request=request)

    @property
    def whole(self) -> "Commands":
        return self.selecting(self.request["selection"]["namespaces"], self.request["namespaceMap"])

    def between(self, source: Identity, target: Identity) -> "Commands":
        def access(cluster: Identity, otherwise: Access) -> Access:
            if self.target and cluster.same_as(self.target):
                return self.kubeconfigs.target or otherwise
            if self.source and cluster.same_as(self.source):
                return self.kubeconfigs.source
            return otherwise

        kubeconfigs = replace(
            self.kubeconfigs,
            source=access(source, _OTHER_SOURCE),
            target=_by_path(access(target, _OTHER_TARGET)),
        )
        return replace(self, kubeconfigs=kubeconfigs, source=source, target=target)

    def to_resolve(self) -> str:
        if self.source is None:
            return (
                "Say which side wins with `pivot resolve`, or add --allow diverged to overwrite it."
            )
        return (
            f"To keep the old source's edits, run {self.of('resolve', '--keep', 'old-source')}. "
            "To drop them, give --keep manager. Add --only KIND/NAME to decide for one object."
        )

    def to_release_spares(self) -> str:
        release = self.on_target("release", "--spares")
        return f"Make sure that no spare host has been put to use, then run {release}."

    def remedy(self, check: Check, key: Key) -> str | None:
        """For the findings on who manages a unit."""
        if check is ownership.SOURCE_REBUILT:
            failover = self.on_target("failover", "--source-is-down", "--allow", "source-answers")
            return (
                "The standby may have the only record of the real machines. To keep it, stop the "
                f"source's controllers and run {failover}. To replace it, add --allow {check.id}."
            )
        if self.source is None:
            restored = "A restore never overwrites what the target manages."
            return restored if check in _OF_A_LIVE_TARGET else None
        if check is ownership.TARGET_MANAGES:
            return (
                f"If the source still runs it, stop that with {self.of('fence')}. "
                "Otherwise check which cluster you gave as the source."
            )
        if check is ownership.ALSO_ON_TARGET:
            fence = self.of("fence", "--allow", ownership.TWO_MANAGERS.id)
            return (
                f"Find out which cluster has the real record. To keep the target's, run {fence}. "
                "To keep the source's, run that with the clusters swapped."
            )
        if check is ownership.NOT_TAKEN_OVER:
            failover = self.on_target("failover", "--source-is-down", "--allow", "source-answers")
            return f"To keep the target's, run {failover} first. Otherwise pause that copy again."
        if check is ownership.CLUSTERS_SWAPPED:
            return f"The clusters are swapped. Run {self.swapped.of('fence')}."
        if check is ownership.SOURCE_HELD_BACK:
            release = self.whole.swapped.on_target("release", "--only", str(key))
            return f"Check it against the real machines, then run {release}."
        return None


_OF_A_LIVE_TARGET = (ownership.TARGET_MANAGES, ownership.ALSO_ON_TARGET)


def _by_path(access: Access) -> Access:
    """Only the source can be left to the default kubeconfig."""
    default = os.environ.get("KUBECONFIG") or str(Path.home() / ".kube" / "config")
    return replace(access, kubeconfig=access.kubeconfig or default)


def selection_flags(request: Obj) -> list[str]:
    """Each word is quoted for a shell already."""
    selection = request["selection"]
    pairs = [
        *(("-n", name) for name in selection["namespaces"]),
        *(() if selection["namespaces"] else [("-A",)]),
        *(("--cluster", name) for name in selection["clusters"]),
        *([("-l", selection["selector"])] if selection["selector"] else ()),
        *([("--spares",)] if selection["spares"] else ()),
        *((f"--{flag}", each) for flag in ("include", "exclude") for each in selection[flag]),
        *(("--namespace-map", f"{old}={new}") for old, new in request["namespaceMap"].items()),
        *([("--translate", request["translate"])] if request.get("translate") else ()),
    ]
    return [shlex.quote(word) for pair in pairs for word in pair]


def cluster_flags(kubeconfigs: Kubeconfigs) -> list[str]:
    """The flags that name these clusters. Each word is quoted for a shell already."""
    words = _access_flags("--kubeconfig", kubeconfigs.source)
    if kubeconfigs.target:
        words += _access_flags("--to-kubeconfig", kubeconfigs.target)
    for name, access in kubeconfigs.third.items():
        words += _access_flags(f"--{name}-kubeconfig", access)
    if kubeconfigs.state_namespace != STATE_NAMESPACE:
        words += ["--state-namespace", kubeconfigs.state_namespace]
    return [shlex.quote(word) for word in words]


def _access_flags(flag: str, access: Access) -> list[str]:
    given = {flag: access.kubeconfig, f"{flag}-context": access.context}
    return [word for name, value in given.items() if value for word in (name, value)]
