/* A seccomp filter may end the process for a system call that the target never makes, and we do.
 * Before such a filter is installed, both of our libraries fall silent for good. */
#pragma once

#include <stdbool.h>

/* Call before the system call of that name, with its arguments. */
void sandbox_before_prctl(long option, long mode, long filter);
void sandbox_before_seccomp(long operation, long flags, long filter);

/* Falls silent if the program has inherited a filter that no hook has read. */
void sandbox_check_inherited(char **environment);
