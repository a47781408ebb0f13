"""HTTP/1.1 messages as bytes: writes a request, and reads answers with llhttp. It does no I/O."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import httptools

MAX_HEAD = 2**20

Headers = Sequence[tuple[bytes, bytes]]

_TOKEN = rb"[-!#$%&'*+.^_`|~0-9a-zA-Z]+"
_REQUEST_HEAD = re.compile(
    rb"%s [!-~]+ HTTP/1\.1\r\n(?:%s: [^\x00-\x08\x0a-\x1f\x7f]*\r\n)*\r\n" % (_TOKEN, _TOKEN)
)


class BadRequestError(Exception):
    """A name or a value would change the meaning of the request."""


class BadAnswerError(Exception):
    """It is no HTTP, or it ends too early."""


@dataclass(slots=True)
class Head:
    status: int
    # With their names in lower case.
    headers: Headers

    def all(self, name: bytes) -> list[str]:
        return [value.decode(errors="replace") for key, value in self.headers if key == name]


def request(method: str, target: str, headers: Headers, body: bytes | None) -> bytes:
    lines = [f"{method} {target} HTTP/1.1".encode(errors="replace"), *map(b": ".join, headers)]
    if body is not None:
        lines.append(b"Content-Length: %d" % len(body))
    head = b"\r\n".join([*lines, b"", b""])
    # The count finds a value that holds a whole further header.
    if head.count(b"\n") != len(lines) + 1 or not _REQUEST_HEAD.fullmatch(head):
        raise BadRequestError
    return head + body if body else head


class Answers:
    """The answers on one connection. The methods named `on_...` are the parser's to call."""

    def __init__(self) -> None:
        self._parser = httptools.HttpResponseParser(self)
        self.expect()

    def expect(self) -> None:
        """Forget the last answer."""
        self.head: Head | None = None
        self.is_complete = False
        # Whether the answer is complete, nothing has followed it, and the server takes another.
        self.can_go_on = False
        self._headers: list[tuple[bytes, bytes]] = []
        self._pieces: list[bytes] = []
        self._head_size = 0

    def feed(self, data: bytes | bytearray) -> None:
        """No data means that the server has hung up."""
        if not data:
            if not (self.head and _ends_with_connection(self.head)):
                raise BadAnswerError
            self.is_complete = True
            return
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.can_go_on = False
            if not self.is_complete:
                raise BadAnswerError from None
        if self.head is None:
            self._head_size += len(data)
            if self._head_size > MAX_HEAD:
                raise BadAnswerError

    def take_body(self) -> bytes:
        """What has come of it since the last call."""
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)

    def on_message_begin(self) -> None:
        self._headers, self.can_go_on = [], False

    def on_header(self, name: bytes, value: bytes) -> None:
        if self.head is None:
            self._headers.append((name.lower(), value.rstrip()))

    def on_headers_complete(self) -> None:
        # A status below 200 only announces the real answer.
        if self.head is None and (status := self._parser.get_status_code()) >= 200:
            self.head = Head(status, self._headers)

    def on_body(self, piece: bytes) -> None:
        if not self.is_complete:
            self._pieces.append(piece)

    def on_message_complete(self) -> None:
        if self.head and not self.is_complete:
            self.is_complete, self.can_go_on = True, self._parser.should_keep_alive()


def _ends_with_connection(head: Head) -> bool:
    return not (head.all(b"content-length") or head.all(b"transfer-encoding"))
