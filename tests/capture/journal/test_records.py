"""The table of records must agree with those who write and read them."""

import inspect
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from stage import ROOT

from importdiag.capture.journal.files import MAPPED_JOURNAL
from importdiag.capture.journal.process_records import ProcessRecords
from importdiag.capture.journal.records import RECORDS

WRITERS = {
    "importdiag/probe/*.py": [
        r'\b(?:write|write_with_stack|add|add_for_thread|describe_process)\("([\w-]+)"',
        r'record_with_name\(.*"([\w-]+)"\)',
        r'record_calls\(f?"[^"]+", "([\w-]+)"',
        r'write\("begin" if starts else "([\w-]+)"',
    ],
    "native_hooks/**/*.c": [
        r'\b(?:record|batch)_(?:begin|begin_in|library)\([^,]+, "([\w-]+)"',
        r'\b(?:record_call|record_with_stacks|record_outcome)\("([\w-]+)"',
        r'record_begin\([^,]+, \w+ \? "([\w-]+)" : "([\w-]+)"',
    ],
}


def test_the_kinds_that_are_written_are_those_that_are_listed():
    written = {
        kind
        for files, patterns in WRITERS.items()
        for path in ROOT.glob(files)
        for pattern in patterns
        for match in re.finditer(pattern, path.read_text())
        for kind in match.groups()
    }
    assert written == {*RECORDS, MAPPED_JOURNAL}


def test_each_kind_has_a_method_that_takes_its_fields_by_their_names():
    reader = ProcessRecords(1)
    handlers = reader._handlers | dict.fromkeys(("python", "forked"), reader._describe)
    assert reader._handlers.keys() == RECORDS.keys()
    for kind, fields in RECORDS.items():
        names = list(inspect.signature(handlers[kind]).parameters)
        assert names[names.index("thread") + 1 :] == list(fields), kind


fields = st.sampled_from(["", "0", "7", "-3", "a.b", "phase", "a\x1c1\x1c<module>", "x\x1dy"])


@st.composite
def records(draw):
    kind = draw(st.sampled_from([*RECORDS, "unheard-of"]))
    count = max(0, len(RECORDS.get(kind, ())) + draw(st.sampled_from([0, 0, 0, -1, 1])))
    return [kind, "5", "0", "1", *draw(st.lists(fields, min_size=count, max_size=count))]


@given(st.lists(records(), max_size=30))
def test_every_record_is_either_read_or_counted(damaged):
    reader = ProcessRecords(1)
    for record in [*damaged, ["import", "99", "0", "1", "survivor", ""], ["import", "cut off"]]:
        reader.take(record)
    process = reader.process
    assert process.spans[-1].name == "survivor" and process.unreadable_records >= 1
    assert process.record_count + process.unreadable_records == len(damaged) + 2


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        ("hunter2 5 0 1", "its kind is unknown"),
        ("spawn 5 0 1 hunter2", "spawn has 5 fields, not 7"),
        ("sampler 5 0 1 hunter2", "sampler has text in place of a number"),
        ("listed 5 0 1 hunter2 1 1", "listed does not fit the records before it"),
        ("importtime 5 0 1 hunter2", "importtime holds no row"),
    ],
)
def test_the_log_says_why_a_record_cannot_be_read_and_quotes_none_of_it(caplog, record, reason):
    caplog.set_level("INFO")
    assert ProcessRecords(1).take(record.split()) is None
    assert caplog.messages == [f"pid 1: a record cannot be read: {reason}"]


def test_a_call_has_a_field_for_each_thing_that_is_known_of_it():
    reader = ProcessRecords(1)
    for kind, *details in (("spawn", "ls"), ("shell", "ls | wc"), ("connect", "h:80", "1")):
        reader.take([kind, "5", "0", "1", *details, "", ""])
    assert [(call.kind, call.is_shell_line, call.inode) for call in reader.process.calls] == [
        ("spawn", False, None),
        ("spawn", True, None),
        ("connect", False, 1),
    ]
