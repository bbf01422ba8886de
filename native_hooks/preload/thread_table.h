/* The threads that run Python. Those of native libraries are only watched from outside. */
#pragma once

#include "state.h"

struct python_thread {
    int id; /* 0 while the entry is free. */
    /* Its PyThreadState, when it was last looked for. */
    uintptr_t state;
    struct {
        int timer;
        /* A set of `enum pause_reason`, and what was left of the interval when the pause began. */
        unsigned paused_by;
        struct itimerspec remaining;
        int64_t paused_at, earlier_costs[2];
    } sampling;
    struct last_asked last_asked;
    bool last_was_missing;
    /* What the import system is doing, until the probe's next record. */
    bool is_searching, has_tried_bytecode;
    /* A lock that was refused is what the next sleep waits for, whatever else is asked before it. */
    int questions_to_ignore;
};

/* NULL in any other thread. */
extern THREAD_LOCAL struct python_thread *this_thread;

/* Whether this process has had a second Python thread. */
bool threads_are_several(void);

/* No thread starts or ends while this is held. It can fail, as its holder may be the code that a
 * signal handler has interrupted. */
bool thread_table_lock(void);
void thread_table_unlock(void);

/* These need the lock. The first sets `this_thread`, unless there have been too many. */
void thread_table_add_caller(void);
void thread_table_visit(void (*visit)(struct python_thread *thread));

/* Makes the calling thread the main one, and the only one. */
void thread_table_reset(void);
