"""Field paths, comparison, masking, patterns and durations."""

import pytest

from pivot.durations import parse_duration, show_duration
from pivot.errors import UsageError
from pivot.objects import masking, paths
from pivot.objects.compare import Difference, differences
from pivot.objects.keys import GroupKind, Key
from pivot.objects.patterns import Pattern
from pivot.objects.resources import Catalog, Resource, ServedKind

OBJ = {"spec": {"disks": [{"name": "a"}, {"size": 0}, "odd"], "a.b/c": False}}


def test_paths_are_parsed_and_shown():
    assert paths.parse("spec.disks[].name") == ("spec", "disks", "*", "name")
    assert paths.parse("metadata.labels[a.b/c]") == ("metadata", "labels", "a.b/c")
    assert paths.show(("spec", "disks", 0, "a.b/c", "x-y")) == "spec.disks[0][a.b/c].x-y"
    for bad in ("a[b", "a..b", ".a"):
        with pytest.raises(ValueError, match="field path"):
            paths.parse(bad)


def test_reading_keeps_false_values_and_passes_over_other_shapes():
    assert paths.get(OBJ, "spec[a.b/c]", "default") is False
    assert paths.get(OBJ, ("spec", "disks", 9), "default") == "default"
    assert paths.find(OBJ, "spec[a.b/c]") == [(("spec", "a.b/c"), False)]
    assert paths.find(OBJ, "spec.disks[].size") == [(("spec", "disks", 1, "size"), 0)]
    assert paths.find(OBJ, "spec.disks.name") == []
    assert paths.within(("spec", "disks", 0, "name"), "spec.disks[]")
    assert not paths.within(("spec",), "spec.disks")


def test_put_never_changes_its_input():
    before = repr(OBJ)
    assert paths.put(OBJ, ("spec", "disks", 0, "name"), None)["spec"]["disks"][0] == {}
    assert paths.put(OBJ, ("status", "a"), 0)["status"] == {"a": 0}
    assert paths.put(OBJ, ("status", "a"), None) == OBJ
    assert repr(OBJ) == before


def test_a_merge_patch_holds_only_what_changed():
    before, after = {"a": {"b": 1, "c": 2}, "d": [1], "e": 1}, {"a": {"b": 1}, "d": [1, 2], "e": 1}
    assert paths.merge_patch(before, after) == {"a": {"c": None}, "d": [1, 2]}


def test_differences_name_the_deepest_field():
    found = list(differences({"a": [{"b": 1}], "c": [1]}, {"a": [{"b": 2}], "c": [2, 1], "d": 0}))
    assert found == [(("a", 0, "b"), 1, 2), (("c",), [1], [2, 1]), (("d",), None, 0)]
    assert [each.only_adds for each in found] == [False, True, True]


@pytest.mark.parametrize(
    ("path", "value", "shown"),
    [
        (("data",), {"key": "hunter2"}, '{"key":"***"}'),
        (("data", "pin"), 1234, "***"),
        (("spec", "adminPassword"), "hunter2", "***"),
        (("spec", "url"), "https://root:hunter2@bmc/", "***"),
        (
            ("spec",),
            {"userData": {"name": "n", "text": "x"}},
            '{"userData":{"name":"n","text":"***"}}',
        ),
        (("spec", "replicas"), 3, "3"),
    ],
)
def test_a_difference_is_described_without_secret_values(path, value, shown):
    described = masking.describe(Difference(path, value, None), ["data"])
    assert described == f"{paths.show(path)}: source {shown}, target (absent)"


def test_a_message_loses_the_secrets_that_it_quotes():
    obj = {"data": {"key": 'line one\nsay "hi"'}}
    message = 'bad "line one\\nsay \\"hi\\"" near line one'
    assert masking.redact(message, obj, ["data"]) == 'bad "***" near ***'


HOST = Resource("metal3.io", "v1alpha1", "BareMetalHost", "baremetalhosts")
CATALOG = Catalog({HOST.group_kind: ServedKind((HOST,), short_names=("bmh",))})


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        *(
            (text, True)
            for text in ("BareMetalHost", "bmh/r1-*", "baremetalhosts.metal3.io/ns/r1-a")
        ),
        *((text, False) for text in ("bmh.other.io", "bmh/other/r1-a", "bmh/R1-A", "Host")),
    ],
)
def test_patterns_name_kinds_as_kubectl_does(text, matches):
    key = Key(*GroupKind("metal3.io", "BareMetalHost"), "ns", "r1-a")
    assert Pattern.parse(text).bind(CATALOG).matches(key) is matches


@pytest.mark.parametrize("text", ["", "bmh/", "/a", "a/b/c/d"])
def test_a_malformed_pattern_is_refused(text):
    with pytest.raises(UsageError, match="does not name an object"):
        Pattern.parse(text)


def test_durations():
    texts = ("90", "1h30m", "1.5s", "250ms", "7d", "1m 5s")
    assert list(map(parse_duration, texts)) == [90, 5400, 1.5, 0.25, 604800, 65]
    shown = list(map(show_duration, (1.26, 59.96, 3600, 90000)))
    assert shown == ["1.3 s", "1 min 0 s", "1 h 0 min", "1 d 1 h"]


@pytest.mark.parametrize("text", ["", "-5s", "5x", "m", "1h30", "1e9", "nan", "\u0665s"])
def test_a_bad_duration_is_refused(text):
    with pytest.raises(UsageError, match="not a duration"):
        parse_duration(text)
