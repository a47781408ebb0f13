"""Which Flux and Argo CD set-ups are refused."""

import pytest

from pivot.objects.keys import GroupKind, key_of
from pivot.providers.gitops import Appliers, exemptions, next_steps, review_unseen

KUSTOMIZE, HELM, ARGO = (
    "kustomize.toolkit.fluxcd.io",
    "helm.toolkit.fluxcd.io",
    "argocd.argoproj.io",
)
AUTOMATED = {"syncPolicy": {"automated": {}}}
TRACKED = {f"{ARGO}/tracking-id": "app:metal3.io/BareMetalHost:fleet/host"}
LISTED = {"group": "metal3.io", "kind": "BareMetalHost", "namespace": "fleet", "name": "host"}


def build(api_version, kind, namespace, name, spec=None, status=None, **metadata):
    metadata |= {"namespace": namespace, "name": name}
    body = {"apiVersion": api_version, "kind": kind, "metadata": metadata}
    return body | {"spec": spec or {}, "status": status or {}}


def host(**metadata):
    return build("metal3.io/v1alpha1", "BareMetalHost", "fleet", "host", **metadata)


def by(group, name="app"):
    return {f"{group}/name": name, f"{group}/namespace": "ops"}


def kustomization(name="app", status=None, suspend=False, spec=None, **metadata):
    spec = {"suspend": suspend, **(spec or {})}
    return build(f"{KUSTOMIZE}/v1", "Kustomization", "ops", name, spec, status, **metadata)


def release(suspend=False, **metadata):
    spec, status = {"suspend": suspend}, {"inventory": {"entries": []}}
    return build(f"{HELM}/v2", "HelmRelease", "ops", "app", spec, status, **metadata)


def application(spec=None, resources=(), name="app", **metadata):
    status = {"resources": list(resources)}
    return build("argoproj.io/v1alpha1", "Application", "ops", name, spec, status, **metadata)


def generated(spec=None, **metadata):
    owner = {"apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "name": "set"}
    return application(spec, ownerReferences=[owner], **metadata)


def application_set(template=AUTOMATED, **spec):
    spec["template"] = {"spec": template}
    return build("argoproj.io/v1alpha1", "ApplicationSet", "ops", "set", spec)


def exempt(obj):
    annotations = obj["metadata"].get("annotations", {}) | exemptions(obj)
    return obj | {"metadata": obj["metadata"] | {"annotations": annotations}}


def ignoring(name=None):
    rule = {"name": name, "jsonPointers": ["/spec/syncPolicy"]}
    return application_set(ignoreApplicationDifferences=[rule])


FLUXED, HELMED, ARGOED = (
    host(labels=by(KUSTOMIZE)),
    host(labels=by(HELM)),
    host(annotations=TRACKED),
)
INVENTORY = {"inventory": {"entries": [{"id": "fleet_host_metal3.io_BareMetalHost"}]}}
CHILD = kustomization(suspend=True, labels=by(KUSTOMIZE, "root"))
FROM_GIT = [{"manager": "kustomize-controller", "fieldsV1": {"f:spec": {"f:suspend": {}}}}]
SKIPPED = {f"{ARGO}/skip-reconcile": "true"}
APP = {"group": "argoproj.io", "kind": "Application", "namespace": "ops", "name": "app"}
IN_CLUSTER = AUTOMATED | {"destination": {"server": "https://kubernetes.default.svc"}}

CASES = {
    "flux runs": (FLUXED, [kustomization()], "active"),
    "flux is suspended": (FLUXED, [kustomization(suspend=True)], None),
    "another kustomization": (FLUXED, [kustomization("other")], None),
    "by inventory": (host(), [kustomization(status=INVENTORY)], "active"),
    "a remote inventory": (
        host(),
        [kustomization(status=INVENTORY, spec={"kubeConfig": {"secretRef": {}}})],
        None,
    ),
    "exempt": (exempt(FLUXED), [kustomization()], None),
    "exempt by label": (
        host(labels=by(KUSTOMIZE) | {f"{KUSTOMIZE}/ssa": "Ignore"}),
        [kustomization()],
        None,
    ),
    "exempt from prune alone": (
        host(labels=by(KUSTOMIZE), annotations={f"{KUSTOMIZE}/prune": "disabled"}),
        [kustomization()],
        "active",
    ),
    "exempt but in git": (exempt(FLUXED), [kustomization(status=INVENTORY)], "recreates"),
    "a parent runs": (FLUXED, [CHILD, kustomization("root")], "resumes"),
    "a parent is suspended": (FLUXED, [CHILD, kustomization("root", suspend=True)], None),
    "a grandparent runs": (
        FLUXED,
        [
            CHILD,
            kustomization("root", None, True, labels=by(KUSTOMIZE, "top")),
            kustomization("top"),
        ],
        "resumes",
    ),
    "its own parent": (FLUXED, [kustomization(suspend=True, labels=by(KUSTOMIZE))], None),
    "an exempt child": (FLUXED, [exempt(CHILD), kustomization("root")], None),
    "suspended in git": (
        FLUXED,
        [
            kustomization(suspend=True, labels=by(KUSTOMIZE, "root"), managedFields=FROM_GIT),
            kustomization("root"),
        ],
        None,
    ),
    "helm runs": (HELMED, [release()], "active"),
    "helm is suspended": (HELMED, [release(True)], None),
    "exempt from helm": (exempt(HELMED), [release()], None),
    "helm has a parent": (
        HELMED,
        [release(True, labels=by(KUSTOMIZE)), kustomization()],
        "resumes",
    ),
    "argo by annotation": (ARGOED, [application(AUTOMATED)], "active"),
    "argo by label": (
        host(labels={"app.kubernetes.io/instance": "ops_app"}),
        [application(AUTOMATED)],
        "active",
    ),
    "argo by status": (host(), [application(IN_CLUSTER, [LISTED])], "active"),
    "a copied annotation": (
        host(annotations={f"{ARGO}/tracking-id": "app:metal3.io/BareMetalHost:fleet/other"}),
        [application(AUTOMATED)],
        None,
    ),
    "manual sync": (ARGOED, [application()], None),
    "mid-sync": (ARGOED, [application() | {"operation": {"sync": {}}}], "active"),
    "disabled": (ARGOED, [application({"syncPolicy": {"automated": {"enabled": False}}})], None),
    "skipped": (ARGOED, [application(AUTOMATED, annotations=SKIPPED)], None),
    "no prune, but in git": (exempt(ARGOED), [application(AUTOMATED, [LISTED])], "active"),
    "no prune, and out of git": (
        exempt(ARGOED),
        [application(AUTOMATED, [LISTED | {"requiresPruning": True}])],
        None,
    ),
    "a set": (ARGOED, [generated(), application_set()], "resumes"),
    "a manual set": (ARGOED, [generated(), application_set({})], None),
    "a set that ignores it": (ARGOED, [generated(), ignoring()], None),
    "a set that ignores another": (ARGOED, [generated(), ignoring("other")], "resumes"),
    "a set that drops the skip": (
        ARGOED,
        [generated(AUTOMATED, annotations=SKIPPED), ignoring()],
        "resumes",
    ),
    "an app of apps": (
        ARGOED,
        [application(), application(IN_CLUSTER, [APP | {"status": "OutOfSync"}], "root")],
        "resumes",
    ),
    "manual in git": (
        ARGOED,
        [application(), application(IN_CLUSTER, [APP | {"status": "Synced"}], "root")],
        None,
    ),
}


@pytest.mark.parametrize(("obj", "appliers", "verdict"), CASES.values(), ids=CASES)
def test_verdict(obj, appliers, verdict):
    findings = Appliers("source", appliers).review([obj], {key_of(obj)})
    assert [each.check.id for each in findings] == ([f"gitops-{verdict}"] if verdict else [])


def test_an_applier_that_cannot_be_seen_is_not_taken_for_suspended():
    def unseen(obj, side):
        return [each.message for each in review_unseen([obj], [side], expected=True)]

    nothing = Appliers("source", [])
    assert "Kustomization/ops/app, which is in neither" in unseen(FLUXED, nothing)[0]
    kind = GroupKind(KUSTOMIZE, "Kustomization")
    assert "cannot list on the source" in unseen(FLUXED, Appliers("source", [], {kind: set()}))[0]
    assert unseen(FLUXED, Appliers("source", [kustomization()], {kind: {"ops"}})) == []
    assert unseen(exempt(FLUXED), nothing) == []
    assert unseen(host(labels={"app.kubernetes.io/instance": "a-helm-release"}), nothing) == []


def test_exemptions_keep_the_users_other_options():
    obj = host(annotations=TRACKED | {f"{ARGO}/sync-options": "Prune=confirm, Replace=true"})
    assert exemptions(obj)[f"{ARGO}/sync-options"] == "Replace=true,Prune=false,Delete=false"
    assert exemptions(exempt(obj)) == exemptions(obj)
    assert exemptions(host()) == {}


def test_next_steps_come_only_with_gitops():
    nothing = Appliers("target", [])
    assert next_steps([(host(), host())], nothing, nothing) == []
    assert len(next_steps([(FLUXED, FLUXED)], nothing, nothing)) == 3
    assert len(next_steps([(FLUXED, FLUXED)], None, nothing)) == 2
