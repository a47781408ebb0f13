"""Field managers, pivot's marks, pauses and references."""

import pytest

from pivot.errors import RefusedError
from pivot.objects import managers, marks, paths
from pivot.objects.keys import SECRET, Key
from pivot.providers.pause import Detach, Pause
from pivot.providers.references import Ref

IN_SPEC = Pause(("spec", "paused"), True)
ANNOTATED = Pause.annotation("paused", borrowed=("controller",))


def widget(spec=None, **metadata):
    metadata = {"name": "w", "namespace": "home", **metadata}
    return {"apiVersion": "a.io/v1", "kind": "Widget", "metadata": metadata, "spec": spec or {}}


def entry(manager, fields, **more):
    return {"manager": manager, "operation": "Apply", "fieldsV1": fields, **more}


def test_owner_uids_in_field_managers_are_renamed_or_dropped():
    def owning(*uids):
        references = {f'k:{{"uid":"{uid}"}}': {} for uid in uids}
        return [entry("m", {"f:metadata": {"f:ownerReferences": references}})]

    assert managers.with_owner_uids(owning("a", "b"), {"a": "new"}) == owning("new")
    assert managers.with_owner_uids(owning("b"), {"a": "new"}) == []


def test_finalizers_and_status_managers_that_controllers_add_are_no_difference():
    wanted = [entry("user", {"f:spec": {"f:a": {}}})]
    finalizer = entry("controller", {"f:metadata": {"f:finalizers": {}}})
    actual = [*wanted, finalizer, entry("controller", {"f:status": {}}, subresource="status")]
    assert managers.same(wanted, actual) and not managers.identical(wanted, actual)
    assert not managers.same(actual, wanted)
    assert not managers.same(wanted, [entry("other", {"f:spec": {"f:a": {}}})])
    assert managers.first_writer([entry("pivot/copy", {}), *actual], "status") == "controller"


def test_marks_read_back_and_an_unknown_one_is_refused():
    copy = marks.CopyMark("run", "uid")
    assert marks.copy_mark(widget(managedFields=[copy.entry("a.io/v1")])) == copy
    assert marks.paused_by(IN_SPEC.applied(widget(), "run")) == "run"
    for text in ("", "[]", '{"v": 2, "run": "r", "was": null}'):
        with pytest.raises(RefusedError, match="cannot read"):
            marks.pause_mark(widget(annotations={marks.PAUSE: text}))


@pytest.mark.parametrize(
    ("pause", "obj"),
    [
        (IN_SPEC, widget()),
        (
            IN_SPEC,
            widget({"paused": False}, managedFields=[entry("git", {"f:spec": {"f:paused": {}}})]),
        ),
        (ANNOTATED, widget()),
        (ANNOTATED, widget(annotations={"paused": "controller", "other": "x"})),
    ],
)
def test_lifting_a_pause_gives_the_users_object_back(pause, obj):
    paused = pause.applied(obj, "run")
    assert pause.is_paused(paused) and not pause.is_paused(obj)
    assert pause.applied(paused, "another run") == paused
    assert pause.without_pause(paused) == obj


def test_a_users_pause_is_left_alone_whenever_it_was_set():
    theirs = widget(annotations={"paused": ""})
    assert ANNOTATED.without_pause(ANNOTATED.applied(theirs, "run")) == theirs
    overwritten = paths.put(ANNOTATED.applied(widget(), "run"), ANNOTATED.path, "")
    assert ANNOTATED.without_pause(overwritten) == theirs


def test_only_pivots_own_detach_is_lifted():
    detach = Detach("detached", "Ironic", *[lambda obj: True] * 3)
    for obj in (widget(), widget(annotations={"detached": "by hand"})):
        assert "detached" in detach.applied(obj, "run")["metadata"]["annotations"]
        assert detach.without_pause(detach.applied(obj, "run")) == obj


@pytest.mark.parametrize(
    ("value", "key", "renamed"),
    [
        ("s", Key("", "Secret", "home", "s"), "s"),
        ("far/s", Key("", "Secret", "far", "s"), "FAR/s"),
        (
            {"name": "s", "namespace": "far"},
            Key("", "Secret", "far", "s"),
            {"name": "s", "namespace": "FAR"},
        ),
        ({"name": "x", "kind": "X", "apiGroup": "b.io"}, Key("b.io", "X", "home", "x"), None),
        ({"name": "x", "kind": "X", "apiVersion": "b.io/v2"}, Key("b.io", "X", "home", "x"), None),
        ({"name": 5}, None, None),
        ("", None, None),
        (7, None, None),
    ],
)
def test_a_reference_is_followed_and_renamed_in_each_spelling(value, key, renamed):
    ref, obj = Ref("spec.to", SECRET), widget({"to": value})
    assert [link.to for link in ref.links(obj)] == ([key] if key else [])
    assert ref.renamed(obj, str.upper) == widget({"to": renamed or value})


def test_a_namespace_may_stand_in_a_field_of_its_own():
    ref, obj = Ref("spec.to", SECRET, namespace_field="in"), widget({"to": "s", "in": "far"})
    assert [link.to for link in ref.links(obj)] == [Key("", "Secret", "far", "s")]
    assert ref.renamed(obj, str.upper)["spec"] == {"to": "s", "in": "FAR"}
