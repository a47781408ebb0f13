"""`--allow ID[=OBJECT]`: findings that the user has knowingly overridden."""

from collections.abc import Iterable
from dataclasses import replace
from difflib import get_close_matches

from pivot.errors import UsageError
from pivot.objects.findings import Check, Finding
from pivot.objects.keys import Key
from pivot.objects.patterns import Matcher, Pattern
from pivot.objects.resources import Catalog
from pivot.plan.checks import HOOK_FAILED


def parse_allowances(
    texts: Iterable[str], checks: Iterable[Check]
) -> list[tuple[str, Pattern | None]]:
    known = {check.id: check for check in checks}
    parsed = []
    for text in texts:
        check_id, equals, pattern = text.partition("=")
        if check_id not in known:
            near = get_close_matches(check_id, known, n=1)
            raise UsageError(
                f"There is no check called {check_id!r} to allow.",
                f"Did you mean {near[0]}?" if near else "Give the id that the finding shows.",
            )
        if not known[check_id].overridable:
            raise UsageError(f"The check {check_id} cannot be overridden.", known[check_id].remedy)
        if known[check_id] is HOOK_FAILED and not pattern:
            raise UsageError(f"--allow {check_id} needs a hook's name.", f"Write {check_id}=NAME.")
        parsed.append((check_id, Pattern.parse(pattern) if equals else None))
    return parsed


class Allowances:
    def __init__(self, parsed: Iterable[tuple[str, Pattern | None]], catalog: Catalog) -> None:
        self._allowed: list[tuple[str, Matcher | None]] = [
            (check_id, pattern.bind(catalog) if pattern else None) for check_id, pattern in parsed
        ]

    def allows(self, check: Check, key: Key | None) -> bool:
        return check.overridable and any(
            check_id == check.id and (matcher is None or (key is not None and matcher.matches(key)))
            for check_id, matcher in self._allowed
        )

    def mark(self, findings: Iterable[Finding]) -> list[Finding]:
        return [
            replace(finding, allowed=True) if self.allows(finding.check, finding.key) else finding
            for finding in findings
        ]
