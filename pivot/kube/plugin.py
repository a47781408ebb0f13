"""Runs a kubeconfig's `exec` credential plugin."""

import base64
import math
import os
import subprocess
import time
from datetime import datetime

import orjson
import trio

from pivot.kube.credentials import Identity
from pivot.kube.errors import CredentialError
from pivot.kube.kubeconfig import Entry
from pivot.kube.redaction import printable
from pivot.kube.tls import Trust
from pivot.objects.keys import Obj

TIMEOUT = 60.0
# Long enough for a person to log in.
INTERACTIVE_TIMEOUT = 300.0
_GROUP = "client.authentication.k8s.io"
_RUN_IT = "To see why, run the plugin yourself, or run `kubectl version` with this kubeconfig."


class PluginSource:
    can_change = True

    def __init__(self, config: Entry, cluster: Entry, trust: Trust) -> None:
        command = config.text("command")
        if not command:
            raise config.wrong("has no `command`")
        self._api_version = config.text("apiVersion")
        if self._api_version not in (f"{_GROUP}/v1", f"{_GROUP}/v1beta1"):
            raise config.wrong(f"has an `apiVersion` other than {_GROUP}/v1 or v1beta1")
        mode = config.text("interactiveMode") or "IfAvailable"
        if mode not in ("Never", "IfAvailable", "Always"):
            raise config.wrong("has an `interactiveMode` other than Never, IfAvailable or Always")
        self._interactive = mode != "Never" and os.isatty(0)
        if mode == "Always" and not self._interactive:
            raise config.wrong(
                "needs a terminal, and standard input is not one",
                "Run pivot in a terminal, or use other credentials.",
            )
        spec: Obj = {"interactive": self._interactive}
        if config.flag("provideClusterInfo"):
            spec["cluster"] = _cluster_info(cluster, trust)
        request = {"apiVersion": self._api_version, "kind": "ExecCredential", "spec": spec}
        # A bare name is looked up on PATH; a path starts at the kubeconfig.
        self._command = [config.path("command") if os.sep in command else command]
        self._command += config.texts("args")
        self._environment = {each.text("name"): each.text("value") for each in config.parts("env")}
        self._environment["KUBERNETES_EXEC_INFO"] = orjson.dumps(request).decode()
        self._install_hint = printable(config.text("installHint"))

    async def fetch(self) -> Identity:
        limit = INTERACTIVE_TIMEOUT if self._interactive else TIMEOUT
        try:
            with trio.fail_after(limit):
                # Its standard error is ours, as with kubectl: login instructions appear there.
                done = await trio.run_process(
                    self._command,
                    stdin=None if self._interactive else subprocess.DEVNULL,
                    capture_stdout=True,
                    check=False,
                    env=os.environ | self._environment,
                )
        except trio.TooSlowError:
            raise self._failed(f"did not finish within {limit:g} s") from None
        except (OSError, ValueError) as error:
            raise self._failed(
                f"cannot be run: {getattr(error, 'strerror', 'its arguments are not valid')}",
                self._install_hint or "Install it, or correct `exec` in the kubeconfig.",
            ) from None
        if done.returncode:
            raise self._failed(f"failed with exit code {done.returncode}")
        try:
            return self._read(orjson.loads(done.stdout))
        except (ValueError, LookupError, TypeError, AttributeError):
            pass
        raise self._failed("did not print a valid ExecCredential")

    def _read(self, reply: Obj) -> Identity:
        if reply["apiVersion"] != self._api_version:
            raise self._failed(
                f"answered with an apiVersion other than {self._api_version}",
                "Make `apiVersion` in the kubeconfig match the plugin's.",
            )
        status = reply["status"]
        token, certificate, key = (
            (status.get(name) or "").strip()
            for name in ("token", "clientCertificateData", "clientKeyData")
        )
        if bool(certificate) != bool(key) or not (token or certificate):
            raise self._failed("gave neither a token nor a certificate with its key")
        expiry = status.get("expirationTimestamp")
        return Identity(
            f"Bearer {token}" if token else "",
            certificate.encode(),
            key.encode(),
            datetime.fromisoformat(expiry).timestamp() - time.time() if expiry else math.inf,
        )

    def _failed(self, problem: str, remedy: str = _RUN_IT) -> CredentialError:
        # Arguments and output may hold secrets, so only the program is named.
        return CredentialError(f"The credential plugin {self._command[0]!r} {problem}.", remedy)


def _cluster_info(cluster: Entry, trust: Trust) -> Obj:
    info: Obj = {key: cluster.text(key) for key in ("server", "tls-server-name", "proxy-url")}
    info["insecure-skip-tls-verify"] = not trust.verify
    info["disable-compression"] = cluster.flag("disable-compression")
    info["certificate-authority-data"] = base64.b64encode(trust.authority).decode()
    for extension in cluster.parts("extensions"):
        if extension.text("name") == f"{_GROUP}/exec":
            info["config"] = extension.fields.get("extension")
    return {key: value for key, value in info.items() if value}
