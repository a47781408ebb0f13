"""Finds the commands that pivot prints, so that a test can run them as a user would."""

import re
import shlex

from tests.support.commands import pivot

# Between backticks in a sentence, or to the end of a line after indentation or a colon.
_COMMAND = re.compile(r"`pivot ([^`]+)`|(?:^ +|: )pivot ([^`\n]+)$", re.MULTILINE)


def printed_commands(text):
    """The arguments of each `pivot ...` in the text, split as a shell would split them."""
    return [shlex.split(quoted or alone) for quoted, alone in _COMMAND.findall(text)]


def run_printed(result, command):
    """Run, unchanged, the one `pivot COMMAND ...` that a result shows on either stream."""
    text = f"{result.out}\n{result.err}"
    found = {tuple(words) for words in printed_commands(text) if words[0] == command}
    assert len(found) == 1, f"{len(found)} different `pivot {command}` commands in:\n{text}"
    return pivot(*found.pop())
