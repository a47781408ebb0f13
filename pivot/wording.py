"""Counts and long lists, as messages show them."""

from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shortened(items: Sequence[object], most: int, hint: str = "") -> list[str]:
    """The first items, and a last one that counts the others."""
    shown = [str(item) for item in items[:most]]
    return [*shown, f"and {len(items) - most:,} more{hint}"] if len(items) > most else shown


def joined(items: Sequence[object], most: int) -> str:
    """As in `a, b and 3 more`."""
    parts = shortened(items, most)
    return " ".join([", ".join(parts[:most]), *parts[most:]])


def and_others(count: int) -> str:
    """What follows the first of `count` things."""
    return f" (and {count - 1:,} more)" if count > 1 else ""
