"""The pair of planes that tests share.

To pay for start-up once over many runs:

    python -m tests.support.planes start DIR
    PIVOT_TEST_PLANES=DIR pytest ...
    python -m tests.support.planes stop DIR
"""

import contextlib
import os
import sys
from pathlib import Path
from typing import NamedTuple

from pivot.errors import PivotError
from pivot.sandbox import crds
from pivot.sandbox.plane import Plane, attach, start_planes, stop

SHARED_CRDS = Path(__file__).resolve().parents[3] / "shared" / "crds"
# Every command lists every kind, and no test has any of these.
_UNUSED_GROUPS = ("autoscaling/v1", "autoscaling/v2", "batch/v1", "resource.k8s.io/v1")
# They keep the whole history. Tests get their 429s from a proxy, so no time goes on queueing.
TEST_FLAGS = ("--etcd-compaction-interval=0", "--enable-priority-and-fairness=false")


class Pair(NamedTuple):
    source: Plane
    target: Plane


def has_real_schemas():
    return SHARED_CRDS.is_dir() and os.environ.get("PIVOT_TEST_SCHEMAS") != "own"


def schemas(sets=crds.DEFAULT_SETS):
    """The providers' real CRDs where they are present, unless PIVOT_TEST_SCHEMAS=own."""
    if has_real_schemas():
        return crds.real(SHARED_CRDS / name for name in sets)
    return crds.own(sets)


def start_pair(sets=crds.DEFAULT_SETS, *, flags=(), directory=None, kinds=None):
    """A private pair: `with start_pair() as (source, target)`. `kinds` narrows its CRDs."""
    unused = ",".join(f"{group}=false" for group in _UNUSED_GROUPS)
    flags = [f"--runtime-config={unused}", *flags]
    return start_planes(
        Pair._fields,
        shared_etcd=True,
        crds=[crd for crd in schemas(sets) if not kinds or crd["spec"]["names"]["kind"] in kinds],
        apiserver_flags=[*TEST_FLAGS, *flags],
        directory=directory,
    )


@contextlib.contextmanager
def session_pair(sets=crds.DEFAULT_SETS):
    if directory := os.environ.get("PIVOT_TEST_PLANES"):
        yield Pair(*attach(Path(directory)))
    else:
        with start_pair(sets) as planes:
            yield Pair(*planes)


def main(arguments):
    match arguments:
        case ["start", directory]:
            with start_pair(directory=Path(directory)) as planes:
                print(f"export PIVOT_TEST_PLANES={planes.detach()}")
        case ["stop", directory]:
            stop(Path(directory))
        case _:
            sys.exit("usage: python -m tests.support.planes start|stop DIR")


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except PivotError as error:
        sys.exit(str(error))
