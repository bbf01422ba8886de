"""The Markdown summary, as a CommonMark parser with tables reads it."""

import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up_reports import PARTS, full_report, job_report, whatif_report, with_every_text
from markdown_it import MarkdownIt

from importdiag.model.json_forms.report_json import to_json
from importdiag.output import markdown

MARKUP = [
    "<img src=x>", "`", "``", "|", "\\", "[a](b)", "**", "_", "\n# ", "@someone", "#12", " ",
    "\x1b[2J", "</details>", "http://x.invalid", "~~", "\n\n", "a",
]  # fmt: skip


def rendered(report):
    return (
        MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown.render(report))
    )


def test_every_part_is_shown_and_the_verdict_is_first():
    text = markdown.render(full_report())
    assert [part for part in PARTS if part not in text] == []
    assert text.index("1.00 s before, 910 ms after") < 100
    assert markdown.render(replace(full_report(), experiments=[])).index("walks /data") < 200


def blocks(report):
    tokens = MarkdownIt("commonmark").parse(markdown.render(report))
    return [token.content.removesuffix("\n") for token in tokens if token.type == "fence"]


PASTED = ["\t", " ", "\n", "`", "```", "~~~", "|", "\\", "+", "é", "</details>", "&amp;", "a"]


@settings(max_examples=settings().max_examples // 2)
@given(st.lists(st.sampled_from(PASTED), min_size=1, max_size=8).map("".join))
def test_a_patch_comes_out_exactly(text):
    report = whatif_report(text)
    report.experiments[0].apply = f"\t{text}"
    assert blocks(report) == [text, f"\t{text}"]


def test_a_findings_command_comes_out_exactly():
    report = job_report()
    assert blocks(report) == [report.focused.findings[1].command]


@pytest.mark.parametrize(
    ("text", "reason"), [("+a\r\n", "would be changed by Markdown"), ("+a\n" * 9000, "is too long")]
)
def test_a_patch_that_cannot_be_exact_is_left_out_whole(text, reason):
    assert blocks(whatif_report(text)) == ["export A=1"]
    assert f"The text to paste {reason}" in markdown.render(whatif_report(text))


def test_a_stuck_worker_is_listed_by_its_hang_and_not_its_costliest_finding(tool, tmp_path):
    report = replace(job_report(), focus=1)
    assert "it waits on a lock that nobody releases |" in markdown.render(report)
    (tmp_path / "r.json").write_text(to_json(report))
    assert re.search(r"worker 1 .* hang 200 ms", tool("show", "r.json").out)


@settings(max_examples=settings().max_examples * 3 // 5)
@given(st.lists(st.sampled_from(MARKUP), min_size=1, max_size=5).map("".join))
def test_a_strangers_text_adds_no_markup(suffix):
    def structure(page):
        # Text to paste is a block, or a paragraph that says why it is left out.
        return re.findall(r"</?(?!code|br)\w+", page.replace("pre>", "p>"))

    page = rendered(with_every_text(full_report(), suffix))
    assert structure(page) == structure(rendered(with_every_text(full_report(), "x")))
    outside_code = re.sub(r"<code>.*?</code>", "", page, flags=re.DOTALL)
    assert not re.search(r"@someone|#12|http:|\x1b", outside_code)


def test_a_huge_report_fits_an_issue():
    report = with_every_text(full_report(), " word" * 100)
    report.findings *= 200
    report.experiments *= 200
    report.notes *= 200
    assert len(markdown.render(report)) < 65_536 / 2


def test_a_strangers_text_does_not_reach_the_terminal_as_codes(tool, tmp_path):
    (tmp_path / "r.json").write_text(to_json(with_every_text(full_report(), "\x1b]0;x\x07[red]")))
    result = tool("show", "r.json", "--all", "--tree", "--markdown", "-")
    assert "[red]" in result.err
    assert "\x1b" not in result.out + result.err
