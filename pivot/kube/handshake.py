"""Finds out whether an API server is up, by a TLS handshake and with no credentials."""

import ssl

import trio

from pivot.errors import UsageError
from pivot.kube.endpoint import Endpoint, parse_url, proxy_from_environment
from pivot.kube.errors import CredentialError
from pivot.kube.tls import Trust, certified_name
from pivot.kube.transport import FAULTS, TransportError, open_route


async def answers(server: str, authority: str, server_name: str, timeout: float) -> bool:
    """`authority` is PEM text. With none, any server that speaks TLS there counts as an answer.

    An address or an authority that cannot be used is a UsageError: it says nothing of the server.
    """
    try:
        url = parse_url(server, ("https", "http"))
    except ValueError as error:
        raise UsageError(f"The API server's address {error}.", "Correct the address.") from None
    endpoint = Endpoint(url, proxy_from_environment(url), server_name)
    return await shakes_hands(endpoint, Trust(authority.encode(), verify=bool(authority)), timeout)


async def shakes_hands(endpoint: Endpoint, trust: Trust, timeout: float) -> bool:
    if endpoint.url.scheme != "https":
        return False
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    try:
        context = trust.context()
        name = endpoint.tls_server_name or endpoint.url.host
        tls = context.wrap_bio(incoming, outgoing, server_hostname=certified_name(name))
    except (CredentialError, ValueError):
        raise UsageError(
            f"The certificate authority or the TLS server name of {endpoint.url} is not valid.",
            "Check both against that cluster's kubeconfig.",
        ) from None
    try:
        with trio.move_on_after(timeout):
            stream, tcp = await open_route(endpoint, context)
            with tcp.socket:
                while not _has_verified_server(tls):
                    await stream.send_all(outgoing.read())
                    if not (received := await stream.receive_some()):
                        return False
                    incoming.write(received)
                await stream.send_all(outgoing.read())
                return True
    except (*FAULTS, TransportError):
        pass
    return False


def _has_verified_server(tls: ssl.SSLObject) -> bool:
    """Takes the handshake as far as it goes, and does not wait to be turned away as a client."""
    try:
        tls.do_handshake()
    except ssl.SSLWantReadError:
        # Under TLS 1.2 the client has a cipher once it has checked the server's certificate and
        # signature. Under 1.3 it has one earlier, but is done before the server can refuse it.
        cipher = tls.cipher()
        return cipher is not None and cipher[1] != "TLSv1.3"
    return True
