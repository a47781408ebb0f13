"""What `pivot demo --disaster` does: it keeps a standby, kills the source, and fails over."""

from pathlib import Path

import pyrage

from pivot.cli.demo_steps import NAMESPACE, Run, heading, run_command, say
from pivot.sandbox.plane import Plane


def survive(run: Run, source: Plane, target: Plane) -> None:
    directory = source.kubeconfig.parent
    here = ("--kubeconfig", str(source.kubeconfig))
    there = ("--to-kubeconfig", str(target.kubeconfig), "-n", NAMESPACE)
    store, key, recipient = _new_store(directory)

    run_command(run, "snapshot", *here, "-n", NAMESPACE, "--store", store, "--recipient", recipient)
    run_command(
        run,
        "drill",
        *there,
        "--store",
        store,
        "--identity",
        key,
        "--report",
        str(directory / "drill.json"),
    )
    run_command(run, "sync", *here, *there)

    heading("Killing the source's API server and etcd")
    source.kill()
    say("The source could be cut off but still running, so pivot refuses until you say it is down:")
    run_command(run, "failover", *here, *there, expected=3)
    run_command(
        run, "failover", *there, "--source-is-down", "--report", str(directory / "failover.json")
    )
    run_command(run, "release", *there, "--spares")


def _new_store(directory: Path) -> tuple[str, str, str]:
    """The store, the file of a private key, and its public key."""
    store, key, identity = (
        directory / "snapshots",
        directory / "key.txt",
        pyrage.x25519.Identity.generate(),
    )
    store.mkdir()
    key.write_text(f"{identity}\n")
    return str(store), str(key), str(identity.to_public())
