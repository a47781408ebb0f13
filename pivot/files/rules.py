"""The rules that a command works by: the built-in ones, and those of `--provider-file`."""

from collections.abc import Sequence
from pathlib import Path

import orjson

from pivot.objects.keys import Obj
from pivot.providers import load_rules
from pivot.providers.rules import Rules


def rules_with(files: Sequence[str], stored: Sequence[str] = ()) -> Rules:
    """Files replace the descriptions that a snapshot has `stored`."""
    if not (files or stored):
        return load_rules()
    # pydantic takes a tenth of a second to import.
    from pivot.files.providers import load_providers

    return load_rules(load_providers([Path(name) for name in files], () if files else stored))


def descriptions(rules: Rules) -> list[str]:
    return sorted(provider.description for provider in rules.providers if provider.description)


def as_requested(rules: Rules) -> Obj:
    """Part of a run's request, so that no command with other rules can take the run up."""
    described = descriptions(rules)
    return {"providers": [orjson.loads(text) for text in described]} if described else {}
