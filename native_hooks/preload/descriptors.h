/* The descriptors that the hooks keep open. The target may close one, and open a file of its own on
 * it. So each is labelled with a signal for asynchronous I/O, which a plain file never sends. That
 * is far cheaper to check than an inode: after fstat, the next write must store a new time. */
#pragma once

#include <fcntl.h>
#include <stdbool.h>

#include "../common/kernel.h"

enum label { JOURNAL_LABEL = 61, STATM_LABEL = 62 };

static inline bool is_labelled(long file, enum label label) {
    return file >= 0 && kernel_call(SYS_fcntl, file, F_GETSIG, 0, 0) == label;
}

static inline long labelled(long low, enum label label) {
    kernel_call(SYS_fcntl, low, F_SETSIG, label, 0);
    /* Far above the descriptors that a program is given, so that it gets the same ones as ever. */
    long high = kernel_call(SYS_fcntl, low, F_DUPFD_CLOEXEC, 1000, 0);
    if (high < 0) high = kernel_call(SYS_fcntl, low, F_DUPFD_CLOEXEC, 200, 0);
    if (high < 0) return low;
    kernel_call(SYS_close, low, 0, 0, 0);
    return high;
}

/* A sandbox's kernel may not keep the label. The file is then closed, and this gives -1. */
static inline long kept_if_labelled(long file, enum label label) {
    if (is_labelled(file, label)) return file;
    kernel_call(SYS_close, file, 0, 0, 0);
    return -1;
}
