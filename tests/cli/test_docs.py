"""The manual's links, and the flags that it names."""

import re

import pytest
from conftest import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
FENCED = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", FENCED.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https:)([^)\s]+)\)", FENCED.sub("", page.read_text())):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [
        page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme
    ] == []


def test_every_flag_in_the_manual_exists(guard):
    text = "\n".join(page.read_text() for page in PAGES)
    uses = re.findall(
        r"(?:^\$? ?|`)gpuguard ([a-z]+)((?: [^`\n#|]*)?)(?=[`#|]|$)", text, re.MULTILINE
    )
    flags = {
        (name, flag)
        for name, rest in uses
        for flag in re.findall(r"--[a-z][\w-]*", rest.split(" -- ")[0])
    }
    assert ("report", "--html") in flags
    for name, flag in sorted(flags):
        assert re.search(rf"{flag}\b", guard.cli(name, "--help").stdout), (name, flag)
