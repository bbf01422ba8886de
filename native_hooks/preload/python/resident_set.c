/* The same as the probe's MemoryGauge. That one lets go of the GIL to read, which costs a whole
 * switch interval when another thread is busy. */
#include "resident_set.h"

#include <fcntl.h>
#include <string.h>

#include "../batch.h"
#include "../descriptors.h"
#include "../thread_clock.h"

/* Little can be allocated in this long, and it goes to the next reading. That halves their number. */
#define TRUSTED_FOR (MILLISECOND / 4)

static long descriptor = -1;
static int64_t latest, read_at;
static bool is_unreadable;

void resident_set_note(void) {
    int64_t time = clock_ns(CLOCK_MONOTONIC);
    if (is_unreadable || time - read_at < TRUSTED_FOR) return;
    read_at = time;
    bool is_new = !is_labelled(descriptor, STATM_LABEL);
    long file = descriptor;
    if (is_new) {
        file = kernel_call(SYS_openat, AT_FDCWD, (long)"/proc/self/statm", O_RDONLY | O_CLOEXEC, 0);
        file = labelled(file, STATM_LABEL);
    }
    char figures[128];
    long length = kernel_call(SYS_pread64, file, (long)figures, sizeof figures - 1, 0);
    if (is_new) descriptor = kept_if_labelled(file, STATM_LABEL);
    figures[length > 0 ? length : 0] = '\0';
    const char *resident = strchr(figures, ' '), *shared = resident ? strchr(resident + 1, ' ') : NULL;
    int64_t pages = shared ? leading_number(resident + 1) : 0;
    is_unreadable = !pages && !latest;
    if (!pages || pages == latest) return;

    struct batched batched;
    struct text *record = batch_begin(&batched, "memory", estimated_now());
    record_number(record, latest = pages);
    record_number(record, leading_number(shared + 1));
    batch_end(&batched, MAY_WAIT);
}

/* The file that is open tells of the parent. */
void resident_set_after_fork(void) {
    if (is_labelled(descriptor, STATM_LABEL)) kernel_call(SYS_close, descriptor, 0, 0, 0);
    descriptor = -1, latest = read_at = 0;
}
