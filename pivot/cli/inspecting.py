"""The commands graph and explain."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from pivot.api.options import FleetOptions
from pivot.api.specs import ExplainSpec, GraphSpec
from pivot.cli.flags import (
    ClusterFlags,
    LimitFlags,
    OutputFlags,
    SelectionFlags,
    fleet_options,
)
from pivot.cli.styled import Line, Verbatim
from pivot.objects.keys import Obj

if TYPE_CHECKING:
    from pivot.cli.running import AsText


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ViewFlags:
    clusters: ClusterFlags = field(default_factory=ClusterFlags)
    selection: SelectionFlags = field(default_factory=SelectionFlags)
    limits: Annotated[LimitFlags, Parameter(show=False)] = field(default_factory=LimitFlags)

    def fleet(self) -> FleetOptions:
        return fleet_options(self.clusters, self.selection, self.limits)


def graph(
    *,
    flags: ViewFlags = ViewFlags(),
    output: Annotated[Literal["text", "dot", "svg", "json"], Parameter(alias="-o")] = "text",
    expand: bool = False,
    show: list[str] | None = None,
    verbosity: Annotated[int, Parameter(name=("--v", "-v"))] = 0,
) -> int:
    """Draw both clusters, coloured by what a move would do to each object.

    Parameters
    ----------
    output
        A tree for the terminal, DOT, SVG (needs Graphviz) or JSON.
    expand
        Give every object a node of its own. By default, siblings of one kind share one.
    show
        Give KIND or KIND/NAME a node of its own. Repeatable; globs work.
    verbosity
        5 shows retries, and 6 every request.
    """
    from pivot.cli import graphviz, render_graph, running
    from pivot.move import inspecting

    spec = GraphSpec(fleet=flags.fleet(), expand=expand, show=tuple(show or ()))
    if output == "svg":
        graphviz.find_program()
    shown = OutputFlags(output="json" if output == "json" else "text", verbosity=verbosity)
    result = running.run(inspecting.graph, spec, shown, quiet=True)
    if output in ("text", "json"):
        return running.show(result, _keeping_trees(render_graph.tree), shown)
    picture = result.to_json()
    sys.stdout.buffer.write(
        graphviz.svg(picture) if output == "svg" else graphviz.dot(picture).encode()
    )
    sys.stdout.flush()
    return 0


def explain(
    name: str, /, *, flags: ViewFlags = ViewFlags(), shown: OutputFlags = OutputFlags()
) -> int:
    """Show the chain by which an object would go, why it would stay, or what a check means.

    Parameters
    ----------
    name
        KIND/NAME, or KIND.GROUP/NAMESPACE/NAME where that is not enough. Or a check's id.
    """
    from pivot.cli import checks

    # No kind has a hyphen in its name.
    if name in checks.every_check() or re.fullmatch(r"[^/.]*-[^/.]*", name):
        return checks.explain_check(name, shown.output)
    from pivot.cli import render_graph, running
    from pivot.move import inspecting

    spec = ExplainSpec(fleet=flags.fleet(), name=name)
    return running.run_and_show(
        inspecting.explain, spec, _keeping_trees(render_graph.explanation), shown, quiet=True
    )


def _keeping_trees(as_text: "AsText") -> "AsText":
    """In these views the lines of several parts are branches, which wrapping would tear apart."""

    def lines(document: Obj, verbosity: int) -> Iterator[Line]:
        for line in as_text(document, verbosity):
            yield Verbatim(line) if isinstance(line, list) else line

    return lines
