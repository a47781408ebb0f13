"""The commands graph and explain."""

import sys
from dataclasses import dataclass, field
from typing import Annotated, Literal

from cyclopts import Parameter

from pivot.api.specs import MoveOptions
from pivot.cli.flags import ClusterFlags, LimitFlags, MoveFlags, OutputFlags, SelectionFlags


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ViewFlags:
    clusters: ClusterFlags = field(default_factory=ClusterFlags)
    selection: SelectionFlags = field(default_factory=SelectionFlags)
    limits: Annotated[LimitFlags, Parameter(show=False)] = field(default_factory=LimitFlags)

    def options(self) -> MoveOptions:
        return MoveFlags(
            clusters=self.clusters, selection=self.selection, limits=self.limits
        ).options()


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

    options = flags.options()
    if output == "svg":
        graphviz.find_program()
    shown = OutputFlags(output="json" if output == "json" else "text", verbosity=verbosity)
    picture = running.run(
        lambda controls: inspecting.graph(options, controls, expand=expand, show=show or ()),
        shown,
        quiet=True,
    )
    if output in ("dot", "svg"):
        data = graphviz.svg(picture) if output == "svg" else graphviz.dot(picture).encode()
        sys.stdout.buffer.write(data)
        sys.stdout.flush()
    else:
        running.show(picture, render_graph.tree, shown)
    return 0


def explain(
    name: str, /, *, flags: ViewFlags = ViewFlags(), shown: OutputFlags = OutputFlags()
) -> int:
    """Show the chain by which an object would go, or why it would stay.

    Parameters
    ----------
    name
        KIND/NAME, or KIND.GROUP/NAMESPACE/NAME where that is not enough.
    """
    from pivot.cli import render_graph, running
    from pivot.move import inspecting

    options = flags.options()
    found = running.run(
        lambda controls: inspecting.explain(options, controls, name), shown, quiet=True
    )
    running.show(found, render_graph.explanation, shown)
    return 0
