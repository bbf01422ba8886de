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

/* Returns the descriptor to use in place of `low`. It is labelled only if it may be kept. */
long labelled(long low, enum label label);
/* Closes one that is not, and gives -1. A sandbox's kernel may not keep the label, either. */
long kept_if_labelled(long file, enum label label);
