import json
import os
import random
import traceback

import pytest
import yaml

from pivot.errors import UsageError
from pivot.files import parse_documents, read_documents, write_private, yaml_reader
from pivot.files.limits import MAX_DEPTH, MAX_FILE_BYTES

VALUE = {"name": "zürich 🚀", "script": "a\nb\n", "list": [1, {"deep": True}]}
YAML = "name: zürich 🚀\nscript: |\n  a\n  b\nlist:\n- 1\n- deep: true\n"
SECRET = "hunter2"


def values(text, source="f.yaml"):
    data = text if isinstance(text, bytes) else text.encode()
    return [each.value for each in parse_documents(data, source)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(encoding, mark, newline):
    for text in (YAML, json.dumps(VALUE, indent="\t")):
        assert values((mark + text.replace("\n", newline)).encode(encoding)) == [VALUE]


@pytest.mark.parametrize(
    "text",
    [
        "---\na: 1\n---\n# nothing\n---\na: 2\n...\n",
        '{"a":1}{"a":2}',
        '{\n\t"a": 1\n}\n{\n\t"a": 2\n}\n',
        '{"a":1}\n---\n{"a":2}\n',
        '{"a":1}\n---\na: 2\n',
        "{a: 1}\n---\n{a: 2}",
        "\ufeffa: 1\n---\n\ufeffa: 2\n",
    ],
)
def test_several_documents(text):
    assert values(text) == [{"a": 1}, {"a": 2}]


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("x: 1\n---\n\na:\n  - 1\n  - b: 2\n    c: 3\n", (4, 6, 7)),
        ('{"x":"{"}\n---\n{\n\t"a": [[],\n\t\t{"b": "\\"",\n\t\t"c": 3}]}', (3, 5, 6)),
    ],
)
def test_lines(text, lines):
    document = parse_documents(text.encode(), "f")[1]
    places = [(), ("a", 1), ("a", 1, "c", "absent")]
    assert tuple(map(document.line_of, places)) == lines


def test_aliases_share_nothing():
    [value] = values("a: &x {l: [1]}\nb: *x\nc: {<<: *x}\n")
    value["a"]["l"].append(2)
    assert value["b"] == value["c"] == {"l": [1]}


def bomb(first):
    levels = (f"k{n + 1}: &k{n + 1} [{', '.join([f'*k{n}'] * 9)}]\n" for n in range(12))
    return f"k0: &k0 {first}\n" + "".join(levels)


BAD = [
    (f"a: 1\nb: {SECRET}: x\n", "f.yaml:2: this is not valid YAML"),
    (f'a: 1\nb: "{SECRET}\n', "f.yaml:2: this is not valid YAML"),
    (f"a:\n\tb: {SECRET}\n", "f.yaml:2: .*not tabs"),
    (f"a: 1\nb: *{SECRET}\n", "f.yaml:2: an alias refers to no anchor"),
    (f"a: &x [{SECRET}, *x]\n", "f.yaml:1: an alias refers to no anchor"),
    (f"a: 1\nb: !!int {SECRET}\n", "f.yaml:2: .*does not fit its tag"),
    (f"a: 1\n[{SECRET}]: 1\n", "f.yaml:2: a key is"),
    ("a: 1\nb: .inf\n", "f.yaml:2: JSON has no infinity"),
    ("a: 1\n<<: 3\n", "f.yaml:2: `<<` needs a mapping"),
    (f"a: 1\nb: {SECRET}\x1b\n", "f.yaml:2: .*control character"),
    (f"a: 1\nb: {SECRET}é\n".encode("latin-1"), "f.yaml:2: .*Save the file as UTF-8"),
    (b"\xef\xbb\xbfa: 1\n\xe9: 2\n", "f.yaml:2: the text is not valid UTF-8"),
    ("a: 1\nb: 2".encode("utf-16")[:-1], "f.yaml:2: the text is not valid UTF-16"),
    (f'{{"a":1}}\n{{"b":"{SECRET}', "f.yaml:2: this is not valid JSON.*cut short"),
    (f'{{\n"a": 1 // {SECRET}\n}}', "f.yaml:2: .*Remove the comments"),
    ('// note\n{"a": 1}', "f.yaml:1: .*Remove the comments"),
    ("```yaml\na: 1\n```\n", "f.yaml:1: .*Markdown fence"),
    ("a:\xa01\nb: 2\n", "no-break space on line 1"),
    (bomb("x"), "aliases expand to more than 1 MiB"),
    (bomb("x" * 100_000), "f.yaml:3: aliases expand"),
    ("a: " + "[" * 200_000, "f.yaml:1: .*nested more than 100"),
    ("- " * 200_000, "nested more than 100"),
    ("[" * 200_000, "nested more than 100"),
    ('{"a":' * 200_000, "nested more than 100"),
    (f"a: &x {'[' * 60}{']' * 60}\nb: {'[' * 60}*x{']' * 60}", "f.yaml:2: .*nested more"),
]


@pytest.mark.parametrize("loader", [yaml_reader._LOADER, yaml.BaseLoader])
@pytest.mark.parametrize(("text", "message"), BAD, ids=range(len(BAD)))
def test_errors_name_the_line_and_quote_nothing(text, message, loader, monkeypatch):
    monkeypatch.setattr(yaml_reader, "_LOADER", loader)
    monkeypatch.setattr(yaml, "__with_libyaml__", loader is not yaml.BaseLoader)
    with pytest.raises(UsageError, match=message) as caught:
        values(text)
    assert caught.value.remedy
    assert SECRET not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("start", ["", "# yaml\n"])
def test_the_depth_limit_is_exact(start):
    assert values(start + "[" * MAX_DEPTH + "]" * MAX_DEPTH)
    with pytest.raises(UsageError, match="nested"):
        values(start + "[" * (MAX_DEPTH + 1) + "]" * (MAX_DEPTH + 1))


def test_damaged_files_never_crash():
    rng = random.Random(2)
    samples = [YAML + "x: &a {b: 1}\ny: {<<: *a}\n", json.dumps(VALUE, indent=1) * 2]
    refused = 0
    for _ in range(4000):
        data = bytearray(rng.choice(samples).encode())
        for _ in range(rng.randint(1, 3)):
            data[rng.randrange(len(data))] = rng.choice(b"{}[]:,\"'\\*&!%-?|>#\n\t\0\xff 0")
        try:
            parse_documents(bytes(data), "f.yaml", unique_keys=True)
        except UsageError:
            refused += 1
    assert 0 < refused < 4000


def test_only_regular_files_of_bounded_size_are_read(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "device").symlink_to(os.devnull)
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    expected = {"pipe": "pipe", "device": "device", "huge": "128 MiB", "": "a directory"}
    for name, message in (expected | {"no\x1b": r"no\\x1b: No such file"}).items():
        with pytest.raises(UsageError, match=message):
            read_documents(tmp_path / name)


def test_write_private_is_whole_or_nothing(tmp_path, monkeypatch):
    path = tmp_path / "plan"
    path.write_text("readable by all")
    write_private(path, b"first")
    assert path.stat().st_mode & 0o777 == 0o600

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(UsageError, match="No space"):
        write_private(path, b"second")
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"first"]


def test_write_private_refuses_a_link(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(UsageError, match="regular file"):
        write_private(tmp_path / "link", b"x")
    assert not (tmp_path / "elsewhere").exists()
