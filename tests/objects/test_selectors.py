import pytest

from pivot.errors import UsageError
from pivot.objects.selectors import parse_selector

LABELS = {"env": "prod", "example.com/rack": "7", "empty": "", "in": "notin"}


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("", True),
        ("env=prod", True),
        (" env == prod ", True),
        ("env!=prod", False),
        ("absent!=prod", True),
        ("env in (dev, prod)", True),
        ("env notin(dev,prod)", False),
        ("absent notin (a)", True),
        ("empty=", True),
        ("absent=", False),
        ("empty in ()", True),
        ("empty in (a,)", True),
        ("env,!absent", True),
        ("env,!empty", False),
        ("in in (notin)", True),
        ("example.com/rack>6,example.com/rack<10", True),
        ("example.com/rack>7", False),
        ("env<1", False),
        ("absent<1", False),
    ],
)
def test_matches_and_survives_printing(text, matches):
    selector = parse_selector(text)
    assert selector.matches(LABELS) is matches
    assert parse_selector(str(selector)) == selector


def test_prints_one_spelling():
    assert str(parse_selector("z == 1, a in (y, x), !m")) == "a in (x,y),!m,z=1"


def test_no_labels():
    assert parse_selector("!a").matches(None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a=b,", "expected a label key, but found the end"),
        ("=b", "expected a label key"),
        ("a b", "expected one of"),
        ("a=b c=d", "expected a comma"),
        ("a===b", "expected a comma"),
        ("!a=b", "expected a comma"),
        ("a in b", r"expected '\('"),
        ("a in (b", r"expected a comma or '\)'"),
        ("a>x", "whole number"),
        ("a>", "whole number"),
        ("a>-1", "not a label value"),
        ("a=b*", "not a label value"),
        ("a=" + "b" * 64, "not a label value"),
        ("A.com/b", "not a label key"),
        ("a/b/c", "not a label key"),
        ("a\x1b", r"'a\\x1b' is not a label key"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(UsageError, match=message):
        parse_selector(text)
