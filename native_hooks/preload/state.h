/* The preloaded library's state for this process. */
#pragma once

#include "../common/journal.h"
#include "../stacks/process_map.h"

/* Static TLS, because the dynamic kind allocates on first use, and a hook may be called by the
 * allocator or by a signal handler. Keep it small: under an auditor it comes out of a reserve that
 * the target's libraries need too, and that glibc before 2.32 cannot enlarge. */
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

/* False until the constructor has run, and for good in a process that is not Python. */
extern bool observing;
extern THREAD_LOCAL bool is_main_thread;
extern struct process_map process_map;
