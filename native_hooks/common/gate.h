/* Every system call of ours passes a gate. It is closed for good when the process is about to enter
 * a sandbox that could end it for one of them. The auditor and the preloaded library each have one. */
#pragma once

#include <stdbool.h>

struct gate {
    /* The lowest bit says that it is closed. The rest counts the threads that are inside. */
    int state;
};
enum { GATE_CLOSED = 1, ONE_INSIDE = 2 };

extern struct gate gate __attribute__((visibility("hidden")));

/* Returns the new state. On aarch64 the compiler's atomics would need libc, which the auditor lacks. */
static inline int gate_add(struct gate *any, int amount) {
#if defined(__aarch64__)
    int state, failed;
    __asm__ volatile("1: ldaxr %w0, %2; add %w0, %w0, %w3; stlxr %w1, %w0, %2; cbnz %w1, 1b"
                     : "=&r"(state), "=&r"(failed), "+Q"(any->state)
                     : "r"(amount)
                     : "memory");
    return state;
#else
    return __atomic_add_fetch(&any->state, amount, __ATOMIC_ACQ_REL);
#endif
}

static inline bool gate_is_closed(void) {
    return __atomic_load_n(&gate.state, __ATOMIC_RELAXED) & GATE_CLOSED;
}

static inline void gate_leave(void) { gate_add(&gate, -ONE_INSIDE); }

static inline bool gate_enter(void) {
    if (!(gate_add(&gate, ONE_INSIDE) & GATE_CLOSED)) return true;
    gate_leave();
    return false;
}

/* Returns once no other thread is inside. */
void gate_close(struct gate *any);
