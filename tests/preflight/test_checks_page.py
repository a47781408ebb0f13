"""docs/checks.md says of every check what the code does."""

import ast
import importlib
import re
from pathlib import Path

import pivot
from pivot.objects.findings import Severity

PACKAGE = Path(pivot.__file__).parent
PAGE = Path(__file__).parents[2] / "docs" / "checks.md"


def defined():
    found = {}
    for path in PACKAGE.rglob("*.py"):
        for node in ast.parse(path.read_text()).body:
            # A variant that `replace` makes has its check's row.
            if isinstance(node, ast.Assign) and ast.unparse(node.value).startswith("Check("):
                parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
                value = getattr(importlib.import_module(".".join(parts)), node.targets[0].id)
                assert found.setdefault(value.id, value) is value, f"two checks are {value.id}"
    return found


def test_every_check_has_one_true_row_and_no_row_is_stale():
    rows = re.findall(r"^\| `([a-z0-9-]+)` \| ((?:error|warning)[^|]*)\|", PAGE.read_text(), re.M)
    checks = defined()
    assert sorted(name for name, _ in rows) == sorted(checks)

    def told(severity):
        return severity.startswith("error"), "transient" in severity, "not overridable" in severity

    def true(check):
        error = check.severity is Severity.ERROR
        return error, error and check.transient, error and not check.overridable

    assert {name: told(text) for name, text in rows} == {n: true(c) for n, c in checks.items()}
