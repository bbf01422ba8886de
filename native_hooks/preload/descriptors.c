#include "descriptors.h"

#include <sys/resource.h>

#include "thread_table.h"

/* Far above the descriptors that a program is given, so that it gets the same ones as ever. */
enum { HIGH = 1000, MOST_KEPT = 2 };
/* A program may well use all that a limit up to this one allows, so ours must lie beyond it. */
enum { USUAL_LIMIT = 1024 };

static long copy_out_of_the_way(long low) {
    struct rlimit limit = {0};
    kernel_call(SYS_prlimit64, 0, RLIMIT_NOFILE, 0, (long)&limit);
    if (limit.rlim_cur > USUAL_LIMIT) return kernel_call(SYS_fcntl, low, F_DUPFD_CLOEXEC, HIGH, 0);
    long lowest = limit.rlim_cur <= HIGH ? HIGH : USUAL_LIMIT;
    const struct rlimit raised = {(rlim_t)lowest + MOST_KEPT, limit.rlim_max};
    /* Another thread could see the raised limit. */
    if (threads_are_several() || kernel_call(SYS_prlimit64, 0, RLIMIT_NOFILE, (long)&raised, 0)) return -1;
    long high = kernel_call(SYS_fcntl, low, F_DUPFD_CLOEXEC, lowest, 0);
    kernel_call(SYS_prlimit64, 0, RLIMIT_NOFILE, (long)&limit, 0);
    return high;
}

long labelled(long low, enum label label) {
    long high = low < 0 ? low : copy_out_of_the_way(low);
    if (high < 0) return low;
    kernel_call(SYS_fcntl, high, F_SETSIG, label, 0);
    kernel_call(SYS_close, low, 0, 0, 0);
    return high;
}

long kept_if_labelled(long file, enum label label) {
    if (is_labelled(file, label)) return file;
    kernel_call(SYS_close, file, 0, 0, 0);
    return -1;
}
