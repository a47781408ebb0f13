from tests.support.commands import between, pivot
from tests.support.proxy import FaultProxy

HOST = ("metal3.io/v1alpha1", "BareMetalHost")


def refused(planes, namespace, *flags):
    """A move that exits 3, and that neither proxy saw write."""
    with FaultProxy(planes.source) as source, FaultProxy(planes.target) as target:
        result = pivot("move", *between(source, target, namespace), *flags, "-o", "json").expect(3)
    assert source.log
    assert source.writes == target.writes == []
    return result


def planned(planes, namespace, *flags):
    result = pivot("plan", *between(*planes, namespace), *flags, "-o", "json")
    return result.expect(3 if result.findings() else 0)


def only(result, check):
    (finding,) = (each for each in result.json["findings"] if each["id"] == check)
    return finding


def ids(result, severity="warning"):
    return {check for check, _ in result.findings(severity)}
