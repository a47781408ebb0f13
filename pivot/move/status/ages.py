"""How old a standby's copies are."""

from datetime import UTC, datetime

from pivot.plan.standby import Unit


def age_of(unit: Unit) -> float | None:
    """Seconds since the source was read for it, or None if it was never whole."""
    return age_at(unit.synced_at)


def age_at(time: str) -> float | None:
    if not time:
        return None
    return max((datetime.now(UTC) - datetime.fromisoformat(time)).total_seconds(), 0.0)
