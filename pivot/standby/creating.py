"""Creates the unstoppable objects that a standby has kept as data."""

from pivot.api.events import PhaseStarted
from pivot.api.failures import FindingsError
from pivot.apply.copying import copy_once
from pivot.apply.walker import Walker
from pivot.cluster.live import LiveCluster
from pivot.objects import meta
from pivot.objects.findings import Finding
from pivot.objects.keys import Key, Obj
from pivot.plan import checks
from pivot.plan.copies import OwnedCopies
from pivot.plan.kept_copies import KeptCopies
from pivot.plan.steps import Phase


async def review_names(target: LiveCluster, owned: OwnedCopies, kept: list[Obj]) -> list[Finding]:
    """The objects that the target has under these names, and that are not the standby's."""
    keys = [Key(*each["key"]) for each in kept]
    await target.inventory.refresh(keys)
    return [
        checks.TARGET_DIFFERS.on(
            key,
            "the target has another object of that name, so the copy cannot be created",
            remedy="Delete the target's object, or use it in place of the copy with "
            "--allow target-differs.",
        )
        for key in keys
        if (obj := target.inventory.objects.get(key))
        and not owned.covers(obj)
        and meta.uid(obj) not in owned.released
    ]


async def create(target: LiveCluster, copies: KeptCopies, walker: Walker) -> None:
    """Doing it again does only what is missing."""
    if steps := copies.steps():
        walker.listener(PhaseStarted(Phase.COPY))
        if failed := await copy_once(target, copies, steps, walker):
            raise FindingsError("Nothing was unpaused.", failed)
