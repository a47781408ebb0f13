"""Compares facts about the interface, one a line, with those that are checked in under pins/.

PIVOT_ADD_PINS=1 writes new facts down. It removes none: programs may rely on any of them, so
that takes an edit by hand.
"""

import os
from pathlib import Path

_FOLDER = Path(__file__).with_name("pins")


def assert_pinned(name, sections):
    """`sections` maps each heading to a set of facts."""
    path = _FOLDER / f"{name}.txt"
    found = {(heading, fact) for heading, facts in sections.items() for fact in facts}
    pinned = _read(path)
    if os.environ.get("PIVOT_ADD_PINS"):
        pinned |= found
        _write(path, pinned)
    report = []
    if gone := pinned - found:
        report += [f"Gone or changed, which breaks programs that use pivot ({path}):", *_list(gone)]
    if new := found - pinned:
        report += ["New. To accept these, run the test with PIVOT_ADD_PINS=1:", *_list(new)]
    if report:
        raise AssertionError("\n".join(report))


def _list(facts):
    return [f"  {heading}: {fact}" for heading, fact in sorted(facts)]


def _read(path):
    facts, heading = set(), None
    for line in path.read_text().splitlines() if path.exists() else ():
        if line.startswith("# "):
            heading = line[2:]
        elif line:
            facts.add((heading, line))
    return facts


def _write(path, facts):
    sections = {}
    for heading, fact in sorted(facts):
        sections.setdefault(heading, [f"# {heading}"]).append(fact)
    path.write_text("\n\n".join(map("\n".join, sections.values())) + "\n")
