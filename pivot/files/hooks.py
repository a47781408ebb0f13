"""The format of `--hooks FILE`, and of `hooks` in the daemon's file."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from pivot.durations import parse_duration
from pivot.errors import UsageError
from pivot.files.models import Duration, FileModel, as_list, load_model
from pivot.plan.hooks import Hook, Point

_MOST_HOOKS = 100
_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,38}[a-z0-9])?")


def url_fault(url: str) -> str:
    """It never quotes the URL, which may be a secret."""
    try:
        parts = urlsplit(url)
        if parts.username is not None:
            return "must not hold a user or a password. Give a bearer token in `token_file`"
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return "" if re.fullmatch(r"[!-~]+", url) else "must have no spaces, and be in ASCII"
    except ValueError:
        pass
    return "must be an http:// or https:// URL"


def _url(url: str) -> str:
    if fault := url_fault(url):
        raise ValueError(fault)
    return url


def _timeout(text: str) -> str:
    try:
        if 1 <= parse_duration(text) <= 86400:
            return text
    except UsageError:
        pass
    raise ValueError("must be a duration from 1s to 24h, such as 90s or 5m")


def _no_shell(value: object) -> object:
    if not isinstance(value, list):
        raise ValueError("must be a list such as [systemctl, stop, dnsmasq]. No shell reads it")
    return value


def _named(hooks: dict[str, "HookKeys"]) -> dict[str, "HookKeys"]:
    if not all(map(_NAME.fullmatch, hooks)):
        raise ValueError("a hook's name has up to 40 lower-case letters, digits and inner hyphens")
    return hooks


_Word = Annotated[str, Field(pattern=r"^[^\x00]*$")]


class HookKeys(FileModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    at: Annotated[
        list[Point],
        Field(min_length=1),
        BeforeValidator(as_list, json_schema_input_type=Point | list[Point]),
    ]
    """The points of a run at which it is called."""
    command: Annotated[list[_Word], Field(min_length=1), BeforeValidator(_no_shell)] = Field(
        default=[]
    )
    """A program and its arguments. It gets the run as JSON on its standard input."""
    url: Annotated[str, AfterValidator(_url)] = ""
    """Where to POST the run as JSON."""
    url_file: _Word = ""
    """A file that holds that URL, if the URL is a secret."""
    token_file: _Word = ""
    """A file that holds a bearer token for the POST."""
    timeout: Annotated[Duration, AfterValidator(_timeout)] = "1m"
    """How long it may take."""

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        if sum(map(bool, (self.command, self.url, self.url_file))) != 1:
            raise ValueError("needs exactly one of `command`, `url` and `url_file`")
        if self.command and (self.token_file or not self.command[0]):
            raise ValueError("a `command` starts with a program, and takes no `token_file`")
        return self


NamedHooks = Annotated[dict[str, HookKeys], Field(max_length=_MOST_HOOKS), AfterValidator(_named)]


class _HooksFile(FileModel):
    version: Literal[1, "1"] = 1
    hooks: NamedHooks


def load_hooks(path: Path) -> tuple[Hook, ...]:
    hooks = hooks_from(load_model(path, _HooksFile).hooks, path.absolute().parent)
    return tuple(replace(hook, origin=str(path)) for hook in hooks.values())


def hooks_from(given: Mapping[str, HookKeys], folder: Path) -> dict[str, Hook]:
    """Paths start at `folder`. A program's bare name is looked up on PATH."""

    def placed(name: str) -> str:
        return name and str(folder / name)

    def command(words: list[str]) -> tuple[str, ...]:
        return (placed(words[0]), *words[1:]) if words and os.sep in words[0] else tuple(words)

    return {
        name: Hook(
            name=name,
            points=tuple(keys.at),
            timeout=parse_duration(keys.timeout),
            command=command(keys.command),
            url=keys.url,
            url_file=placed(keys.url_file),
            token_file=placed(keys.token_file),
        )
        for name, keys in given.items()
    }
