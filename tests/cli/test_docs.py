"""The manual's links, and the flags that it names."""

import re

import pytest
from conftest import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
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
    pages = [page.relative_to(ROOT) for page in ROOT.glob("docs/**/*.md")]
    assert [page for page in pages if f"({page})" not in readme] == []


def test_every_page_that_the_code_names_exists():
    folders = [ROOT / name for name in ("src", "hooks", "scripts", "tests")]
    files = [file for folder in folders for file in folder.rglob("*") if file.is_file()]
    named = {
        (file.relative_to(ROOT), page.decode())
        for file in files
        if "__pycache__" not in file.parts
        for page in re.findall(rb"\bdocs/[a-z/-]+\.md", file.read_bytes())
    }
    assert named
    assert [(file, page) for file, page in named if not (ROOT / page).exists()] == []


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
