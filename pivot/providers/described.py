"""The checks that a table, or a provider file, asks for without code of its own."""

from collections.abc import Callable, Iterable, Iterator
from difflib import get_close_matches

from pivot.objects import marks, meta
from pivot.objects.findings import Check, Finding
from pivot.objects.keys import GroupKind, Obj, key_of
from pivot.providers.model import Fleet, Provider
from pivot.providers.requirements import Requirement
from pivot.providers.rules import Rules

NOT_READY = Check(
    "not-ready",
    "Add --wait 10m to wait until it is ready, or --skip-unready to leave its Cluster behind.",
    transient=True,
    about="An object fails the `ready` test of its table or provider file. A Helm release that "
    "fails is tried again even while it is paused, so it must be ready.",
)
NO_SAFE_MOVE = Check(
    "no-safe-move",
    "Leave its Cluster on the source, with --exclude Cluster.cluster.x-k8s.io/NAME.",
    overridable=False,
    local=True,
    uncopyable=True,
    about="A hosted control plane, a ROSARoleConfig with managed OIDC, or a kind that a provider "
    "file refuses would go. Kamaji and k0smotron run a control plane as pods, whose data is "
    "not in the objects. A sync leaves that Cluster out and exits 1, and a snapshot warns. "
    "For a ROSARoleConfig, give the copy `oidcProviderType: Unmanaged` and "
    "`operatorRoleConfig.oidcID` with --patch.",
)
DESCRIBED_KIND_UNKNOWN = Check(
    "described-kind-unknown",
    "Correct the group and the kind in the provider file. If they are right, and this fleet has "
    "no such objects, add --allow described-kind-unknown.",
    about="A provider file describes a kind that the source lacks. For a snapshot or a directory "
    "it is a warning.",
)

PROVIDER_FILE_MISSING = Check(
    "provider-file-missing",
    "Add the --provider-file that you used when you made the standby.",
    overridable=False,
    about="A standby has paused objects of a kind that no rule pauses.",
)


def requiring(*requirements: Requirement) -> Callable[[Obj, Fleet], Iterator[Finding]]:
    def check(obj: Obj, _: Fleet) -> Iterator[Finding]:
        if problem := next(filter(None, (each.unmet(obj) for each in requirements)), None):
            yield NOT_READY.on(key_of(obj), problem)

    return check


def refusing(why: str, instead: str = "") -> Callable[[Obj, Fleet], Iterator[Finding]]:
    """`instead` is the provider's own way to move the thing, if it has one."""

    def check(obj: Obj, _: Fleet) -> Iterator[Finding]:
        yield NO_SAFE_MOVE.on(key_of(obj), why, remedy=f"{NO_SAFE_MOVE.remedy} {instead}".strip())

    return check


def unknown_kinds(fleet: Fleet, places: dict[GroupKind, str]) -> Iterator[Finding]:
    """The objects of a misspelt kind would go without their pause."""
    catalog = fleet.catalog
    for kind, place in places.items():
        if kind not in catalog.kinds:
            others = {each.kind.lower(): each for each in catalog.kinds if each not in places}
            near = get_close_matches(kind.kind.lower(), others, n=1, cutoff=0.85)
            hint = f" Did you mean {others[near[0]]}?" if near else ""
            finding = DESCRIBED_KIND_UNKNOWN.on(
                None, f"The source has no kind {kind}, which {place} describes.{hint}"
            )
            yield finding.as_warning() if catalog.stored else finding


def paused_by_other_rules(copies: Iterable[Obj], rules: Rules) -> Iterator[Finding]:
    """Such copies would stay paused for good, or be deleted as if nothing ran them."""
    kinds = {
        key_of(obj).group_kind
        for obj in copies
        if marks.PAUSE in meta.annotations(obj)
        and not (rules.of(obj).pause or marks.is_restored(obj))
    }
    for kind in sorted(kinds):
        yield PROVIDER_FILE_MISSING.on(
            None,
            f"The standby has paused {kind} objects, and pivot needs their provider file to "
            "unpause them.",
        )


PROVIDER = Provider(
    name="described",
    checks=(NOT_READY, NO_SAFE_MOVE, DESCRIBED_KIND_UNKNOWN, PROVIDER_FILE_MISSING),
)
