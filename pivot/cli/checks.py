"""`pivot explain CHECK-ID`."""

import sys
from collections.abc import Iterator
from difflib import get_close_matches

from pivot.api.results import JSON_VERSION
from pivot.cli.failure import write_json
from pivot.cli.styled import Line, Styled, write
from pivot.errors import UsageError
from pivot.move.opening import all_checks
from pivot.objects.findings import Check, Severity
from pivot.providers import load_rules
from pivot.snapshots import pruning
from pivot.snapshots.directory import backup


def every_check() -> dict[str, Check]:
    of_snapshots = (v for m in (pruning, backup) for v in vars(m).values() if isinstance(v, Check))
    found = {check.id: check for check in (*all_checks(load_rules()), *of_snapshots)}
    return dict(sorted(found.items()))


def explain_check(name: str, output: str) -> int:
    checks = every_check()
    if name not in checks:
        near = get_close_matches(name[:100], checks, n=1)
        raise UsageError(
            f"There is no check called {name!r}.",
            f"Did you mean {near[0]}?" if near else "For an object, write KIND/NAME.",
        )
    check = checks[name]
    if output != "json":
        write(_entry(check), sys.stdout)
        return 0
    write_json(
        {
            "version": JSON_VERSION,
            "id": check.id,
            "severity": check.severity,
            "about": check.about,
            "remedy": check.remedy,
            "overridable": check.overridable,
            "transient": check.transient,
        }
    )
    return 0


def ways_past(check: Check) -> str:
    if check.severity is Severity.WARNING:
        return "This is a warning. It stops nothing."
    ways = [
        "`--allow` can override it." if check.overridable else "It cannot be overridden.",
        *(["`--wait` waits for it to pass."] if check.transient else []),
        *(["`--skip-unready` leaves its Cluster or host behind."] if check.unready else []),
    ]
    return " ".join(["This is an error.", *ways])


def _entry(check: Check) -> Iterator[Line]:
    yield from (Styled(check.id, "bold"), "", check.about, "", check.remedy, "", ways_past(check))
