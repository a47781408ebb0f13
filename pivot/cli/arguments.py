"""Reads a command line by the rules of pflag, the parser of clusterctl and kubectl.

cyclopts has rules of its own, so it is given each flag once, as `--name=value`.
"""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import NamedTuple

from cyclopts import App, Argument

from pivot.errors import UsageError

_TRUE = ("1", "t", "T", "true", "TRUE", "True")
_FALSE = ("0", "f", "F", "false", "FALSE", "False")


class _Flag(NamedTuple):
    name: str
    is_switch: bool = False
    repeats: bool = False


_HELP, _VERSION = _Flag("--help", is_switch=True), _Flag("--version", is_switch=True)
_EVERYWHERE = {"--help": _HELP, "-h": _HELP, "--version": _VERSION}


@dataclass
class Call:
    command: tuple[str, ...]
    # The long name of every flag that the command has.
    accepts: frozenset[str] = frozenset()
    values: dict[str, list[str]] = field(default_factory=dict)
    operands: list[str] = field(default_factory=list)

    def value(self, name: str) -> str:
        return self.values.get(name, [""])[-1]

    @property
    def question(self) -> str | None:
        """--help or --version, if the call asks for that and not for the command to run."""
        return next((f.name for f in (_HELP, _VERSION) if self.value(f.name) == "true"), None)

    def words(self) -> list[str]:
        if self.question:
            return [*self.command, self.question]
        flags = [
            f"{name}={value}"
            for name, values in self.values.items()
            if name not in _EVERYWHERE
            for value in values
        ]
        return [*self.command, *flags, *(["--", *self.operands] if self.operands else [])]


def parse(app: App, words: Sequence[str], implied: str = "") -> Call:
    """`implied` is the command meant where there are flags but no command."""
    if words and words[0] == "help":
        return parse(app, [*words[1:], "--help"])
    if list(words) == ["version"]:
        return parse(app, ["--version"])
    at = _command_position(app, words)
    if at is None:
        if all(word in _EVERYWHERE for word in words):
            return _read((), _EVERYWHERE, words)
        if not implied or not words[0].startswith("-"):
            raise _no_command(app, words[0])
        words, at = [implied, *words], 0
    command, found = _descend(app, words[at:])
    if words[len(command) :] == ["--help"] and not at:
        # Reading the grammar is a tenth of the time that help takes.
        return _read(command, _EVERYWHERE, ["--help"])
    flags, takes_operands = _grammar(found)
    call = _read(command, flags, [*words[:at], *words[at + len(command) :]])
    if call.operands and not takes_operands and not call.question:
        raise UsageError(
            f"`pivot {' '.join(command)}` takes flags only, but was given {call.operands[0]!r}.",
            "A switch takes its value after an equals sign, as in --dry-run=false."
            if call.operands[0] in _TRUE + _FALSE
            else _see_help(command),
        )
    return call


def asks_for_json(words: Sequence[str]) -> bool:
    """Works on a command line that does not parse, whose error is wanted as JSON too."""
    form = ""
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if word in ("-o", "--output"):
            form = following
        elif word.startswith(("-o", "--output=")):
            form = word.removeprefix("--output").removeprefix("-o").removeprefix("=")
    return form == "json"


def commands_of(app: App) -> list[str]:
    return [name for name in app if not name.startswith("-")]


def spellings(argument: Argument) -> list[str]:
    """Without the --no-x that cyclopts invents for each switch. The long name comes first."""
    return [n for n in argument.names if n.startswith("-") and n not in argument.negatives]


def _descend(app: App, words: Sequence[str]) -> tuple[tuple[str, ...], App]:
    """The command that the first words name, which may be one of a group."""
    command: tuple[str, ...] = ()
    for word in words:
        if word not in commands_of(app):
            break
        command, app = (*command, word), app[word]
    return command, app


def _command_position(app: App, words: Sequence[str]) -> int | None:
    """Flags may come first, and the value of one may be spelt like a command."""
    commands = commands_of(app)
    for at, word in enumerate(words):
        before = words[at - 1] if at else ""
        may_be_value = before.startswith("-") and "=" not in before
        if word not in commands:
            if not word.startswith("-") and not may_be_value:
                return None
        elif not may_be_value:
            return at
        else:
            flag = _grammar(_descend(app, words[at:])[1])[0].get(before)
            if flag is None or flag.is_switch:
                return at
    return None


def _grammar(command: App) -> tuple[dict[str, _Flag], bool]:
    """The flags by each of their spellings, and whether the command takes operands."""
    flags, takes_operands = dict(_EVERYWHERE), False
    for argument in command.assemble_argument_collection() if command.default_command else ():
        if argument.children:
            continue
        takes_operands |= argument.index is not None
        if names := spellings(argument):
            flag = _Flag(names[0], argument.is_flag(), repeats=argument.token_count()[1])
            flags |= dict.fromkeys(names, flag)
    return flags, takes_operands


def _read(command: tuple[str, ...], flags: Mapping[str, _Flag], words: Sequence[str]) -> Call:
    call = Call(command, frozenset(flag.name for flag in flags.values()))
    rest = deque(words)
    while rest:
        word = rest.popleft()
        if word == "--":
            call.operands += rest
            break
        if word == "-" or not word.startswith("-"):
            call.operands.append(word)
            continue
        for spelling, value in _flags_in(word, flags):
            flag = flags.get(spelling)
            if flag is None:
                raise _unknown(spelling, command, flags)
            if flag.is_switch:
                value = _truth(spelling, value)
            elif value is None:
                if not rest:
                    raise UsageError(f"{spelling} needs a value.", _see_help(command))
                value = rest.popleft()
            earlier = call.values.get(flag.name, []) if flag.repeats else []
            call.values[flag.name] = [*earlier, value]
    return call


def _flags_in(word: str, flags: Mapping[str, _Flag]) -> Iterator[tuple[str, str | None]]:
    """Each flag that the word spells, with the value that is attached to it."""
    if word.startswith("--"):
        name, equals, value = word.partition("=")
        yield name, value if equals else None
        return
    letters = word[1:]
    while letters:
        name, letters = f"-{letters[0]}", letters[1:]
        if letters.startswith("="):
            yield name, letters[1:]
            return
        if letters and name in flags and not flags[name].is_switch:
            yield name, letters
            return
        yield name, None


def _truth(spelling: str, value: str | None) -> str:
    if value is None or value in _TRUE:
        return "true"
    if value in _FALSE:
        return "false"
    raise UsageError(f"{spelling} is {value!r}.", "Give true or false, or no value.")


def _unknown(spelling: str, command: tuple[str, ...], flags: Mapping[str, _Flag]) -> UsageError:
    near = get_close_matches(spelling, flags, n=1, cutoff=0.65)
    return UsageError(
        f"`{' '.join(['pivot', *command])}` has no flag {spelling}.",
        f"Did you mean {near[0]}?" if near else _see_help(command),
    )


def _no_command(app: App, first: str) -> UsageError:
    commands = commands_of(app)
    near = get_close_matches(first, commands, n=1)
    return UsageError(
        "No command is given." if first.startswith("-") else f"There is no command {first!r}.",
        f"Did you mean {near[0]}?" if near else f"The commands are {', '.join(commands)}.",
    )


def _see_help(command: tuple[str, ...]) -> str:
    return f"`{' '.join(['pivot', *command])} --help` lists the flags."
