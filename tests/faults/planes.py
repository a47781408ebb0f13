"""Planes for the fault suite, which runs thousands of commands that each list every kind."""

from tests.support.planes import start_pair

LEAN_KINDS = (
    *("Cluster", "Machine", "Metal3Cluster", "Metal3Machine"),
    *("BareMetalHost", "HardwareData", "IPPool"),
)


def lean_pair():
    return start_pair(kinds=LEAN_KINDS)
