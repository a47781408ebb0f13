"""Only the API server itself can say that something is gone."""

import orjson
import pytest

from pivot.cluster.reading.sources import ClusterSource
from pivot.errors import PivotError
from pivot.kube import KubeError, NotFoundError, read_catalog
from pivot.objects.keys import Key
from pivot.objects.resources import CONFIG_MAPS, Resource
from tests.support.proxy import Answer

HOSTS = Resource("metal3.io", "v1alpha1", "BareMetalHost", "baremetalhosts")


def json(status, **body):
    return Answer(status, body=orjson.dumps(body))


ODD = {
    "plain-404": Answer(404, body=b"404 page not found\n"),
    "status-of-no-object": Answer(404, "the server could not find the resource", "NotFound"),
    "status-of-another": json(404, kind="Status", reason="NotFound", details={"name": "tunnel"}),
    "no-body": Answer(200, body=b""),
    "empty": json(200),
    "null-items": json(200, items=None),
    "no-items": json(200, items=[]),
    "another-kind": json(200, apiVersion="v1", kind="SecretList", metadata={}, items=[]),
    "odd-items": json(200, apiVersion="v1", kind="ConfigMapList", metadata={}, items=[7]),
    "failure-as-200": Answer(200),
}


@pytest.mark.parametrize("answer", ODD.values(), ids=ODD)
async def test_an_odd_answer_is_never_absence(proxy, dial, answer):
    proxy.hook = lambda request: answer
    thing = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "n", "name": "a"}}
    async with dial(proxy) as client:
        for request in (
            lambda: client.get(CONFIG_MAPS, "n", "a"),
            lambda: client.delete(CONFIG_MAPS, "n", "a"),
            lambda: client.list(CONFIG_MAPS, "n"),
            lambda: client.list(CONFIG_MAPS, "n", metadata_only=True),
            lambda: client.patch(CONFIG_MAPS, "n", "a", {}),
            lambda: client.replace(CONFIG_MAPS, thing),
            lambda: client.create(CONFIG_MAPS, thing),
        ):
            with pytest.raises(KubeError) as caught:
                await request()
            assert not isinstance(caught.value, NotFoundError)


async def test_a_kind_is_gone_only_if_discovery_agrees(proxy, dial):
    never = Resource("metal3.io", "v1alpha1", "Unicorn", "unicorns")
    async with dial(proxy) as client:
        source = ClusterSource(client, await read_catalog(client))
        assert await source.list(never, "n", whole=False) == []
        assert await source.get(never, Key(*never.group_kind, "n", "a")) is None

        proxy.hook = lambda request: ODD["plain-404"] if "/metal3.io/" in request.path else None
        with pytest.raises(PivotError, match="404"):
            await source.list(HOSTS, "n", whole=False)
        with pytest.raises(PivotError, match="404"):
            await source.get(HOSTS, Key(*HOSTS.group_kind, "n", "a"))


@pytest.mark.parametrize("path", ["/api", "/apis"])
async def test_an_empty_discovery_is_no_catalog(proxy, dial, path):
    proxy.hook = lambda request: ODD["empty"] if request.path == path else None
    async with dial(proxy) as client:
        with pytest.raises(KubeError, match="Kubernetes API"):
            await read_catalog(client)


async def test_a_group_that_discovery_omits_is_found_by_its_crds(proxy, dial):
    """As just after an API server has started."""
    instead = None

    def omit(request):
        if request.path == "/apis" and request.answered:
            root = orjson.loads(request.response)
            items = [each for each in root["items"] if each["metadata"]["name"] != "metal3.io"]
            return json(200, **root | {"items": items})
        return instead if request.path == "/apis/metal3.io/v1alpha1" else None

    proxy.hook = omit
    async with dial(proxy) as client:
        assert HOSTS.group_kind in (await read_catalog(client)).kinds
        for instead in (ODD["plain-404"], ODD["empty"]):  # noqa: B007
            assert "metal3.io/v1alpha1" in (await read_catalog(client)).unavailable
