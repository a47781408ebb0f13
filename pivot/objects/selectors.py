"""Kubernetes label selectors, with the grammar and the meaning of `kubectl -l`."""

import re
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from pivot.errors import UsageError

_TOKEN = re.compile(r"==|!=|[=!(),<>]|[^=!(),<> \t\r\n]+")
_SYMBOLS = frozenset(("==", "!=", *"=!(),<>"))
_NAME = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_PREFIX = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_NAME_RULE = "up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"
_EXAMPLE = "Write it like 'env=prod,tier in (web,db),!canary'."


class Operator(StrEnum):
    EQUALS = "="
    NOT_EQUALS = "!="
    IN = "in"
    NOT_IN = "notin"
    LESS = "<"
    GREATER = ">"
    EXISTS = ""
    ABSENT = "!"


@dataclass(frozen=True, slots=True, order=True)
class Requirement:
    key: str
    operator: Operator
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case Operator.EQUALS | Operator.IN:
                return value in self.values
            case Operator.NOT_EQUALS | Operator.NOT_IN:
                return value not in self.values
            case Operator.EXISTS:
                return value is not None
            case Operator.ABSENT:
                return value is None
            case Operator.LESS | Operator.GREATER:
                number, bound = _integer(value or ""), int(self.values[0])
                if number is None:
                    return False
                return number < bound if self.operator is Operator.LESS else number > bound

    def __str__(self) -> str:
        if self.operator in (Operator.EXISTS, Operator.ABSENT):
            return f"{self.operator}{self.key}"
        if self.operator in (Operator.IN, Operator.NOT_IN):
            return f"{self.key} {self.operator} ({','.join(self.values)})"
        return f"{self.key}{self.operator}{self.values[0]}"


@dataclass(frozen=True, slots=True)
class Selector:
    """Matches when all its requirements do, so an empty one matches everything."""

    requirements: tuple[Requirement, ...] = ()

    def matches(self, labels: Mapping[str, str] | None) -> bool:
        return all(each.matches(labels or {}) for each in self.requirements)

    def __str__(self) -> str:
        """One spelling whatever the order and spacing typed, which an API server accepts."""
        return ",".join(map(str, self.requirements))


def parse_selector(text: str) -> Selector:
    return _Parser(text).selector()


def label_selector(fields: Mapping[str, Any]) -> Selector:
    """From the `matchLabels` and `matchExpressions` of an object. An unknown operator is `In`."""
    operators = {
        "NotIn": Operator.NOT_IN,
        "Exists": Operator.EXISTS,
        "DoesNotExist": Operator.ABSENT,
    }
    labels = (
        Requirement(key, Operator.EQUALS, (value,))
        for key, value in (fields.get("matchLabels") or {}).items()
    )
    expressions = (
        Requirement(
            each.get("key", ""),
            operators.get(each.get("operator"), Operator.IN),
            tuple(each.get("values") or ()),
        )
        for each in fields.get("matchExpressions") or ()
    )
    return Selector((*labels, *expressions))


def _integer(text: str) -> int | None:
    if re.fullmatch(r"[-+]?[0-9]{1,63}", text) and -(2**63) <= int(text) < 2**63:
        return int(text)
    return None


def _quote(text: str) -> str:
    return repr(text if len(text) <= 100 else f"{text[:100]}...")


class _Parser:
    """Reads tokens from the left. The empty token is the end."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens: deque[str] = deque(_TOKEN.findall(text))

    def selector(self) -> Selector:
        if not self._tokens:
            return Selector()
        requirements = {self._requirement()}
        while self._accept(","):
            requirements.add(self._requirement())
        if self._tokens:
            raise self._expected("a comma or the end")
        return Selector(tuple(sorted(requirements)))

    def _requirement(self) -> Requirement:
        if self._accept("!"):
            return Requirement(self._key(), Operator.ABSENT)
        key = self._key()
        if self._peek() in ("", ","):
            return Requirement(key, Operator.EXISTS)
        if self._peek() not in ("=", "==", "!=", "in", "notin", "<", ">"):
            raise self._expected("one of =, ==, !=, in, notin, < and >")
        operator = Operator(self._tokens.popleft().replace("==", "="))
        if operator in (Operator.IN, Operator.NOT_IN):
            return Requirement(key, operator, self._value_set())
        value = self._value()
        if operator in (Operator.LESS, Operator.GREATER) and _integer(value) is None:
            raise self._error(f"{operator} needs a whole number", "Write it like 'rack>3'.")
        return Requirement(key, operator, (value,))

    def _key(self) -> str:
        if not self._peek() or self._peek() in _SYMBOLS:
            raise self._expected("a label key")
        key = self._tokens.popleft()
        prefix, slash, name = key.rpartition("/")
        if not _NAME.fullmatch(name) or (
            slash and not (len(prefix) <= 253 and _PREFIX.fullmatch(prefix))
        ):
            raise self._error(
                f"{_quote(key)} is not a label key",
                f"A key is an optional lower-case domain and '/', then {_NAME_RULE}.",
            )
        return key

    def _value(self) -> str:
        if not self._peek() or self._peek() in _SYMBOLS:
            return ""
        value = self._tokens.popleft()
        if not _NAME.fullmatch(value):
            raise self._error(
                f"{_quote(value)} is not a label value", f"A value is empty, or {_NAME_RULE}."
            )
        return value

    def _value_set(self) -> tuple[str, ...]:
        if not self._accept("("):
            raise self._expected("'('")
        values = {self._value()}
        while self._accept(","):
            values.add(self._value())
        if not self._accept(")"):
            raise self._expected("a comma or ')'")
        return tuple(sorted(values))

    def _peek(self) -> str:
        return self._tokens[0] if self._tokens else ""

    def _accept(self, token: str) -> bool:
        return self._peek() == token and bool(self._tokens.popleft())

    def _expected(self, wanted: str) -> UsageError:
        found = _quote(self._peek()) if self._tokens else "the end"
        return self._error(f"expected {wanted}, but found {found}", _EXAMPLE)

    def _error(self, problem: str, remedy: str) -> UsageError:
        return UsageError(f"In the label selector {_quote(self._text)}, {problem}.", remedy)
