"""The commands, and the one place where an error becomes a message and an exit code."""

import gc
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from cyclopts import CycloptsError

from pivot import __version__
from pivot.cli import (
    arguments,
    completion,
    daemon,
    demo,
    hardware,
    inspecting,
    moving,
    recovery,
    sandbox,
    snapshots,
    way_back,
)
from pivot.cli.exporting import exported
from pivot.cli.help import help_lines
from pivot.cli.hidden_flags import HidingApp
from pivot.cli.log_level import apply_log_level
from pivot.cli.snapshots_backup import refuse_private_keys
from pivot.cli.styled import write
from pivot.errors import PivotError

app = HidingApp(
    name="pivot",
    version=__version__,
    help="Hands a Cluster API fleet from one management cluster to another, safely.",
    help_format="plaintext",
    default_parameter=arguments.FLAG_RULES,
)
for command in (
    moving.move,
    moving.plan,
    moving.status,
    moving.history,
    moving.rollback,
    demo.demo,
):
    app.command(command)
app.command(inspecting.graph)
app.command(inspecting.explain)
app.command(snapshots.snapshot)
app.command(snapshots.snapshots)
app.command(hardware.copy_hardware)
for recovery_command in (*recovery.COMMANDS, *way_back.COMMANDS):
    app.command(recovery_command)
for daemon_command in daemon.COMMANDS:
    app.command(daemon_command)
app.command(sandbox.sandbox)
app.command(completion.completion)


def run(words: Sequence[str], implied: str = "") -> int:
    """`implied` is the command meant where there are flags but no command."""
    call = arguments.Call(())
    failure: PivotError
    try:
        refuse_private_keys(words)
        call = arguments.parse(app, words, implied)
        if call.question == "--help":
            write(help_lines(app, call.command), sys.stdout)
            return 0
        if call.question == "--version":
            write([__version__], sys.stdout)
            return 0
        apply_log_level(call)
        return exported(call, lambda: _invoke(call))
    except CycloptsError as error:
        failure = arguments.usage_error(error, call.command)
    except PivotError as error:
        failure = error
    except MemoryError:
        failure = PivotError("pivot ran out of memory.", "Give it more memory, and run it again.")
    except KeyboardInterrupt:
        failure = PivotError("The command was interrupted.", "Run it again to finish it.")
    except BrokenPipeError:
        # Whoever read the output has had enough. Python would complain again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PivotError.exit_code
    from pivot.cli.failure import show_failure

    as_json = call.value("--output") == "json" if call.command else arguments.asks_for_json(words)
    show_failure(failure, verbosity=int(call.value("--v") not in ("", "0")), as_json=as_json)
    return failure.exit_code


def _invoke(call: arguments.Call) -> int:
    command, bound, wanted = app.parse_args(call.words(), exit_on_error=False, print_error=False)
    # For parameters with parse=False: `completion` and `demo` need these, and cannot import them.
    provided = {"app": app, "run": run}
    return int(
        command(*bound.args, **bound.kwargs, **{name: provided[name] for name in wanted}) or 0
    )


def main() -> NoReturn:
    _run_and_exit()


def clusterctl_plugin() -> NoReturn:
    """`clusterctl pivot FLAGS` stands in for `clusterctl move FLAGS`."""
    _run_and_exit(implied="move")


def _run_and_exit(implied: str = "") -> NoReturn:
    _collect_seldom()
    code = run(sys.argv[1:], implied)
    # Python would search the whole fleet for cycles on its way out.
    gc.freeze()
    sys.exit(code)


def _collect_seldom() -> None:
    """Modules and parsed objects have few cycles, and Python would search them again and again.

    A command that runs without end keeps Python's own thresholds, so that its memory stays flat.
    """
    if {"daemon", "--watch", "--follow"}.isdisjoint(sys.argv):
        gc.set_threshold(20_000)
