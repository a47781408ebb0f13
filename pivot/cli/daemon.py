"""The commands daemon, config, jobs, run and kubeconfig."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

from pivot.api import values
from pivot.api.specs import KubeconfigSpec
from pivot.cli.flags import Duration, File, Name, OutputFlags
from pivot.cli.styled import write
from pivot.errors import PivotError, UsageError
from pivot.kube.access import Access

Output = Annotated[Literal["text", "json"], Parameter(alias="-o", metavar="FORMAT")]
Level = Annotated[Literal["debug", "info", "warning", "error"], Parameter(metavar="LEVEL")]

config_commands = App(name="config", help="Check the daemon's file, or print its schemas.")


def daemon(*, config: File, log_level: Level = "info") -> int:
    """Run snapshots, syncs, drills, moves and failovers on schedules, and serve metrics.

    Parameters
    ----------
    config
        The file of clusters and jobs. It is read again when it changes, and on SIGHUP.
    log_level
        The lowest level of the JSON logs on stderr. Default: info.
    """
    import trio

    from pivot.daemon.service import Daemon
    from pivot.telemetry import logs

    logs.configure(log_level)
    trio.run(Daemon(Path(config)).run)
    return 0


@config_commands.command
def check(file: File = "", /, *, config: File = "", output: Output = "text") -> int:
    """Validate the daemon's file, and print when each job runs next. Contacts no cluster.

    Parameters
    ----------
    file
        The daemon's file.
    config
        The same, as the daemon takes it.
    output
        The form of the result on stdout.
    """
    from pivot.cli import daemon_render
    from pivot.daemon.config import read_config

    if bool(file) == bool(config):
        raise UsageError("`pivot config check` takes one file.", "Give --config FILE.")
    checked = read_config(Path(file or config), keys_may_come_later=False)
    write([f"warning: {each}" for each in checked.warnings], sys.stderr)
    daemon_render.show(daemon_render.forecast(checked), daemon_render.checked, output)
    return 0


@config_commands.command
def schema() -> int:
    """Print the JSON Schema of the daemon's file, for editors."""
    from pivot.cli.failure import write_json
    from pivot.daemon.file_format import json_schema

    write_json(json_schema())
    return 0


@config_commands.command
def crds() -> int:
    """Print the CustomResourceDefinitions of PivotJob and PivotRun."""
    import orjson
    import yaml

    from pivot.daemon.resources.definitions import definitions

    # Through JSON, so that no part is shared and written as a YAML alias.
    documents = orjson.loads(orjson.dumps(definitions()))
    sys.stdout.write(yaml.safe_dump_all(documents, sort_keys=False, width=100))
    return 0


def kubeconfig(
    *,
    out: File,
    kubeconfig: File = "",
    kubeconfig_context: Name = "",
    read_only: bool = False,
    namespace: Annotated[Name, Parameter(alias="-n")] = "pivot",
    duration: Duration = "30d",
    server: Annotated[str, Parameter(metavar="URL")] = "",
    shown: OutputFlags = OutputFlags(),
) -> int:
    """Write a kubeconfig with a token of pivot's own account, and none of your credentials.

    Parameters
    ----------
    out
        The file to write. Only you can read it.
    kubeconfig
        Your own kubeconfig for that cluster. Default: $KUBECONFIG, then ~/.kube/config.
    kubeconfig_context
        Your context. Default: the current one.
    read_only
        Use the account pivot-reader, which is enough for snapshots and syncs, not pivot-mover.
    namespace
        The account's namespace. Default: pivot.
    duration
        How long the token lasts. Default: 30d.
    server
        The API server's address, if the daemon reaches it at another than you do.
    """
    from pivot.cli import daemon_render, running
    from pivot.daemon.accounts import write_kubeconfig

    spec = KubeconfigSpec(
        access=Access(kubeconfig or None, kubeconfig_context or None),
        namespace=namespace,
        account="pivot-reader" if read_only else "pivot-mover",
        seconds=values.seconds("--duration", duration),
        server=server,
        out=Path(out),
    )
    return running.run_and_show(write_kubeconfig, spec, daemon_render.kubeconfig, shown, quiet=True)


def jobs(*, config: File, output: Output = "text") -> int:
    """Show each job's holder, last run and next run. Exits 1 if a job's home does not answer.

    Parameters
    ----------
    config
        The daemon's file.
    output
        The form of the result on stdout. JSON has the recent runs too.
    """
    import trio

    from pivot.cli import daemon_render
    from pivot.daemon.by_hand import list_jobs
    from pivot.daemon.config import read_config

    document = trio.run(list_jobs, read_config(Path(config)))
    daemon_render.show(document, daemon_render.jobs, output)
    return PivotError.exit_code if any(job["problem"] for job in document["jobs"]) else 0


def run(job: str, /, *, config: File, output: Output = "text", log_level: Level = "warning") -> int:
    """Run one of the daemon's jobs now, under the same Leases, and wait for it.

    Parameters
    ----------
    job
        The job's name.
    config
        The daemon's file.
    output
        The form of the result on stdout.
    log_level
        The lowest level of the JSON logs on stderr, if no daemon takes the run. Default: warning.
    """
    import trio

    from pivot.cli import daemon_render
    from pivot.daemon.by_hand import run_now
    from pivot.daemon.config import read_config
    from pivot.daemon.job_maker import suggestion
    from pivot.telemetry import logs

    known = read_config(Path(config)).jobs
    if job not in known:
        raise UsageError(f"{config} has no job {job!r}.", suggestion(job, known))
    logs.configure(log_level)
    ended = trio.run(run_now, known[job], lambda text: write([text], sys.stderr))
    daemon_render.show({"version": 1, "job": job, **ended.to_json()}, daemon_render.run, output)
    return 0 if ended.result == "succeeded" else PivotError.exit_code


COMMANDS = (daemon, config_commands, jobs, run, kubeconfig)
