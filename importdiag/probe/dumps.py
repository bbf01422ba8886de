"""Where stacks cannot be read from outside, faulthandler writes them, even in a deadlock."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .boot import builtin
    from .journal import journal, system


def dump_signal(signals: "Any") -> int:
    """One that nothing else sends. SIGURG will not do: Go interrupts its own threads with it, and a
    dump while another thread runs Python can crash. macOS has no real-time signals."""
    return int(signals.SIGRTMAX - 7 if hasattr(signals, "SIGRTMAX") else signals.SIGINFO)


def dump_stacks_on_request() -> bool:
    faulthandler = builtin("faulthandler")
    if not hasattr(faulthandler, "register"):
        return False
    descriptor = journal.open_file("stacks")
    if descriptor not in journal.PREFERRED_DESCRIPTORS:
        system.close(descriptor)
        return False
    faulthandler.register(dump_signal(builtin("_signal")), descriptor, all_threads=True)
    return True
