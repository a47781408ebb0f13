from typing import Annotated, Literal

import pytest
from pydantic import Field

from pivot.errors import UsageError
from pivot.files.models import FileModel, load_model


class Sync(FileModel):
    type: Literal["sync"]
    keep_last: int = Field(1, alias="keepLast")


class Drill(FileModel):
    type: Literal["drill"]


class Config(FileModel):
    name: str
    jobs: dict[str, list[Annotated[Sync | Drill, Field(discriminator="type")]]] | None = None


def load(tmp_path, text):
    (tmp_path / "c.yaml").write_text(text)
    return load_model(tmp_path / "c.yaml", Config)


def test_loads(tmp_path):
    config = load(tmp_path, "name: a\njobs: {x: [{type: sync, keepLast: 3}]}")
    assert config.jobs["x"][0].keep_last == 3


def test_all_problems_come_at_once_with_lines_and_without_values(tmp_path):
    text = """\
nmae: a
jobs:
  nightly:
    - type: sync
      keep_last: 3
    - type: hunter2
    - {type: sync, keepLast: hunter2}
    - {type: drill, token:hunter2}
"""
    with pytest.raises(UsageError) as caught:
        load(tmp_path, text)
    assert caught.value.cause.replace(f"{tmp_path}/", "").split("\n  ") == [
        "c.yaml has 6 problems:",
        "c.yaml:1: name is required.",
        "c.yaml:1: unknown key `nmae`. Did you mean `name`?",
        "c.yaml:5: unknown key `keep_last` in jobs.nightly[0]. Did you mean `keepLast`?",
        "c.yaml:6: jobs.nightly[1]: 'type' must be one of 'sync', 'drill'.",
        "c.yaml:7: jobs.nightly[2].keepLast: must be a valid integer, "
        "unable to parse string as an integer.",
        "c.yaml:8: unknown key in jobs.nightly[3]. The keys are: type, keepLast.",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing\n", ":1: the file is empty"),
        ("name: a\n---\nname: b\n", ":3: a second document"),
        ("name: a\nname: b\n", ":2: this key is already set on line 1"),
        ('{"name": "a",\n"name": "b"}', ":2: this key is already set on line 1"),
        ("name: no\n", ":1: name: must be text, so put it in quotes"),
        ("- a\n", ":1: the document: must be a mapping"),
    ],
)
def test_refusals(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        load(tmp_path, text)
