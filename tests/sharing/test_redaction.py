"""What is masked, and what must survive for a report to be of use."""

import pytest
from made_up_reports import large_report

import importdiag
from importdiag.model.report import (
    CallGroup,
    Experiment,
    Finding,
    Import,
    Job,
    Process,
    Rank,
    Report,
    SlowCall,
    Syscalls,
    TargetError,
)
from importdiag.model.target import Target
from importdiag.sharing import secret_patterns
from importdiag.sharing.failures import masked_message
from importdiag.sharing.names import Identity, Names
from importdiag.sharing.redaction import Redaction

ME = Identity(
    ["/data/u17"], ["ada"], "lab-7.corp.example", {"DB_PASS": "open-sesame", "PWD": "/srv/app"}
)


def redact(report, identity):
    """With the patterns alone."""
    return report, Redaction(keeps_arguments=True).mask_report(report, identity)


def masked(identity=ME, findings=(), **fields):
    report = Report("ok", 1, [], list(findings), [Process(1, "main", 1)], **fields)
    return redact(report, identity)[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/data/u17/x.py:/data/u170", "~/x.py:/data/u170"),
        ("/home/grace/env and grace", "~/env and USER"),
        (r"C:\Users\Grace\env", r"~\env"),
        ("/tmp/pytest-of-ada/adapter", "/tmp/pytest-of-USER/adapter"),
        ("lab-7:29500 lab-7.corp.example", "HOST:29500 HOST"),
        ("postgres://me:p@ss/w@db/x", "postgres://REDACTED@db/x"),
        ("https://h/p?a=1&b=2 next", "https://h/p?REDACTED next"),
        ("`curl https://me:hunt…`", "`curl https://REDACTED…`"),
        ("run --hf-token abc --fast", "run --hf-token REDACTED --fast"),
        ("AWS_SECRET_ACCESS_KEY='a b' run", "AWS_SECRET_ACCESS_KEY='REDACTED' run"),
        ('{"apiKey":"abc"}', '{"apiKey":"REDACTED"}'),
        ("-H Authorization: Bearer abc", "-H Authorization: Bearer REDACTED"),
        ("-H Authorization: ApiKey abc -v", "-H Authorization: REDACTED -v"),
        ("-H Cookie: a=b; sid=abc http://h/", "-H Cookie: REDACTED http://h/"),
        ("run --encryptionKey abc --dbPass def", "run --encryptionKey REDACTED --dbPass REDACTED"),
        ("AccountName=x;AccountKey=ab/cd==", "AccountName=x;AccountKey=REDACTED"),
        ("set aws_secret_access_key hckkwxlxzmsmbyo/ti2uetn", "set aws_secret_access_key REDACTED"),
        ("run Zk8qW2xL/p9Rt4Vb7/Nc3Hs6Yd1/Fg5Jm0Ta", "run REDACTED"),
        ("--db bob:abc@tcp(db:3306)/x", "--db bob:REDACTED@tcp(db:3306)/x"),
        ("env SSHPASS=abc ssh", "env SSHPASS=REDACTED ssh"),
        ("curl --password two words -v", "curl --password REDACTED -v"),
        ("curl --proxy-user bob:abc", "curl --proxy-user REDACTED"),
        ("openssl rsa -passin pass:abc", "openssl rsa -passin REDACTED"),
        ("python -uc go('abc')", "python -uc go('REDACTED')"),
        ("python -cgo('abc')", "python -cgo('REDACTED')"),
        ("run --authkey a --licensekey=b", "run --authkey REDACTED --licensekey=REDACTED"),
        (
            "run --jwt a --creds b --bearer=c",
            "run --jwt REDACTED --creds REDACTED --bearer=REDACTED",
        ),
        ("mongosh -u me -p abc", "mongosh -u me -p REDACTED"),
        ("echo abc | tool --password-stdin", "echo REDACTED | tool --password-stdin"),
        (f"https://h/bot1234567:{'a' * 35}/getMe", "https://h/bot1234567:REDACTED/getMe"),
        ("mysql -u me -pabc", "mysql -u me -pREDACTED"),
        ("/cache/open-sesame/a", "/cache/REDACTED/a"),
        ("`tool open-ses…`", "`tool REDACTED…`"),
        ("/run/x9Kq2LmP0aZ7vB4nR8tY/a", "/run/REDACTED/a"),
        ("mail bob@example.org", "mail REDACTED@example.org"),
        ("python -c go('abc') # def", "python -c go('REDACTED') # REDACTED"),
    ],
)
def test_private_text_is_masked_once_and_for_all(text, expected):
    assert masked(notes=[text]).notes == [expected]
    assert masked(notes=[expected]).notes == [expected]


@pytest.mark.parametrize(
    "text",
    [
        "tokenize imports token, secrets and keyword from /srv/app",
        "run --tokenizer bert --monkey patch",
        "_GLOBAL__sub_I_RegisterCompositeImplicitAutograd_0.cpp",
        "_ZN3c104impl21OperatorEntry14registerKernelERKNS_10DispatcherE",
        "libscipy_openblas64_-32a4b2a6.so THPVariable_initModule AdaptiveAvgPool2dBackward0",
        "torch/_C.cpython-311-x86_64-linux-gnu.so connects to pypi.org:443",
        "memcpy@GLIBC_2.14",
        "echo hello | wc -chars",
        "c10::DispatchKey::CPU connects to unix:@bus",
        "hub.get_token sleeps in lib/python3/site/packages/torch/distributed/algorithms",
    ],
)
def test_evidence_is_kept(text):
    assert masked(notes=[text]).notes == [text]


def test_code_keeps_its_calls_and_loses_its_strings():
    target = masked(target=Target(code="import torch; torch.load('private')")).target
    assert target.code == "import torch; torch.load('REDACTED')"


def test_a_command_loses_only_its_secret_arguments():
    words = ["sshpass", "-p", "x", "my-secret-42", "--key", "y", "--max-tokens", "10000", "10000"]
    command = masked(target=Target(command=words)).target.command
    assert [at for at, word in enumerate(command) if word != words[at]] == [2, 3, 5, 7]


def test_a_user_named_like_a_field_value_does_not_damage_the_report():
    finding = Finding("wait", "native", 1, "native waits")
    (after,) = masked(ME._replace(users=["native"]), [finding]).findings
    assert (after.side, after.title) == ("native", "USER waits")


def test_hosts_of_a_job_stay_distinct():
    ranks = [Rank(f"rank {n}", host, "ok", 1, 1) for n, host in enumerate(["gpu-a", "gpu-b"] * 2)]
    assert [rank.host for rank in masked(job=Job(ranks)).job.ranks] == ["HOST1", "HOST2"] * 2


def test_a_traced_call_keeps_only_its_path():
    texts = ['read(3, "private \\" te…) = 9', 'execve("/bin/x", ["x", "private"]) = 0']
    group = CallGroup("m", 2, 0, 1, slowest=[SlowCall(text, 1) for text in texts])
    read, execve = masked(syscalls=Syscalls("log", True, [group])).syscalls.by_module[0].slowest
    assert read.text == 'read(3, "REDACTED"'
    assert execve.text == 'execve("/bin/x", ["REDACTED", "REDACTED"]) = 0'


def test_a_report_saved_in_a_folder_is_redacted_too(stage):
    stage.tool(
        "--redact", "--output-dir", "out", "--", stage.python, "-c", "", "--token=hunter2xyz"
    )
    (saved,) = (stage.folder / "out").iterdir()
    assert "--token" in saved.read_text()
    assert "hunter2xyz" not in saved.read_text()


def test_a_known_secret_is_masked_in_its_other_spellings():
    identity = ME._replace(variables={"DB_PASS": 'p@ss/"wörd'})
    notes = ["https://h/p%40ss%2F%22w%C3%B6rd/x", r'open("/a/p@ss/\"wörd")']
    assert masked(identity, notes=notes).notes == ["https://h/REDACTED/x", 'open("/a/REDACTED")']


@pytest.mark.parametrize("name", [r"j\303\274rgen", r"\x6a\xc3\xbc\x72\x67\x65\x6e"])
def test_a_name_that_strace_escaped_is_masked(tmp_path, name):
    (tmp_path / "log").write_text(rf'openat(AT_FDCWD, "/data/{name}/a\\303", O_RDONLY) = 3 <0.5>')
    report = redact(importdiag.load(tmp_path / "log"), ME._replace(users=["jürgen"]))[0]
    assert r'"/data/USER/a\\303"' in report.syscalls.by_module[0].slowest[0].text


@pytest.mark.parametrize(("folder", "name"), [("/env/site-packages", "ada"), ("/src", "USER")])
def test_an_installed_package_keeps_a_name_that_the_user_shares(folder, name):
    imports = [Import("ada", None, 1, 1, origin=f"{folder}/ada.py")]
    report = Report("ok", 1, [], [], [Process(1, "main", 1, imports)], notes=["/home/ada/x"])
    after = redact(report, ME)[0]
    assert (after.main.imports[0].name, after.notes) == (name, ["~/x"])


def test_code_that_is_joined_to_its_option_loses_its_strings():
    command = masked(target=Target(command=["python", "-cgo('private')"])).target.command
    assert command[1] == "-cgo('REDACTED')"


@pytest.mark.parametrize(
    ("status", "error", "message"),
    [
        ("crashed", TargetError("SIGSEGV", "Segmentation fault"), "Segmentation fault"),
        ("failed", TargetError("SIGNUP_FAILED", "private"), "REDACTED"),
    ],
)
def test_only_a_signals_description_is_kept_whatever_the_error_is_called(status, error, message):
    report = Report(status, 1, [], [], [Process(1, "main", 1)], error=error)
    assert redact(report, ME)[0].error.message == message


def test_an_experiments_error_keeps_only_its_class():
    broken = Experiment(
        "x", None, None, None, "breaks", "", error="on first use, KeyError: private"
    )
    broken.error_type = "KeyError"
    assert masked(experiments=[broken]).experiments[0].error == "KeyError: REDACTED"


def test_the_names_of_threads_are_masked_and_their_ids_kept():
    process = Process(1, "main", 1, thread_names={7: "sync /data/u17/inbox"})
    report = redact(Report("ok", 1, [], [], [process]), ME)[0]
    assert report.main.thread_names == {7: "sync ~/inbox"}


def test_the_patterns_are_tried_on_few_of_a_large_reports_names(monkeypatch):
    tried, patterns_for = [], secret_patterns.patterns_for
    monkeypatch.setattr(
        secret_patterns, "patterns_for", lambda text: tried.append(text) or patterns_for(text)
    )
    report = large_report(2000)
    report.main.imports[7].name = "package0.x9Kq2LmP0aZ7vB4nR8tY"
    report.importtime_log = [f"import time: 1 | 1 |   {row.name}" for row in report.main.imports]
    Redaction().mask_report(report, ME)
    assert report.importtime_log[7] == "import time: 1 | 1 |   package0.REDACTED"
    assert 0 < len(tried) < 10


@pytest.mark.parametrize("home", [r"C:\Users\Mary Jones", r"D:\profiles\Mary Jones", "/elsewhere"])
@pytest.mark.parametrize("spell", [str, str.lower, lambda path: path.replace("\\", "/", 2)])
def test_a_windows_home_is_masked_in_any_spelling(home, spell):
    path = spell((home if home[0] != "/" else r"C:\Users\Mary Jones") + r"\lib")
    report = Report("ok", 0, [], [], [])
    names = Names(report, Identity([home], [], "host", {}), [path])
    assert (
        names.masked_in(f"in {path} too", lambda kind, thing, mask: mask) == f"in ~{path[-4:]} too"
    )


@pytest.mark.parametrize("ending", ["cannot open shared object file", "undefined symbol: f"])
def test_only_a_librarys_name_is_kept_before_the_loaders_words(ending):
    assert masked_message(f"madeup: {ending}") == "REDACTED"
    assert masked_message(f"libx.so.1: {ending}") == f"libx.so.1: {ending}"
