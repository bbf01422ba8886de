#include "thread_clock.h"

#include "state.h"

/* Reading the CPU clock takes a system call. A wait that hides in this long moves to the next
 * stretch of the timeline, and is not lost. */
#define TRUSTED_FOR (MILLISECOND / 10)

static THREAD_LOCAL struct moment last_read;

struct moment estimated_now(void) {
    int64_t wall = clock_ns(CLOCK_MONOTONIC), since = wall - last_read.wall;
    return since < TRUSTED_FOR ? (struct moment){wall, last_read.cpu + since} : (last_read = now());
}

void thread_clock_after_fork(void) { last_read.wall = 0; }
