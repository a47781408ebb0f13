"""The manual is current, short, and has no broken link."""

import ast
import re
import subprocess

import pytest

from pivot.cli.checks import every_check
from tests.docs.reference import GENERATED, ROOT, generated
from tests.support.commands import pivot

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
MOST_WORDS = 20_000


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def is_broken(link, page):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return not target.exists() or bool(anchor and anchor not in anchors(target))


def links(page):
    return re.findall(r"\]\(([^)]+)\)", prose(page))


def test_the_generated_files_are_current():
    stale = [path.name for path, text in generated().items() if path.read_text() != text]

    assert stale == [], "Run `make docs`."


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    assert [link for link in links(page) if is_broken(link, page)] == []


def test_every_page_that_the_code_or_an_alert_names_exists():
    search = ["grep", "-rhoE", "--exclude=*.pyc", r"docs/[a-z0-9/-]+\.md(#[a-z-]+)?"]
    found = subprocess.check_output([*search, "pivot", "deploy", "config", "tests"], cwd=ROOT)
    named = set(found.decode().split())

    assert len(named) > 15 and [each for each in named if is_broken(each, ROOT / "x")] == []


def test_the_readme_leads_to_every_page():
    linked = {(ROOT / link.partition("#")[0]) for link in links(ROOT / "README.md")}

    assert set(PAGES[1:]) - linked == set()


def test_the_written_pages_stay_short():
    texts = [text for page in PAGES if not (text := page.read_text()).startswith(GENERATED)]

    assert sum(len(text.split()) for text in texts) < MOST_WORDS


def test_explain_knows_every_check_that_is_defined():
    defined = [
        node.value.args[0].value
        for path in (ROOT / "pivot").rglob("*.py")
        for node in ast.parse(path.read_text()).body
        if isinstance(node, ast.Assign) and ast.unparse(node.value).startswith("Check(")
    ]

    assert sorted(defined) == list(every_check())


def test_explain_prints_a_checks_entry_without_a_cluster():
    check = every_check()["diverged"]

    assert check.about in " ".join(pivot("explain", "diverged").expect(0).out.split())
    assert pivot("explain", "host-error", "-o", "json").expect(0).json["overridable"]
    assert "Did you mean host-error?" in pivot("explain", "host-eror").expect(2).err
