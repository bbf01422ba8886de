/* Blocks signals for a moment. The gate is held meanwhile, so that they can always be unblocked. */
#pragma once

#include <signal.h>

#include "kernel.h"

#define SIGNAL_BIT(number) ((uint64_t)1 << ((number) - 1))

struct held_signals {
    uint64_t held, blocked_before;
};

/* Returns false if the gate is closed. There is then nothing to release. */
static inline bool signals_hold(struct held_signals *signals, uint64_t set) {
    if (!gate_enter()) return false;
    signals->held = signals->blocked_before = set;
    ungated_call(SYS_rt_sigprocmask, SIG_BLOCK, (long)&signals->held, (long)&signals->blocked_before,
                 sizeof set, 0, 0);
    return true;
}

static inline void signals_release(const struct held_signals *signals) {
    uint64_t set = signals->held & ~signals->blocked_before;
    if (set) ungated_call(SYS_rt_sigprocmask, SIG_UNBLOCK, (long)&set, 0, sizeof set, 0, 0);
    gate_leave();
}

static inline uint64_t signals_pending(void) {
    uint64_t pending = 0;
    kernel_call(SYS_rt_sigpending, (long)&pending, sizeof pending, 0, 0);
    return pending;
}

/* A write past the limit on a file's size raises SIGXFSZ, which ends most programs. The limit can
 * change at any moment, also from outside, so asking for it first would not do. */
struct size_guard {
    struct held_signals signals;
    bool was_pending;
};

static inline bool size_guard_begin(struct size_guard *guard) {
    const uint64_t set = SIGNAL_BIT(SIGXFSZ);
    if (!signals_hold(&guard->signals, set)) return false;
    guard->was_pending = guard->signals.blocked_before & set && signals_pending() & set;
    return true;
}

/* Takes away the signal that a failed write has raised, unless the target had one coming. */
static inline void size_guard_end(const struct size_guard *guard, bool may_have_failed) {
    const struct timespec at_once = {0, 0};
    if (may_have_failed && !guard->was_pending)
        ungated_call(SYS_rt_sigtimedwait, (long)&guard->signals.held, 0, (long)&at_once,
                     sizeof(uint64_t), 0, 0);
    signals_release(&guard->signals);
}

/* For the system calls that make a file longer. */
static inline long size_guarded_call(long number, long a, long b, long c, long d) {
    struct size_guard guard;
    if (!size_guard_begin(&guard)) return -ENOSYS;
    long result = kernel_call(number, a, b, c, d);
    size_guard_end(&guard, result == -EFBIG);
    return result;
}
