"""Reads a command line as clusterctl and kubectl do.

cyclopts reads the flags. This finds the command, which flags may come before, and words the errors.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

from cyclopts import App, Argument, CoercionError, CycloptsError, MissingArgumentError, Parameter

from pivot.errors import UsageError

# As in kubectl: no --no-x for each switch, the last of a repeated flag counts, and the word after
# a flag is its value, whatever it looks like.
FLAG_RULES = Parameter(negative=(), allow_repeating=True, allow_leading_hyphen=True)

_QUESTIONS = {"--help": "--help", "-h": "--help", "--version": "--version"}


@dataclass
class Call:
    command: tuple[str, ...]
    # The long name of every flag that the command has.
    accepts: frozenset[str] = frozenset()
    values: dict[str, list[str]] = field(default_factory=dict)
    operands: list[str] = field(default_factory=list)
    # --help or --version, if the call asks for that and not for the command to run.
    question: str | None = None

    def value(self, name: str) -> str:
        return self.values.get(name, [""])[-1]

    def words(self) -> list[str]:
        flags = [f"{name}={value}" for name, values in self.values.items() for value in values]
        return [*self.command, *flags, *(["--", *self.operands] if self.operands else [])]


def parse(app: App, words: Sequence[str], implied: str = "") -> Call:
    """`implied` is the command meant where there are flags but no command."""
    if words and words[0] == "help":
        return parse(app, [*words[1:], "--help"])
    if list(words) == ["version"]:
        return parse(app, ["--version"])
    at = _command_position(app, words)
    if at is None:
        if all(word in _QUESTIONS for word in words):
            return Call((), question=_question(words) or "--help")
        if not implied or not words[0].startswith("-"):
            raise _no_command(app, words[0])
        words, at = [implied, *words], 0
    command, found = _descend(app, words[at:])
    rest = [*words[:at], *words[at + len(command) :]]
    if all(word in _QUESTIONS for word in rest) and (rest or not found.default_command):
        return Call(command, question=_question(rest) or "--help")
    if not found.default_command:
        raise _no_command(found, rest[0], command)
    return _read(command, found, rest)


def usage_error(error: CycloptsError, command: Sequence[str]) -> UsageError:
    """cyclopts' error, in pivot's words."""
    argument = error.argument
    if argument and isinstance(error, MissingArgumentError):
        if error.keyword:
            return UsageError(f"{error.keyword} needs a value.", _see_help(command))
        return UsageError(f"`{_spelt(command)}` needs {label_of(argument)}.", _see_help(command))
    if argument and isinstance(error, CoercionError) and error.token:
        cause = f"{label_of(argument)} cannot be {error.token.value!r}."
        if argument.is_flag():
            return UsageError(cause, "Give true or false, or no value.")
        if choices := argument.get_choices():
            return UsageError(cause, f"Give one of {', '.join(choices)}.")
        if error.target_type in (int, float):
            whole = "whole " if error.target_type is int else ""
            return UsageError(cause, f"Give a {whole}number.")
        return UsageError(cause, _see_help(command))
    return UsageError(str(error), _see_help(command))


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


def label_of(argument: Argument) -> str:
    """A flag's long name, or what help calls an operand."""
    if argument.index is None:
        return argument.name
    return argument.parameter.metavar or argument.name.lstrip("-").upper()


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
            found = _descend(app, words[at:])[1]
            arguments = found.assemble_argument_collection() if found.default_command else ()
            if not any(before in spellings(each) and not each.is_flag() for each in arguments):
                return at
    return None


def _read(command: tuple[str, ...], found: App, words: Sequence[str]) -> Call:
    arguments, unused = _match(command, found, words)
    flags = [argument for argument in arguments if spellings(argument)]
    call = Call(command, frozenset(flag.name for flag in flags))
    for argument in arguments:
        for token in argument.tokens:
            if token.keyword is None:
                call.operands.append(token.value)
            else:
                value = str(token.implicit_value).lower() if argument.is_flag() else token.value
                call.values.setdefault(argument.name, []).append(value)
    # cyclopts takes a flag that it does not know for an operand, or leaves it over.
    literal = words[words.index("--") :] if "--" in words else ()
    loose = [word for word in (*call.operands, *unused) if word not in literal]
    unknown = [word for word in loose if word.startswith("-") and word != "-"]
    call.question = _question(unknown)
    if unknown and not call.question:
        raise _unknown_flag(unknown[0], command, flags)
    if unused and not call.question:
        raise _extra_word(unused[0], command, call.operands)
    return call


def _match(
    command: tuple[str, ...], found: App, words: Sequence[str]
) -> tuple[list[Argument], list[str]]:
    """The command's arguments, each with the words that it took, and the words left over."""
    arguments: list[Argument] = []
    reader = App(
        default_command=found.default_command,
        default_parameter=FLAG_RULES,
        # cyclopts would act on these even where they are the value of another flag.
        help_flags=(),
        version_flags=(),
        # It calls this once it has matched the words, and before it converts any.
        config=lambda _app, _command, matched: arguments.extend(matched),
    )
    try:
        unused = reader.parse_known_args(words)[2]
    except CycloptsError as error:
        if not arguments:
            raise usage_error(error, command) from None
        # A wrong or missing value must not stand in the way of --help. Running reports it.
        unused = error.unused_tokens or []
    return [each for each in arguments if each.parse and not each.children], unused


def _question(words: Sequence[str]) -> str | None:
    asked = {_QUESTIONS.get(word) for word in words}
    return next((each for each in ("--help", "--version") if each in asked), None)


def _unknown_flag(word: str, command: Sequence[str], flags: Sequence[Argument]) -> UsageError:
    # Without its value, which may be a secret.
    spelling = word.partition("=")[0] if word.startswith("--") else word[:2]
    known = [*_QUESTIONS, *(name for flag in flags for name in spellings(flag))]
    near = get_close_matches(spelling, known, n=1, cutoff=0.65)
    return UsageError(
        f"`{_spelt(command)}` has no flag {spelling}.",
        f"Did you mean {near[0]}?" if near else _see_help(command),
    )


def _extra_word(word: str, command: Sequence[str], operands: Sequence[str]) -> UsageError:
    return UsageError(
        f"`{_spelt(command)}` was given {word!r}, which is one argument too many."
        if operands
        else f"`{_spelt(command)}` takes flags only, but was given {word!r}.",
        "A switch takes its value after an equals sign, as in --dry-run=false."
        if word.lower() in ("true", "false", "t", "f", "1", "0")
        else _see_help(command),
    )


def _no_command(app: App, first: str, group: Sequence[str] = ()) -> UsageError:
    commands = commands_of(app)
    near = get_close_matches(first, commands, n=1)
    name = " ".join([*group, first])
    return UsageError(
        "No command is given." if first.startswith("-") else f"There is no command {name!r}.",
        f"Did you mean {near[0]}?" if near else f"The commands are {', '.join(commands)}.",
    )


def _spelt(command: Sequence[str]) -> str:
    return " ".join(["pivot", *command])


def _see_help(command: Sequence[str]) -> str:
    return f"Run `{_spelt(command)} --help` to see what it takes."
