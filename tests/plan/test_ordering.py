from pivot.objects.keys import GroupKind
from pivot.providers import load_rules
from pivot.providers.model import Kind, Provider
from pivot.providers.references import Ref
from tests.graph.memory import CORE, document_of, plan_of, thing

CLUSTER = GroupKind("cluster.x-k8s.io", "Cluster")
WIDGET = Kind(refs=(Ref("spec.cluster", CLUSTER, first=True),))
RULES = load_rules(
    [Provider(name="widgets", kinds={GroupKind("widgets.example.com", "Widget"): WIDGET})]
)


def steps_of(objects):
    plan = plan_of(objects, rules=RULES)
    return document_of(plan)["steps"]


def test_a_part_that_needs_its_own_cluster_whole_waits_for_its_status():
    cluster = thing("Cluster", "one", api=CORE, spec={})
    steps = steps_of([cluster, thing("Widget", "part", cluster, spec={"cluster": "one"})])

    by_name = {(step["action"], step["object"]["name"]): step for step in steps}
    assert by_name["create", "part"]["after"] == [by_name["restore", "one"]["id"]]


def test_a_long_chain_of_owners_is_created_from_the_top_and_deleted_from_the_bottom():
    chain = [thing("Cluster", "one", api=CORE, spec={})]
    for number in range(100, 0, -1):
        chain.append(thing("Widget", f"w{number:03}", chain[-1]))
    names = [each["metadata"]["name"] for each in chain]

    steps = steps_of(chain)

    assert [step["object"]["name"] for step in steps if step["action"] == "create"] == names
    assert [step["object"]["name"] for step in steps if step["action"] == "delete"] == names[::-1]
