"""The tutorial works as it is written, and prints what it shows."""

import re

from tests.docs.tutorial import follow, steps


def steady(text):
    """Without what differs from run to run: ids, times, ports, counts, and where lines wrap."""
    return " ".join(re.sub(r"\b[0-9a-f]{10}\b|\d[\d.,]*", "N", text).split())


def test_each_step_prints_what_the_page_shows(tmp_path):
    printed = follow(tmp_path)

    for (commands, shown), output in zip(steps(), printed, strict=True):
        assert shown.strip(), commands
        for part in shown.split("…"):
            assert steady(part) in steady(output), f"{commands}\n{output}"
