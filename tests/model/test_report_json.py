import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_reports import damage, full_report, large_report
from stage import FIXTURES

from importdiag.model.errors import InputError
from importdiag.model.json_forms.report_json import from_document
from importdiag.output.terminal.report import report_lines

SAMPLE = (FIXTURES / "reports" / "schema-1.json").read_text()


@given(st.data(), st.sampled_from([None, -1, 1e308, float("nan"), "\x1b[2J", [], {}, True, 10**30]))
def test_a_damaged_report_is_refused_or_shown(data, value):
    document = json.loads(SAMPLE)
    damage(document, data, value)
    try:
        report = from_document(document)
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert "\x1b" not in "".join(
            line.plain for line in report_lines(report, 80, everything=True)
        )


def test_a_wrong_field_is_named_and_a_newer_schema_asks_for_an_upgrade():
    document = json.loads(SAMPLE)
    document["processes"][0]["imports"][2]["self_ms"] = "fast"
    with pytest.raises(InputError, match=r"processes\[0\].imports\[2\].self_ms should be a number"):
        from_document(document)
    with pytest.raises(InputError, match=r"schema 2.*upgrade"):
        from_document(document | {"schema": 2})


def test_the_first_releases_reports_get_the_fields_that_they_had_only_as_words():
    document = json.loads(SAMPLE)
    document["findings"][0]["evidence"] = ["In that child: nap (a, b) sleeps (wait, 1m 02s)."]
    document["processes"].append({"pid": 2, "role": "rank 3", "wall_ms": 5})
    broken = dict.fromkeys(("saved_ms", "low_ms", "high_ms")) | {"change": "x", "apply": ""}
    document["experiments"] = [broken | {"verdict": "breaks", "error": "KeyError: 1 (exit code 1)"}]
    report = from_document(document)
    assert (report.findings[0].child_kind, report.experiments[0].error_type) == ("wait", "KeyError")
    assert (report.processes[1].role_kind, report.processes[1].role_number) == ("rank", 3)


def test_a_reports_repr_is_one_short_line_however_large_it_is():
    assert repr(large_report(5000)).endswith("0 findings>")
    report = full_report()
    assert "libx.so walks /data" in repr(report) and "failed" in repr(report)
    assert len(repr(report)) < 200 and len(repr(large_report(5000).processes)) < 100
