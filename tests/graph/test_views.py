"""The picture, its renderings, and explanations."""

import shutil
from xml.etree import ElementTree

import pytest

from pivot.cli import graphviz, render_graph
from pivot.cli.styled import formatted
from pivot.errors import UsageError
from pivot.graph.selection import Selection
from pivot.objects.patterns import Pattern
from pivot.plan import explanation, picture
from pivot.sandbox.fleet import metal3_fleet
from tests.graph.memory import MOVE, find, plan_of, thing
from tests.graph.replay import converged
from tests.support.commands import pivot


def drawn(plan, apart=lambda key: False):
    document = picture.draw(
        plan, plan.fleet_graph(plan.graph_of_target()), Selection(("fleet",)), apart
    )
    return {"source": "https://a", "target": "https://b", **document}


def text(lines):
    return "\n".join(formatted(line, colour=False) for line in lines)


@pytest.mark.parametrize("shapes", [[(1, 3), (1, 40)], [(4, 3), (15, 3)]])
def test_a_folded_picture_does_not_grow_with_the_fleet(shapes):
    small, large = (drawn(plan_of(metal3_fleet("fleet", *shape, 2))) for shape in shapes)
    assert len(small["nodes"]) == len(large["nodes"]) < 40


def test_errors_and_chosen_objects_stand_out_of_their_fold():
    fleet = metal3_fleet("fleet", 1, 6, 0)
    find(fleet, "BareMetalHost", "cluster-0-host-2")["status"]["operationalStatus"] = "error"
    plan = plan_of(fleet)

    tree = text(render_graph.tree(drawn(plan, lambda k: k.name == "cluster-0-host-4"), 0))

    assert "! BareMetalHost cluster-0-host-2  (host-error)" in tree
    assert "> BareMetalHost \N{MULTIPLICATION SIGN} 3" in tree
    assert "> Machine cluster-0-machine-4" in tree
    assert "! blocks the move" in tree
    expanded = drawn(plan, lambda key: True)["nodes"]
    assert len([node for node in expanded if node["cluster"] == "source"]) == len(fleet)


def test_staged_copies_are_drawn_on_the_target_and_tied_to_their_root():
    plan = plan_of(metal3_fleet("fleet", 1, 1, 0))
    converged(plan)
    document = drawn(plan)
    nodes = document["nodes"]
    assert {node["state"] for node in nodes if node["cluster"] == "target"} == {"staged"}
    ends = [
        [nodes[e[end]]["objects"][0]["kind"] for end in ("from", "to")] for e in document["edges"]
    ]
    assert ends == [["Cluster", "Cluster"]]


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_names_stay_text_in_dot_and_in_a_terminal():
    name = 'a"] x [URL="y\\N &lt;<b>\x1b[2J\\'
    document = drawn(plan_of([thing("Widget", name, labels={MOVE: ""})]))

    svg = ElementTree.fromstring(graphviz.svg(document))

    shown = f"fleet/{name}".replace("\x1b", "\\x1b")
    assert shown in [each.text for each in svg.findall(".//{*}text")]
    assert svg.findall(".//{*}a") == []
    assert shown in text(render_graph.tree(document, 0))


def test_svg_is_refused_without_graphviz_or_with_too_many_nodes(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "needs Graphviz" in pivot("graph", "-o", "svg").expect(2).err
    with pytest.raises(UsageError, match="3,001 nodes"):
        graphviz.svg({"nodes": [{}] * 3001})


def explained(name, **selection):
    fleet = metal3_fleet("fleet", 2, 1, 0, "consumer")
    extras = [thing("Secret", "unrelated"), thing("Secret", "cluster-0-ca", namespace="other")]
    extras.append(thing("IPPool", "cluster-0-pool"))
    return explanation.explain(plan_of([*fleet, *extras], **selection), Pattern.parse(name))


def test_explain_gives_the_chain_by_which_an_object_goes():
    assert text(render_graph.explanation(explained("secret/cluster-0-host-0-bmc"), 0)).split(
        "\n"
    ) == [
        "Secret/fleet/cluster-0-host-0-bmc moves.",
        "",
        "  Cluster/fleet/cluster-0 moves: it is a selected cluster",
        "  └─ owns KubeadmControlPlane/fleet/cluster-0  (by an owner reference)",
        "     └─ owns Machine/fleet/cluster-0-machine-0  (by an owner reference)",
        "        └─ owns Metal3Machine/fleet/cluster-0-machine-0  (by an owner reference)",
        "           └─ holds BareMetalHost/fleet/cluster-0-host-0"
        "  (by metadata.annotations[metal3.io/BareMetalHost])",
        "              └─ owns Secret/fleet/cluster-0-host-0-bmc  (by an owner reference)",
    ]


def test_explain_says_why_an_object_stays():
    assert explained("Secret/unrelated")["reason"] == "nothing that moves owns it or refers to it"
    held = explained("BareMetalHost/cluster-1-host-0", clusters=("cluster-0",))
    assert (held["fate"], held["root"]["reason"]) == ("stay", "--cluster does not name it")


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("Secret/cluster-0-ca", "Secret/fleet/cluster-0-ca, Secret/other/cluster-0-ca"),
        ("IPPool/cluster-0-pool", "IPPool.ipam.metal3.io/fleet/cluster-0-pool"),
        ("Machin/x", "Did you mean Machine?"),
        ("unrelated", "Did you mean Secret/fleet/unrelated?"),
        ("Secret/unrelatd", "Did you mean Secret/fleet/unrelated?"),
        ("Machine/unrelated", "Did you mean Secret/fleet/unrelated?"),
    ],
)
def test_an_ambiguous_or_unknown_name_gets_a_hint(name, hint):
    with pytest.raises(UsageError) as raised:
        explained(name)
    assert hint in raised.value.remedy
