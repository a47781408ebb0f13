"""Finds etcd and the Kubernetes servers, and installs them if this machine has none."""

import asyncio
import fcntl
import os
import shutil
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from pivot.errors import PivotError, UsageError

KUBERNETES_VERSION = "1.34"
_PACKAGES = (f"kubernetes-server {KUBERNETES_VERSION}.*", "etcd")
EXTRA_REMEDY = "Install it with: pip install 'pivot-fleet-mover[sandbox]'"


def find(names: Iterable[str]) -> dict[str, Path]:
    """Resolve each program on its own, since envtest's assets have no controller manager."""
    return {name: find_in(name, _PACKAGES, cache_directory()) for name in names}


def find_in(name: str, packages: Sequence[str], prefix: Path) -> Path:
    """This machine's program, or else the one from conda-forge's packages, put in `prefix`."""
    return _on_machine(name) or _installed(name, packages, prefix)


def cache_directory() -> Path:
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return root.absolute() / "pivot" / f"kubernetes-{KUBERNETES_VERSION}"


def _on_machine(name: str) -> Path | None:
    assets = os.environ.get("KUBEBUILDER_ASSETS")
    found = (assets and shutil.which(name, path=assets)) or shutil.which(name)
    return Path(found).absolute() if found else None


def _installed(name: str, packages: Sequence[str], prefix: Path) -> Path:
    program, complete = prefix / "bin" / name, prefix / ".complete"
    if complete.exists() and program.exists():
        return program
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with (prefix.parent / "install.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (complete.exists() and program.exists()):
                shutil.rmtree(prefix, ignore_errors=True)  # what an interrupted install left
                _install(prefix, packages)
                complete.touch()
    except OSError as error:
        raise PivotError(
            f"Cannot write to {prefix.parent}: {error.strerror}.",
            "Set XDG_CACHE_HOME to a writable folder.",
        ) from error
    if not program.exists():
        raise PivotError(f"conda-forge's packages have no {name}.", "Put it on PATH.")
    return program


def _install(prefix: Path, packages: Sequence[str]) -> None:
    what = " and ".join(packages)
    try:
        import rattler
    except ImportError:
        raise UsageError(
            f"A program from {what} is in neither KUBEBUILDER_ASSETS nor PATH, "
            "and installing it needs the sandbox extra.",
            EXTRA_REMEDY,
        ) from None

    async def solve_and_install() -> None:
        records = await rattler.solve(
            ["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect()
        )
        megabytes = sum(record.size or 0 for record in records) / 1e6
        print(f"Fetching {len(records)} packages ({megabytes:.0f} MB)", file=sys.stderr)
        await rattler.install(records, target_prefix=prefix, show_progress=sys.stderr.isatty())

    print(f"Installing {what} into {prefix}", file=sys.stderr)
    try:
        asyncio.run(solve_and_install())
    except Exception as error:  # rattler's errors share no base class
        raise PivotError(
            f"Could not install {what} from conda-forge: {error}",
            "Check the network and try again, or set KUBEBUILDER_ASSETS to a folder that has "
            "their programs.",
        ) from error
