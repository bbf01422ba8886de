#include "../common/kernel.h"

/* The headers of CentOS 7 lack these. */
enum { CLOSE_ON_EXEC = 1, ALLOW_SEALS = 2, ADD_SEALS = 1033, NEVER_SHRINK = 2 };

/* Returns the descriptor of a new file in memory that can only grow, or a negative number. */
EXPORT int importdiag_memory_file(const char *name) {
    long file = kernel_call(SYS_memfd_create, (long)name, CLOSE_ON_EXEC | ALLOW_SEALS, 0, 0);
    if (file < 0 || !kernel_call(SYS_fcntl, file, ADD_SEALS, NEVER_SHRINK, 0)) return (int)file;
    kernel_call(SYS_close, file, 0, 0, 0);
    return -1;
}
