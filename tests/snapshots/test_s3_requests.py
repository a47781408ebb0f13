"""What the S3 store sends, seen by a server of this test's own on loopback."""

import base64
import hashlib
import threading
import time
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pivot.errors import PivotError, UsageError
from pivot.snapshots.store import s3
from pivot.snapshots.store.backends import open_store
from tests.support.s3 import S3Server

URL = "s3://bucket/fleet"


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        self.server.requests.append((self.path, self.headers))
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        time.sleep(self.server.delay)
        self.send_response(200)
        self.send_header("ETag", '"1"')
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_GET = do_PUT = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    """It stands in for the instance's metadata service too."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.delay = [], 0
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        S3Server(f"http://127.0.0.1:{server.server_port}", "secret", tmp_path).use(monkeypatch)
        yield server
        server.shutdown()


def test_each_write_has_the_checksum_that_object_lock_needs(bucket):
    open_store(URL)[0].write("name", b"content")

    ((_, headers),) = bucket.requests
    checksum = base64.b64encode(hashlib.sha256(b"content").digest()).decode()
    assert headers["x-amz-checksum-sha256"] == checksum


def test_a_write_gets_the_time_that_its_size_takes(bucket, monkeypatch):
    monkeypatch.setattr(s3, "_SILENCE", timedelta(seconds=0.2))
    monkeypatch.setitem(s3._RETRY, "max_retries", 0)
    bucket.delay, store = 1, open_store(URL)[0]

    store.write("large", bytes(2**20))

    with pytest.raises(PivotError, match="stalled") as caught:
        store.write("small", b"")
    assert "credentials" not in str(caught.value)


@pytest.mark.parametrize(
    ("given", "missing"),
    [
        ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
        ("AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE"),
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
    ],
)
def test_half_given_credentials_never_fall_back_to_the_instances(
    bucket, monkeypatch, given, missing
):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    monkeypatch.setenv(given, f"http://127.0.0.1:{bucket.server_port}/given")

    with pytest.raises(UsageError, match=missing):
        open_store(URL)[0].sizes()

    assert bucket.requests == []
