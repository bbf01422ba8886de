"""The Markdown summary, as a CommonMark parser with tables reads it."""

import re

from hypothesis import given, settings
from hypothesis import strategies as st
from made_up_reports import PARTS, full_report, with_every_text
from markdown_it import MarkdownIt

from importdiag.model.report_json import to_json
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
    assert text.index("walks /data") < 200


@settings(max_examples=settings().max_examples * 3 // 5)
@given(st.lists(st.sampled_from(MARKUP), min_size=1, max_size=5).map("".join))
def test_a_strangers_text_adds_no_markup(suffix):
    def structure(page):
        return re.findall(r"</?(?!code|br)\w+", page)

    page = rendered(with_every_text(full_report(), suffix))
    assert structure(page) == structure(rendered(with_every_text(full_report(), "x")))
    outside_code = re.sub(r"<code>.*?</code>", "", page)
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
