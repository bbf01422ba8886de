/* The preloaded library's state for this process. */
#pragma once

#include "../common/journal.h"
#include "../stacks/process_map.h"

/* Static TLS, because the dynamic kind allocates on first use, and a hook may be called by the
 * allocator or by a signal handler. Keep it small: under an auditor it comes out of a reserve that
 * the target's libraries need too, and that glibc before 2.32 cannot enlarge. */
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

/* The auditor calls in before this library is relocated, so these must need no relocation. */
#pragma GCC visibility push(hidden)

/* False until the constructor has run, and for good in a process that is not Python or that has
 * entered a sandbox. */
extern bool observing;
extern THREAD_LOCAL bool is_main_thread;
extern struct process_map process_map;
/* The process in which this program began. A fork has another id. */
extern int first_process;
/* NULL in a program that has no auditor. */
extern struct gate *auditors_gate;

#pragma GCC visibility pop
