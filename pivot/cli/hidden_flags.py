"""Commands share groups of flags. Help and completion leave out those that one has no use for.

They still parse: `rollback` takes any move's flags, and a command that refuses one can say why.
"""

from typing import Any

from cyclopts import App, ArgumentCollection, Parameter

_NOT_FOR_A_STANDBY = ("--translate", "--pause-timeout")
_COPYING = ("--patch", "--skip-unready")
_THIRD_CLUSTER = ("--tinkerbell-kubeconfig", "--tinkerbell-kubeconfig-context")

HIDDEN = {
    "plan": ("--no-rollback", "--pause-timeout", "--lease-duration"),
    "status": _THIRD_CLUSTER,
    "rollback": (
        *_COPYING,
        *_THIRD_CLUSTER,
        *("--wait", "--wait-healthy", "--wave-size", "--pause-timeout"),
        *("--detach-hosts", "--no-detach-hosts", "--no-stage", "--no-rollback"),
    ),
    "sync": _NOT_FOR_A_STANDBY,
    "failover": ("--translate", "--wave-size"),
    "release": (*_NOT_FOR_A_STANDBY, *_COPYING),
    "fence": ("--translate", *_COPYING),
    "restore": _NOT_FOR_A_STANDBY,
    "drill": (*_NOT_FOR_A_STANDBY, "--kubeconfig", "--kubeconfig-context"),
}


class HidingApp(App):
    """cyclopts gives each command the class of the app that it is added to."""

    def assemble_argument_collection(self, **options: Any) -> ArgumentCollection:
        arguments = super().assemble_argument_collection(**options)
        for argument in arguments:
            if argument.name in HIDDEN.get(self.name[0], ()):
                argument.parameter = Parameter.combine(argument.parameter, Parameter(show=False))
        return arguments
