"""Looks at every thread's Python stack from a thread of its own, where the hooks cannot read them.

It only records where each thread is. capture/looks/ works out which were running, and which waited.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

    from .activity import handlers
    from .boot import builtin
    from .journal import (
        add_for_thread,
        journal,
        looks,
        python_stack,
        thread_id,
        thread_key,
        wall_clock,
    )
    from .threads import native_ids
    from .tripwires import replace

# The interval triples after the first looks and after each later batch, which bounds the journal.
FIRST_INTERVAL_S, FIRST_LOOKS, LOOKS_IN_A_BATCH = 0.005, 40, 1000
# It is at least this many times what a look costs.
PAUSE_PER_COST = 30
# Usually the next import writes them sooner.
MOST_UNWRITTEN = 8
# Among many threads, one that has been still for this many looks is checked whole only that often.
FEW_THREADS = LOOKS_UNTIL_IDLE = 8
# After so many looks it is asked whom it waits for. A pool's task may not have begun at first.
ASKED_AFTER = (8, 32, 128, 512)
# Windows rounds a shorter wait down to none, and would spin.
QUICK_SWITCH_S = 0.001001 if sys.platform == "win32" else 0.000501
NO_COLLECTION = 2**31 - 7
STARTS_A_THREAD = ("_thread.start_new_thread", "_thread.start_joinable_thread")
# A thread that has been asked for has run by then.
TIME_TO_START_NS = 200_000_000

clocks, collector = builtin("time"), builtin("gc")
# Kept, because gevent and freezegun replace them.
new_lock, start_thread = builtin("_thread").allocate_lock, builtin("_thread").start_new_thread
process_clock, all_frames = clocks.process_time_ns, sys._current_frames
get_threshold, set_threshold = collector.get_threshold, collector.set_threshold
has_gil = getattr(sys, "_is_gil_enabled", lambda: True)


def cpu_time_of(thread: int) -> int:
    """Only Linux has a name for another thread's clock."""
    try:
        return int(clocks.clock_gettime_ns(~thread << 3 | 6)) if sys.platform == "linux" else -1
    except (OSError, OverflowError):
        return -1


def columns_of(frame: "FrameType") -> "list[int]":
    """They tell apart the calls on one line. Python has them from 3.11."""
    for index, position in enumerate(getattr(frame.f_code, "co_positions", tuple)()):
        if index == frame.f_lasti // 2:
            first_line, last_line, *columns = position
            return columns if first_line == last_line and None not in columns else []
    return []


def calls_of(frame: "FrameType | None", module: str, function: str, depth: int) -> "list[Any]":
    """The `self` of each such call among the innermost frames."""
    found = []
    while frame and depth:
        if (frame.f_code.co_name, frame.f_globals.get("__name__")) == (function, module):
            found.append(frame.f_locals.get("self"))
        frame, depth = frame.f_back, depth - 1
    return found


def awaited_in(frame: "FrameType") -> "tuple[str, int, str] | None":
    """What a thread that stays put is waiting for, which thread has it, and the module's name."""
    for module in ("_frozen_importlib", "importlib._bootstrap"):
        for lock in calls_of(frame, module, "acquire", 1):
            return "", 0, str(getattr(lock, "name", ""))
    for thread in calls_of(frame, "threading", "join", 2):
        return "thread", native_ids.get(getattr(thread, "_ident", 0), 0), ""
    for future in calls_of(frame, "concurrent.futures._base", "result", 2):
        for key, other in all_frames().items():
            tasks = calls_of(other, "concurrent.futures.thread", "run", -1)
            if any(getattr(task, "future", None) is future for task in tasks):
                return "future", native_ids.get(key, 0), ""
        return "future", 0, ""
    return None


class SwitchInterval:
    """Python hands the GIL over only after 5 ms without a system call, so nearly every look would
    find a thread in such a call. A shorter interval changes nothing for a program of one thread."""

    def __init__(self) -> None:
        self.get, self.set = sys.getswitchinterval, sys.setswitchinterval
        self.usual = self.get()
        self.set(QUICK_SWITCH_S)
        self.quick, self.usual_until = self.get(), 0
        replace(sys, "getswitchinterval", lambda _: lambda: self.as_the_target_set_it())

    def as_the_target_set_it(self) -> float:
        return self.usual if self.get() == self.quick else self.get()

    def suit(self, threads: int) -> None:
        if self.get() in (self.usual, self.quick):
            is_alone = threads == 1 and wall_clock() >= self.usual_until
            self.set(QUICK_SWITCH_S if is_alone else self.usual)
            # Checked again, as a thread may be asked for between any two of our steps.
            if wall_clock() < self.usual_until:
                self.set(self.usual)

    def expect_thread(self, *_: object) -> None:
        """Two threads of the target's must never take turns more often than they would."""
        self.usual_until = wall_clock() + TIME_TO_START_NS
        self.suit(threads=2)


class Seen:
    """A thread as it was at the last look."""

    def __init__(self, thread: int) -> None:
        self.thread, self.cpu, self.still_for = thread, -1, 0
        self.innermost: object = None
        self.place: object = None


class Sampler:
    def __init__(self, tends_journal: bool) -> None:
        self.tends_journal = tends_journal
        self.switch_interval = SwitchInterval() if has_gil() else None
        self.is_over, self.threshold = False, 0
        self.forget()

    def forget(self) -> None:
        self.seen: dict[int, Seen] = {}
        self.interval, self.looks_until_slower = FIRST_INTERVAL_S, FIRST_LOOKS
        # The kernel's number for its thread, and Python's.
        self.thread = self.key = 0
        self.is_running = journal.is_tended = False

    def start(self) -> bool:
        if self.is_running or self.is_over:
            return self.is_running
        self.stop_request, self.has_ended = new_lock(), new_lock()
        self.stop_request.acquire()
        self.has_ended.acquire()
        # The new thread inherits the mask, so the target's signals never go to it.
        signals = builtin("_signal")
        set_signal_mask = getattr(signals, "pthread_sigmask", None)
        mask = set_signal_mask and set_signal_mask(signals.SIG_BLOCK, signals.valid_signals())
        handler = handlers.pop(STARTS_A_THREAD[0], None)
        try:
            self.key = start_thread(self.run, (self.stop_request, self.has_ended))
            self.is_running = True
        except RuntimeError:
            pass  # There is no room for a thread, or Python is exiting.
        finally:
            if handler:
                handlers[STARTS_A_THREAD[0]] = handler
            if set_signal_mask:
                set_signal_mask(signals.SIG_SETMASK, mask)
        return self.is_running

    def stop(self) -> None:
        if self.is_running:
            self.is_running = False
            self.stop_request.release()
            self.has_ended.acquire(True, 1)
            self.key = 0

    def end(self, *_: object) -> None:
        self.is_over = True
        self.stop()
        if self.switch_interval:
            self.switch_interval.suit(threads=0)

    def run(self, stop_request: "Any", has_ended: "Any") -> None:
        self.thread, costs = thread_id(), [0.0, 0.0, 0.0]
        try:
            add_for_thread("looker", wall_clock(), -1, self.thread)
            journal.is_tended = self.tends_journal and not journal.is_cramped
            # One look that lost its CPU must not leave a long stretch unseen.
            while not stop_request.acquire(True, max(self.interval, min(costs) * PAUSE_PER_COST)):
                began = wall_clock()
                is_quiet = self.look_without_collecting(began)
                costs = [*costs[1:], (wall_clock() - began) / 1e9]
                if costs[-1] > max(self.interval, PAUSE_PER_COST * min(costs)):
                    # A long call took the GIL in the middle of that look, and has just returned.
                    self.look_without_collecting(wall_clock())
                # A write gives up the GIL, and taking it back stops a running thread once more.
                if is_quiet or len(looks) > MOST_UNWRITTEN:
                    self.write()
                self.looks_until_slower -= 1
                if not self.looks_until_slower:
                    self.interval, self.looks_until_slower = 3 * self.interval, LOOKS_IN_A_BATCH
        except Exception:
            # An audit hook of the target's may refuse, and the error is not the target's.
            add_for_thread("gap", wall_clock(), -1, self.thread, "looks")
        finally:
            journal.is_tended = False
            journal.flush()
            has_ended.release()

    def write(self) -> None:
        """If a long call takes the GIL meanwhile, getting it back is the one chance to see that."""
        for step in (journal.keep_open, journal.append):
            if journal.is_cramped:
                return  # Opening the file now could take the descriptor that the target is after.
            began = wall_clock()
            step()
            if (now := wall_clock()) - began > self.interval * 1e9:
                self.look_without_collecting(now)

    def look_without_collecting(self, now: int) -> bool:
        """A collection here would run the target's finalizers in the wrong thread."""
        threshold = self.threshold = get_threshold()[0] if has_gil() else 0
        if threshold:
            set_threshold(NO_COLLECTION)
        try:
            return self.look(now)
        finally:
            if threshold and get_threshold()[0] == NO_COLLECTION:
                set_threshold(threshold)

    def threshold_of_target(self) -> "tuple[int, ...]":
        """The target may get the GIL in the middle of a look."""
        first, *others = get_threshold()
        return (self.threshold if first == NO_COLLECTION else first, *others)

    def look(self, now: int) -> bool:
        """Returns True if no thread has moved."""
        frames, cpu = all_frames(), process_clock()
        del frames[thread_key()]
        for key in [key for key in self.seen if key not in frames]:
            add_for_thread("look", now, -1, self.seen.pop(key).thread, "", "")
        for key, frame in frames.items():
            self.look_at(key, frame, now)
        if self.switch_interval:
            self.switch_interval.suit(len(frames))
        add_for_thread("looked", now, -1, self.thread, cpu, wall_clock() - now)
        return all(seen.still_for for seen in self.seen.values())

    def look_at(self, key: int, frame: "FrameType", now: int) -> None:
        # A thread that `threading` did not start goes by Python's own number for it.
        native_id = native_ids.get(key)
        thread = native_id or key
        seen = self.seen.get(key)
        if seen is None or seen.thread != thread:
            if seen:
                add_for_thread("look", now, -1, seen.thread, "", "")
            seen = self.seen[key] = Seen(thread)
        cpu = cpu_time_of(native_id) if native_id else -1
        innermost = id(frame), frame.f_lasti
        is_idle = seen.still_for > LOOKS_UNTIL_IDLE and seen.still_for % LOOKS_UNTIL_IDLE
        if (
            is_idle
            and len(self.seen) > FEW_THREADS
            and (innermost, cpu) == (seen.innermost, seen.cpu)
        ):
            seen.still_for += 1
            return
        stack: list[Any] = python_stack(frame)
        if not native_id and stack and stack[-1][2] == "_bootstrap":
            return  # It is about to tell its number.
        is_ours = frame.f_globals is globals()
        if is_ours or (stack, frame.f_lasti) != seen.place:
            seen.still_for = 0
            is_importer = frame.f_code.co_filename.startswith("<frozen importlib._b")
            within = "probe" if is_ours else frame.f_code.co_name if is_importer else ""
            add_for_thread("look", now, cpu, thread, stack, within)
        else:
            seen.still_for += 1
            if seen.still_for == 1 or cpu != seen.cpu:
                columns = columns_of(frame) if seen.still_for == 1 else []
                add_for_thread("still", now, cpu, thread, columns)
            if seen.still_for in ASKED_AFTER and (awaited := awaited_in(frame)):
                add_for_thread("awaits", now, -1, thread, *awaited)
        seen.innermost, seen.place, seen.cpu = innermost, (stack, frame.f_lasti), cpu
