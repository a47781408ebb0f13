"""Every command's flags: their spellings, values and defaults, but not the prose of the help."""

import json

from pivot.cli.app import app
from tests.interface.pinning import assert_pinned


def commands(group, words=()):
    if group.default_command:
        yield " ".join(words), group
    for name in group:
        if not name.startswith("-"):
            yield from commands(group[name], (*words, name))


def describe(argument):
    """No flag takes the --no-x that cyclopts invents for a switch."""
    words = [n for n in argument.names if n.startswith("-") and n not in argument.negatives]
    if argument.index is not None:
        words.append(f"operand {argument.index}")
    if argument.is_flag():
        words.append("switch")
    elif argument.token_count()[1]:
        words.append("repeatable")
    if choices := argument.get_choices():
        words.append("|".join(choices))
    default = argument.field_info.default
    if argument.required:
        words.append("required")
    # However the code spells "not given", a user sees no default.
    elif default not in (None, "", [], (), False, argument.field_info.empty):
        words.append(f"default {json.dumps(default)}")
    return " ".join(words)


def test_flags_are_as_pinned():
    found = {
        name: {
            describe(a)
            for a in command.assemble_argument_collection()
            if a.parse and not a.children
        }
        or {"no flags"}
        for name, command in commands(app)
    }
    assert_pinned("flags", found)
