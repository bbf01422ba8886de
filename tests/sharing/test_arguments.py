"""The allow-list for command lines."""

import io
import random
import shlex
import string
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up_runs import MadeUpRun

import importdiag
from importdiag.analysis.report import analyse
from importdiag.model.json_forms.report_json import from_json, to_json
from importdiag.model.report import CallGroup, Experiment, SlowCall, Syscalls
from importdiag.model.target import Target
from importdiag.sharing import bundle
from importdiag.sharing.arguments import ArgumentMasker
from importdiag.sharing.names import Identity
from importdiag.sharing.redaction import Redaction

NOBODY = Identity([], [], "", {})
ALPHABETS = (string.ascii_lowercase, string.ascii_letters + string.digits, string.hexdigits[:16])
FORMS = (
    "{}", "user/{}@db", "-P {}", "-w{}", "user%{}", "--from-literal=k={}", "--name={}", "--name {}",
    "https://example.invalid/hooks/{}", "{}=1", "K={}", "-- {}", "/data/{}.bin", "-m {}", "-c {}",
    "'two {}'", "'a; {}'", "'`{}`'", "python {}", "run {}",
)  # fmt: skip
IN_A_SHELL = (
    "tool {}", "A={} tool", "tool > {}", "tool 'a | {}'", "tool # ; {}", "tool <<E\n{}\nE",
    'tool "$(cat "a;{}")"', "A=(x {})", "case x in a) ;; {}) esac", "tool a&{}", "tool 'a; {}",
    "for x in {}; do tool; done", "tool \\; {}", "true && tool -P {} | cat",
)  # fmt: skip


@pytest.mark.parametrize(
    ("typed", "kept"),
    [
        ("sqlplus scott/tiger@db", "sqlplus *"),
        ("sqlcmd -U sa -P test -wpass -la", "sqlcmd -U * -P * -w* -la"),
        ("kubectl create secret --from-literal=k=v", "kubectl create * --from-literal=*"),
        ("git rev-parse --short HEAD", "git rev-parse --short *"),
        ("make -j8 --load 2.5 --port=8000 123456", "make -j8 --load 2.5 --port=8000 *"),
        ("tool --password 1234 --token=run", "tool --password * --token=*"),
        ("python -uOm pkg.cli serve x", "python -uOm pkg.cli serve *"),
        ("python -X dev -W x /bin/tool y", "python -X * -W * /bin/tool *"),
        ("python -c 'import a.b, c'", "python -c 'import a.b, c'"),
        ("python -c 'import a; a.go(key)' x", "python -c 'import a; *' *"),
        ("python -cgo -", "python -c* -"),
        ("tool --password --Hunter2 --pin 4821 -vv .1", "tool --password * --pin * -vv .1"),
        ("tool --host db.example.sh --db /x/y/python", "tool --host * --db *"),
        ("python -c 'import numpy as np; np.go()'", "python -c 'import numpy as np; *'"),
        ("python - x", "python - *"),
        ("torchrun --nproc-per-node 2 train.py x", "torchrun --nproc-per-node 2 train.py *"),
        ("env A=b nvcc -V x", "env * nvcc -V *"),
        ("coverage run -m app -m x", "coverage run -m app -m *"),
        ("bash -ec 'A=b cc x 2>/dev/null | tee z' y", "bash -ec '*=* cc * 2>/dev/null | tee *' *"),
        ("'gunicorn: master [x]'", "'*'"),
        ("tool --a7Xk_9Q-b2 -7kQ", "tool * *"),
    ],
)  # fmt: skip
def test_what_is_kept(typed, kept):
    masker = ArgumentMasker(["/opt/bin/nvcc"], ["app"])
    masked = masker.command(shlex.split(typed))
    assert masked == shlex.split(kept.replace("*", "REDACTED"))
    assert masker.command(masked) == masked


@st.composite
def planted(draw):
    """Arguments and a shell line, with a random word in every position, and those words."""
    chance, words = random.Random(draw(st.integers(0, 2**32))), []

    def fill(form):
        alphabet = chance.choice(ALPHABETS)
        words.append("".join(chance.choices(alphabet, k=chance.randint(10, 60))))
        return form.format(words[-1])

    forms = draw(st.lists(st.sampled_from(FORMS), min_size=1, max_size=4))
    arguments = [word for form in forms for word in shlex.split(fill(form))]
    return arguments, fill(draw(st.sampled_from(IN_A_SHELL))), words


def run_with(arguments, line):
    """It waits for a program, a shell and a Python, and is stopped while it waits for another."""
    run = MadeUpRun(command=["python", "app.py", *arguments])
    for number, words in enumerate(
        (["tool", *arguments], ["sh", "-c", line, *arguments], ["python", "job.py", *arguments]) * 2
    ):
        child = run.starts(*words, line=number, is_python=words[0] == "python")
        run.process.calls[-1].words = words
        child.computes(100 + number)
        run.waits_for(child, subject=" ".join(words), line=number)
    run.calls("spawn", line, is_shell_line=True)
    run.is_stopped_in(run.blocks(900, "child", "wait4", " ".join(["last", *arguments]), line=9))
    recording = run.recording("timeout")
    recording.target = Target(command=run.process.command)
    return recording


@settings(max_examples=settings().max_examples // 2)
@given(planted())
@pytest.mark.parametrize("is_saved", [False, True])
def test_no_planted_word_is_in_any_member_of_the_zip(is_saved, plant):
    arguments, line, words = plant
    redaction, recording = Redaction(), run_with(arguments, line)
    if not is_saved:
        redaction.mask_recording(recording)
    report = from_json(to_json(analyse(recording).report))
    quoted = ", ".join(f'"{word}"' for word in arguments)
    calls = [SlowCall(f'execve("/bin/tool", ["tool", {quoted}]) = 0', 1)]
    report.syscalls = Syscalls("rerun", True, [CallGroup("app", 1, 0, 1, slowest=calls)])
    if is_saved:
        apply = shlex.join(["python3.13", "app.py", *arguments])
        report.experiments = [Experiment("another Python", 1, 1, 1, "helps", apply)]
    masked = redaction.mask_report(report, NOBODY)
    with zipfile.ZipFile(io.BytesIO(bundle.zipped(bundle.members_of(report, masked)))) as archive:
        texts = {name: archive.read(name).decode() for name in archive.namelist()}
    assert [(it, name) for it in words for name in texts if it[:7] in texts[name]] == []
    assert "waits for `python job.py" in texts["summary.md"]


def stopped_among_tools(run, word):
    for number in range(3):
        child = run.starts(f"tool{number}", word, is_python=False)
        child.computes(300)
        run.waits_for(child)
    run.is_stopped_in(run.blocks(9000, "child", "wait4"))


def stopped_beneath_a_shell(run, word):
    first = run.starts("sh", "-c", f"true {word}", is_python=False)
    first.computes(300)
    run.waits_for(first)
    # A process can rewrite its name to hold its arguments.
    last = run.starts(f"server: /data/{word}", is_python=False)
    last.is_stopped_in(last.sleeps(9000))
    run.is_stopped_in(run.blocks(9000, "child", "wait4", children=(last.process.pid,)))


def stopped_among_ranks(run, word):
    for rank in range(4):
        child = run.starts("python", "job.py", f"-w{word}", rank=rank)
        child.computes(900)
        wait = run.blocks(902, "child", "wait4", children=(child.process.pid,))
    run.is_stopped_in(wait)


@pytest.mark.parametrize("is_saved", [False, True])
@pytest.mark.parametrize(
    "script", [stopped_among_tools, stopped_beneath_a_shell, stopped_among_ranks]
)
def test_a_hang_whose_title_has_no_command_keeps_no_childs_argument(script, is_saved):
    run, redaction = MadeUpRun(command=["python", "app.py"]), Redaction()
    script(run, "xqzhunter")
    recording = run.recording("timeout")
    assert "xqzhunter" in to_json(analyse(recording).report)
    if not is_saved:
        redaction.mask_recording(recording)
    report = from_json(to_json(analyse(recording).report))
    redaction.mask_report(report, NOBODY)
    assert report.findings[0].kind == "hang" and "xqz" not in to_json(report)


def test_an_argument_is_masked_where_the_target_used_it_but_code_keeps_its_name():
    run = MadeUpRun(command=["python", "app.py", "/data/Tenant42", "acme-corp", "mylib", "walks"])
    with run.importing("mylib"):
        run.walks(300, "/data/Tenant42/images")
        run.walks(200, "/srv/acme-corp", line=2)
    report = run.analysed().report
    Redaction().mask_report(report, NOBODY)
    titles = [finding.title.partition(" (")[0] for finding in report.findings]
    assert titles == ["mylib walks REDACTED/images", "mylib walks /srv/REDACTED"]


def test_real_children_lose_their_arguments_unless_they_are_to_be_kept(stage):
    chance = random.Random(1)
    words = ["".join(chance.choices(string.ascii_lowercase, k=11)) for _ in range(7)]
    stage.write(
        "app.py",
        """
        import os, subprocess, sys
        subprocess.run(["sh", "-c", "sleep 0.1; true -P {1}", "x; {2}"])
        subprocess.run(["/bin/true", "a --{3}"], close_fds=False)
        os.system("A={4} sleep 0.1 && true user%{5}")
        subprocess.run([sys.executable, "-c", "import time; {6} = time.sleep(0.1)"])
        os.path.exists(sys.argv[1])
        print("ready", flush=True)
        """.format(*words)
        + "import time; time.sleep(600)",
    )
    target = ("--until", "ready", "--", stage.python, "app.py", words[0])
    stage.tool("bundle", "--syscalls", "on", "-o", "masked.zip", *target)
    stage.tool("bundle", "--keep-arguments", "-o", "kept.zip", *target)
    for name, expected in (("masked.zip", []), ("kept.zip", words)):
        with zipfile.ZipFile(stage.folder / name) as archive:
            text = b"".join(map(archive.read, archive.namelist())).decode()
            summary = archive.read("summary.md").decode()
        assert [word for word in words if word in text] == expected
    assert "Measured with `--until ready`" in summary and "`│ " in summary
    subjects = importdiag.load(stage.folder / "masked.zip").findings[0].subjects
    assert "REDACTED=REDACTED sleep 0.1 && true REDACTED" in subjects
