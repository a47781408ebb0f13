"""Turns provider files into the tables that built-in providers have."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import orjson

from pivot.files.documents import Document, parse_documents
from pivot.files.models import read_settings, validate
from pivot.files.provider_format import (
    FORMAT_VERSION,
    KindEntry,
    PauseEntry,
    ProviderFile,
    ReadyEntry,
    ReferenceEntry,
)
from pivot.objects.findings import Finding
from pivot.objects.keys import GroupKind, Obj
from pivot.providers import described, load_rules
from pivot.providers.controllers import Controllers
from pivot.providers.model import Anchor, Control, Fleet, Kind, Provider, StoredVersion
from pivot.providers.pause import Pause
from pivot.providers.references import Ref, Relation, Selects
from pivot.providers.requirements import Requirement

# Every run's journal record holds the descriptions.
MAX_DESCRIPTION_BYTES = 64 * 1024

_CONTROLS = {
    None: Control.OWN_PAUSE,
    "follows-cluster": Control.THROUGH_ANCHOR,
    "none": Control.INERT,
    "unstoppable": Control.UNSTOPPABLE,
}


def load_providers(files: Sequence[Path], stored: Sequence[str] = ()) -> list[Provider]:
    """`stored` holds descriptions that were kept earlier, as in a snapshot."""
    sources = [
        *map(read_settings, files),
        *(parse_documents(text.encode(), "the stored description") for text in stored),
    ]
    built_in = load_rules()
    providers: dict[str, Provider] = {}
    seen: dict[GroupKind, str] = {}
    for document, file in (each for documents in sources for each in _validated(documents)):
        fields = file.model_dump(mode="json", by_alias=True, exclude_unset=True)
        text = orjson.dumps(fields | {"version": FORMAT_VERSION}, option=orjson.OPT_SORT_KEYS)
        if text.decode() in providers:
            continue
        if len(text) + sum(map(len, providers)) > MAX_DESCRIPTION_BYTES:
            limit = f"{MAX_DESCRIPTION_BYTES // 1024} KiB"
            raise document.error(
                (), f"the provider files are larger than {limit} in all.", "Describe fewer kinds."
            )
        kinds = {}
        for index, entry in enumerate(file.kinds):
            kind, at = GroupKind(entry.group, entry.kind), ("kinds", index)
            base = built_in.kind(kind)
            if built_in.is_final(kind) or base.follows_owner:
                raise document.error(at, f"pivot knows {kind} already.", "Remove it from the file.")
            if kind in seen:
                raise document.error(
                    at, f"{seen[kind]} describes {kind} too.", "Remove one of the two descriptions."
                )
            seen[kind], kinds[kind] = document.place(at), _kind(entry, base)
        providers[text.decode()] = Provider(
            name=file.name,
            description=text.decode(),
            kinds=kinds,
            review=partial(described.unknown_kinds, places={kind: seen[kind] for kind in kinds}),
            controller_finalizers=tuple(file.controller_finalizers),
        )
    return list(providers.values())


def _validated(documents: Sequence[Document]) -> Iterator[tuple[Document, ProviderFile]]:
    for document in documents:
        # Ahead of validation, whose complaints about a later format would mislead.
        fields = document.value if isinstance(document.value, dict) else {}
        if str(fields.get("version", FORMAT_VERSION)) != str(FORMAT_VERSION):
            raise document.error(
                ("version",),
                f"this pivot reads only version {FORMAT_VERSION} of the provider format.",
                f"Write `version: {FORMAT_VERSION}`, or upgrade pivot.",
            )
    return zip(documents, validate(documents, ProviderFile), strict=True)


def _kind(entry: KindEntry, base: Kind) -> Kind:
    """`base` is what a contract or a table says of the kind, which the entry adds to."""
    checks = [base.check, described.requiring(*map(_requirement, entry.ready))]
    checks += [described.refusing(entry.refuse)] if entry.refuse else []
    stopped = Controllers(tuple(entry.stop))
    # What pivot knows to be needed, such as an IP pool's pause, is never taken away.
    control = _CONTROLS[entry.controller]
    if base.control is Control.UNSTOPPABLE or (
        base.pause and not entry.pause and control is not Control.UNSTOPPABLE
    ):
        control = base.control

    def check(obj: Obj, fleet: Fleet) -> Iterator[Finding]:
        for each in filter(None, checks):
            yield from each(obj, fleet)

    return replace(
        base,
        control=control,
        control_of=None if control is Control.UNSTOPPABLE else base.control_of,
        pause=_pause(entry.pause) if entry.pause else base.pause,
        anchor=Anchor.HOST if entry.host else base.anchor,
        root=entry.root or base.root,
        last=entry.last or base.last,
        cluster_wide=entry.cluster_wide or base.cluster_wide,
        delete_acts=base.delete_acts if entry.delete_acts is None else entry.delete_acts,
        controllers=(lambda _: stopped) if entry.stop else base.controllers,
        allocator=entry.allocator or base.allocator,
        shared=entry.shared or base.shared,
        one_shot=entry.one_shot,
        refs=(*base.refs, *map(_ref, entry.references)),
        selects=(
            *base.selects,
            *(Selects(x.path, GroupKind(x.group, x.kind), x.same) for x in entry.selects),
        ),
        check=check,
        secret_fields=(*base.secret_fields, *entry.secret_fields),
        controller_fields=(*base.controller_fields, *entry.controller_fields),
        uid_fields=tuple(entry.uid_fields),
        stored_versions=tuple(
            StoredVersion(each.field, _ref(each.of)) for each in entry.stored_versions
        ),
    )


def _pause(entry: PauseEntry) -> Pause:
    if entry.value is None:
        return Pause.annotation(entry.annotation)
    return Pause(entry.path, entry.value)


def _ref(entry: ReferenceEntry) -> Ref:
    return Ref(
        entry.path,
        GroupKind(entry.group, entry.kind) if entry.kind else None,
        Relation(entry.relation),
        optional=entry.optional,
        first=entry.first,
        namespace_field=entry.namespace_field,
        shared=entry.shared,
        namespace=entry.namespace,
        when=_requirement(entry.when) if entry.when else None,
    )


def _requirement(entry: ReadyEntry) -> Requirement:
    return Requirement(entry.condition, entry.field, tuple(entry.one_of), entry.unset)
