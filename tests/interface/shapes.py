"""The shape of a JSON value: each path in it, with the type of what is there."""

import json
import re

# Programs branch on these, so their values are part of the shape.
_CONSTANTS = {
    *("v", "version", "outcome", "result", "state", "operation", "trigger"),
    *("fate", "action", "severity"),
}
_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", type(None): "null"}
_VARYING = (
    (re.compile(r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"), "<uid>"),
    (re.compile(r"[0-9a-f]{8,}\b"), "<hex>"),
)


def steady(text, namespace):
    """Without the parts of a name that differ from run to run."""
    text = text.replace(namespace, "<namespace>")
    for pattern, placeholder in _VARYING:
        text = pattern.sub(placeholder, text)
    return text


def shape(value, namespace, opaque=()):
    """`opaque` lists the paths under which the keys are somebody else's."""

    def facts(value, path, key=None):
        if path in opaque:
            yield f"{path} object"
        elif isinstance(value, dict):
            if not value:
                yield f"{path} object"
            for name, item in value.items():
                yield from facts(item, f"{path}.{steady(name, namespace)}", name)
        elif isinstance(value, list):
            yield f"{path} list"
            # The stored formats write a row as a list in a list, and its positions matter.
            is_row = path.endswith("[]")
            for index, item in enumerate(value):
                yield from facts(item, f"{path}[{index if is_row else ''}]")
        elif key in _CONSTANTS:
            yield f"{path} = {json.dumps(value)}"
        else:
            yield f"{path} {_TYPES[type(value)]}"

    return set(facts(value, ""))
