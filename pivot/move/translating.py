"""`--translate`: a move into another API group, which alone may stay within one cluster."""

from dataclasses import replace

from pivot.cluster.live import LiveCluster
from pivot.errors import UsageError
from pivot.graph.mapping import KeyMapping
from pivot.providers.rules import Rules
from pivot.providers.translation import Translation


def translation_named(name: str, rules: Rules) -> Translation | None:
    if name and name not in rules.translations:
        raise UsageError(
            f"There is no translation {name!r}.", f"Choose from {', '.join(rules.translations)}."
        )
    return rules.translations.get(name)


def translated(
    mapping: KeyMapping,
    translation: Translation | None,
    source: LiveCluster | None,
    target: LiveCluster | None,
) -> KeyMapping:
    if translation is None:
        return mapping
    in_place = bool(source and target and source.identity.same_as(target.identity))
    if in_place and mapping.namespaces:
        raise UsageError(
            "Within one cluster a translation cannot rename a namespace: hosts and Secrets stay.",
            "Leave out --to-namespace and --namespace-map.",
        )
    return replace(mapping, translation=translation, in_place=in_place)
