"""The default of -v. It is all that `clusterctl move` takes from its configuration for a move."""

import os
import re
import sys
from pathlib import Path

from pivot.cli.arguments import Call
from pivot.cli.styled import write
from pivot.errors import UsageError

_VARIABLE = "CLUSTERCTL_LOG_LEVEL"
_SUFFIXES = (".json", ".yaml", ".yml")
_MOST_BYTES = 4 * 1024 * 1024


def apply_log_level(call: Call) -> None:
    if "--v" not in call.accepts or call.question:
        return
    # A command that takes no kubeconfig may have a --config of its own.
    configured = _configured(call.value("--config")) if "--to-kubeconfig" in call.accepts else None
    if call.value("--v") not in ("", "0"):
        return
    origin, level = configured or ("", "")
    if _VARIABLE in os.environ:
        origin, level = "the environment", os.environ[_VARIABLE]
    if level and not re.fullmatch(r"[-+]?[0-9]{1,9}", level):
        raise UsageError(f"{_VARIABLE} in {origin} is not a whole number.", "Set it to 0 or more.")
    if level:
        call.values["--v"] = [str(max(int(level), 0))]


def _configured(given: str) -> tuple[str, str] | None:
    """The file that sets the level, and the level."""
    if re.match(r"https?://", given, re.IGNORECASE):
        # Not quoted: it may hold a token.
        _note("--config is a URL, which pivot does not fetch. Only its log level would apply.")
        return None
    if given:
        return _level_in(Path(given))
    home = Path(os.path.expanduser("~"))  # noqa: PTH111 - Path.home() fails for a user with none
    settings = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config")
    for folder in (settings / "cluster-api", home / ".cluster-api"):
        for path in (folder / f"clusterctl{suffix}" for suffix in _SUFFIXES):
            if os.path.isfile(path):  # noqa: PTH113 - silent about a folder that it may not enter
                try:
                    return _level_in(path)
                except UsageError as error:
                    # Nobody asked for this file, so it must not stand in the way of a move.
                    _note(f"Ignoring clusterctl's configuration. {error.cause}")
                    return None
    return None


def _level_in(path: Path) -> tuple[str, str] | None:
    from pivot.files.documents import read_documents

    if path.suffix not in _SUFFIXES and os.path.isfile(path):  # noqa: PTH113
        _note(f"--config {path} is not named as YAML or JSON, so its log level is not read.")
        return None
    for document in read_documents(path, max_bytes=_MOST_BYTES)[:1]:
        if not isinstance(document.value, dict):
            raise document.error((), "this is not a map of settings.", "Name clusterctl's file.")
        for name, value in document.value.items():
            if name.upper() == _VARIABLE and value is not None:
                return str(path), str(value)
    return None


def _note(text: str) -> None:
    write([f"pivot: {text}"], sys.stderr)
