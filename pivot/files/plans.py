"""The file that `pivot plan --out` writes.

It is JSON with one line for each object that goes. It holds no secret content, and no hash of any.
"""

from pathlib import Path
from typing import Literal

import orjson
from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_camel

from pivot.errors import UsageError
from pivot.files.documents import read_documents
from pivot.files.limits import MAX_FILE_BYTES, MIB, printable
from pivot.files.models import FileModel, validate
from pivot.files.private import write_private
from pivot.objects.keys import Key

KIND = "PivotPlan"
FILE_VERSION = 1

_AGAIN = "Save a new plan with `pivot plan --out FILE`."


class _Model(FileModel):
    model_config = ConfigDict(alias_generator=to_camel, strict=True)


class ObjectName(_Model):
    group: str
    kind: str
    namespace: str
    name: str

    @property
    def key(self) -> Key:
        return Key(self.group, self.kind, self.namespace, self.name)


class ClusterName(_Model):
    uid: str
    server: str


class Selected(_Model):
    namespaces: list[str]
    clusters: list[str]
    selector: str
    spares: bool
    include: list[str]
    exclude: list[str]


class PatchFile(_Model):
    # From the plan's own directory.
    path: str = Field(min_length=1, pattern=r"^[^\x00]*$")
    # Its size and time, where it may write secret content, which no hash may cover.
    stamp: str


class Overridden(_Model):
    id: str
    object: ObjectName | None


class PinnedObject(_Model):
    object: ObjectName
    fate: Literal["move", "copy", "drop"]
    uid: str
    on_target: bool
    parts: dict[str, str]
    secret_version: str


class PlanFile(_Model):
    kind: Literal["PivotPlan"]
    version: Literal[1]
    source: ClusterName
    target: ClusterName
    # Clusters that the plan has only read, by the name in their flag.
    third_clusters: dict[str, ClusterName] = Field(default_factory=dict)
    selection: Selected
    skip_unready: bool
    namespace_map: dict[str, str]
    translate: str
    patches: list[PatchFile]
    providers: list[str]
    allow: list[str]
    overridden: list[Overridden]
    stage: bool
    # Both are false where the plan was made with neither flag.
    detach_hosts: bool
    no_detach_hosts: bool = False
    suspend_gitops: bool = False
    # As "POINT/NAME".
    hooks: list[str] = Field(default_factory=list)
    objects: list[PinnedObject]


def read_plan(path: Path) -> PlanFile:
    documents = read_documents(path)
    if not documents:
        raise UsageError(f"{printable(path)} is empty.", _AGAIN)
    first = documents[0]
    if not isinstance(first.value, dict) or first.value.get("kind") != KIND:
        shown = isinstance(first.value, dict) and "steps" in first.value
        what = "is the output of `pivot plan -o json`," if shown else "is"
        raise first.error((), f"this {what} not a saved plan.", _AGAIN)
    if len(documents) > 1:
        raise documents[1].error(
            (), "a second document starts here.", "Keep only one plan in each file."
        )
    version = first.value.get("version")
    if type(version) is int and version > FILE_VERSION:
        raise first.error(
            ("version",),
            f"the plan has format {version}, and this pivot reads format {FILE_VERSION}.",
            "Upgrade pivot, or make the plan again.",
        )
    try:
        return validate([first], PlanFile)[0]
    except UsageError as error:
        raise UsageError(error.cause, f"A saved plan must not be edited. {_AGAIN}") from None


def write_plan(path: Path, plan: PlanFile) -> None:
    """One object a line, so that two plans can be compared with diff."""
    # The first release refuses a key that it does not know, so these are written only if set.
    later = ("third_clusters", "no_detach_hosts", "suspend_gitops", "hooks")
    unset = {name for name in later if not getattr(plan, name)}
    fields = plan.model_dump(by_alias=True, exclude=unset)
    objects = b",\n".join(b"    " + orjson.dumps(each) for each in fields.pop("objects"))
    head = orjson.dumps(fields, option=orjson.OPT_INDENT_2).removesuffix(b"\n}")
    data = b'%b,\n  "objects": [\n%b\n  ]\n}\n' % (head, objects)
    if len(data) > MAX_FILE_BYTES:
        raise UsageError(
            f"The saved plan would be larger than the limit of {MAX_FILE_BYTES // MIB} MiB.",
            "Plan and move the fleet in parts, with -n or --cluster.",
        )
    write_private(path, data)
