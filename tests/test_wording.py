from pivot.wording import and_others, counted, joined, shortened


def test_a_list_is_cut_only_past_its_limit():
    assert shortened("abc", 3) == ["a", "b", "c"]
    assert shortened(range(1203), 2, "!") == ["0", "1", "and 1,201 more!"]
    assert joined("abc", 3) == "a, b, c"
    assert joined("abcd", 3) == "a, b, c and 1 more"
    assert joined([], 3) == ""


def test_counts():
    assert [counted(n, "host") for n in (0, 1, 1000)] == ["0 hosts", "1 host", "1,000 hosts"]
    assert [and_others(n) for n in (1, 3)] == ["", " (and 2 more)"]
