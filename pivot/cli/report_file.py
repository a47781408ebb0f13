"""The JSON report that a drill or a failover leaves behind, however it ends."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import orjson

from pivot.cli.failure import describe_failure
from pivot.cli.styled import write
from pivot.errors import PivotError, UsageError
from pivot.files import write_private
from pivot.objects.keys import Obj


@contextmanager
def kept(operation: str, path: str, *, wanted: bool = True) -> Iterator[Callable[[Obj], None]]:
    """Yields a function that stores a report. A named file is always `wanted`."""
    began = datetime.now(UTC)
    file = Path(path or f"pivot-{operation}-{began:%Y%m%dT%H%M%SZ}.json")
    if path and (file.is_dir() or not file.parent.is_dir()):
        raise UsageError(
            f"--report {path} cannot be written.", "Name a file in a directory that exists."
        )

    def keep(document: Obj) -> None:
        if wanted or path:
            stamped = {**document, "operation": operation, "startedAt": began.isoformat()}
            try:
                write_private(file, orjson.dumps(stamped, option=orjson.OPT_INDENT_2) + b"\n")
                write([f"The report is in {file}."], sys.stderr)
            except (PivotError, OSError) as error:
                # The fleet has changed hands all the same, and the exit code must say so.
                write([f"The report could not be written: {error}"], sys.stderr)

    try:
        yield keep
    except PivotError as error:
        if path or error.exit_code == PivotError.exit_code:
            keep(describe_failure(error))
        raise
