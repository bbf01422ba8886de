#include "thread_table.h"

/* The second limit bounds the journal of a server that starts a thread for each request. */
enum { MOST_AT_ONCE = 1024, MOST_IN_ALL = 10000 };

THREAD_LOCAL struct python_thread *this_thread;

static struct python_thread threads[MOST_AT_ONCE];
static int entries_used, added;
static bool is_locked;

bool threads_are_several(void) { return added > 1; }

bool thread_table_lock(void) {
    for (int tries = 0; __atomic_test_and_set(&is_locked, __ATOMIC_ACQUIRE); tries++) {
        if (tries == 2000) return false;
        kernel_call(SYS_nanosleep, (long)&(struct timespec){0, 50000}, 0, 0, 0);
    }
    return true;
}

void thread_table_unlock(void) { __atomic_clear(&is_locked, __ATOMIC_RELEASE); }

void thread_table_add_caller(void) {
    int index = 0;
    while (index < entries_used && threads[index].id) index++;
    if (index == MOST_AT_ONCE || added == MOST_IN_ALL) {
        RECORD_GAP("threads");
        return;
    }
    threads[index] = (struct python_thread){.id = thread_id(), .sampling.timer = -1};
    entries_used += index == entries_used;
    added++;
    this_thread = &threads[index];
}

void thread_table_visit(void (*visit)(struct python_thread *thread)) {
    for (int index = 0; index < entries_used; index++)
        if (threads[index].id) visit(&threads[index]);
}

void thread_table_reset(void) {
    thread_table_unlock();
    entries_used = added = 0;
    is_main_thread = true;
    thread_table_add_caller();
}
