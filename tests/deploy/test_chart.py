"""The Helm chart as it is rendered, beside the kustomizations."""

import json

import pytest
import yaml

from pivot import __version__
from tests.deploy.manifests import DEPLOY, output_of, render, rules, run_tool

EVERY_PROVIDER = "providers={metal3,tinkerbell,openstack,sidero,kamaji,k0smotron}"
BASICS = ("image=pivot", "fleetNamespaces={fleet}")


def template(*settings, run=output_of):
    flags = [word for each in (*BASICS, *settings) for word in ("--set", each)]
    return run("helm", "template", "pivot", DEPLOY, "-n", "pivot", *flags)


def chart(*settings):
    return list(filter(None, yaml.safe_load_all(template(*settings))))


def one(objects, kind, name):
    (found,) = (o for o in objects if (o["kind"], o["metadata"]["name"]) == (kind, name))
    return found


def rights(objects):
    """What each account that exists may do, and where."""
    accounts = {each["metadata"]["name"] for each in objects if each["kind"] == "ServiceAccount"}
    return {
        (subject["name"], binding["metadata"].get("namespace", ""), group, resource, verb)
        for binding in objects
        if binding["kind"].endswith("RoleBinding")
        for subject in binding["subjects"]
        if subject["name"] in accounts and subject["namespace"] == "pivot"
        for rule in one(objects, binding["roleRef"]["kind"], binding["roleRef"]["name"])["rules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


@pytest.mark.parametrize(
    ("settings", "overlays"),
    [
        (
            ["gitopsNamespaces={flux-system}"],
            {"base": None, "rbac/jobs": "pivot", "rbac/gitops": "flux-system"},
        ),
        (["role=source", "readOnly=true"], {"rbac/reader": None}),
        (["role=source"], {"rbac/reader": None, "rbac/mover": None}),
    ],
)
def test_the_chart_grants_what_kustomize_does(tmp_path, settings, overlays):
    objects = {
        json.dumps(each): each
        for name, namespace in (overlays | {"rbac/fleet": "fleet"}).items()
        for each in render(tmp_path, name, **({"namespace": namespace} if namespace else {}))
    }

    granted = rights(chart(EVERY_PROVIDER, *settings))

    assert granted == rights(list(objects.values())) and len(granted) > 100


def test_rights_follow_the_listed_providers():
    groups = {each[2] for each in rights(chart("extraApiGroups={widgets.example.com}"))}

    assert {"metal3.io", "widgets.example.com"} <= groups and "tinkerbell.org" not in groups


def test_the_pod_the_alerts_and_the_dashboard_are_those_of_the_kustomizations(tmp_path):
    ours = chart("monitoring.enabled=true")
    pods = (
        one(objects, "Deployment", "pivot")["spec"]["template"]["spec"]
        for objects in (ours, render(tmp_path, "base"))
    )
    dashboard = one(ours, "ConfigMap", "pivot-dashboard")["data"]["pivot.json"]

    assert next(pods) == next(pods)
    assert one(ours, "PrometheusRule", "pivot")["spec"] == rules()
    assert dashboard == (DEPLOY.parent / "grafana/pivot.json").read_text()
    assert yaml.safe_load((DEPLOY / "Chart.yaml").read_text())["version"] == __version__


def test_a_policy_with_no_peers_lets_nobody_in():
    policy = one(chart("networkPolicy.from=null"), "NetworkPolicy", "pivot")["spec"]

    assert policy["policyTypes"] == ["Ingress"] and "ingress" not in policy


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("fleetNamespace={fleet}", "fleetNamespace"),
        ("fleetNamespaces={Fleet}", "fleetNamespaces"),
        ("fleetNamespaces={pivot}", "a namespace of its own"),
        ("providers={metal}", "metal3"),
        ("role=primary", "standby"),
        ("image=", "Containerfile"),
    ],
)
def test_a_mistake_in_the_values_is_refused(setting, said):
    done = template(setting, run=run_tool)

    assert done.returncode and said in done.stderr
