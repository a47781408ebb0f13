"""The language of a sequence. A step is one line, and a, b and c are the clusters.

sync a b --cluster cluster-0    a command, its source, its target and more flags
failover - b --source-is-down   with no source
restore a b                     from the snapshots that were taken of a
restore a b --in-place          the same, into a live cluster
kill@7 move a b                 stopped once its seventh write has landed
cut-b@7 move a b                from that write to the command's end, b answers 503
printed 0                       the first whole command that the last one printed
gateway a down                  or up, 503, 404, 404-baremetalhosts
edit a Machine/cluster-0-machine-0
delete a Secret/cluster-0-ca    with its dependents; or a whole unit, such as cluster-0
empty a                         the fleet's namespace
rebuild a settled               empty it and create it again; or bare, as Git holds it
forget b                        delete the standby's ConfigMap
"""

import argparse
from dataclasses import dataclass

from tests.faults.sequence_fleet import CLUSTERS, SPARE, UNITS

USER_STEPS = ("gateway", "edit", "delete", "empty", "rebuild", "forget")
WRONG_NAMESPACE, WRONG_CLUSTER = "no-such-fleet", "no-such-cluster"

_FLAGS = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
_FLAGS.add_argument("-n", "--namespace")
for _name in ("--cluster", "--allow", "--only"):
    _FLAGS.add_argument(_name, action="append", default=[])
for _name in ("--spares", "--source-is-down", "--remove", "--in-place"):
    _FLAGS.add_argument(_name, action="store_true")


@dataclass(frozen=True)
class Command:
    name: str
    source: str | None
    target: str | None
    words: tuple

    @classmethod
    def parse(cls, step):
        name, *rest = step.split()[1:] if "@" in step else step.split()
        source, target = (None if side == "-" else side for side in rest[:2])
        return cls(name, source, target, tuple(rest[2:]))

    @property
    def flags(self):
        return _FLAGS.parse_known_args(self.words)[0]

    @property
    def is_mistyped(self):
        return WRONG_NAMESPACE in self.words or WRONG_CLUSTER in self.words

    @property
    def units(self):
        flags = self.flags
        if flags.only:
            return [unit for unit in UNITS if any(each.endswith(unit) for each in flags.only)]
        if not flags.cluster:
            return list(UNITS)
        return [unit for unit in CLUSTERS if unit in flags.cluster] + [SPARE] * flags.spares

    @property
    def vouches(self):
        """`release` acts on the word that an earlier failover has recorded."""
        return self.flags.source_is_down or self.name == "release"

    def allows(self, *checks):
        return any(each.partition("=")[0] in checks for each in self.flags.allow)
