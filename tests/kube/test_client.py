"""The verbs, against a real API server."""

import base64
import subprocess
import sys
from dataclasses import replace

import orjson
import pytest
import trio

from pivot.errors import UsageError
from pivot.kube import (
    AlreadyExistsError,
    ConflictError,
    DeniedError,
    ExpiredError,
    ForbiddenError,
    NotFoundError,
    read_catalog,
)
from pivot.kube import client as client_module
from pivot.objects.keys import SECRET, GroupKind
from pivot.objects.resources import CONFIG_MAPS, NAMESPACES, SECRETS, Resource
from pivot.sandbox.definitions import definition, establish
from tests.support.proxy import Answer


def config_map(ns, name, **metadata):
    metadata |= {"namespace": ns, "name": name}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}


def names(listing):
    return [item["metadata"]["name"] for item in listing.items]


def test_importing_the_settings_and_errors_loads_nothing_heavy():
    code = "import sys; from pivot.kube import Access, KubeError; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"trio", "kubernetes", "httptools", "yaml", "ssl"} & set(loaded)


async def test_writes_and_their_preconditions(plane, ns, dial):
    async with dial(plane) as client:
        await client.create(CONFIG_MAPS, config_map(ns, "a"), dry_run=True)
        assert await client.get(CONFIG_MAPS, ns, "a") is None
        first = await client.create(CONFIG_MAPS, config_map(ns, "a", finalizers=["x.io/y"]))
        with pytest.raises(AlreadyExistsError):
            await client.create(CONFIG_MAPS, config_map(ns, "a"))
        with pytest.raises(DeniedError, match="unknown field"):
            await client.create(CONFIG_MAPS, config_map(ns, "b") | {"spek": 1}, strict=True)
        with pytest.raises(NotFoundError):
            await client.create(CONFIG_MAPS, config_map(f"{ns}-absent", "a"))

        second = await client.replace(CONFIG_MAPS, first | {"data": {"k": "1"}}, manager="me")
        assert "me" in [entry["manager"] for entry in second["metadata"]["managedFields"]]
        old = first["metadata"]["resourceVersion"]
        for stale in (
            lambda: client.replace(CONFIG_MAPS, first),
            lambda: client.patch(CONFIG_MAPS, ns, "a", {"metadata": {"resourceVersion": old}}),
            lambda: client.patch(CONFIG_MAPS, ns, "a", {"metadata": {"uid": "other"}}),
            lambda: client.patch(
                CONFIG_MAPS, ns, "a", [{"op": "test", "path": "/data/k", "value": "2"}]
            ),
            lambda: client.delete(CONFIG_MAPS, ns, "a", uid="other"),
            lambda: client.delete(CONFIG_MAPS, ns, "a", resource_version=old),
        ):
            with pytest.raises(ConflictError):
                await stale()

        await client.delete(CONFIG_MAPS, ns, "a", dry_run=True)
        assert await client.get(CONFIG_MAPS, ns, "a") == second
        held = await client.delete(CONFIG_MAPS, ns, "a", uid=first["metadata"]["uid"])
        assert held["metadata"]["deletionTimestamp"]
        await client.patch(CONFIG_MAPS, ns, "a", [{"op": "remove", "path": "/metadata/finalizers"}])
        assert await client.delete(CONFIG_MAPS, ns, "a") is None

        # This kind answers a delete with the object, although it has gone.
        accounts = Resource("", "v1", "ServiceAccount", "serviceaccounts")
        await client.create(accounts, config_map(ns, "s") | {"kind": "ServiceAccount"})
        assert await client.delete(accounts, ns, "s") is None
        assert await client.delete(NAMESPACES, "", ns) is not None
        with pytest.raises(DeniedError, match="being terminated"):
            await client.create(CONFIG_MAPS, config_map(ns, "late"))


async def test_a_name_stays_a_name(plane, ns, dial):
    roles = Resource("rbac.authorization.k8s.io", "v1", "Role", "roles")
    odd = "a b?watch=1#é:+"
    async with dial(plane) as client:
        await client.create(roles, {"metadata": {"namespace": ns, "name": odd}})
        for name in ("", "..", f"../roles/{odd}"):
            assert await client.get(roles, ns, name) is None
            with pytest.raises(UsageError):
                await client.delete(roles, ns, name)
        assert await client.get(NAMESPACES, "", f"{ns}/status") is None
        assert (await client.get(roles, ns, odd))["metadata"]["name"] == odd


async def test_lists_page_and_never_mix_two_versions(plane, ns, proxy, dial, monkeypatch):
    monkeypatch.setattr(client_module, "PAGE_SIZE", 2)
    for name in "abcde":
        big = {"data": {"k": "x" * 80_000}}
        plane.api.create(config_map(ns, name, labels={"is": name}) | big)

    def expire_once(request):
        if "continue" in request.query:
            proxy.hook = None
            plane.api.delete("v1", "ConfigMap", ns, "a")
            return Answer(410, "The provided continue parameter is too old", "Expired")
        return None

    async with dial(proxy) as client:
        before = await client.list(CONFIG_MAPS, ns)
        assert names(before) == list("abcde")
        assert before.items[0]["data"] == big["data"]
        assert proxy.log[0].size < 80_000, "the page came compressed"
        assert len({request.connection for request in proxy.log}) == 1

        proxy.hook = expire_once
        after = await client.list(CONFIG_MAPS, ns, metadata_only=True)
        assert names(after) == list("bcde")
        assert {(i["apiVersion"], i["kind"], "data" in i) for i in before.items + after.items} == {
            ("v1", "ConfigMap", True),
            ("v1", "ConfigMap", False),
        }
        assert await client.list(CONFIG_MAPS, ns, at_version=before.resource_version) == before
        assert names(await client.list(CONFIG_MAPS, ns, label_selector="is in (b,d)")) == ["b", "d"]
        assert names(await client.list(CONFIG_MAPS, ns, field_selector="metadata.name=c")) == ["c"]

        proxy.hook = lambda request: Answer(410) if "continue" in request.query else None
        assert names(await client.list(CONFIG_MAPS, ns)) == list("bcde")
        with pytest.raises(ExpiredError):
            await client.list(CONFIG_MAPS, ns, at_version=before.resource_version)


async def test_a_watch_survives_cuts_and_cancellation(plane, ns, proxy, dial):
    plane.api.create(config_map(ns, "old"))
    async with dial(proxy, max_in_flight=1) as client:
        async with client.watch(CONFIG_MAPS, ns, since="", metadata_only=True) as events:
            await client.create(CONFIG_MAPS, config_map(ns, "new"))
            seen = [await anext(events), await anext(events)]
            with trio.move_on_after(0.1):
                seen.append(await anext(events))
            await client.patch(CONFIG_MAPS, ns, "new", {"data": {"k": "v"}})
            seen.append(await anext(events))
            proxy.cut()
            await client.delete(CONFIG_MAPS, ns, "old")
            seen.append(await anext(events))
        assert [(e.type, e.object["kind"], e.object["metadata"]["name"]) for e in seen] == [
            ("ADDED", "ConfigMap", "old"),
            ("ADDED", "ConfigMap", "new"),
            ("MODIFIED", "ConfigMap", "new"),
            ("DELETED", "ConfigMap", "old"),
        ]
        assert "data" not in seen[2].object


async def test_a_watch_from_too_long_ago_expires(plane, ns, dial, two_versions):
    # The server has no history of a kind from before its CRD, so this is its own 410.
    widgets = Resource(two_versions.group, "v1", "Widget", "widgets")
    async with dial(plane) as client:
        with trio.fail_after(30), pytest.raises(ExpiredError):
            async with client.watch(widgets, ns, since="2") as events:
                await anext(events)


async def test_no_error_about_a_secret_holds_its_content(plane, ns, dial):
    word = "hunter2-correct-horse"
    encoded = base64.b64encode(word.encode()).decode()
    secret = config_map(ns, "s") | {"kind": "Secret", "data": {"password": encoded}}
    bad_patch = {"metadata": {"labels": 5}}
    async with dial(plane) as client:
        await client.create(SECRETS, secret)
        for attempt in (
            lambda: client.patch(SECRETS, ns, "s", bad_patch),
            lambda: client.create(
                SECRETS, secret | config_map(ns, f"{word}!") | {"kind": "Secret"}
            ),
        ):
            with pytest.raises(DeniedError) as caught:
                await attempt()
            assert word not in caught.value.message
            assert encoded not in str(caught.value)
            assert "[redacted]" in caught.value.message

        with pytest.raises(DeniedError, match=r"labels of type map\[string\]string"):
            await client.patch(SECRETS, ns, "s", bad_patch)

        client.redact = lambda body, message: f"{body['data']['password']} {len(message) > 0}"
        with pytest.raises(AlreadyExistsError) as caught:
            await client.create(SECRETS, secret)
        assert caught.value.message == "[redacted] True"


async def test_each_warning_is_reported_once(plane, ns, dial):
    warnings = []
    async with dial(plane, on_warning=warnings.append) as client:
        for name in "ab":
            await client.create(CONFIG_MAPS, config_map(ns, name) | {"spek": 1})
    assert warnings == ['unknown field "spek"']


@pytest.fixture
def two_versions(plane, namespace):
    """A CRD that is stored at the version which discovery likes less."""
    crd = definition(f"{namespace}.test/v1alpha1", "Widget")
    crd["metadata"]["labels"] = {"colour": "red"}
    crd["spec"]["names"]["shortNames"] = ["wdg"]
    crd["spec"]["versions"].append(crd["spec"]["versions"][0] | {"name": "v1", "storage": False})
    establish(plane.api, [crd])
    yield GroupKind(f"{namespace}.test", "Widget")
    plane.api.delete(crd["apiVersion"], crd["kind"], "", crd["metadata"]["name"])


async def test_the_catalog(plane, ns, proxy, dial, two_versions):
    async with dial(proxy) as client:
        catalog = await read_catalog(client)
        widget = catalog.kinds[two_versions]
        assert [each.version for each in widget.versions] == ["v1alpha1", "v1"]
        assert (widget.custom, widget.labels, widget.short_names) == (
            True,
            {"colour": "red"},
            ("wdg",),
        )
        assert widget.preferred.has_status
        assert catalog.kinds[SECRET].versions == (SECRETS,)
        assert not catalog.kinds[SECRET].custom
        assert catalog.kinds[NAMESPACES.group_kind].preferred == NAMESPACES
        assert GroupKind("authentication.k8s.io", "TokenReview") not in catalog.kinds
        (crds,) = [each for each in proxy.log if "customresourcedefinitions" in each.path]
        assert "PartialObjectMetadataList" in crds.headers["accept"]

        def older_server(request):
            if request.path in ("/api", "/apis"):
                return Answer(200, body=orjson.dumps(plane.api.request("GET", request.path)))
            return Answer(503, headers={"Retry-After": 9}) if "/policy/" in request.path else None

        proxy.hook = older_server
        rest = {kind: served for kind, served in catalog.kinds.items() if kind.group != "policy"}
        assert await read_catalog(client) == replace(
            catalog, kinds=rest, unavailable=("policy/v1",)
        )

    async with dial(plane.kubeconfig_for(token=plane.service_account_token(ns, "nobody"))) as weak:
        guessed = await read_catalog(weak)
        assert not guessed.labels_known
        assert guessed.kinds[two_versions] == replace(widget, labels={})
        with pytest.raises(ForbiddenError, match='cannot list resource "secrets"'):
            await weak.list(SECRETS, ns)


def test_a_user_with_a_certificate_does_not_wait_for_the_kubernetes_package(plane):
    code = (
        "import sys; from pivot.kube import Access; from pivot.kube.loader import load_profile; "
        "load_profile(Access(sys.argv[1])); print('kubernetes' in sys.modules)"
    )
    kubeconfigs = (plane.kubeconfig, plane.kubeconfig_for(token="any"))
    loaded = [subprocess.check_output([sys.executable, "-c", code, each]) for each in kubeconfigs]
    assert loaded == [b"False\n", b"True\n"]
