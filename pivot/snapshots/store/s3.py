"""A store in an S3 bucket. obstore's async calls need asyncio, so these are its blocking ones."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import obstore.exceptions
import obstore.store

from pivot.errors import UsageError
from pivot.files.limits import MIB, printable
from pivot.files.text import read_bytes
from pivot.snapshots.store.failures import StoreDeniedError, StoreError, StoreFullError
from pivot.snapshots.store.names import SUFFIXES
from pivot.snapshots.store.tarball import MAX_ARCHIVE_BYTES, check_size

_FORM = "Write s3://BUCKET/PREFIX, and if need be ?endpoint=https://HOST&region=REGION."
_BUCKET = re.compile(r"[A-Za-z0-9][-A-Za-z0-9._]{1,254}")
_ENDPOINT = re.compile(r"https?://([-A-Za-z0-9._]+|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?(/[-\w./]*)?")
_ENDPOINT_VARIABLES = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
# Each way to give credentials, with all the variables that it takes.
_CREDENTIALS = (
    ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
)
_SILENCE = timedelta(seconds=30)
# In bytes a second. A transfer may take as long as it would at this rate.
_SLOWEST_LINK = 8 * 1024
_FULL = re.compile(r"QuotaExceeded|StorageFull|InsufficientStorage|507 Insufficient")
_TIMED_OUT = re.compile(r"TimedOut|timed out")
_RETRY: Any = {"max_retries": 5, "retry_timeout": timedelta(seconds=20)}


@dataclass(frozen=True, slots=True)
class Address:
    bucket: str
    prefix: str
    # Empty for Amazon's own.
    endpoint: str = ""
    region: str = ""
    archive: str | None = None


def open_s3(url: str) -> tuple["S3Store", str | None]:
    address = parse_url(url, os.environ)
    check_credentials(address.endpoint, os.environ)
    return S3Store(address), address.archive


def parse_url(url: str, environment: Mapping[str, str]) -> Address:
    """No error quotes the URL, where people put passwords."""
    place, _, query = url[len("s3://") :].partition("?")
    bucket, _, path = place.partition("/")
    if not _BUCKET.fullmatch(bucket):
        raise UsageError(
            "The S3 URL does not begin with a bucket's name.",
            f"{_FORM} Keys go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
        )
    parts = [part for part in path.split("/") if part]
    settings = dict(parse_qsl(query, keep_blank_values=True))
    if settings.keys() - {"endpoint", "region"} or not all(settings.values()):
        raise UsageError("The S3 URL has an unknown or empty parameter.", _FORM)
    if {".", ".."} & set(parts) or not path.isprintable():
        raise UsageError("The S3 URL's prefix has a dot segment or a control character.", _FORM)
    endpoint = settings.get("endpoint") or next(
        filter(None, map(environment.get, _ENDPOINT_VARIABLES)), ""
    )
    if endpoint and not _ENDPOINT.fullmatch(endpoint):
        raise UsageError("The S3 endpoint is not a plain URL.", "Write it like https://HOST:9000.")
    if not re.fullmatch(r"[-\w]*", settings.get("region", "")):
        raise UsageError("The S3 region is malformed.", "Write it like eu-west-1.")
    archive = parts.pop() if parts and parts[-1].endswith(SUFFIXES) else None
    region = settings.get("region", "")
    return Address(bucket, "/".join(parts), endpoint.rstrip("/"), region, archive)


def check_credentials(endpoint: str, environment: Mapping[str, str]) -> None:
    """With none, obstore would ask the instance's metadata service, and slowly fail elsewhere."""
    if environment.get("AWS_SKIP_SIGNATURE", "").lower() in ("1", "true", "on", "yes", "y"):
        return
    if any(all(map(environment.get, names)) for names in _CREDENTIALS):
        return
    for names in _CREDENTIALS:
        if given := next(filter(environment.get, names), None):
            missing = next(name for name in names if name != given)
            raise UsageError(f"{given} is set, but {missing} is not.", "Set both, or neither.")
    if environment.get("AWS_PROFILE"):
        raise UsageError(
            "AWS_PROFILE is set, but pivot does not read profiles.",
            'Export its keys first: `eval "$(aws configure export-credentials --format env)"`.',
        )
    if endpoint and not (urlsplit(endpoint).hostname or "").endswith(".amazonaws.com"):
        raise UsageError(
            f"There are no credentials for {endpoint}.",
            "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
        )


class S3Store:
    def __init__(self, address: Address) -> None:
        self.location = f"s3://{address.bucket}/{address.prefix}".rstrip("/")
        self._address = address
        bundle = os.environ.get("AWS_CA_BUNDLE")
        self._authority = read_bytes(Path(bundle), 4 * MIB) if bundle else None
        self._bucket = self._client(timeout=_time_for(MAX_ARCHIVE_BYTES), read_timeout=_SILENCE)

    def _client(self, **timeouts: timedelta) -> obstore.store.S3Store:
        address = self._address
        # A bucket with Object Lock takes no write without a checksum.
        config: Any = {"disable_bulk_delete": True, "checksum_algorithm": "SHA256"}
        client: Any = {"connect_timeout": "5s", **timeouts}
        if address.region:
            config["region"] = address.region
        if address.endpoint:
            # The second outranks the first, and may be set in the environment.
            config |= {"endpoint": address.endpoint, "aws_endpoint_url_s3": address.endpoint}
            client["allow_http"] = address.endpoint.startswith("http://")
        if self._authority:
            client["root_certificate"] = self._authority
        with self._failing("open"):
            return obstore.store.S3Store(
                address.bucket,
                prefix=address.prefix or None,
                config=config,
                client_options=client,
                retry_config=_RETRY,
            )

    def sizes(self) -> dict[str, int]:
        with self._failing("list"):
            found = self._bucket.list_with_delimiter()["objects"]
        return {each["path"]: each["size"] for each in found}

    def read(self, name: str) -> bytes:
        with self._failing(f"read {printable(name)} in"):
            reply = self._bucket.get(name)
            check_size(reply.meta["size"])
            return bytes(reply.bytes())

    def write(self, name: str, content: bytes) -> None:
        # A server is silent until it has the whole body, so only the size can set the timeout.
        bucket = self._client(timeout=_time_for(len(content)))
        # One request, which S3 applies whole or not at all, and which leaves no parts behind.
        with self._failing("write to"):
            bucket.put(name, content, use_multipart=False)

    def delete(self, name: str) -> None:
        with self._failing(f"delete {name} in"):
            self._bucket.delete(name)

    @contextmanager
    def _failing(self, action: str) -> Iterator[None]:
        try:
            yield
        except (obstore.exceptions.BaseError, OSError, ValueError) as error:
            text, endpoint = str(error), self._address.endpoint
            where = f"{self.location} at {endpoint}" if endpoint else self.location
            kind, remedy = _diagnosis(text)
            raise kind(f"Cannot {action} {where}: {_reason(text)}.", remedy) from None


def _time_for(size: int) -> timedelta:
    return _SILENCE + timedelta(seconds=size // _SLOWEST_LINK)


def _diagnosis(text: str) -> tuple[type[StoreError], str]:
    if _FULL.search(text):
        return StoreFullError, "Raise the bucket's quota, or keep fewer snapshots."
    if re.search(r"\b40[13] (Forbidden|Unauthorized)", text):
        remedy = "Check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and the bucket's policy."
        return StoreDeniedError, remedy
    if _TIMED_OUT.search(text):
        return StoreError, "Check that the server is up, and the link to it. One of them stalled."
    return StoreError, "Check the bucket, AWS_ENDPOINT_URL, AWS_REGION and the credentials."


def _reason(text: str) -> str:
    """A server's error document can repeat the signed request, so only its code is passed on."""
    for pattern in (
        r"<Code>(\w+)</Code>",
        r"status code: ([0-9]{3}[ A-Za-z]*)",
        r"(Connection refused|failed to lookup address|InvalidCertificate|TimedOut|timed out)",
    ):
        if found := re.search(pattern, text):
            return found[1].strip()
    return printable(text.partition("\n")[0].partition("<")[0][:200])
