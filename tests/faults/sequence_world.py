"""Three clusters behind their gateways, and what each step of a sequence does to them."""

import contextlib
import secrets

import pyrage

from pivot.sandbox.api import ApiError, address
from pivot.sandbox.seeding import seed
from tests.faults.gateway import DEAD, UNAVAILABLE, Fuse, Gateway
from tests.faults.sequence_fleet import UNITS, fleet
from tests.faults.sequence_state import State, Tail
from tests.faults.sequence_steps import Command
from tests.support.commands import pivot
from tests.support.printed import printed_commands

_COMMANDS = ("sync", "failover", "release", "fence", "move", "rollback", "resolve")
_SIDE_FLAGS = ("--kubeconfig", "--to-kubeconfig")


class World(contextlib.ExitStack):
    """Whoever reads `tail` keeps `state` up to date."""

    def __init__(self, planes, folder):
        super().__init__()
        self.planes = {plane.name: plane for plane in planes}
        self.gateways = {plane.name: self.enter_context(Gateway(plane)) for plane in planes}
        self.namespace = f"fleet-{secrets.token_hex(4)}"
        self._journal = f"state-{self.namespace}"
        self.state = State(self.namespace)
        self.tail = Tail(planes, [self.namespace, self._journal])
        # The whole commands in the last command's output, as arguments.
        self.printed = []
        self.was_cut_short = False
        self._folder = folder / self.namespace
        self._births = self._edits = 0
        self._identity = pyrage.x25519.Identity.generate()
        for side, gateway in self.gateways.items():
            (self._folder / side).mkdir(parents=True)
            self.callback(gateway.switch, "up")
        (self._folder / "key.txt").write_text(f"{self._identity}\n")

    @property
    def failing(self):
        return [side for side, gateway in self.gateways.items() if gateway.state != "up"]

    def snapshots(self, side):
        return sorted((self._folder / side).rglob("*.age"))

    def run(self, step):
        """The command, its result, and whether it was killed."""
        if step.startswith("printed"):
            arguments = self.printed[int(step.split()[1])]
            command, fuse = self._understood(arguments), None
        else:
            command, fuse = Command.parse(step), self._fuse(step)
            arguments = self._arguments(command, fuse)
        for gateway in self.gateways.values():
            gateway.fuse = fuse
        result = pivot(*arguments)
        for gateway in self.gateways.values():
            gateway.settle()
        if self.failing or fuse:
            self._expire_leases()
        self.was_cut_short = bool(fuse and fuse.blown)
        killed = step.startswith("kill") and fuse.blown
        text = "\n".join(_strings(result.json)) if "json" in arguments else result.out
        found = dict.fromkeys(map(tuple, printed_commands(f"{text}\n{result.err}")))
        self.printed = [] if killed else [words for words in found if self._understood(words)]
        return command, result, killed

    def gateway(self, side, state):
        self.gateways[side].switch(state)

    def edit(self, side, name):
        self._edits += 1
        if body := self.state.fleet[side].get(tuple(name.split("/"))):
            patch = {"metadata": {"labels": {"edit": str(self._edits)}}}
            self.planes[side].api.patch(*address(body), patch)

    def delete(self, side, name):
        if name in UNITS:
            self._remove(side, self.state.objects(side, name).values())
        elif body := self.state.fleet[side].get(tuple(name.split("/"))):
            self._remove(side, [body])

    def empty(self, side):
        self._remove(side, self.state.fleet[side].values())

    def rebuild(self, side, how):
        self.empty(side)
        self._births += 1
        seed(self.planes[side], fleet(self.namespace, self._births, settled=how == "settled"))

    def forget(self, side):
        for (kind, name), body in self.state.journal[side].items():
            if kind == "ConfigMap" and name.startswith("pivot-standby-"):
                self.planes[side].api.delete(*address(body))

    def _remove(self, side, bodies):
        """Dependents first, so that the garbage collector has nothing to do in a later step."""
        api, gone = self.planes[side].api, set()

        def remove(body):
            uid = body["metadata"]["uid"]
            if uid in gone:
                return
            gone.add(uid)
            for other in self.state.fleet[side].values():
                if any(each["uid"] == uid for each in other["metadata"].get("ownerReferences", ())):
                    remove(other)
            if body["metadata"].get("finalizers"):
                api.patch(*address(body), {"metadata": {"finalizers": None}})
            try:
                api.delete(*address(body))
            except ApiError as error:
                assert error.status == 404, error

        for body in bodies:
            remove(body)

    def _fuse(self, step):
        fault, _, writes = step.split()[0].partition("@")
        if fault == "kill":
            return Fuse(int(writes), list(self.gateways.values()), DEAD)
        return Fuse(int(writes), [self.gateways[fault[-1]]], UNAVAILABLE) if writes else None

    def _arguments(self, command, fuse):
        words = [command.name, "--state-namespace", self._journal, "-o", "json", *command.words]
        if not command.flags.namespace:
            words += ["-n", self.namespace]
        if command.target:
            words += ["--to-kubeconfig", self.gateways[command.target].kubeconfig]
        if command.name == "restore":
            words += ["--store", self._folder / command.source, "-i", self._folder / "key.txt"]
        elif command.source:
            words += ["--kubeconfig", self.gateways[command.source].kubeconfig]
        if command.name == "snapshot":
            recipient = self._identity.to_public()
            return [*words, "--store", self._folder / command.source, "--recipient", recipient]
        words += ["--lease-duration", "1h", "--concurrency", 1 if fuse else 4]
        return [*words, "--retry-for", "100ms"] if self.failing or fuse else words

    def _understood(self, arguments):
        """None for a command that leaves the user something to fill in."""
        name, *words = arguments
        sides = {str(gateway.kubeconfig): side for side, gateway in self.gateways.items()}
        given = [words[words.index(flag) + 1] if flag in words else None for flag in _SIDE_FLAGS]
        command = Command(name, *map(sides.get, given), tuple(words))
        alone = (command.vouches or command.flags.remove) and given[0] is None
        return (
            command if name in _COMMANDS and command.target and (command.source or alone) else None
        )

    def _expire_leases(self):
        """Spare the next command its wait for a dead one."""
        given_up = {"spec": {"holderIdentity": ""}}
        for plane in self.planes.values():
            for lease in plane.api.list("coordination.k8s.io/v1", "Lease", self._journal):
                plane.api.patch(*address(lease), given_up)


def _strings(value):
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
    elif isinstance(value, str):
        yield value
