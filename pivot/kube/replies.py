"""Whether a successful reply is what was asked for. A gateway answers 200 to anything."""

from pivot.objects.keys import Obj
from pivot.objects.resources import Resource


def is_object(reply: Obj, resource: Resource, name: str) -> bool:
    """An empty `name` stands for one that the server generates."""
    found = _name_of(reply)
    return reply.get("kind") == resource.kind and bool(found) and name in ("", found)


def is_deletion(reply: Obj, resource: Resource, name: str) -> bool:
    confirmed = reply.get("kind") == "Status" and reply.get("status") == "Success"
    return confirmed or is_object(reply, resource, name)


def is_page(reply: Obj, resource: Resource) -> bool:
    # The API server itself gives `items: null` for an empty list of metadata.
    items = reply.get("items") or []
    if "items" not in reply or not isinstance(items, list) or not all(map(_name_of, items)):
        return False
    if reply.get("kind") in (f"{resource.kind}List", "PartialObjectMetadataList"):
        return True
    # A CRD may give its lists any name.
    return bool(items) and all(item.get("kind") == resource.kind for item in items)


def _name_of(obj: object) -> object:
    metadata = obj.get("metadata") if isinstance(obj, dict) else None
    return metadata.get("name") if isinstance(metadata, dict) else None
