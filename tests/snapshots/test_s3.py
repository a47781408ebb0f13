"""The S3 store, against a real server."""

import secrets
import socket

import pytest

from pivot.errors import UsageError
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.seeding import seed
from pivot.snapshots.store.backends import open_store
from pivot.snapshots.store.s3 import Address, check_credentials, parse_url
from tests.snapshots.samples import fleet_objects, put
from tests.support.commands import pivot
from tests.support.printed import run_printed
from tests.support.s3 import BUCKET, s3_server

KEYS = {"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b"}


@pytest.fixture(scope="module")
def server():
    with s3_server() as running:
        yield running


@pytest.fixture
def url(server, monkeypatch):
    server.use(monkeypatch)
    return f"s3://{BUCKET}/{secrets.token_hex(3)}/site a+ü"


def listed(url):
    found = pivot("snapshots", "list", "--store", url, "-o", "json").expect(0).json
    return [each["id"] for each in found["snapshots"]]


@pytest.mark.thorough
def test_a_bucket_lists_verifies_and_prunes(url, key):
    assert listed(url) == []
    oldest, good, damaged = (put(url, key, days_ago=days) for days in (3, 2, 1))
    beside, below = put(f"{url}2", key, days_ago=9), put(f"{url}/below", key, days_ago=9)
    assert listed(f"{url}/") == [oldest.id, good.id, damaged.id]
    pivot("snapshots", "verify", "--store", url, "-i", key.file).expect(0)

    open_store(url)[0].write(damaged.name, b"overwritten")
    assert good.id in pivot("snapshots", "show", "--store", url, "-i", key.file).expect(3).err
    pivot("snapshots", "show", "--store", f"{url}/{good.name}", "-i", key.file).expect(0)
    pivot("snapshots", "prune", "--store", url, "--keep", 1, "--keep-for", "1h").expect(0)
    assert [listed(url + more) for more in ("", "2", "/below")] == [
        [good.id],
        [beside.id],
        [below.id],
    ]


def test_a_bucket_keeps_a_pin_and_no_sidecar_of_what_is_pruned(url, key):
    good = put(url, key, days_ago=2)
    _, newest = (put(url, key, days_ago=n, objects=fleet_objects("rebuilt")) for n in (1, 0))
    prune = ("snapshots", "prune", "--store", url, "--keep", 1)
    told = pivot(*prune).expect(0)
    assert listed(url) == [good.id, newest.id]
    run_printed(told, "snapshots").expect(0)
    pivot(*prune).expect(0)
    assert [newest.name in name for name in open_store(url)[0].sizes()] == [True, True]


def test_a_key_that_may_only_write_can_take_snapshots(
    planes, namespace, server, url, key, monkeypatch
):
    seed(planes.source, metal3_fleet(namespace, 1, 1, 0))
    server.use(monkeypatch, "writer")
    flags = ["--kubeconfig", planes.source.kubeconfig, "-n", namespace, "-r", key.public]
    taken = pivot("snapshot", "--store", url, *flags, "-o", "json").expect(0).json
    assert "AccessDenied" in pivot("snapshots", "list", "--store", url).expect(3).err
    server.use(monkeypatch)
    shown = pivot("snapshots", "show", "--store", url, "-i", key.file, "-o", "json").expect(0).json
    assert (shown["id"], shown["objects"]) == (taken["id"], 20)


def test_failures_name_their_cause(server, url, monkeypatch):
    def failure(store):
        return pivot("snapshots", "list", "--store", store).expect(3).err

    assert "NoSuchBucket" in failure("s3://no-such-bucket")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", server.endpoint)
        assert f"at {endpoint}: Connection refused" in failure(f"{url}?endpoint={endpoint}")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-secret")
    said = failure(url)
    assert "SignatureDoesNotMatch" in said and "not-the-secret" not in said


def test_the_url_outranks_the_environment():
    environment = KEYS | {"AWS_ENDPOINT_URL": "http://127.0.0.1:1/"}
    assert parse_url("s3://b1//x/y/", environment) == Address("b1", "x/y", "http://127.0.0.1:1")
    assert parse_url("s3://b1?endpoint=http://127.0.0.1:2&region=r", environment) == Address(
        "b1", "", "http://127.0.0.1:2", "r"
    )


@pytest.mark.parametrize(
    ("url", "environment", "cause"),
    [
        ("s3://", KEYS, "bucket's name"),
        ("s3://key:hunter2@bucket/x", KEYS, "bucket's name"),
        ("s3://bucket/a/../b", KEYS, "dot segment"),
        ("s3://bucket?secret=hunter2", KEYS, "unknown or empty parameter"),
        ("s3://bucket?endpoint=", KEYS, "unknown or empty parameter"),
        ("s3://bucket?endpoint=http://key:hunter2@127.0.0.1", KEYS, "not a plain URL"),
        ("s3://bucket?endpoint=http://127.0.0.1:1", {}, "no credentials"),
        ("s3://bucket", {"AWS_PROFILE": "prod"}, "does not read profiles"),
    ],
)
def test_wrong_addresses_are_refused_without_a_request(url, environment, cause):
    with pytest.raises(UsageError, match=cause) as caught:
        check_credentials(parse_url(url, environment).endpoint, environment)
    assert "hunter2" not in str(caught.value)
