"""What each kind of finding is. To add one, write its label and give it a row here."""

from __future__ import annotations

from typing import Literal

from importdiag.model.dataclass import dataclass
from importdiag.model.units import duration

SHOWN_FROM_MS, SHOWN_FROM_SHARE = 20, 0.03
SHOWN_FROM = f"{duration(SHOWN_FROM_MS)} and {SHOWN_FROM_SHARE:.0%}"


def is_worth_showing(ms: float, wall_ms: float) -> bool:
    return ms >= max(SHOWN_FROM_MS, SHOWN_FROM_SHARE * wall_ms)


@dataclass(frozen=True)
class Kind:
    # Also its heading in docs/findings.md.
    name: str
    # What it is about: one process, the time in which a stopped process was stuck, or all of them.
    scope: Literal["process", "stuck", "all-processes"] = "process"
    # It is worth a row wherever in the tree it lies.
    has_own_row: bool = False
    # The ledger's causes that its time is of, if those are known from the kind alone.
    causes: tuple[str, ...] = ()
    # Every program has some of it, so small ones must add up to more before they are shown.
    is_plain: bool = False
    # The collector without which a budget cannot rule it out.
    needs: Literal["native_hooks", "stacks", "blocked_calls"] | None = None
    # It is reported however short it is, so that a budget sees it on any machine. False too
    # where that holds only for some cases of it, such as the sleeps among waits.
    at_any_duration: bool = False
    # The list in the lock file that holds what it acted on.
    lock_section: Literal["children", "connections", "walks"] | None = None
    # False if it is outside the time that a budget limits, or if no change to the code cures it.
    explains_max_ms: bool = True
    # When `diff` calls it new: if it has doubled, if it is also twice what its whole module took,
    # if its subject was not imported before, or never, as it comes and goes by itself.
    is_new_if: Literal["doubled", "outgrew-module", "newly-imported", "never"] = "doubled"
    # Where its fix is: in the code that asked for the work, around the program, or in a setting of
    # the interpreter's that any program can make.
    is_fixed_by: Literal["code", "environment", "tuning"] = "code"
    # Each module is labelled apart, so those that call one helper have to be joined.
    joins_by_line: bool = False
    # It comes and goes with the machine's state, so there is nothing to merge.
    is_passing: bool = False
    # Its first line of evidence is a part of the verdict.
    shows_evidence: bool = False
    # It makes every module's code slower alike, as a slower machine would.
    slows_all_code: bool = False


# From the most specific to the least. labels/mechanisms.py tells which of them a moment is.
KINDS = (
    Kind("hang", has_own_row=True, scope="stuck"),
    # The setting that caused the work.
    Kind(
        "trace-hook",
        has_own_row=True,
        needs="stacks",
        at_any_duration=True,
        is_fixed_by="environment",
        slows_all_code=True,
    ),
    Kind(
        "import-hook",
        has_own_row=True,
        needs="stacks",
        shows_evidence=True,
        is_fixed_by="environment",
        slows_all_code=True,
    ),
    Kind(
        "site-hook",
        has_own_row=True,
        at_any_duration=True,
        explains_max_ms=False,
        is_fixed_by="environment",
    ),
    Kind(
        "unpacking",
        has_own_row=True,
        causes=("filesystem",),
        needs="native_hooks",
        explains_max_ms=False,
    ),
    Kind("search-path", has_own_row=True, causes=("find", "link"), is_fixed_by="environment"),
    Kind(
        "no-bytecode",
        has_own_row=True,
        causes=("compile", "bytecode"),
        at_any_duration=True,
        is_fixed_by="environment",
    ),
    # What the work was.
    Kind(
        "fs-walk",
        has_own_row=True,
        causes=("filesystem",),
        needs="native_hooks",
        at_any_duration=True,
        lock_section="walks",
        joins_by_line=True,
    ),
    Kind(
        "subprocess",
        has_own_row=True,
        causes=("subprocess",),
        needs="native_hooks",
        at_any_duration=True,
        lock_section="children",
    ),
    Kind(
        "network",
        has_own_row=True,
        causes=("network",),
        needs="native_hooks",
        at_any_duration=True,
        lock_section="connections",
        joins_by_line=True,
    ),
    Kind(
        "slow-filesystem",
        has_own_row=True,
        causes=("filesystem",),
        needs="blocked_calls",
        is_fixed_by="environment",
    ),
    Kind(
        "cold-cache",
        has_own_row=True,
        causes=("filesystem",),
        is_passing=True,
        needs="blocked_calls",
        is_fixed_by="environment",
    ),
    Kind("wait", has_own_row=True, causes=("wait",), needs="native_hooks", joins_by_line=True),
    Kind(
        "cpu-contention",
        is_passing=True,
        needs="blocked_calls",
        explains_max_ms=False,
        is_new_if="never",
        is_fixed_by="environment",
    ),
    Kind("gc", causes=("gc",), is_new_if="never", is_fixed_by="tuning"),
    # Where it ran.
    Kind(
        "native-constructor",
        causes=("constructor",),
        needs="native_hooks",
        is_new_if="outgrew-module",
    ),
    Kind("link", causes=("link",), needs="native_hooks", is_new_if="outgrew-module"),
    Kind("native-call", needs="stacks", is_new_if="outgrew-module"),
    Kind("python-hotspot", is_plain=True, is_new_if="outgrew-module"),
    Kind(
        "shutdown",
        causes=("shutdown",),
        explains_max_ms=False,
        is_new_if="never",
        is_fixed_by="tuning",
    ),
    # These cut across the rest.
    Kind("heavy-import", is_plain=True, is_new_if="newly-imported"),
    Kind("repeated-import", scope="all-processes"),
)
# The kinds that say where CPU time went, and so lie within the rows.
COMPUTING = ("native-constructor", "link", "native-call", "python-hotspot")
_BY_NAME = {kind.name: kind for kind in KINDS}


def kind_named(name: str) -> Kind:
    """A later release's report may hold a kind that this one does not know."""
    return _BY_NAME.get(name) or Kind(name)
