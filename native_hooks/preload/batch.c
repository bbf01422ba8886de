#include "batch.h"

#include <fcntl.h>
#include <sys/stat.h>

/* Whatever is held is lost to a kill, so little is. The rest is room for one long sys.path. */
enum { MOST_HELD = 4096 };
static char buffer[MOST_HELD + (1 << 19)];
static size_t used;

static long descriptor = -1;
static struct stat opened;

/* The target may have closed the descriptor, and opened a file of its own on it. */
static bool is_ours(void) {
    struct stat status;
    return descriptor >= 0 && kernel_call(SYS_fstat, descriptor, (long)&status, 0, 0) == 0 &&
           status.st_ino == opened.st_ino && status.st_dev == opened.st_dev;
}

static void reopen(void) {
    long low = journal_open();
    /* Far above the descriptors that a program is given, so that it gets the same ones as ever. */
    descriptor = kernel_call(SYS_fcntl, low, F_DUPFD_CLOEXEC, 1000, 0);
    if (descriptor < 0) descriptor = kernel_call(SYS_fcntl, low, F_DUPFD_CLOEXEC, 200, 0);
    if (descriptor < 0) descriptor = low;
    else kernel_call(SYS_close, low, 0, 0, 0);
    kernel_call(SYS_fstat, descriptor, (long)&opened, 0, 0);
}

struct text batch_begin(const char *kind, struct moment moment) {
    struct text record = {buffer + used, 0, sizeof buffer - used};
    record_begin(&record, kind, moment);
    return record;
}

void batch_end(const struct text *record) {
    used += record->length;
    buffer[used++] = END_OF_RECORD;
    if (used >= MOST_HELD) batch_flush();
}

void batch_flush(void) {
    if (!used) return;
    if (!is_ours()) reopen();
    kernel_call(SYS_write, descriptor, (long)buffer, (long)used, 0);
    used = 0;
}

void batch_after_fork(void) {
    if (is_ours()) kernel_call(SYS_close, descriptor, 0, 0, 0);
    descriptor = -1, used = 0;
}
