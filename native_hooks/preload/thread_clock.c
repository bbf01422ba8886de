#include "thread_clock.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "batch.h"
#include "state.h"

/* Reading the CPU clock takes a system call. A wait that hides in this long moves to the next
 * stretch of the timeline, and is not lost. */
#define TRUSTED_FOR (MILLISECOND / 10)

#define FIRST_WORTH_ACCOUNTING (3 * MILLISECOND)
enum { RECORDS_PER_THRESHOLD = 2000 };

static THREAD_LOCAL struct moment last_read;
/* The wall clock less the CPU clock, at the last record of the counts. */
static THREAD_LOCAL int64_t lost;

/* /proc/thread-self needs Linux 3.17. */
static long open_counts(void) {
    long file = kernel_call(SYS_openat, AT_FDCWD, (long)"/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC, 0);
    if (file >= 0) return file;
    char buffer[48];
    struct text path = TEXT_IN(buffer);
    text_string(&path, "/proc/self/task/");
    text_number(&path, thread_id());
    text_string(&path, "/schedstat");
    return kernel_call(SYS_openat, AT_FDCWD, (long)text_terminate(&path), O_RDONLY | O_CLOEXEC, 0);
}

void account_for_lost_time(struct moment moment) {
    static int64_t threshold = FIRST_WORTH_ACCOUNTING, recorded;
    if (moment.wall - moment.cpu - lost < threshold) return;
    lost = moment.wall - moment.cpu;
    if (__atomic_add_fetch(&recorded, 1, __ATOMIC_RELAXED) % RECORDS_PER_THRESHOLD == 0) threshold *= 2;

    char counts[96], buffer[256];
    long file = open_counts();
    if (file < 0) return;
    /* Not `read`, which a burst of strace would hold up. */
    long length = kernel_call(SYS_pread64, file, (long)counts, sizeof counts - 1, 0);
    kernel_call(SYS_close, file, 0, 0, 0);
    counts[length > 0 ? length : 0] = '\0';
    struct rusage usage = {0};
    kernel_call(SYS_getrusage, RUSAGE_THREAD, (long)&usage, 0, 0);
    struct text record = TEXT_IN(buffer);
    record_begin(&record, "counts", moment);
    record_string(&record, counts);
    record_number(&record, usage.ru_nvcsw);
    record_number(&record, usage.ru_inblock * 512);
    batch_bypass(&record);
}

struct moment estimated_now(void) {
    int64_t wall = clock_ns(CLOCK_MONOTONIC), since = wall - last_read.wall;
    if (since < TRUSTED_FOR) return (struct moment){wall, last_read.cpu + since};
    account_for_lost_time(last_read = now());
    return last_read;
}

void thread_clock_after_fork(void) { last_read.wall = lost = 0; }
