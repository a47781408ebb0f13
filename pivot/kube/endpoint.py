"""A server's address, and the proxy that leads to it by Go's reading of the environment."""

import ipaddress
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlsplit

from pivot.errors import UsageError

_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}


@dataclass(frozen=True, slots=True)
class Url:
    scheme: str
    host: str
    port: int
    path: str = ""
    username: str = field(default="", repr=False)
    password: str = field(default="", repr=False)

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def authority(self) -> str:
        return self.address.removesuffix(f":{_PORTS[self.scheme]}")

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}{self.path}"


@dataclass(frozen=True, slots=True)
class Endpoint:
    url: Url
    proxy: Url | None = None
    tls_server_name: str = ""

    def __str__(self) -> str:
        return f"{self.url} through the proxy {self.proxy}" if self.proxy else str(self.url)


def parse_url(text: str, schemes: tuple[str, ...] = tuple(_PORTS)) -> Url:
    """The first scheme is the default. Errors never quote the URL, which may hold a password."""
    try:
        parts = urlsplit(text if "://" in text else f"{schemes[0]}://{text}")
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        host = ""
    if not re.fullmatch(r"[\w.:%-]+", host):
        raise ValueError("is not a valid URL")
    if parts.scheme not in schemes:
        raise ValueError(f"has a scheme other than {', '.join(schemes)}")
    return Url(
        parts.scheme,
        host,
        port or _PORTS[parts.scheme],
        quote(parts.path, safe="/%:@+=,;"),
        unquote(parts.username or ""),
        unquote(parts.password or ""),
    )


def proxy_from_environment(url: Url, environ: Mapping[str, str] = os.environ) -> Url | None:
    def read(name: str) -> str:
        return (environ.get(name) or environ.get(name.lower(), "")).strip()

    variable = f"{url.scheme.upper()}_PROXY"
    address = _ip(url.host)
    if not read(variable) or url.host == "localhost" or (address and address.is_loopback):
        return None
    if any(_exempts(rule.strip(), url) for rule in read("NO_PROXY").lower().split(",")):
        return None
    try:
        return parse_url(read(variable))
    except ValueError as error:
        raise UsageError(f"{variable} {error}.", "Correct or unset the variable.") from None


def _exempts(rule: str, url: Url) -> bool:
    address = _ip(url.host)
    if rule == "*":
        return True
    if "/" in rule:
        try:
            return address is not None and address in ipaddress.ip_network(rule, strict=False)
        except ValueError:
            return False
    if with_port := re.fullmatch(r"(?:\[(.+)\]|([^:]+)):([0-9]+)", rule):
        if int(with_port[3]) != url.port:
            return False
        rule = with_port[1] or with_port[2]
    if address or _ip(rule):
        return address == _ip(rule)
    # "example.com" covers itself and what is below it; ".example.com" only what is below.
    if rule.startswith((".", "*.")):
        return url.host.endswith(rule.removeprefix("*"))
    return bool(rule) and (url.host == rule or url.host.endswith(f".{rule}"))


def _ip(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
