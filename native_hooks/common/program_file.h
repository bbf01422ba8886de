/* What a program's or a library's file says of it before it is loaded. */
#pragma once

#include <stdint.h>

/* importdiag/capture/launch/inheritance.py has these numbers too. */
enum program_kind {
    PROGRAM_MISSING,
    /* It can load the hooks, or its file does not tell. */
    PROGRAM_ORDINARY,
    PROGRAM_MAY_RUN_PYTHON,
    /* Static, or built for musl: it passes its environment on, and no hook sees to whom. */
    PROGRAM_OPAQUE,
    /* Its loader would refuse our libraries, as one for another processor does. */
    PROGRAM_FOREIGN,
};

/* A script is of its interpreter's kind. */
enum program_kind program_kind_of(const char *path);

/* The glibc loader keeps a reserve of thread-local storage with this alignment. */
enum { RESERVE_ALIGNMENT = 64 };
struct thread_storage {
    int64_t size, alignment;
};
struct thread_storage thread_storage_of(const char *path);
