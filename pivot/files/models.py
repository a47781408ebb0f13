"""Reads a file into a pydantic model, and reports all that is wrong with it, line by line.

Models should forbid unknown keys, as `FileModel` does. The message of a `ValueError` from a
validator is shown as it is, so it must not hold a value that could be secret.
"""

import difflib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from pivot.errors import UsageError
from pivot.files.documents import Document, read_documents
from pivot.files.limits import MAX_SETTINGS_BYTES, Location, printable
from pivot.wording import shortened

M = TypeVar("M", bound=BaseModel)

MAX_PROBLEMS_SHOWN = 50

# A missing space or quote can turn a value into a key, so only keys that read as words are shown.
_WORDLIKE = re.compile(r"(?=.{1,40}\Z)[A-Za-z_./-]+(?:[0-9]{1,2}[A-Za-z_./-]*)?")
_PLAIN_WORDS = {
    "dict_type": "must be a mapping",
    "model_type": "must be a mapping",
    "model_attributes_type": "must be a mapping",
    "dataclass_type": "must be a mapping",
    "list_type": "must be a list",
    "tuple_type": "must be a list",
    "string_type": "must be text",
}


def as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _as_text(value: object) -> object:
    return str(value) if type(value) in (int, float) else value


Texts = Annotated[list[str], BeforeValidator(as_list, json_schema_input_type=str | list[str])]
Duration = Annotated[str, BeforeValidator(_as_text, json_schema_input_type=str | float)]


class FileModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


def load_model(path: Path, model: type[M]) -> M:
    """The file's single document as a `model`."""
    documents = read_settings(path)
    if len(documents) > 1:
        raise documents[1].error((), "a second document starts here.", "Join the two into one.")
    return validate(documents, model)[0]


def read_settings(path: Path) -> list[Document]:
    """The documents, at least one, of a file that a person wrote."""
    documents = read_documents(path, max_bytes=MAX_SETTINGS_BYTES, unique_keys=True)
    if not documents:
        raise UsageError(
            f"{printable(path)}:1: the file is empty.", "Fill it in, or name another file."
        )
    return documents


def validate(documents: Sequence[Document], model: type[M]) -> list[M]:
    results: list[M] = []
    problems: list[tuple[int, str]] = []
    for document in documents:
        try:
            results.append(model.model_validate(document.value))
        except ValidationError as error:
            details = error.errors(include_url=False)
            problems += (_describe(each, document, model) for each in details)
    if not problems:
        return results
    source = printable(documents[0].source)
    lines = [f"{source}:{line}: {text}" for line, text in sorted(set(problems))]
    if len(lines) == 1:
        raise UsageError(lines[0], "Correct that line.")
    shown = shortened(lines, MAX_PROBLEMS_SHOWN, ".")
    raise UsageError(
        "\n  ".join([f"{source} has {len(lines)} problems:", *shown]), "Correct those lines."
    )


def _describe(error: ErrorDetails, document: Document, model: type[BaseModel]) -> tuple[int, str]:
    location = _in_file(error["loc"], document.value)
    line = document.line_of(location)
    kind = error["type"]
    if kind == "missing":
        return line, f"{_spell((*location, error['loc'][-1]))} is required."
    if kind in ("extra_forbidden", "unexpected_keyword_argument"):
        return line, _unknown_key(location, model)
    if kind == "union_tag_invalid":  # pydantic's own message quotes the value
        context = error["ctx"]
        message = f"{context['discriminator']} must be one of {context['expected_tags']}"
    elif kind == "string_type" and isinstance(error["input"], int | float):
        message = "must be text, so put it in quotes"
    elif kind == "value_error":
        message = str(error["ctx"]["error"])
    else:
        message = _PLAIN_WORDS.get(kind) or error["msg"]
        message = re.sub(r"^(Input|String|List|Tuple) should", "must", message)
    ending = "" if message.endswith((".", "?")) else "."
    return line, f"{_spell(location)}: {printable(message)}{ending}"


def _in_file(location: Location, value: Any) -> Location:
    """The steps that exist in the file: pydantic adds others for the members of a union."""
    steps = []
    for step in location:
        if (isinstance(value, dict) and step in value) or (
            isinstance(value, list) and isinstance(step, int) and step < len(value)
        ):
            steps.append(step)
            value = value[step]  # type: ignore[index]
    return tuple(steps)


def _spell(location: Location) -> str:
    steps = (
        f"[{step}]" if isinstance(step, int) else f".{step if _WORDLIKE.fullmatch(step) else '*'}"
        for step in location
    )
    return "".join(steps).removeprefix(".") or "the document"


def _unknown_key(location: Location, model: type[BaseModel]) -> str:
    key = str(location[-1])
    text = f"unknown key `{key}`" if _WORDLIKE.fullmatch(key) else "unknown key"
    if location[:-1]:
        text += f" in {_spell(location[:-1])}"
    known = {name.lower(): name for name in _keys_at(location[:-1], model)}
    if close := difflib.get_close_matches(key.lower()[:100], known, n=1):
        return f"{text}. Did you mean `{known[close[0]]}`?"
    return f"{text}. The keys are: {', '.join(known.values())}." if known else f"{text}."


def _keys_at(location: Location, model: type[BaseModel]) -> list[str]:
    models, in_mapping = [model], False
    for step in location:
        annotations = [fields[step] for fields in map(_fields, models) if step in fields]
        # `_models_in` has looked past an index or a mapping's key, which may be spelt like a field.
        if in_mapping:
            in_mapping = False
        elif annotations:
            in_mapping = all(get_origin(each) is dict for each in annotations)
            models = [inner for each in annotations for inner in _models_in(each)]
    return [name for each in models for name in _fields(each)]


def _fields(model: type[BaseModel]) -> dict[str, Any]:
    return {
        field.validation_alias if isinstance(field.validation_alias, str) else name: (
            field.annotation
        )
        for name, field in model.model_fields.items()
    }


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if arguments := get_args(annotation):
        for argument in arguments:
            yield from _models_in(argument)
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
