"""The manual's links must lead somewhere, and it must name every option."""

import argparse
import importlib
import re
from pathlib import Path

import pytest
from stage import ROOT

from importdiag.cli.main import COMMANDS

MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def prose_of(page: Path) -> str:
    """Leave out fenced code, where a comment would look like a heading."""
    return re.sub(r"^ *```.*?^ *```", "", page.read_text("utf-8"), flags=re.M | re.S)


def anchors_of(page: Path) -> set[str]:
    """Name the headings as GitHub does, which numbers those that repeat."""
    anchors = set()
    for heading in re.findall(r"^#+ (.*)", prose_of(page), re.M):
        name = anchor = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
        repeats = 0
        while anchor in anchors:
            repeats += 1
            anchor = f"{name}-{repeats}"
        anchors.add(anchor)
    return anchors


def broken_links(page: Path) -> list[str]:
    broken = []
    for link in re.findall(r"\]\(([^)\s]+)\)", prose_of(page)):
        if re.match(r"\w+:", link):  # An address on the web.
            continue
        path, _, anchor = link.partition("#")
        destination = page.parent / path if path else page
        if not destination.exists() or (anchor and anchor not in anchors_of(destination)):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_each_relative_link_leads_to_a_file_and_a_heading(page):
    assert broken_links(page) == []


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    (tmp_path / "other.md").write_text("## `-X importtime`\n## Twice\n## Twice\n```\n# code\n```\n")
    good = ["other.md", "other.md#-x-importtime", "other.md#twice-1", "#top", "https://a.test/#b"]
    bad = ["gone.md", "other.md#code", "other.md#twice-2", "#twice"]
    page = tmp_path / "page.md"
    page.write_text("# Top\n" + " ".join(f"[some\ntext]({link})" for link in good + bad))
    assert broken_links(page) == bad


@pytest.mark.parametrize("command", COMMANDS)
def test_the_manual_names_each_option(command):
    parser = argparse.ArgumentParser(add_help=False)
    importlib.import_module(f"importdiag.cli.{command}").add_arguments(parser)
    named = set(re.findall(r"--[\w-]+", "".join(page.read_text("utf-8") for page in MANUAL)))
    options = {
        option
        for action in parser._actions
        if action.help != argparse.SUPPRESS
        for option in action.option_strings
        if option.startswith("--")
    }
    assert options - named == set()
