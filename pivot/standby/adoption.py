"""Takes copies out of other standbys' records, before a sync adopts them."""

from pivot.objects import meta
from pivot.plan.model import Plan
from pivot.state.standby import Standby
from pivot.state.standby_store import Standbys


async def take_from_others(standbys: Standbys, adopter: str, plan: Plan) -> None:
    """First, since a copy that no record claims is adopted again, and one that two claim is not."""
    objects, sources = plan.copies.target, plan.copies.sources
    keys = {key for key, obj in objects.items() if meta.uid(obj) in plan.adopted}

    def change(now: Standby | None) -> Standby | None:
        if now is None:
            return None
        uids = [meta.uid(objects[key]) for key in keys if now.owned().covers(objects[key])]
        if not uids:
            return now
        # What it keeps as data, the adopter keeps from now on.
        data = [key for key in sources if key not in objects]
        return now.without([*keys, *data], uids, data).unless_empty(objects.values())

    for other in await standbys.all():
        if other.id != adopter:
            await standbys.change(other, change)
