"""Writes a program, runs the real command on it, and hands back the report."""

import compileall
import gzip
import json
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
import textwrap
import warnings
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import importdiag
from importdiag.analysis.runs import report_of
from importdiag.model.json_forms.recording_json import from_document
from importdiag.model.recording import Recording

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "fixtures"
SAMPLE_RECORDING = FIXTURES / "recordings" / "format-1.gz"
TOOL = [sys.executable, "-m", "importdiag"]
MARK = "# culprit"
TIMEOUT_S = 240
NOT_COMPILED = "/tree/|/mnt/"


@dataclass
class Result:
    """How a command ended, or only the report of a made-up recording."""

    report: importdiag.Report | None = None
    recording: Recording | None = None
    code: int | None = None
    out: str = ""
    err: str = ""

    def findings(self, kind):
        return [finding for finding in self.report.findings if finding.kind == kind]

    def seen(self, kind):
        """With those too small to be shown, as load can shrink any finding's share of a run."""
        minor = (each for each in self.report.main.minor_findings if each.kind == kind)
        return sorted([*self.findings(kind), *minor], key=lambda finding: -finding.ms)

    def finding(self, kind):
        assert self.seen(kind), f"no {kind} finding in {self.kinds()}:\n{self.out}{self.err}"
        return self.seen(kind)[0]

    def kinds(self):
        return [finding.kind for finding in self.report.findings]

    @property
    def observed(self):
        """What the collectors saw in the main process."""
        return self.recording.processes[0]

    def waits(self, *kinds):
        """The main thread's blocking calls, from the one that the most polls found it in."""
        polls = Counter(poll.blocked for poll in self.observed.polls if poll.blocked)
        return [wait for wait, _ in polls.most_common() if not kinds or wait.kind in kinds]

    def ms(self, cause, side=None):
        rows = (row for row in self.report.ledger if side in (None, row.side))
        return sum(row.ms for row in rows if row.cause == cause)

    def imported(self, name, process=0):
        return next(row for row in self.report.processes[process].imports if row.name == name)


def read_measurement(path):
    return from_document(json.loads(gzip.decompress(path.read_bytes())))


def clean_variables():
    inherited = ("PYTHON", "VIRTUAL_ENV", "CONDA_", "GITHUB_", "COVERAGE_", "NO_COLOR")
    return {k: v for k, v in os.environ.items() if not k.startswith(inherited)}


class Stage:
    """A folder to run in, with an interpreter that has nothing installed."""

    def __init__(self, folder, python, warm_tool=None):
        self.folder, self.python, self._warm_tool = folder / "work", str(python), warm_tool
        self._notes = folder / "stopwatch"
        # Short, as multiprocessing makes sockets in it, whose paths are limited to 107 bytes.
        self.temporary = Path(tempfile.mkdtemp(prefix="", dir=folder.parent))
        self.folder.mkdir()
        self.env = clean_variables()
        self.env |= {"STOPWATCH": str(self._notes), "TMPDIR": str(self.temporary)}
        for name in ("stopwatch.py", "burner.py"):
            self.write(name, (FIXTURES / "planted" / name).read_text())

    def write(self, name, text=""):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def compile(self, source, *flags, output=None):
        """Builds a shared library from the stage, or from fixtures/libraries."""
        path = self.folder / source
        path = path if path.exists() else FIXTURES / "libraries" / source
        library = self.folder / (output or f"lib{path.stem}.so")
        command = [
            *("c++" if path.suffix == ".cpp" else "cc", "-shared", "-fPIC", "-O1", "-D_GNU_SOURCE"),
            *("-fno-inline", "-fno-optimize-sibling-calls", f"-I{FIXTURES / 'libraries'}"),
            *(f"-I{sysconfig.get_path('include')}", path, "-o", library, *flags),
        ]
        subprocess.run(command, check=True, cwd=self.folder)
        return library

    def start(self, *words, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        options.setdefault("stdin", subprocess.DEVNULL)
        return subprocess.Popen([*TOOL, *map(str, words)], cwd=self.folder, env=self.env, **options)

    def tool(self, *words, input=None):
        """Runs importdiag with exactly these arguments."""
        if input is None and self._warm_tool and self._warm_tool.can_run_with(self.env):
            code, out, err = self._warm_tool.run(words, self.folder, self.env, TIMEOUT_S)
        else:
            with self.start(*words, stdin=subprocess.PIPE, errors="replace") as process:
                try:
                    out, err = process.communicate(input, timeout=TIMEOUT_S)
                finally:
                    process.kill()
            code = process.returncode
        assert "internal error" not in err
        return Result(code=code, out=out, err=err)

    def run(self, *words, bytecode=True):
        """Measures a target. Every report must balance and be what its recording gives, every
        record must be readable, and no temporary file may be left."""
        if bytecode:
            self._write_bytecode()
        saved, recorded = self.folder.parent / "report.json", self.folder.parent / "recording"
        saved.unlink(missing_ok=True)
        python = [] if "--" in words or "--python" in words else ["--python", self.python]
        result = self.tool("run", "--json", saved, "--save-recording", recorded, *python, *words)
        assert saved.exists(), result.err
        result.report, result.measurement = importdiag.load(saved), read_measurement(recorded)
        result.recording = result.measurement.described
        for process in result.report.processes:
            assert abs(sum(row.ms for row in process.ledger) - process.wall_ms) < 0.05
        replayed = report_of(result.measurement)
        assert replayed.processes == result.report.processes
        assert replayed.notes == result.report.notes
        unreadable = any(process.unreadable_records for process in result.recording.processes)
        # The record that ends something has no place if the one that began it was lost.
        assert not unreadable or "lost" in result.report.gaps
        assert not list(self.temporary.glob("importdiag-*"))
        return result

    def _write_bytecode(self):
        """In this process, which saves a start, if that gives the same files."""
        is_ours = Path(self.python).resolve() == Path(sys.executable).resolve()
        has_settings = any(name.startswith("PYTHON") for name in self.env)
        if is_ours and not (has_settings or sys.flags.optimize or sys.pycache_prefix):
            skipped = re.compile(f"^{re.escape(str(self.folder))}.*({NOT_COMPILED})")
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                compileall.compile_dir(self.folder, ddir=".", rx=skipped, quiet=2)
        else:
            self.plain("-m", "compileall", "-q", "-x", NOT_COMPILED, ".")

    def plain(self, *arguments, input=None):
        command = [self.python, *arguments]
        return subprocess.run(
            command, cwd=self.folder, env=self.env, input=input, capture_output=True, text=True
        )

    @property
    def planted_ms(self):
        return float(self._notes.read_text().split()[0])

    def assert_planted(self, measured_ms, result, planted_ms=None):
        """Only a lower bound, as load can add to anything. The planted code measured wall time,
        some of which may rightly go to the scheduler."""
        least = 0.85 * (planted_ms or self.planted_ms) - 20
        assert measured_ms >= least - result.ms("scheduler"), result.out

    def assert_blames(self, finding, name):
        """The finding must name the line of that file that ends in the mark."""
        lines = (self.folder / name).read_text().splitlines()
        (marked,) = (number for number, text in enumerate(lines, 1) if text.endswith(MARK))
        assert (Path(finding.file).name, finding.line) == (Path(name).name, marked)
        assert finding.advice
