"""The manual's links and paths lead somewhere, and its command reference is up to date."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
TOP_FOLDERS = "cli|dashboard|deploy|docs|examples|kernelgauge|kernels|migrations|runners|scripts|service|tests"

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```$", "", page.read_text())


def anchors(page):
    """Those that GitHub gives the page's headings."""
    headings = re.findall(r"(?m)^#+ (.+)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@each_page
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))

    assert [link for link in links if not leads_somewhere(page, link)] == []


@each_page
def test_named_files_exist(page):
    """Examples also name a user's own `benchmarks/`, so that folder counts only after `python`."""
    text = page.read_text()
    paths = re.findall(rf"(?<![\w./-])(?:{TOP_FOLDERS})/[a-z_./0-9-]*[a-z/](?![\w*/-])", text)
    paths += re.findall(r"(?:python |`)(benchmarks/[\w./]+)", text)
    paths += [module.replace(".", "/") + ".py" for module in re.findall(r"-m ((?:benchmarks|tests)\.[\w.]+)", text)]

    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\(docs/(\w+\.md)\)", (ROOT / "README.md").read_text()))

    assert listed == {page.name for page in ROOT.glob("docs/*.md")}


def test_the_command_reference_is_up_to_date(capsys):
    runpy.run_path(str(ROOT / "scripts/command_reference.py"), run_name="__main__")

    assert (ROOT / "docs/commands.md").read_text() == capsys.readouterr().out, "run `make docs`"
