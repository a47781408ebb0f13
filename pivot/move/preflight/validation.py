"""Judges a value by a CRD's schema as an API server does, but for its CEL rules."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from jsonschema import Draft4Validator, ValidationError, validators

from pivot.objects import paths
from pivot.objects.keys import Obj


def _required(_: object, names: list[str], value: Any, schema: Obj) -> Iterator[ValidationError]:
    """The server drops a null and fills in defaults before it validates."""
    for name in names if isinstance(value, dict) else ():
        field = paths.get(schema, ("properties", name)) or {}
        is_given = name in value if field.get("nullable") else value.get(name) is not None
        if not (is_given or "default" in field):
            yield ValidationError("", path=[name])


def _pattern(_: object, pattern: str, value: Any, __: Obj) -> Iterator[ValidationError]:
    # Go reads some patterns that Python does not, or reads otherwise.
    with suppress(re.error):
        if isinstance(value, str) and "[:" not in pattern and not re.search(pattern, value):
            yield ValidationError("")


_Validator = validators.extend(  # type: ignore[no-untyped-call]
    Draft4Validator, {"required": _required, "pattern": _pattern}
)


def violations(value: Any, schema: Obj, at: str) -> list[str]:
    """Each names a field and the rule that it breaks. None quotes a value, which may be secret."""
    return sorted(
        f"{paths.show((at, *error.absolute_path))} breaks the rule `{error.validator}`"
        for error in _Validator(schema).iter_errors(value)
        if error.instance is not None
    )
