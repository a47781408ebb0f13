"""The command copy-hardware."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Annotated

from cyclopts import Parameter

from pivot.api.options import FleetOptions, Kubeconfigs, SelectionOptions
from pivot.api.specs import CopyHardwareSpec
from pivot.cli.flags import LimitFlags, OutputFlags
from pivot.cli.styled import Line, Styled
from pivot.errors import UsageError
from pivot.kube.access import Access
from pivot.objects.keys import Obj

_ACTIONS = {
    "create": ("to create", "created"),
    "update": ("to update", "updated"),
    "unchanged": ("up to date", "up to date"),
    "foreign": ("not pivot's", "not pivot's"),
}


def copy_hardware(
    *,
    kubeconfig: str = "",
    kubeconfig_context: str = "",
    tinkerbell_kubeconfig: str = "",
    tinkerbell_kubeconfig_context: str = "",
    namespace: Annotated[list[str] | None, Parameter(alias="-n")] = None,
    deployment: list[str] | None = None,
    selector: Annotated[str, Parameter(alias="-l")] = "",
    allow: list[str] | None = None,
    dry_run: bool = False,
    limits: Annotated[LimitFlags, Parameter(show=False)] = LimitFlags(),
    shown: OutputFlags = OutputFlags(),
) -> int:
    """Copy the Hardware that Kubermatic MachineDeployments name into the Tinkerbell cluster.

    Parameters
    ----------
    kubeconfig
        The user cluster, which is only read. Default: $KUBECONFIG, then ~/.kube/config.
    kubeconfig_context
        Its context. Default: the current one.
    tinkerbell_kubeconfig
        The Tinkerbell cluster.
    tinkerbell_kubeconfig_context
        Its context. Default: the current one.
    namespace
        A namespace of MachineDeployments. Repeatable. Default: the context's.
    deployment
        Only this MachineDeployment. Repeatable; globs work.
    selector
        Only the MachineDeployments with these labels.
    allow
        Override a check: ID, or ID=KIND/NAME for one object. Repeatable.
    dry_run
        Show what would be copied, and write nothing.
    """
    from pivot.cli import running
    from pivot.move import supplying
    from pivot.providers.kubermatic import HARDWARE_SUPPLY

    if not tinkerbell_kubeconfig:
        raise UsageError(
            "No Tinkerbell cluster is given.",
            "Give --tinkerbell-kubeconfig. pivot never connects with a kubeconfig from an object.",
        )
    fleet = FleetOptions(
        kubeconfigs=Kubeconfigs(
            source=Access(kubeconfig or None, kubeconfig_context or None),
            target=Access(tinkerbell_kubeconfig, tinkerbell_kubeconfig_context or None),
        ),
        selection=SelectionOptions(namespaces=tuple(namespace or ())),
        limits=limits.options(),
        allow=tuple(allow or ()),
    )
    spec = CopyHardwareSpec(
        fleet=fleet, names=tuple(deployment or ()), selector=selector, dry_run=dry_run
    )
    operation = partial(supplying.copy_supply, supply=HARDWARE_SUPPLY)
    return running.run_and_show(operation, spec, _as_text, shown, quiet=True)


def _as_text(report: Obj, verbosity: int) -> Iterator[Line]:
    from pivot.cli import render

    words = {action: forms[not report["dryRun"]] for action, forms in _ACTIONS.items()}
    yield Styled(f"Copy Hardware from {report['source']} to {report['target']}", "bold")
    for each in report["objects"]:
        yield f"  {words[each['action']]:12}{render.name(each['object'])}"
        for title, field in (("changed", "changed"), ("left as it is there", "kept")):
            if each[field]:
                yield Styled(f"{'':16}{title}: {', '.join(each[field])}", "dim")
    yield from render.findings(report["findings"], verbosity)
    counts = Counter(each["action"] for each in report["objects"])
    summary = ", ".join(f"{counts[a]:,} {word}" for a, word in words.items() if counts[a])
    yield Styled(f"{summary}.{' Nothing was written.' * report['dryRun']}", "green")
