"""The text of --help, from the flags that cyclopts knows.

cyclopts' own help loads rich and takes twice as long, and its boxes waste a narrow terminal.
"""

import inspect
import shutil
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cyclopts import App, Argument

from pivot.cli.arguments import commands_of, label_of, spellings
from pivot.cli.styled import Line, Styled, Verbatim, paragraph

_WIDEST = 100
_LABEL = 32

Row = tuple[str, str]


class Help(NamedTuple):
    usage: str
    paragraphs: list[str]
    # By their titles.
    sections: dict[str, list[Row]]


def help_of(app: App, command: Sequence[str]) -> Help:
    for name in command:
        app = app[name]
    usage = ["pivot", *command]
    sections: dict[str, list[Row]] = {}
    if names := sorted(name for name in commands_of(app) if app[name].show):
        usage.append("COMMAND")
        sections["Commands"] = [(name, _paragraphs(app[name])[0]) for name in names]
    if app.default_command:
        for argument in app.assemble_argument_collection(parse_docstring=True):
            if argument.show and not argument.children:
                _place(argument, usage, sections)
    return Help(" ".join([*usage, "[FLAGS]"]), _paragraphs(app), sections)


def help_lines(app: App, command: Sequence[str]) -> Iterator[Line]:
    usage, paragraphs, sections = help_of(app, command)
    width = max(min(shutil.get_terminal_size().columns, _WIDEST), _LABEL + 20)
    yield Styled(f"Usage: {usage}", "bold")
    for text in paragraphs:
        yield from ("", *paragraph(text, width))
    for title, rows in sections.items():
        yield from ("", Styled(title, "bold"), *_table(rows, width))
    if not command:
        yield from (
            "",
            "`pivot COMMAND --help` lists a command's flags; --version gives the version.",
        )


def _paragraphs(app: App) -> list[str]:
    text = inspect.cleandoc(app.help or "").partition("\nParameters\n---")[0]
    return [" ".join(each.split()) for each in text.strip().split("\n\n")]


def _place(argument: Argument, usage: list[str], sections: dict[str, list[Row]]) -> None:
    text = " ".join((argument.parameter.help or "").split())
    if choices := argument.get_choices():
        text += f" One of {', '.join(choices)}."
    if argument.index is not None:
        title = "Arguments"
        label = label_of(argument)
        usage.append(label if argument.required else f"[{label}]")
    else:
        given = argument.parameter.group
        groups = [
            getattr(group, "name", group) for group in (given if isinstance(given, tuple) else ())
        ]
        title = next((str(name) for name in groups if name != "Parameters"), "Flags")
        label = f"{', '.join(sorted(spellings(argument), key=len))} {_value_name(argument)}".strip()
        text += " Required." if argument.required else ""
    sections.setdefault(title, []).append((label, text.strip()))


def _value_name(argument: Argument) -> str:
    if argument.is_flag():
        return ""
    if argument.parameter.metavar:
        return argument.parameter.metavar
    return "N" if argument.hint in (int, float) else argument.name.rpartition("-")[2].upper()


def _table(rows: Sequence[Row], width: int) -> Iterator[Line]:
    column = min(max(len(label) for label, _ in rows) + 4, _LABEL)
    for label, text in rows:
        lines = paragraph(text, width - column)
        beside = lines.pop(0) if lines and len(label) + 4 <= column else ""
        yield Verbatim([Styled(f"  {label}", "cyan"), " " * (column - len(label) - 2), beside])
        yield from (Verbatim(" " * column + line) for line in lines)
