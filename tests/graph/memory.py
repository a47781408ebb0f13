"""Fleets as plain objects, judged without any cluster."""

from pivot.graph.fates import decide
from pivot.graph.mapping import KeyMapping
from pivot.graph.model import SOURCE, ClusterGraph
from pivot.graph.selection import Selection
from pivot.move.handover import preview_phases
from pivot.objects.bulk import in_bulk
from pivot.objects.keys import Key, group_of, key_of
from pivot.objects.resources import Catalog, Resource, ServedKind
from pivot.plan import document, review
from pivot.plan.copies import Copies, OwnedCopies, TargetQuirks
from pivot.plan.model import Plan
from pivot.plan.previews import Conditions, Preview
from pivot.providers import load_rules
from pivot.sandbox.parts import build, owner

RULES = load_rules()
CORE = "cluster.x-k8s.io/v1beta2"
WIDGETS = "widgets.example.com/v1"
MOVE = "clusterctl.cluster.x-k8s.io/move"
HIERARCHY = "clusterctl.cluster.x-k8s.io/move-hierarchy"


def thing(kind, name, *owners, api=WIDGETS, namespace="fleet", labels=None, **content):
    api = "v1" if kind in ("Secret", "ConfigMap", "Service") else api
    return build(api, kind, namespace, name, [owner(o) for o in owners], labels=labels) | content


def find(objects, kind, name):
    return next(o for o in objects if (o["kind"], o["metadata"]["name"]) == (kind, name))


def own(dependent, *owners):
    dependent["metadata"].setdefault("ownerReferences", []).extend(map(owner, owners))


def stored(objects):
    """By key, with the UIDs and versions that an API server would give."""
    by_key = {key_of(obj): obj for obj in objects}

    def uid(key):
        return f"uid-{'-'.join(key)}"

    def resolved(dependent, ref):
        key = Key(group_of(ref["apiVersion"]), ref["kind"], dependent.namespace, ref["name"])
        return {"uid": uid(key if key in by_key else key._replace(namespace="")), **ref}

    def complete(key, obj):
        metadata = {"uid": uid(key), "resourceVersion": "1", **obj["metadata"]}
        if key.group:
            metadata.setdefault("generation", 1)
        if owners := metadata.get("ownerReferences"):
            metadata["ownerReferences"] = [resolved(key, ref) for ref in owners]
        return obj | {"metadata": metadata}

    return {key: complete(key, obj) for key, obj in by_key.items()}


def catalog_of(objects, crd_labels=None):
    samples = {key.group_kind: (key, obj) for key, obj in objects.items()}
    kinds = {}
    for kind, (key, obj) in samples.items():
        version, plural = obj["apiVersion"].rpartition("/")[2], f"{key.kind.lower()}s"
        resource = Resource(key.group, version, key.kind, plural, bool(key.namespace))
        kinds[kind] = ServedKind(
            (resource,), "." in key.group, (crd_labels or {}).get(key.kind, {})
        )
    return Catalog(kinds)


def fates_of(objects, namespaces=("fleet",), *, crd_labels=None, rules=RULES, **selection):
    objects = objects if isinstance(objects, dict) else stored(objects)
    graph = ClusterGraph(rules, SOURCE, objects, catalog_of(objects, crd_labels))
    return decide(graph, Selection(tuple(namespaces), **selection))


@in_bulk()
def document_of(plan, **conditions):
    """The plan's JSON, as for a move between two live clusters."""
    given = Conditions(has_unstoppable=bool(plan.fates.unstoppable), **conditions)
    return document.describe(plan, preview_phases(Preview(plan, given)))


def plan_of(objects, namespaces=("fleet",), *, target=None, mapping=None, run="run", **options):
    mapping = mapping or KeyMapping()
    fates = fates_of(objects, namespaces, **options)
    copies = Copies(
        fates, mapping, {} if target is None else target, OwnedCopies.of(run), TargetQuirks()
    )
    selection = Selection(
        tuple(namespaces), **{k: v for k, v in options.items() if k not in ("crd_labels", "rules")}
    )
    findings = [
        *review.review_selection(fates, selection, mapping, copies.target),
        *review.review_source(fates, mapping, copies.owned),
        *review.review_target(copies),
    ]
    return Plan(fates, copies, fates.graph.catalog, {}, findings)


def named(fates):
    """Each fate, by "Kind/name"."""
    return {f"{key.kind}/{key.name}": fate.value for key, fate in fates.of.items()}


def found(plan):
    return {(f.check.id, f.key and f"{f.key.kind}/{f.key.name}") for f in plan.findings}
