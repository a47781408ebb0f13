"""How an error reaches the user: always as text on stderr, and as JSON too where that is asked."""

import sys
from contextlib import suppress

import orjson

from pivot.api.failures import findings_of
from pivot.api.results import JSON_VERSION
from pivot.cli import render
from pivot.cli.styled import write
from pivot.cli.text import clean
from pivot.errors import PivotError, RefusedError, UsageError
from pivot.objects.keys import Obj

_OUTCOMES = {UsageError.exit_code: "wrong-usage", RefusedError.exit_code: "refused"}


def show_failure(error: PivotError, *, verbosity: int, as_json: bool) -> None:
    # The exit code must get through even if the terminal has gone.
    with suppress(OSError):
        write(render.findings(_findings(error), verbosity), sys.stderr)
        write(f"pivot: {error.cause}".split("\n"), sys.stderr)
        if error.remedy:
            write(error.remedy.split("\n"), sys.stderr)
    if as_json:
        with suppress(OSError):
            write_json(describe_failure(error))


def write_json(document: Obj) -> None:
    sys.stdout.buffer.write(orjson.dumps(document, option=orjson.OPT_INDENT_2) + b"\n")
    sys.stdout.flush()


def describe_failure(error: PivotError) -> Obj:
    from pivot.move.advice import UnfinishedError

    record = error.record if isinstance(error, UnfinishedError) else None
    return {
        "version": JSON_VERSION,
        "outcome": _OUTCOMES.get(error.exit_code, "stopped"),
        # An argument that is not UTF-8 may be quoted in either.
        "error": clean(error.cause),
        "remedy": clean(error.remedy),
        "run": record.id if record else None,
        "state": record.state.value if record else None,
        "findings": _findings(error),
    }


def _findings(error: PivotError) -> list[Obj]:
    return [each.to_json() for each in findings_of(error)]
