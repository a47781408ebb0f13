"""Times a small move before and after both clusters fill up with things that are no part of it."""

import argparse
import base64
import secrets
import statistics
from concurrent.futures import ThreadPoolExecutor

from pivot.sandbox.definitions import definition
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.plane import start_planes
from pivot.sandbox.seeding import seed, seed_providers
from tests.benchmarks.meters import measure, rest
from tests.support.commands import PIVOT, between
from tests.support.dumps import assert_arrived, dump
from tests.support.planes import Pair, schemas
from tests.support.proxy import FaultProxy

_MARK = b"unrelated-content"


def timed(planes, machines):
    namespace = f"fleet-{secrets.token_hex(3)}"
    seed(planes.source, metal3_fleet(namespace, 1, machines, 0))
    before = dump(planes.source, namespace)
    result = measure(planes, [*PIVOT, "move", "--no-detach-hosts", *between(*planes, namespace)])
    assert_arrived(before, dump(planes.target, namespace))
    return result


def add_secrets(plane, namespace, count, kilobytes):
    content = base64.b64encode(_MARK * (kilobytes * 1000 // len(_MARK))).decode()
    plane.api.ensure_namespace(namespace)

    def create(number):
        metadata = {"namespace": namespace, "name": f"unrelated-{number}"}
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata}
        plane.api.create(secret | {"data": {"content": content}})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(create, range(count)))


def downloaded(planes, namespace):
    """Megabytes that a plan takes from the source, which must hold no unrelated content."""
    leaks, needle = [], base64.b64encode(_MARK * 3)

    def inspect(request):
        if needle in request.response:
            leaks.append(request.path)

    with FaultProxy(planes.source, inspect) as proxy:
        measure(
            planes, [*PIVOT, "plan", "--no-detach-hosts", *between(proxy, planes.target, namespace)]
        )
    assert not leaks, leaks
    return sum(request.size for request in proxy.log) / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--machines", type=int, default=3)
    parser.add_argument("--crds", type=int, default=500, help="on each side")
    parser.add_argument("--secrets", type=int, default=10_000, help="on the source")
    parser.add_argument("--kilobytes", type=int, default=20, help="in each Secret")
    parser.add_argument("--runs", type=int, default=3)
    given = parser.parse_args()

    def report(title, results):
        total, requests = (statistics.median(r[n] for r in results) for n in ("total", "requests"))
        print(f"{title}: {total:.1f} s, {requests:.0f} requests", flush=True)

    with start_planes(Pair._fields, crds=schemas()) as started:
        planes = Pair(*started)
        for plane in planes:
            seed_providers(plane)
        report("Alone", [timed(planes, given.machines) for _ in range(given.runs)])

        kinds = [(f"group{n % 50}.example.com/v1", f"Thing{n}") for n in range(given.crds)]
        for plane in planes:
            plane.install([definition(*kind) for kind in kinds])
        add_secrets(planes.source, "crowded", given.secrets, given.kilobytes)
        rest(planes, patience=120)
        report(
            "With the CRDs, and the Secrets elsewhere",
            [timed(planes, given.machines) for _ in range(given.runs)],
        )

        fleet = seed(planes.source, metal3_fleet("crowded", 1, given.machines, 0))
        megabytes = downloaded(planes, "crowded")
        command = [*PIVOT, "move", "--no-detach-hosts", *between(*planes, "crowded")]
        report("With the Secrets in the fleet's namespace", [measure(planes, command)])
        assert len(dump(planes.target, "crowded")) == len(fleet)
        print(f"Its plan downloads {megabytes:.1f} MB, and no unrelated Secret's content.")


if __name__ == "__main__":
    main()
