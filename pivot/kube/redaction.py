"""Makes a server's text safe to show: it may quote what was sent, or what is stored."""

import base64
import json
import re
from collections.abc import Iterable, Iterator

MASK = "[redacted]"
MAX_MESSAGE = 1000
# Shorter values are masked only as whole words, or no message would stay readable.
_SHORT = 4

# How validation quotes a value. For a bad patch, that is the whole stored object.
_QUOTED_VALUE = re.compile(
    r'((?:Invalid|Unsupported|Duplicate) value: )(?:"(?:[^"\\]|\\.)*"|.*)', re.DOTALL
)
_DUMP = re.compile(r"(?:map\[(?!string\])|\[\]byte\{|\{\\*\").*", re.DOTALL)
_DENIAL_REASON = re.compile(r"(denied (?:the )?request: ).*", re.DOTALL)


def mask_secret(message: str, body: object, *, stored: bool) -> str:
    """Mask a message about a Secret. `stored` says that the server holds values we did not send."""
    if stored:
        message = _DENIAL_REASON.sub(r"\1[withheld, as it may quote the Secret]", message)
    message = mask(message, (form for value in _values(body) for form in _forms(value)))
    return _DUMP.sub(MASK, _QUOTED_VALUE.sub(rf"\1{MASK}", message))


def mask(message: str, values: Iterable[str]) -> str:
    present = {value for value in values if value.strip() and value in message}
    if not present:
        return message
    patterns = (
        re.escape(value) if len(value) >= _SHORT else rf"(?<!\w){re.escape(value)}(?!\w)"
        for value in sorted(present, key=len, reverse=True)
    )
    return re.sub("|".join((re.escape(MASK), *patterns)), MASK, message)


def printable(message: str) -> str:
    """One line of bounded length that cannot steer a terminal."""
    line = " ".join(message.split())
    if len(line) > MAX_MESSAGE:
        # The end of a validation message says what is wrong with the value before it.
        line = f"{line[: MAX_MESSAGE - 300]} [...] {line[-293:]}"
    return "".join(each if each.isprintable() else "?" for each in line)


def _values(body: object) -> Iterator[str]:
    if isinstance(body, dict):
        yield from _strings([body.get("data"), body.get("stringData")])
    elif isinstance(body, list):
        for step in body:
            path = str(step.get("path", ""))
            if not path:
                yield from _values(step.get("value"))
            elif path.startswith(("/data", "/stringData")):
                yield from _strings(step.get("value"))


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)
    elif value is not None:
        yield str(value)


def _forms(value: str) -> Iterator[str]:
    """A value as sent, encoded and decoded; whole and by line; plain and as a quoted string."""
    contents = [value.encode()]
    yield base64.b64encode(contents[0]).decode()
    try:
        contents.append(base64.b64decode(value, validate=True))
    except ValueError:
        contents.append(b"")
    for content in filter(None, contents):
        yield f"[{' '.join(map(str, content[:4096]))}]"
        text = content.decode(errors="replace")
        lines = (line.strip() for line in text.splitlines())
        for part in (text, text.strip(), *(line for line in lines if len(line) >= _SHORT)):
            yield part
            yield json.dumps(part)[1:-1]
            yield json.dumps(part, ensure_ascii=False)[1:-1]
