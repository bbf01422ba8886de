"""Logs as collectors keep them: with a prefix on each line, in records, and with other sources."""

import csv
import io
import json
import random
import re
import time
from datetime import datetime, timedelta

import pytest

import importdiag
from importdiag.model.imports import HEADER, ImporttimeRow
from importdiag.readers.collectors import prefixes
from importdiag.readers.strace.columns import COARSE_GAPS, COLLECTORS_CLOCK, DOUBTFUL_CLOCK

START = datetime(2025, 3, 31, 23, 59, 57)
NAMES = ("web", "worker")


def when(n):
    """The stamps pass midnight and the end of a month."""
    return START + timedelta(microseconds=171_300 * n)


def iso(n):
    """Go leaves off the zeros at the end."""
    return when(n).isoformat(timespec="microseconds").rstrip("0").rstrip(".") + "Z"


def syslog(n):
    return f"{when(n):%b} {when(n).day:2} {when(n):%T}"


def since(n):
    return (when(n) - START).total_seconds()


def epoch(n):
    return 1_743_465_597 + since(n)


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def docker_json(n, source, text):
    record = {"log": text, "stream": "stderr", "attrs": {"tag": NAMES[source]}, "time": iso(n)}
    return json.dumps(record).replace("<", "\\u003c").replace(">", "\\u003e")


def journal_json(n, source, text):
    fields = [
        ("__CURSOR", f"s=73f;i={n + 160:x};m={n * 7919:x}"),
        ("__MONOTONIC_TIMESTAMP", str(5_000_000 + 13 * n)),
        ("_PID", str(812 + source)),
        ("MESSAGE", text),
        ("_HOSTNAME", "host"),
    ]
    return json.dumps(dict(fields[n % 5 :] + fields[: n % 5]))


def as_csv(*fields):
    row = io.StringIO()
    csv.writer(row, lineterminator="").writerow(fields)
    return row.getvalue()


def prefixed(prefix):
    return lambda n, source, text: prefix(n, source) + text


# Each takes the line's number and its source. A record takes its text too.
LABELS = {
    "compose": lambda n, s: f"{NAMES[s] + '-1':9}| ",
    "compose, replicas": lambda n, s: f"web-{s + 1}  | ",
    "compose, colours": lambda n, s: f"\x1b[3{s + 2}m{NAMES[s]}_1  |\x1b[0m ",
    "compose, timestamps": lambda n, s: f"{NAMES[s]}-1  | {iso(n)} ",
    "compose in CI": lambda n, s: f"{iso(n)} {NAMES[s]}-1  | ",
    "swarm": lambda n, s: f"app_web.{s + 1}.x3k9q2@node-1    | ",
    "kubectl --prefix": lambda n, s: f"[pod/web-6d4{'bc'[s]}/web] ",
    "kubectl, both": lambda n, s: f"[pod/web-{s}/web] {iso(n)} ",
    "stern": lambda n, s: f"web-6d4-x{s} app ",
    "syslog": lambda n, s: f"{syslog(n)} host python[{812 + s}]: ",
    "syslog in French": lambda n, s: f"{'avril' if n > 17 else 'mars'} {when(n):%d %T} h{s} py: ",
    "RFC 5424": lambda n, s: f"<14>1 {iso(n)} host {NAMES[s]} 812 - - ",
    "journalctl, monotonic": lambda n, s: f"[{since(n):12.6f}] host {NAMES[s]}[7]: ",
    "journalctl, full": lambda n, s: f"{when(n):%a %F %T} UTC host {NAMES[s]}[7]: ",
    "gh run view": lambda n, s: f"test (3.1{s})\tRun it\t{iso(n)} ",
    "CloudWatch": lambda n, s: f"{when(n).isoformat()}+00:00 ecs/web/{'ab'[s]}91f3 ",
    "Heroku": lambda n, s: f"{when(n).isoformat()}+00:00 app[web.{s + 1}]: ",
    "Fly": lambda n, s: f"{iso(n)} app[e286{s}] ams [{'error' if n % 7 else 'info'}]",
    "srun": lambda n, s: f"{9 + s:2}: ",
    "mpirun": lambda n, s: f"[1,{s}]<stderr>:",
    "mpiexec": lambda n, s: f"[{s}] ",
    "torchrun": lambda n, s: f"[default{s}]:",
    "rank": lambda n, s: f"rank {s} ",
    "Ray": lambda n, s: f"\x1b[36m(Actor(index={s}) pid=48{s}, ip=10.0.0.2)\x1b[0m ",
    "foreman": lambda n, s: f"{when(n):%T} {NAMES[s]}.1  | ",
    "pm2": lambda n, s: f"{s}|app  | ",
    "pdsh": lambda n, s: f"node0{s}: ",
    "parallel --tag": lambda n, s: f"{s}\t",
    "BuildKit": lambda n, s: f"#{8 + s} {since(n):#.4g} ",
    "logging": lambda n, s: f"{when(n):%F %T},{n % 1000:03} - {NAMES[s]} - INFO - ",
    "glog": lambda n, s: f"I{when(n):%m%d %T.%f} {70 + s} run.py:12] ",
    "an id on each line": lambda n, s: f"{n * 2654435761 % 2**32:08x}-4e1f {NAMES[s]}: ",
}
STAMPS = {
    "docker --timestamps": lambda n, s: f"{iso(n)} ",
    "CRI": lambda n, s: f"{iso(n)} stderr F ",
    "GitLab": lambda n, s: f"{when(n):%FT%T.%f}Z 01E ",
    "Jenkins": lambda n, s: f"[{when(n):%FT%T}.{n % 1000:03}Z] ",
    "Jenkins, as shown": lambda n, s: f"{when(n):%T}  ",
    "TeamCity": lambda n, s: f"[{when(n):%T}] :\t [Step 1/2] ",
    "ts": lambda n, s: f"{when(n):%b %d %T} ",
    "ts, with a date": lambda n, s: f"{when(n):%F %T.%f} ",
    "date": lambda n, s: f"{when(n):%a %b %d %T} UTC 2025 ",
    "milliseconds since 1970": lambda n, s: f"{1000 * epoch(n):.0f}\t",
    "seconds since the start": lambda n, s: f"{since(n):.6f} ",
    "milliseconds since the start": lambda n, s: f"[{n // 3:5}] ",
    "cat -n": lambda n, s: f"{n + 1:6}\t",
    "grep -n": lambda n, s: f"{n + 1}:",
    "quoted": lambda n, s: "> ",
    "quoted twice": lambda n, s: ">> ",
    "indented": lambda n, s: " " * 24,
    "diff": lambda n, s: "+ ",
}
RECORDS = {
    "json-file": lambda n, s, text: docker_json(n, s, text + "\n"),
    "json-file, in pieces": lambda n, s, text: "\n".join(
        docker_json(n, s, piece) for piece in (halves(text + "\n") if n % 4 == 3 else [text + "\n"])
    ),
    "journalctl -o json": journal_json,
    "nested JSON": lambda n, s, text: json.dumps(
        {"id": f"x{n}q", "body": {"text": text}, "resource": {"pod": NAMES[s]}, "ts": epoch(n)}
    ),
    "JSON behind a label": lambda n, s, text: f"{NAMES[s]}-1  | " + json.dumps({"msg": text}),
    "logfmt": lambda n, s, text: f"time={iso(n)} msg={json.dumps(text)} unit={NAMES[s]}",
    "CSV": lambda n, s, text: as_csv(f"{1000 * epoch(n):.0f}", NAMES[s], text),
    "CRI, in pieces": lambda n, s, text: "\n".join(
        f"{NAMES[s]} {iso(n)} stderr {flag} {piece}"
        for flag, piece in zip("PF", halves(text), strict=True)
    ),
    "GitLab, in pieces": lambda n, s, text: "\n".join(
        f"{when(n):%FT%T.%f}Z 0{s + 1}E{flag}{piece}"
        for flag, piece in zip(" +", halves(text), strict=True)
    ),
    "supervisord": lambda n, s, text: (
        f"{when(n):%F %T},000 DEBG '{NAMES[s]}' stderr output:\n{text}\n"
    ),
}
# The forms that tell sources apart, and all of them.
LABELLED = {name: prefixed(prefix) for name, prefix in LABELS.items()} | RECORDS
FORMS = LABELLED | {name: prefixed(prefix) for name, prefix in STAMPS.items()}


def collected(form, lines):
    """`lines` has each line's source and text."""
    return "".join(FORMS[form](n, *line) + "\n" for n, line in enumerate(lines))


PROGRAMS_LINES = ["Loading 3 models", "  warn(message)", "INFO got f(x) = 3", "", "12:00:01 ready"]
LISTING = "getdents64(3</data/d{}>, 0x1 /* 42 entries */, 32768) = 0"
CLOCKS = {
    "none": lambda now, gap: "",
    "-tt": lambda now, gap: f"10:11:{now:09.6f} ",
    "-ttt": lambda now, gap: f"{1_700_000_000 + now:.6f} ",
    "-r": lambda now, gap: f"{gap:13.6f} ",
}


def trace(clock="-ttt", pids="{:<5} ", has_durations=True, wait=0.4, program="python"):
    """A process with pid 7 sleeps, walks and waits for a child."""
    calls = [
        (7, f'execve("/bin/{program}", ["a, b"], 0x1 /* 3 vars */) = 0', 0.001),
        (7, "clock_nanosleep(CLOCK_REALTIME, 0, {tv_sec=0, tv_nsec=9}, NULL) = 0", 0.2),
        *[(7, LISTING.format(n), n / 9e3) for n in range(20)],
        (7, "vfork()      = 8", 0.0001),
        *[(8, 'execve("/bin/git", ["git"], 0x1 /* 3 vars */) = 0', 0.0002)] * bool(pids),
        (7, "wait4(8, NULL, 0, NULL) = 8", wait),
        (7, "--- SIGCHLD {si_signo=SIGCHLD, si_code=CLD_EXITED, si_pid=8} ---", 0.0),
        (7, "exit_group(0) = ?", 0.0),
    ]
    lines, now, gap = [], 0.0, 0.0
    for pid, text, seconds in calls:
        end = f" <{seconds:.6f}>" if has_durations and seconds else ""
        lines.append(pids.format(pid) + CLOCKS[clock](now, gap) + text + end)
        lines += [" > /lib/libwalk.so(find+0x1f) [0xfe1]"] * text.startswith("getdents")
        gap = seconds + 0.0001
        now += gap
    return lines


def imports(package="web", own=300):
    rows = [ImporttimeRow(f"{package}.m{n}", 1, own + n, own + n) for n in range(24)]
    total = sum(row.self_us for row in rows)
    return [HEADER, *map(str, rows), str(ImporttimeRow(package, 0, 150_000, 150_000 + total))]


def any_trace(chance, **changes):
    pids = chance.choice(["", "{:<5} ", "[pid {:5}] "])
    return trace(chance.choice(list(CLOCKS)), pids, chance.random() < 0.5, **changes)


def with_programs_lines(lines, chance):
    lines = list(lines)
    for text in PROGRAMS_LINES:
        lines.insert(chance.randrange(len(lines)), text)
    return lines


def interleaved(logs, chance):
    """The first log has the first line."""
    order = [source for source, log in enumerate(logs) for _ in log][1:]
    chance.shuffle(order)
    queues = list(map(iter, logs))
    return [(source, next(queues[source])) for source in [0, *order]]


@pytest.fixture
def load(tmp_path):
    def saved_and_loaded(text):
        (tmp_path / "log").write_text(text if isinstance(text, str) else "\n".join([*text, ""]))
        return importdiag.load(tmp_path / "log")

    return saved_and_loaded


def facts(process):
    return process.pid, process.wall_ms, process.ledger, process.findings, process.imports


@pytest.mark.parametrize("form", FORMS)
def test_any_form_gives_the_report_of_the_clean_log(load, form):
    chance = random.Random(form)
    for lines in (imports(), any_trace(chance), any_trace(chance)):
        clean = load(lines)
        report = load(collected(form, ((0, it) for it in with_programs_lines(lines, chance))))
        report.notes = [note for note in report.notes if note != COLLECTORS_CLOCK]
        assert clean.findings and report == clean


@pytest.mark.parametrize("form", LABELLED)
def test_two_sources_are_two_processes_even_with_the_same_pids(load, form):
    chance = random.Random(form)
    traces = [any_trace(chance), any_trace(chance, wait=0.9)]
    for logs in ([imports(), imports("worker", 900)], traces):
        report = load(collected(form, interleaved(logs, chance)))
        assert list(map(facts, report.processes)) == [facts(load(log).main) for log in logs]
        assert report.processes[0].label != report.processes[1].label


@pytest.mark.parametrize("log", [imports, trace])
def test_a_source_may_start_after_the_sample(load, monkeypatch, log):
    monkeypatch.setattr(prefixes, "SAMPLE_LINES", 10)
    lines = [(source, line) for source in (0, 1) for line in log()]
    report = load(collected("compose in CI", lines))
    assert [each.role for each in report.processes] == ["main, web-1", "worker-1"]
    assert list(map(facts, report.processes)) == [facts(load(log()).main)] * 2


def test_a_row_after_the_programs_own_text_stays_with_its_source(load):
    rows = [f"step {n}: {row}" if n % 5 == 1 else row for n, row in enumerate(imports())]
    logs = [rows, imports("worker")]
    report = load(collected("compose", interleaved(logs, random.Random(1))))
    assert facts(report.main) == facts(load(imports()).main) and len(report.processes) == 2


def test_a_traceback_belongs_to_its_source(load):
    crash = ["Traceback (most recent call last):", '  File "app.py", line 3', "KeyError: 1"]
    failed = [*imports(), *crash]
    other = [*imports("worker"), *["INFO: busy"] * 9, *imports("late")[1:]]
    report = load(collected("syslog", interleaved([failed, other], random.Random(1))))
    assert (report.status, report.error) == ("failed", load(failed).error)
    bystander = [*((0, row) for row in imports()), *((1, line) for line in crash)]
    assert load(collected("compose", bystander)).status == "ok"


@pytest.mark.parametrize(
    ("old", "new", "count"),
    [("stderr", "Stderr.", 1), (" = ", "\\u00a0=\\u00a0", 3), ("}\n", ",}\n", 9), ("\n", "\r", -1)],
)
def test_a_record_that_was_touched_up_is_still_read(load, old, new, count):
    records = collected("json-file", ((0, line) for line in trace()))
    assert load(records.replace(old, new, count)) == load(trace())


@pytest.mark.parametrize("form", ["compose", "BuildKit", "cat -n", "json-file"])
def test_a_table_is_read_too(load, form):
    table = [
        "% time     seconds  usecs/call     calls    errors syscall",
        " 75.00    0.000300          10        30         2 openat",
        " 25.00    0.000100          10        10           close",
    ]
    assert load(collected(form, ((0, line) for line in table))) == load(table)


LIKE_A_CLOCK = {
    "ts %.s": lambda now, gap: f"{1_700_000_000 + now:.6f} ",
    "ts %.T": lambda now, gap: f"10:11:{now:09.6f} ",
    "ts -i %.s": lambda now, gap: f"{gap:.6f} ",
    "ts -s %.s": lambda now, gap: f"{now:.6f} ",
}


def stamped_at_their_ends(stamp, has_durations):
    lines, now = [], 0.0
    for line in filter(lambda line: not line.startswith(" >"), trace("none", "")):
        text, _, seconds = line.partition(" <0")
        gap = float(f"0{seconds[:-1]}") + 0.0001
        now += gap
        lines.append((LIKE_A_CLOCK[stamp](now, gap), line if has_durations else text))
    return lines


@pytest.mark.parametrize("stamp", LIKE_A_CLOCK)
def test_a_stamp_that_the_durations_contradict_is_not_straces_clock(load, stamp):
    lines = stamped_at_their_ends(stamp, has_durations=True)
    report = load(map("".join, lines))
    assert facts(report.main) == facts(load(text for _, text in lines).main)
    assert COLLECTORS_CLOCK in report.notes


@pytest.mark.parametrize("stamp", LIKE_A_CLOCK)
def test_a_stamp_that_nothing_contradicts_is_called_into_doubt(load, stamp):
    report = load(map("".join, stamped_at_their_ends(stamp, has_durations=False)))
    assert report.notes[0] in (COLLECTORS_CLOCK, DOUBTFUL_CLOCK)


@pytest.mark.parametrize("stamp", [lambda n: f"{when(n):%T} ", lambda n: f"{n + 1:4} "])
def test_a_column_before_straces_own_pid_is_never_straces(load, stamp):
    """On standard error, a process has no pid until it has a child."""
    lines = trace("none", "[pid {:5}] ")
    lines[:60] = [line.removeprefix("[pid     7] ") for line in lines[:60]]
    report = load(stamp(n) + line for n, line in enumerate(lines))
    assert list(map(facts, report.processes)) == [facts(load(lines).main)]


@pytest.mark.parametrize("clock", ["-tt", "-ttt", "-r"])
@pytest.mark.parametrize("has_durations", [False, True])
def test_straces_own_clock_is_kept_without_its_blanks(load, clock, has_durations):
    lines = trace(clock, "", has_durations)
    report = load(map(str.lstrip, lines))
    assert report == load(lines) and report.wall_ms > 600
    assert not {COLLECTORS_CLOCK, DOUBTFUL_CLOCK} & set(report.notes)


def test_gaps_in_whole_milliseconds_are_said_to_be_short(load):
    assert COARSE_GAPS in load(f"{since(n % 2):10.3f} getpid() = 7" for n in range(9)).notes


@pytest.fixture
def two_hosts(tmp_path):
    labels = ["Mar 04 10:11:12 db7.corp alice[7]: ", "Mar 04 10:11:12 <b>gpu9</b> [red]bob[7]: "]
    lines = interleaved([trace(), trace(wait=0.5, program="python3")], random.Random(1))
    (tmp_path / "log").write_text("".join(f"{labels[source]}{it}\n" for source, it in lines))


def test_a_process_is_chosen_by_its_label(tool, two_hosts):
    for name, program in [("db7.corp alice", "python "), ("b gpu9 red bob", "python3 ")]:
        assert f"{program}waits for `git`" in tool("show", "log", "--process", name).out
    assert tool("show", "log", "--process", "main").code == 0


def test_two_sources_with_one_pid_have_a_track_each(tool, two_hosts):
    events = json.loads(tool("show", "log", "--trace", "-").out)["traceEvents"]
    assert len({event["pid"] for event in events}) == 2


def test_redaction_leaves_no_label(tool, tmp_path, two_hosts):
    formats = ("json", "html", "markdown", "trace", "speedscope")
    options = [word for name in formats for word in (f"--{name}", name)]
    screen = tool("show", "log", "--redact", "--all", *options).out
    for text in (screen, *((tmp_path / name).read_text() for name in formats)):
        assert not any(word in text for word in ("db7", "alice", "gpu9", "bob"))
    assert "process 2" in screen


@pytest.mark.parametrize(
    "piece", ["a", "1", "1 ", "1:", "a-", "a(", " ", '"', '\\"', "{", "> /", "[pid 1<", "1<"]
)
def test_a_long_line_takes_no_longer_than_its_length(load, piece):
    lines = [f"web | {line}" for line in trace()]
    long = [piece * size + end for size in (300, 30_000) for end in ("", " read(3) = 0")]
    start = time.process_time()
    assert load([*lines, *long, *(f"web | {line}" for line in long)]).findings
    assert time.process_time() - start < 1


def test_a_services_error_stands_above_its_own_rows(tool, tmp_path):
    rows = [
        "import time: self [us] | cumulative | imported package",
        "import time: {0} | {0} | {1}",
    ]
    failure = ["Traceback (most recent call last):", "ValueError: no queue"]
    lines = [f"shop-web-1  | {row.format(90_000, 'flask')}" for row in rows]
    lines += [f"shop-worker-1  | {row.format(50_000, 'celery')}" for row in (*rows, *failure)]
    (tmp_path / "log").write_text("\n".join(lines) + "\n")
    assert re.search(r"(?s)worker-1.*no queue.*celery", tool("show", "log").out)
    assert "flask" in tool("show", "log", "--process", "web-1").out.partition("Other")[0]
