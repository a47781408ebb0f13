"""What `pivot demo --disaster` does: the whole way from a standby to the way back."""

import base64
from pathlib import Path

import pyrage

from pivot.cli.demo_steps import NAMESPACE, Run, heading, run_command, say
from pivot.sandbox.api import Object
from pivot.sandbox.plane import Plane

_PASSWORD = base64.b64encode(b"rotated-just-before-the-disaster").decode()


def survive(run: Run, source: Plane, target: Plane) -> Object:
    """Ends with the fleet back on the source. Returns the Secret as it was edited on the way."""
    directory = source.kubeconfig.parent
    a, b = (str(plane.kubeconfig) for plane in (source, target))
    on_a, on_b = (("--to-kubeconfig", each, "-n", NAMESPACE) for each in (a, b))
    there, back = ("--kubeconfig", a, *on_b), ("--kubeconfig", b, *on_a)
    store, key, recipient = _new_store(directory)
    taking = ("--kubeconfig", a, "-n", NAMESPACE, "--store", store, "--recipient", recipient)
    reading = ("--store", store, "--identity", key)
    host = source.api.list("metal3.io/v1alpha1", "BareMetalHost", NAMESPACE)[0]
    secret = ("v1", "Secret", NAMESPACE, host["spec"]["bmc"]["credentialsName"])

    def reported(name: str) -> tuple[str, str]:
        return "--report", str(directory / f"{name}.json")

    run_command(run, "snapshot", *taking)
    run_command(run, "drill", *on_b, *reading, *reported("drill"))
    run_command(run, "sync", *there)
    run_command(run, "ready", *on_b, "--store", store)

    heading(f"Rotating the password in the Secret {secret[3]}, which the standby does not get")
    edited = source.api.patch(*secret, {"data": {"password": _PASSWORD}})
    heading("Killing the source's API server and etcd")
    source.kill()
    say("The source could be cut off but still running, so pivot refuses until you say it is down:")
    run_command(run, "failover", *there, expected=3)
    run_command(run, "failover", *on_b, "--source-is-down", *reported("failover"))
    run_command(run, "release", *on_b, "--spares")

    heading("Starting the old source again")
    source.restart_apiserver()
    run_command(run, "fence", *there, "--no-detach-hosts")
    say("", "It has the only copy of the new password, so pivot refuses to overwrite it:")
    run_command(run, "sync", *back, expected=3)
    run_command(run, "diff", *back)
    run_command(run, "resolve", *back, "--keep", "old-source")
    run_command(run, "sync", *back)
    run_command(run, "failover", *back, "--no-detach-hosts", *reported("failback"))

    run_command(run, "snapshot", *taking)
    heading(f"Deleting the Secret {secret[3]} by mistake")
    source.api.patch(*secret, {"metadata": {"finalizers": None}})
    source.api.delete(*secret)
    run_command(run, "restore", "--in-place", *on_a, *reading)
    run_command(run, "history", "--kubeconfig", a, "--to-kubeconfig", b)
    say("", "The Secret must now hold the password that was set just before the disaster.")
    return edited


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
