"""Records a start, makes its kit, checks that and times it."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from importdiag.capture.launch import page_cache
from importdiag.capture.launch.signals import catching_signals
from importdiag.capture.launch.workspace import plain_environment, workspace
from importdiag.fixes.change import Change
from importdiag.fixes.project import Project, project_of
from importdiag.kit.folder import PACK, install, without_kits
from importdiag.kit.lazy.deferrals import Deferrals
from importdiag.kit.mapped_pages import watching_pages
from importdiag.kit.packing import Packed, Packer
from importdiag.kit.proving import prove
from importdiag.kit.result import KitResult
from importdiag.kit.secrets import not_for_everyone
from importdiag.measuring import measure
from importdiag.model.errors import UsageError
from importdiag.model.paths import is_python_program
from importdiag.model.recording import Measurement, Recording
from importdiag.model.report import Report
from importdiag.model.target import Settings, Target, ignores_python_path
from importdiag.model.units import to_mb
from importdiag.output.text import error_line
from importdiag.timing.leftovers import seeing_off
from importdiag.whatif.behaviour import Behaviour
from importdiag.whatif.containing import contain_and_rehearse
from importdiag.whatif.runs import Runs, Stopped
from importdiag.whatif.variant import Variant

OUT_OF_REACH = (
    "no kit can reach the target, as PYTHONPATH does not. If the command sets that variable, set "
    "it outside the command; and leave out -I, -E and -S"
)
ENDINGS = {"interrupted": "was interrupted"}
KITS_COMPLAINT = re.compile(r"importdiag: starting without the kit in .*?: (it .*)")


class Wishes(NamedTuple):
    folder: Path
    budget_s: float
    is_lazy: bool = False
    verify: str | None = None
    is_cold: bool = False


def make_kit(
    target: Target, settings: Settings, wishes: Wishes, on_step: Callable[[str, float], None]
) -> KitResult:
    """`on_step` is given what is being done, and the seconds of the budget that are spent."""
    if ignores_python_path(target.command):
        raise UsageError(OUT_OF_REACH)
    if wishes.is_cold:
        page_cache.require_eviction()
    changes = {**settings.environment, **without_kits(plain_environment(settings.environment))}
    settings = replace(settings, environment=changes, streams="discard", syscalls="off")
    on_step("recording the start", 0)
    began, kept = time.time(), list[Measurement]()
    with watching_pages() as touched, seeing_off(settings) as marked:
        report = measure(target, marked, keep=kept.append)
    result = KitResult(status=report.status, python=report.python.version, storage=report.storage)
    if failure := _failure_of(report, settings):
        result.status, result.error = "failed" if report.status == "ok" else report.status, failure
        return result
    recording = kept[0].described
    # A launcher may have a Python of its own, and so may a helper that the program starts.
    is_launched = target.command and not is_python_program(target.command[0])
    process = recording.by_pid[(report.focused if is_launched else report.main).pid]
    if not process.has_probe:
        raise UsageError("the command ran no Python that importdiag could observe")
    result.python = process.python_version
    # The report's own notes are about its verdict. The runs that follow add theirs to this list.
    report.notes = result.notes
    optimize = plain_environment(settings.environment).get("PYTHONOPTIMIZE", "")
    packer = Packer(recording, process, touched, optimize)
    with catching_signals() as caught, workspace() as folder:
        project, deadline = project_of(report, recording), time.monotonic() + wishes.budget_s
        runs = Runs(report, target, settings, folder, caught, deadline, project.files)

        def tell(doing: str) -> None:
            on_step(doing, wishes.budget_s - max(0, runs.budget.counted_left_s()))

        with suppress(Stopped):
            _Maker(runs, project, recording, wishes, result, tell).make(packer, began)
    result.status = report.status
    if runs.budget.has_run_out:
        result.status = result.status if result.folder else "timeout"
        result.notes.append("The time ran out. A larger --budget would settle more.")
    return result


def _failure_of(report: Report, settings: Settings) -> str | None:
    if report.status == "ok":
        has_exited = settings.has_until and report.exit_code is not None
        return "the target exited before it was ready." if has_exited else None
    if report.status == "timeout":
        hint = " To stop a program that goes on, use --until."
        return "the target timed out." + hint * (not settings.has_until)
    return error_line(report) or f"the target {ENDINGS.get(report.status, report.status)}."


class _Maker:
    def __init__(
        self,
        runs: Runs,
        project: Project,
        recording: Recording,
        wishes: Wishes,
        result: KitResult,
        tell: Callable[[str], None],
    ) -> None:
        self._runs, self._project, self._recording = runs, project, recording
        self._wishes, self._result, self._tell = wishes, result, tell

    def make(self, packer: Packer, began: float) -> None:
        runs, wishes, result = self._runs, self._wishes, self._result
        self._tell("running it contained")
        behaviour = self._contain()
        deferrals = self._deferrals() if wishes.is_lazy else Deferrals()
        self._tell("packing")
        made = runs.folder / "kit"
        with runs.without_deadline():
            try:
                packed = packer.pack(made, deferrals)
            finally:
                if runs.caught.tells_to_stop():
                    raise KeyboardInterrupt
            _require_unchanged(deferrals.edited, began)
            self._tell("checking the kit")
            if behaviour and not self._behaves(behaviour, made, bool(deferrals.edited)):
                return
        closed = not_for_everyone(packed.sources, str(wishes.folder))
        install(made, wishes.folder, is_private=bool(closed))
        if closed:
            result.notes.append(
                f"Only you can read {PACK}, as not everyone can read {closed}. "
                "To share the kit, use chmod."
            )
        self._describe(packed, deferrals)
        if behaviour:
            is_remote = result.storage and result.storage.network_mount
            is_cold = wishes.is_cold or (is_remote and hasattr(os, "posix_fadvise"))
            evicted = [*packed.files, str(wishes.folder / PACK)] if is_cold else []
            result.proof = prove(runs, self._variant(wishes.folder), evicted, self._tell)

    def _contain(self) -> Behaviour | None:
        """A kit that edits nothing is of use even if it cannot be checked or timed here."""
        runs, is_lazy = self._runs, self._wishes.is_lazy
        try:
            with runs.without_deadline():
                outcome = "No kit was made" if is_lazy else "The kit was not timed"
                contain_and_rehearse(runs, self._project, self._recording, outcome=outcome)
        except Stopped:
            if is_lazy or runs.report.status == "interrupted":
                raise
            runs.report.status = "ok"
            return None
        if not runs.plain.surveys():
            raise UsageError(OUT_OF_REACH)
        return Behaviour(runs, self._project.root)

    def _deferrals(self) -> Deferrals:
        from importdiag.kit.lazy.planning import plan_deferrals

        runs = self._runs
        runs.time_the_usual()
        return plan_deferrals(runs, self._project, self._recording, self._wishes.verify, self._tell)

    def _variant(self, kit: Path) -> Variant:
        others = plain_environment(self._runs.settings.environment).get("PYTHONPATH")
        path = os.pathsep.join(filter(None, [str(kit), others]))
        return self._runs.variant(Change(environment={"PYTHONPATH": path}))

    def _behaves(self, behaviour: Behaviour, kit: Path, has_edits: bool) -> bool:
        """With the same code, other output is a time that the program prints, or the like."""
        variant = self._variant(kit)
        failure = behaviour.rehearse(variant)
        if failure and (has_edits or self._runs.run(variant.run).status != "ok"):
            self._runs.report.status = "failed"
            self._result.error = f"with the kit, {failure.error}."
            return False
        if complaint := KITS_COMPLAINT.search(variant.output()[1]):
            note = f"A process of the target does not use the kit, and says so: {complaint[1]}."
            self._result.notes.append(note)
        elif failure:
            self._result.notes.append(f"The kit changes no code, but {failure.error}.")
        return True

    def _describe(self, packed: Packed, deferrals: Deferrals) -> None:
        result, folder = self._result, self._wishes.folder
        result.folder, result.modules, result.private = str(folder), packed.modules, packed.private
        result.pack_mb = to_mb((folder / PACK).stat().st_size)
        result.files_read_ahead, result.read_ahead_mb = (
            len(packed.plan.files),
            to_mb(packed.plan.size),
        )
        if self._wishes.is_lazy:
            result.deferred, result.kept = deferrals.deferred, deferrals.kept
            result.modules_deferred = len(deferrals.avoided)


def _require_unchanged(files: Iterable[str], since: float) -> None:
    """The pack would take an edit of the old text for one of the new."""
    for file in (file for file in files if os.stat(file).st_mtime > since):
        raise UsageError(f"{file} changed while the kit was being made")
