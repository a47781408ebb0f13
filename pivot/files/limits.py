"""How large and how deep a file may be, and the words that every reader's errors share."""

from typing import Any

from pivot.errors import UsageError

MIB = 1024 * 1024

# Room for a whole fleet in one `kind: List`.
MAX_FILE_BYTES = 128 * MIB
# Files that people write: patches, providers, configuration.
MAX_SETTINGS_BYTES = 4 * MIB
# Far below Python's recursion limit, and orjson's 255 levels.
MAX_DEPTH = 100
# All that a file's aliases expand to, measured as JSON.
MAX_ALIAS_BYTES = 1 * MIB

# The keys and indexes that lead to a value.
Location = tuple[str | int, ...]


def printable(text: object) -> str:
    """The text with its control characters spelled out, so that a terminal only shows it."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def error_at(source: str, line: int, cause: str, remedy: str) -> UsageError:
    return UsageError(f"{printable(source)}:{line}: {cause}", remedy)


def too_deep(source: str, line: int) -> UsageError:
    return error_at(
        source, line, f"values are nested more than {MAX_DEPTH} levels deep.", "Flatten them."
    )


def depth_of(value: Any) -> int:
    """How many mappings and lists lie inside one another."""
    depth = 0
    level = [value] if type(value) in (dict, list) else []
    while level:
        depth += 1
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
    return depth
