"""A provider that nobody has described: what it names goes along, or is reported."""

import pytest

from pivot.providers import schemas
from pivot.sandbox.definitions import definition
from pivot.sandbox.seeding import seed
from tests.graph.memory import found, named, plan_of, thing
from tests.providers.fleets import INFRA, PROVISIONED, credentials, make, plain, settings
from tests.providers.kinds import serve
from tests.support.commands import pivot
from tests.support.standbys import Sites

NS, API = "fleet", f"{INFRA}/v1beta2"
NAME = {"name": "x"}


def planned(spec, *others, **selection):
    workload = plain(NS)
    workload.objects[1]["spec"] = spec
    return plan_of([*workload.objects, *others], **selection)


@pytest.mark.parametrize(
    "spec",
    [
        {"secretRef": "x"},
        {"identityRef": NAME},
        {"credentialsRef": NAME},
        {"bastion": {"identityRef": {"kind": "Secret", "name": "x"}}},
        {"env": [{"valueFrom": {"secretKeyRef": {"name": "x", "key": "k"}}}]},
        {"registries": {"127.0.0.1:5000": {"authSecret": NAME}}},
        {"imagePullSecrets": [NAME]},
        {"volume": {"secret": {"secretName": "x"}}},
        {"anything": {"kind": "Secret", "name": "x"}},
    ],
)
def test_a_secret_is_found_by_the_name_of_its_field(spec):
    plan = planned(spec, credentials(NS, "x"))
    assert (named(plan.fates)["Secret/x"], found(plan)) == ("copy", set())


def test_config_maps_templates_and_a_namespace_beside_the_name_are_followed():
    spec = {
        "configMapRef": NAME,
        "machines": {"kind": "SandboxMachineTemplate", "name": "x"},
        "kubeconfigSecretName": "x",
        "kubeconfigSecretNamespace": "other",
    }
    others = settings(NS, "x"), make(API, "SandboxMachineTemplate", NS, "x")
    fates = named(planned(spec, *others, credentials("other", "x")).fates)
    kinds = ("ConfigMap", "SandboxMachineTemplate", "Secret")
    assert [fates[f"{kind}/x"] for kind in kinds] == ["copy", "move", "copy"]


def test_text_that_may_be_the_secret_itself_is_no_reference():
    plan = planned({"clientSecret": "x", "networkName": "x"}, credentials(NS, "x"))
    assert (named(plan.fates)["Secret/x"], found(plan)) == ("stay", set())


@pytest.mark.parametrize(
    ("spec", "check"),
    [
        ({"network": {"kind": "SandboxNetwork", "name": "x"}}, "reference-stays"),
        ({"networkRef": NAME}, "reference-may-stay"),
        ({"networkName": "x"}, "reference-may-stay"),
        ({"uplinkRefs": ["x"]}, "reference-may-stay"),
    ],
)
def test_what_may_have_a_controller_is_reported_until_it_is_included(spec, check):
    network = make(API, "SandboxNetwork", NS, "x")
    assert found(planned(spec, network)) == {(check, "SandboxCluster/c")}
    assert found(planned(spec, network, include=("SandboxNetwork/x",))) == set()


def test_a_reference_into_a_namespace_that_was_not_read_is_reported():
    spec = {"network": {"kind": "SandboxNetwork", "name": "x", "namespace": "other"}}
    plan = planned(spec, make(API, "SandboxNetwork", NS, "unrelated"))
    assert found(plan) == {("reference-may-stay", "SandboxCluster/c")}


def test_the_secret_of_a_kind_outside_the_contract_is_not_left_in_silence():
    workload = plain(NS)
    widget = thing("Widget", "w", workload.cluster, spec={"secretRef": NAME})
    plan = plan_of([*workload.objects, widget, credentials(NS, "x")])
    assert found(plan) == {("reference-stays", "Widget/w")}


def test_a_global_identity_that_does_not_say_where_its_secret_is_is_reported():
    identity = make(API, "SandboxClusterIdentity", "", "i", secretRef="x")
    plan = planned({"identityRef": {"kind": identity["kind"], "name": "i"}}, identity)
    assert found(plan) == {("reference-missing", "SandboxClusterIdentity/i")}


def described(**fields):
    crd = definition(API, "ObscureCluster")
    schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    schema["properties"] = {"spec": {"type": "object", "properties": fields}}
    return crd


def text(description=""):
    return {"type": "string", "description": description}


LOGIN = text("Login is the name of a Secret with the account's key.")


def test_a_schema_says_which_fields_name_a_secret_or_a_config_map():
    local = {"type": "object", "properties": {"name": text(), "key": text("Selects a Secret key.")}}
    crd = described(
        login=LOGIN,
        extras={"type": "array", "description": "References to config maps.", "items": local},
        password=text("Password is the client secret."),
        zone=text("The name of the zone. It is no secret."),
    )
    assert schemas.references_in(crd) == (("spec.extras[]", "ConfigMap"), ("spec.login", "Secret"))


@pytest.mark.thorough
def test_a_secret_that_only_the_schema_gives_away_reaches_a_standby(planes, namespace, tmp_path):
    serve(planes, [described(login=LOGIN)])
    workload = plain(namespace)
    infrastructure = make(API, "ObscureCluster", namespace, "c", PROVISIONED, login="account")
    workload.objects[1] |= infrastructure | {"metadata": workload.objects[1]["metadata"]}
    workload.cluster["spec"]["infrastructureRef"]["kind"] = "ObscureCluster"
    others = [credentials(namespace, name) for name in ("account", "unrelated")]
    seed(planes.source, [*workload.objects, *others])
    sites = Sites(*planes, namespace)

    pivot("restore", *sites.snapshot(tmp_path), *sites.alone).expect(0)

    assert {key.name for key in sites.on(planes.target)} == {"c", "c-kubeconfig", "account"}
