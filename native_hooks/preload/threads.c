#include "threads.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "batch.h"
#include "hooks/interpose.h"
#include "sampling/sampler.h"

static bool has_key;
static pthread_key_t key;

static void announce(int creator) {
    char buffer[160];
    struct text record = TEXT_IN(buffer);
    record_begin(&record, "thread", now());
    record_number(&record, creator);
    record_number(&record, (int64_t)(uintptr_t)&this_thread->last_asked);
    batch_bypass(&record);
}

/* A key's destructor runs however the thread ends, pthread_exit included. */
static void on_thread_end(void *unused) {
    (void)unused;
    struct python_thread *thread = this_thread;
    if (!thread || is_main_thread) return;
    this_thread = NULL;
    char buffer[128];
    struct text record = TEXT_IN(buffer);
    record_begin(&record, "thread-end", now());
    batch_bypass(&record);
    bool has_lock = thread_table_lock();
    sampler_at_thread_end(thread);
    thread->id = 0;
    if (has_lock) thread_table_unlock();
}

static void observe_caller(int creator) {
    static THREAD_LOCAL bool was_considered;
    if (was_considered || !has_key || !observing) return;
    was_considered = true;
    int saved_errno = errno;
    if (!pthread_setspecific(key, &key) && thread_table_lock()) {
        thread_table_add_caller();
        if (this_thread) sampler_start();
        thread_table_unlock();
    }
    errno = saved_errno;
    if (this_thread) announce(creator);
}

void threads_adopt_caller(void) { observe_caller(0); }

void threads_observe_main(void) {
    has_key = has_key || !pthread_key_create(&key, on_thread_end);
    announce(0);
    sampler_start();
}

struct launch {
    void *(*function)(void *);
    void *argument;
    int creator;
};

static void *run_observed(void *pointer) {
    struct launch launch = *(struct launch *)pointer;
    free(pointer);
    observe_caller(launch.creator);
    return launch.function(launch.argument);
}

static bool is_the_interpreters(void *(*function)(void *)) {
    const struct loaded_object *object = object_at(&process_map, (uintptr_t)function);
    return object && object == object_at(&process_map, process_map.evaluator);
}

HOOK(int, pthread_create, void *thread, const void *attributes, void *(*function)(void *),
     void *argument) {
    struct launch *launch = observing && is_the_interpreters(function) ? malloc(sizeof *launch) : NULL;
    if (!launch) return REAL(pthread_create)(thread, attributes, function, argument);
    *launch = (struct launch){function, argument, thread_id()};
    int error = REAL(pthread_create)(thread, attributes, run_observed, launch);
    if (error) free(launch);
    return error;
}
