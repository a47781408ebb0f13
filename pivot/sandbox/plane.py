"""Control planes on loopback: etcd, kube-apiserver and the garbage collector."""

import base64
import contextlib
import re
import secrets
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import orjson
import yaml

from pivot.errors import PivotError, UsageError
from pivot.sandbox import binaries, certificates, commands, processes
from pivot.sandbox.api import Api, ApiError, Object, address, wait_for
from pivot.sandbox.definitions import definition, establish

_MANIFEST = "pivot-sandbox.json"
_CANARY = ("sandbox.pivot.internal/v1", "Canary")


class Plane:
    """One cluster. Its state is all on disk, so any process may attach and restart its parts."""

    def __init__(self, directory: Path, description: Object) -> None:
        self.directory = directory
        self.name: str = description["name"]
        self.url: str = description["url"]
        self.etcd_url: str = description["etcd_url"]
        self.etcd_folder: Path = directory / description["processes"]["etcd"]
        self._folder: Path = directory / self.name
        self.kubeconfig = directory / f"{self.name}.kubeconfig"
        self.ca_cert = self._folder / "ca.crt"
        self.client_cert = self._folder / "admin.crt"
        self.client_key = self._folder / "admin.key"
        self.server_cert = self._folder / "server.crt"
        self.server_key = self._folder / "server.key"
        self.api = Api(self.url, self.ca_cert, self.client_cert, self.client_key)
        self._processes: dict[str, str] = description["processes"]
        self._commands: dict[str, list[str]] = description["commands"]
        self._shares_etcd: bool = description["shares_etcd"]

    @property
    def pids(self) -> dict[str, int]:
        """The live ones among "etcd", "apiserver" and "collector"."""
        found = {
            role: processes.running(self.directory, name) for role, name in self._processes.items()
        }
        return {role: pid for role, pid in found.items() if pid}

    def restart_apiserver(self) -> None:
        """Kill the API server and bring it back at the same address. Also undoes `kill`."""
        self._kill("collector", "apiserver")
        if "etcd" not in self.pids:
            self._spawn("etcd")
        self._spawn("apiserver")
        self._wait(self._is_ready, "to be ready", "etcd", "apiserver")
        self.restart_garbage_collector()

    def kill(self) -> None:
        """End this cluster at once. An etcd that other planes share keeps running."""
        self._kill("collector", "apiserver", *(() if self._shares_etcd else ("etcd",)))

    def install(self, definitions: Sequence[Object]) -> None:
        """Add CRDs, and return once they are served and their objects are collected."""
        establish(self.api, definitions)
        self.restart_garbage_collector()

    def restart_garbage_collector(self) -> None:
        """A running collector looks for new kinds only every 30 s; a new one sees them all.

        It starts work only when it has listed every kind, so one collected canary proves it.
        Does nothing on a plane that was started without a collector.
        """
        if "collector" not in self._commands:
            return
        self._kill("collector")
        name = secrets.token_hex(6)
        owner = self.api.create(_canary(f"{name}-owner"))
        reference = {key: owner[key] for key in ("apiVersion", "kind")} | {
            key: owner["metadata"][key] for key in ("name", "uid")
        }
        dependent = self.api.create(_canary(name, reference))
        self.api.delete(*address(owner))
        self._spawn("collector")
        self._wait(lambda: not self.api.find(*address(dependent)), "to collect", "collector")

    def kubeconfig_for(
        self, *, token: str | None = None, server: str | None = None, namespace: str | None = None
    ) -> Path:
        """A new kubeconfig: with a token for the admin's certificate, or by way of a proxy."""
        path = self._folder / f"{secrets.token_hex(6)}.kubeconfig"
        self._write_kubeconfig(path, token, server, namespace)
        return path

    def service_account_token(self, namespace: str, name: str, seconds: int = 3600) -> str:
        """A token for a ServiceAccount, which is created (with no rights) if it is missing."""
        self.api.ensure_namespace(namespace)
        metadata = {"namespace": namespace, "name": name}
        account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}
        self.api.ensure(account)
        path = self.api.path(*address(account)) + "/token"
        answer = self.api.request("POST", path, {"spec": {"expirationSeconds": seconds}})
        return str(answer["status"]["token"])

    def _start(self, definitions: Sequence[Object]) -> None:
        self._write_kubeconfig(self.kubeconfig, None, None, None)
        self._wait(self._is_ready, "to be ready", "etcd", "apiserver")
        canary = [definition(*_CANARY, status=False)] if "collector" in self._commands else []
        self.install([*canary, *definitions])

    def _write_kubeconfig(
        self, path: Path, token: str | None, server: str | None, namespace: str | None
    ) -> None:
        def inline(file: Path) -> str:
            return base64.b64encode(file.read_bytes()).decode()

        cluster = {"server": server or self.url, "certificate-authority-data": inline(self.ca_cert)}
        admin = {
            "client-certificate-data": inline(self.client_cert),
            "client-key-data": inline(self.client_key),
        }
        context = {"cluster": self.name, "user": self.name}
        if namespace:
            context["namespace"] = namespace
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": self.name,
            "clusters": [{"name": self.name, "cluster": cluster}],
            "users": [{"name": self.name, "user": admin if token is None else {"token": token}}],
            "contexts": [{"name": self.name, "context": context}],
        }
        path.touch(mode=0o600)
        path.write_text(yaml.safe_dump(config))

    def _is_ready(self) -> bool:
        try:
            self.api.request("GET", "/readyz")
            self.api.get("v1", "Namespace", "", "kube-system")
            self.api.get("v1", "Namespace", "", "default")
        except (ConnectionError, ApiError):
            return False
        return True

    def _wait(self, condition: Callable[[], bool], what: str, *roles: str) -> None:
        def check() -> bool:
            for role in roles:
                if role not in self.pids:
                    raise PivotError(
                        f"The {role} of plane {self.name} exited:\n"
                        f"{processes.last_words(self.directory, self._processes[role])}\n",
                        f"Check that {self._commands[role][0]} runs on this machine.",
                    )
            return condition()

        wait_for(check, f"the {roles[-1]} of plane {self.name} {what}")

    def _spawn(self, role: str) -> None:
        processes.spawn(self.directory, self._processes[role], self._commands[role])

    def _kill(self, *roles: str) -> None:
        processes.kill(self.directory, *(self._processes[role] for role in roles))
        self.api.close()


class Planes(list[Plane]):
    """The planes of one sandbox, in the order of their names."""

    def __init__(self, directory: Path, keeper: processes.Keeper) -> None:
        super().__init__()
        self.directory = directory
        self.detached = False
        self._keeper = keeper

    def detach(self) -> Path:
        """Let the planes outlive the `with` block and this process. `stop` takes the result."""
        self.detached = True
        self._keeper.dismiss()
        return self.directory


@contextlib.contextmanager
def start_planes(
    names: Sequence[str],
    *,
    garbage_collector: bool = True,
    shared_etcd: bool = False,
    crds: Sequence[Object] = (),
    apiserver_flags: Sequence[str] = (),
    directory: Path | None = None,
) -> Iterator[Planes]:
    """Start one plane for each name, in parallel, each serving `crds`.

    With `shared_etcd`, resourceVersions give one order across the planes. `directory` must not
    exist yet; the default is a temporary one.
    """
    valid = all(re.fullmatch(r"[a-z0-9][a-z0-9-]{0,62}", name) for name in names)
    if isinstance(names, str) or not names or not valid or len(set(names)) < len(names):
        raise UsageError(
            f"Cannot name planes {names!r}.",
            "Give a list of distinct names made of lower-case letters, digits and dashes.",
        )
    collector = ["kube-controller-manager"] if garbage_collector else []
    programs = binaries.find(["etcd", "kube-apiserver", *collector])
    directory = _new_directory(directory)
    keeper = processes.Keeper(directory)
    planes = Planes(directory, keeper)
    pool = ThreadPoolExecutor(len(names))
    try:
        descriptions = _lay_out(directory, names, programs, shared_etcd, apiserver_flags)
        (directory / _MANIFEST).write_bytes(orjson.dumps(descriptions))
        planes.extend(Plane(directory, description) for description in descriptions)
        for plane in planes:
            if "etcd" not in plane.pids:
                plane._spawn("etcd")
            plane._spawn("apiserver")
        list(pool.map(lambda plane: plane._start(crds), planes))
        yield planes
    finally:
        if not planes.detached:
            # Killing the servers ends any start still under way; it may have spawned one more.
            for plane in planes:
                plane._kill("collector", "apiserver", "etcd")
            pool.shutdown()
            processes.clear(directory)
        pool.shutdown()
        keeper.dismiss()
        for plane in planes:
            plane.api.close()


def attach(directory: Path) -> list[Plane]:
    """The planes of a sandbox that another process started."""
    directory = directory.resolve()
    try:
        descriptions = orjson.loads((directory / _MANIFEST).read_bytes())
    except (OSError, orjson.JSONDecodeError):
        raise UsageError(
            f"{directory} is not a sandbox.", "Name the directory that was printed when it started."
        ) from None
    return [Plane(directory, description) for description in descriptions]


def stop(directory: Path) -> None:
    """End the processes of a detached sandbox, and no others, and remove its directory."""
    attach(directory)  # refuses any other directory
    processes.clear(directory.resolve())


def _new_directory(directory: Path | None) -> Path:
    if directory is None:
        return Path(tempfile.mkdtemp(prefix="pivot-sandbox-")).resolve()
    try:
        directory.mkdir(mode=0o700)
    except OSError as error:
        raise UsageError(
            f"Cannot create {directory}: {error.strerror}.",
            "Name a new directory inside one that exists.",
        ) from None
    return directory.resolve()


def _lay_out(
    directory: Path,
    names: Sequence[str],
    programs: Mapping[str, Path],
    shared_etcd: bool,
    flags: Sequence[str],
) -> list[Object]:
    if shared_etcd:  # so that the common history can be read straight from etcd
        flags = ["--storage-media-type=application/json", *flags]
    stores: dict[str, tuple[str, list[str]]] = {}
    descriptions = []
    for name in names:
        store = "shared.etcd" if shared_etcd else f"{name}.etcd"
        if store not in stores:
            certificates.write(directory / store)
            url = commands.free_url()
            stores[store] = url, commands.etcd(programs["etcd"], directory / store, url)
        etcd_url, etcd = stores[store]
        certificates.write(directory / name)
        url = commands.free_url()
        apiserver = commands.apiserver(
            programs["kube-apiserver"], directory / name, url, directory / store, etcd_url
        )
        lines = {"etcd": etcd, "apiserver": [*apiserver, *flags]}
        if manager := programs.get("kube-controller-manager"):
            lines["collector"] = commands.collector(
                manager, directory / name, directory / f"{name}.kubeconfig"
            )
        own = {role: f"{name}.{role}" for role in ("apiserver", "collector")}
        descriptions.append(
            {
                "name": name,
                "url": url,
                "etcd_url": etcd_url,
                "shares_etcd": shared_etcd and len(names) > 1,
                "processes": {"etcd": store, **own},
                "commands": lines,
            }
        )
    return descriptions


def _canary(name: str, *owners: Object) -> Object:
    metadata = {"namespace": "kube-system", "name": name, "ownerReferences": list(owners)}
    return {"apiVersion": _CANARY[0], "kind": _CANARY[1], "metadata": metadata}
