"""What a YAML scalar means to kubectl.

kubectl's dialect is neither YAML 1.1 nor 1.2, and PyYAML's differs from all three: `y` is true,
`1e3` is 1000 and `0644` is octal, while dates and `52:54:00:12:34:56` stay text. The value then
passes through JSON, which makes whole floats integers and every key a string.
"""

import base64
import math
import re
import struct
from decimal import Decimal

Scalar = str | int | float | bool | None

TAG_PREFIX = "tag:yaml.org,2002:"

_WORDS: dict[str, Scalar] = {
    spelling: value
    for value, words in (
        (True, ("y", "yes", "true", "on")),
        (False, ("n", "no", "false", "off")),
        (None, ("", "~", "null")),
        (math.inf, (".inf", "+.inf")),
        (-math.inf, ("-.inf",)),
    )
    for word in words
    for spelling in (word, word.title(), word.upper())
}
_WORDS.update(dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan))

_INTEGERS = (
    (re.compile(r"([-+]?)0[xX]([0-9a-fA-F]+)"), 16),
    (re.compile(r"([-+]?)0[oO]?([0-7]+)"), 8),
    (re.compile(r"([-+]?)0[bB]([01]+)"), 2),
    (re.compile(r"0b([-+])([01]+)"), 2),
    (re.compile(r"([-+]?)(0|[1-9][0-9]{0,19})"), 10),
)
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
# After a leading dot, an underscore counts only between two digits.
_FRACTION = re.compile(r"\.[0-9]+(_[0-9]+)*([eE][-+]?[0-9]+(_[0-9]+)*)?")
_INT64 = range(-(2**63), 2**63)
_TAGGED_TYPES = {"bool": (bool,), "int": (int,), "float": (int, float), "null": (type(None),)}


class ScalarError(ValueError):
    """The scalar has no JSON form. The message never holds the scalar."""


def resolve_plain(text: str) -> Scalar:
    """The meaning of a scalar that has no quotes and no tag."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] == ".":
        return _finite(text, text) if _FRACTION.fullmatch(text) else text
    if text[0] not in "+-0123456789":
        return text
    digits = text.replace("_", "")
    for pattern, base in _INTEGERS:
        if match := pattern.fullmatch(digits):
            number = int(match[1] + match[2], base)
            if number in _INT64 or (not match[1] and number < 2**64):
                return number
    return _finite(digits, text) if _FLOAT.fullmatch(digits) else text


def _finite(digits: str, text: str) -> float | str:
    number = float(digits)
    return number if math.isfinite(number) else text


def resolve_tagged(tag: str, text: str) -> Scalar:
    """A tag that kubectl does not know leaves the text as it is."""
    name = tag.removeprefix(TAG_PREFIX)
    if name == "binary":
        try:
            return base64.b64decode(text.replace("\n", ""), validate=True).decode(errors="replace")
        except ValueError:
            raise ScalarError("a value tagged !!binary is not base64") from None
    if name not in _TAGGED_TYPES:
        return text
    value = resolve_plain(text)
    if type(value) not in _TAGGED_TYPES[name]:
        raise ScalarError(f"a value does not fit its tag !!{name}")
    return value


def as_value(scalar: Scalar) -> Scalar:
    if isinstance(scalar, float):
        if not math.isfinite(scalar):
            raise ScalarError("JSON has no infinity or NaN")
        if scalar.is_integer() and abs(scalar) < 2**63:
            return int(Decimal(repr(scalar)))
    elif isinstance(scalar, int) and scalar not in _INT64:
        return float(scalar)
    return scalar


def as_key(scalar: object) -> str:
    if isinstance(scalar, str):
        return scalar
    if isinstance(scalar, bool):
        return "true" if scalar else "false"
    if isinstance(scalar, int) and scalar in _INT64:
        return str(scalar)
    if isinstance(scalar, float):
        return _float_key(scalar)
    raise ScalarError("a key is null, a list, a mapping or too large a number")


def _float_key(number: float) -> str:
    """Go's shortest `%g` of the nearest 32-bit float."""
    single = _single(number)
    if not math.isfinite(single):
        return str(single).replace("inf", ".inf").replace("nan", ".nan")
    spellings = (f"{single:.{places}e}" for places in range(9))
    shortest = next(each for each in spellings if _single(float(each)) == single)
    exponent = int(shortest.partition("e")[2])
    return f"{Decimal(shortest):f}" if -4 <= exponent < 6 else shortest


def _single(number: float) -> float:
    try:
        return float(struct.unpack("<f", struct.pack("<f", number))[0])
    except OverflowError:
        return math.copysign(math.inf, number)
