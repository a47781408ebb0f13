"""The picture of both clusters in DOT, and as SVG through Graphviz."""

import shutil
import subprocess
import textwrap
from collections.abc import Iterator

from pivot.cli.render_graph import Look, caption, legend, look_of, note
from pivot.cli.text import one_line
from pivot.errors import UsageError
from pivot.objects.keys import Obj

# Beyond this a layout takes minutes, and no screen can show it.
MOST_SVG_NODES = 3000

_NOTE_WIDTH = 34
_FONT = 'fontname="Helvetica,Arial,sans-serif"'


def dot(document: Obj) -> str:
    return "\n".join(_statements(document)) + "\n"


def find_program() -> str:
    if program := shutil.which("dot"):
        return program
    raise UsageError(
        "-o svg needs Graphviz, and its `dot` is not on PATH.",
        "Install the graphviz package, or use -o dot and render that elsewhere.",
    )


def svg(document: Obj) -> bytes:
    if (count := len(document["nodes"])) > MOST_SVG_NODES:
        raise UsageError(
            f"The picture has {count:,} nodes, and an SVG may have {MOST_SVG_NODES:,}.",
            "Use --show in place of --expand to draw fewer, or use -o dot.",
        )
    try:
        done = subprocess.run(
            [find_program(), "-Tsvg"], input=dot(document).encode(), capture_output=True
        )
        failure = done.returncode and (done.stderr.decode(errors="replace")[:300] or "no message")
    except OSError as error:
        failure = error.strerror or "it cannot be run"
    if failure:
        raise UsageError(
            f"Graphviz could not draw the picture: {failure.strip()}",
            "Use -o dot, and render that elsewhere.",
        )
    return done.stdout


def _statements(document: Obj) -> Iterator[str]:
    nodes = document["nodes"]
    yield "digraph pivot {"
    yield f'  graph [rankdir=LR, nodesep=0.12, ranksep=0.3, pad=0.2, bgcolor="white", {_FONT}]'
    yield f'  node [shape=box, style="rounded,filled", fontsize=11, height=0.3, {_FONT}]'
    yield '  edge [color="#777777", arrowsize=0.6]'
    yield from _legend(document)
    for cluster in ("source", "target") if document["target"] else ("source",):
        yield f"  subgraph cluster_{cluster} {{"
        yield f"    label={_quoted(f'{cluster.capitalize()}', document[cluster])}"
        yield '    labelloc=t; labeljust=c; style=rounded; color="#bbbbbb"; fontsize=12'
        ours = [node for node in nodes if node["cluster"] == cluster]
        for node in ours:
            yield f"    n{node['id']} [{_attributes(node, nodes)}]"
        if not ours:
            yield f'    {cluster}_empty [label="nothing", shape=plaintext, style=""]'
        yield "  }"
    for node in nodes:
        if node["parent"] is not None:
            style = " [style=dashed]" if node["tie"] == "uses" else ""
            yield f"  n{node['parent']} -> n{node['id']}{style}"
    for edge in document["edges"]:
        if edge["tie"] == "copy-of":
            line = look_of(nodes[edge["from"]]).line
            # Laid out backwards, the target stands beside the roots and no line crosses a tree.
            look = f'color="{line}", penwidth=1.6, style=dotted, dir=back, minlen=2'
            yield f"  n{edge['from']} -> n{edge['to']} [{look}]"
        else:
            line = look_of(nodes[edge["to"]]).line
            yield f'  n{edge["from"]} -> n{edge["to"]} [color="{line}", style=dashed]'
    yield "}"


def _attributes(node: Obj, nodes: list[Obj]) -> str:
    kind, name = caption(node, nodes)
    folded = len(node["objects"]) > 1
    lines = [f"{kind} {name}"] if folded else [kind, name]
    if remark := note(node, nodes):
        lines += textwrap.wrap(
            f"({one_line(remark)})", _NOTE_WIDTH, break_on_hyphens=False, break_long_words=False
        )
    outline = ", penwidth=2" if folded else ""
    return f"label={_quoted(*lines)}, {_colours(look_of(node))}{outline}"


def _legend(document: Obj) -> Iterator[str]:
    looks = legend(document)
    if not looks:
        return
    cells = "".join(
        f'<td bgcolor="{look.fill}" color="{look.line}" style="rounded">{look.meaning}</td>'
        for look in looks
    )
    lines = '<td border="0">solid: owns or holds    dashed: uses    dotted: its copy</td>'
    table = '<table border="0" cellborder="1" cellspacing="8" cellpadding="5">'
    yield f"  label=<{table}<tr>{cells}{lines}</tr></table>>"
    yield "  labelloc=b; labeljust=l; fontsize=11"


def _colours(look: Look) -> str:
    return f'fillcolor="{look.fill}", color="{look.line}"'


def _quoted(*lines: str) -> str:
    """In a label, Graphviz would read a backslash as an escape and `&lt;` as an entity."""
    escaped = (
        one_line(line).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
        for line in lines
    )
    return '"' + "\\n".join(escaped) + '"'
