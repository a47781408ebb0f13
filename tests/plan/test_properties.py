"""What holds for the graph and the planner on ownership graphs of any shape."""

import random

import pytest

from pivot.graph.fates import Fate
from pivot.graph.model import EdgeKind
from pivot.graph.selection import Selection
from pivot.objects import meta
from pivot.objects.keys import GroupKind
from pivot.plan import pauses, picture
from pivot.plan.removals import plan_removal
from pivot.plan.steps import Action, Phase
from pivot.providers import load_rules
from pivot.providers.model import Control, Kind, Provider
from pivot.providers.pause import Pause
from pivot.providers.references import Ref, holds
from tests.graph.memory import CORE, MOVE, WIDGETS, document_of, own, plan_of, stored, thing
from tests.graph.replay import any_order, write

REFS = (Ref("spec.uses[]"), Ref("spec.first[]", first=True), holds("spec.holds[]"))
KINDS = {
    ("Widget", WIDGETS): Kind(refs=REFS),
    ("Widget", "example.org/v1"): Kind(control=Control.INERT, refs=REFS),
    ("Runaway", WIDGETS): Kind(control=Control.UNSTOPPABLE, refs=REFS),
    ("Pool", WIDGETS): Kind(control=Control.OWN_PAUSE, pause=Pause.annotation("stop"), refs=REFS),
    ("Job", WIDGETS): Kind(one_shot=True),
}
TABLE = {GroupKind(api.partition("/")[0], kind): rule for (kind, api), rule in KINDS.items()}
RULES = load_rules([Provider(name="widgets", kinds=TABLE)])
OTHERS = [("Secret", "v1"), ("Service", "v1"), ("BareMetalHost", "metal3.io/v1alpha1")]


def random_fleet(rng):
    clusters = [thing("Cluster", f"c{n}", api=CORE, spec={}) for n in range(rng.randint(1, 3))]
    objects = list(clusters)
    for kind, api in [*KINDS, *OTHERS]:
        for number in range(rng.randint(0, 4)):
            labels = {MOVE: ""} if rng.random() < 0.05 else None
            objects.append(thing(kind, f"o{number}", api=api, labels=labels, status={"n": number}))
    dangling = thing("Widget", "gone")
    for obj in objects:
        count = rng.choice([0, 0, 0, 1] if obj in clusters else [0, 1, 1, 1, 2, 3])
        own(obj, *rng.sample([*objects, dangling], min(count, len(objects))))
        for field in ("uses", "first", "holds"):
            if obj not in clusters and rng.random() < 0.2:
                other = rng.choice(objects)
                name = {"apiVersion": other["apiVersion"], "kind": other["kind"]}
                obj.setdefault("spec", {})[field] = [name | {"name": other["metadata"]["name"]}]
    selection = {
        "clusters": rng.choice([(), ("c0",)]),
        "spares": rng.random() < 0.5,
        "exclude": rng.choice([(), (), ("*/o1",)]),
    }
    return stored(objects), selection


@pytest.fixture(params=range(6))
def cases(request):
    """Forty seeded fleets, each with its random source."""
    sources = map(random.Random, range(request.param * 40, request.param * 40 + 40))
    return ((rng, *random_fleet(rng)) for rng in sources)


def guards(fates, key):
    graph = fates.graph
    member = graph.rules.control(graph.objects[key]) is Control.THROUGH_ANCHOR
    return fates.anchors.get(key, frozenset()) if member else frozenset()


def test_every_object_has_a_fate_a_reason_and_a_place_in_the_picture(cases):
    for rng, objects, selection in cases:
        plan = plan_of(objects, rules=RULES, **selection)
        fates = plan.fates
        described = document_of(plan)

        assert len(described["objects"]) == len(objects)
        assert all(each["reason"] for each in described["objects"])
        assert all(other < step["id"] for step in described["steps"] for other in step["after"])
        shuffled = dict(rng.sample(list(objects.items()), len(objects)))
        again = plan_of(shuffled, rules=RULES, **selection)
        assert document_of(again) == described
        drawn = picture.draw(plan, plan.fleet_graph(None), Selection(("fleet",)), lambda key: False)
        assert sum(len(node["objects"]) for node in drawn["nodes"]) == len(objects)
        for key, fate in fates.of.items():
            rule = RULES.kind(key)
            assert not (fate is Fate.COPY and (rule.anchor or rule.one_shot)), key
            if fate is Fate.STAY and rule.anchor:
                used = (e.head for e in fates.graph.edges_from(key) if e.kind is EdgeKind.USES)
                assert all(fates.of[k] is not Fate.MOVE or RULES.kind(k).anchor for k in used)


@pytest.mark.parametrize("stages", [(True,), (False, True)], ids=["at-once", "staged"])
def test_any_order_of_writes_is_safe_and_leaves_nothing_to_do(cases, stages):
    for rng, objects, selection in cases:
        plan = plan_of(objects, rules=RULES, **selection)
        fates, target = plan.fates, plan.copies.target
        for frozen in stages:
            for step in any_order(plan.write_steps(frozen=frozen), rng):
                write(plan.copies, step)
                uids = set(map(meta.uid, target.values()))
                assert {ref["uid"] for ref in meta.owners(target[step.key])} <= uids
                assert guards(fates, step.key) & fates.carried <= target.keys()
                assert frozen or step.key.kind != "Runaway"
            assert plan.write_steps(frozen=frozen) == {}

        assert target.keys() == fates.carried
        for key, copy in target.items():
            owners = {meta.uid(target[k]) for k in fates.graph.owners(key) if k in target}
            assert {ref["uid"] for ref in meta.owners(copy)} == owners
            assert copy.get("status") == objects[key].get("status")


def test_any_order_of_deletes_gives_the_collector_nothing(cases):
    for rng, objects, selection in cases:
        fates = plan_of(objects, rules=RULES, **selection).fates
        doomed = set(fates.having(Fate.MOVE, Fate.DROP))
        owners = {key: set(fates.graph.owners(key)) for key in objects}
        for step in any_order(plan_removal(fates.graph, doomed, fates.anchors, Phase.RETIRE), rng):
            if step.action is Action.DISOWN:
                owners[step.key] -= set(step.owners)
                continue
            del owners[step.key]
            assert not any(step.key in left for left in owners.values())
            assert not any(step.key in guards(fates, key) for key in doomed & owners.keys())
        assert owners.keys() == objects.keys() - doomed


def test_what_a_cluster_holds_is_paused_before_it(cases):
    for rng, objects, selection in cases:
        fates = plan_of(objects, rules=RULES, **selection).fates
        order = [step.key for step in any_order(pauses.plan_pause(fates), rng)]
        for at, key in enumerate(order):
            if key.kind != "Cluster":
                clusters = {k for k in fates.anchors.get(key, ()) if k.kind == "Cluster"}
                assert clusters.isdisjoint(order[:at])
