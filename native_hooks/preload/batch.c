#include "batch.h"

#include <fcntl.h>

/* Whatever is held is lost to a kill, so little is. The rest is room for one long sys.path. */
enum { MOST_HELD = 4096 };
static char buffer[MOST_HELD + (1 << 19)];
static size_t used;
static bool is_taken;

static long descriptor = -1;
/* The signal for asynchronous I/O, which a plain file never sends, serves to label ours. That is
 * far cheaper to check than an inode: after fstat, the next write must store a new time. */
enum { LABEL = 61 };

/* The target may have closed the descriptor, and opened a file of its own on it. */
static bool is_ours(long candidate) {
    return candidate >= 0 && kernel_call(SYS_fcntl, candidate, F_GETSIG, 0, 0) == LABEL;
}

static long open_labelled(void) {
    long low = journal_open();
    kernel_call(SYS_fcntl, low, F_SETSIG, LABEL, 0);
    /* Far above the descriptors that a program is given, so that it gets the same ones as ever. */
    long high = kernel_call(SYS_fcntl, low, F_DUPFD_CLOEXEC, 1000, 0);
    if (high < 0) high = kernel_call(SYS_fcntl, low, F_DUPFD_CLOEXEC, 200, 0);
    if (high < 0) return low;
    kernel_call(SYS_close, low, 0, 0, 0);
    return high;
}

static void write_held(void) {
    bool is_new = !is_ours(descriptor);
    long file = is_new ? open_labelled() : descriptor;
    journal_append(file, buffer, used);
    used = 0;
    if (!is_new) return;
    /* A sandbox's kernel may not keep the label. */
    descriptor = is_ours(file) ? file : -1;
    if (descriptor < 0) kernel_call(SYS_close, file, 0, 0, 0);
}

/* Without a GIL the holder is another thread, and nearly done. But it may be our own caller. */
static bool take(void) {
    for (int tries = 0; tries < 10000; tries++)
        if (!__atomic_test_and_set(&is_taken, __ATOMIC_ACQUIRE)) return true;
    return false;
}

static void release(void) { __atomic_clear(&is_taken, __ATOMIC_RELEASE); }

struct text *batch_begin(struct batched *batched, const char *kind, struct moment moment) {
    batched->record = take() ? (struct text){buffer + used, 0, sizeof buffer - used}
                             : TEXT_IN(batched->spare);
    record_begin(&batched->record, kind, moment);
    return &batched->record;
}

void batch_end(struct batched *batched, enum urgency urgency) {
    if (batched->record.data == batched->spare) return batch_bypass(&batched->record);
    used += batched->record.length;
    buffer[used++] = END_OF_RECORD;
    if (urgency == WRITE_NOW || used >= MOST_HELD) write_held();
    release();
}

void batch_flush(void) {
    if (!take()) return;
    if (used) write_held();
    release();
}

void batch_bypass(struct text *record) {
    long file = descriptor;
    if (is_ours(file)) record_write_to(record, file);
    else record_write(record);
}

void batch_after_fork(void) {
    if (is_ours(descriptor)) kernel_call(SYS_close, descriptor, 0, 0, 0);
    descriptor = -1, used = 0;
    release();
}
