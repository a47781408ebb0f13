"""How users name objects: `KIND[.GROUP][/[NAMESPACE/]NAME]`, with globs."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from pivot.errors import UsageError
from pivot.objects.keys import GroupKind, Key
from pivot.objects.resources import Catalog


@dataclass(frozen=True, slots=True)
class Pattern:
    text: str
    kind: str
    group: str | None
    namespace: str
    name: str

    @classmethod
    def parse(cls, text: str) -> "Pattern":
        parts = text.strip().split("/")
        if len(parts) > 3 or not all(parts):
            raise UsageError(
                f"{text!r} does not name an object.",
                "Write KIND, KIND/NAME or KIND/NAMESPACE/NAME, such as BareMetalHost/rack1-*.",
            )
        kind, dot, group = parts[0].lower().partition(".")
        namespace = parts[1] if len(parts) == 3 else "*"
        return cls(text, kind, group if dot else None, namespace, parts[-1] if parts[1:] else "*")

    def kinds(self, catalog: Catalog) -> frozenset[GroupKind]:
        """The kinds meant, by any name that kubectl takes: singular, plural or short."""
        return frozenset(
            kind
            for kind, served in catalog.kinds.items()
            if self.group in (None, kind.group)
            and any(
                fnmatchcase(name, self.kind)
                for name in (kind.kind.lower(), served.preferred.plural, *served.short_names)
            )
        )

    def bind(self, catalog: Catalog) -> "Matcher":
        return Matcher(self, self.kinds(catalog))


@dataclass(frozen=True, slots=True)
class Matcher:
    """A pattern whose kind has been looked up in one cluster."""

    pattern: Pattern
    kinds: frozenset[GroupKind]

    def matches(self, key: Key) -> bool:
        return (
            key.group_kind in self.kinds
            and fnmatchcase(key.namespace, self.pattern.namespace)
            and fnmatchcase(key.name, self.pattern.name)
        )
