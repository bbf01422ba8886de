/* System calls made without libc.
 *
 * They leave errno alone, are safe in a signal handler and are invisible to the hooks, and the
 * auditor needs no second copy of libc. A failure comes back as a negative error number. */
#pragma once

#include <errno.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#include "gate.h"

/* The headers of CentOS 7 predate these calls. */
#if defined(__x86_64__)
#define BY_MACHINE(x86_64, aarch64) x86_64
#else
#define BY_MACHINE(x86_64, aarch64) aarch64
#endif
#ifndef SYS_seccomp
#define SYS_seccomp BY_MACHINE(317, 277)
#endif
#ifndef SYS_memfd_create
#define SYS_memfd_create BY_MACHINE(319, 279)
#endif
#ifndef SYS_execveat
#define SYS_execveat BY_MACHINE(322, 281)
#endif
#ifndef SYS_statx
#define SYS_statx BY_MACHINE(332, 291)
#endif

#define EXPORT __attribute__((visibility("default")))
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define MILLISECOND 1000000LL

static inline long ungated_call(long number, long a, long b, long c, long d, long e, long f) {
#if defined(__x86_64__)
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b,
                     x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e,
                     x5 __asm__("x5") = f;
    __asm__ volatile("svc 0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
#else
#error "the native hooks support x86-64 and aarch64"
#endif
}

static inline long kernel_call6(long number, long a, long b, long c, long d, long e, long f) {
    if (!gate_enter()) return -ENOSYS;
    long result = ungated_call(number, a, b, c, d, e, f);
    gate_leave();
    return result;
}

static inline long kernel_call(long number, long a, long b, long c, long d) {
    return kernel_call6(number, a, b, c, d, 0, 0);
}

/* Not malloc, which may be a hook's caller. Returns NULL if there is none. */
static inline void *map_memory(size_t size) {
    long address = kernel_call6(SYS_mmap, 0, (long)size, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return address > 0 ? (void *)address : NULL;
}

static inline int process_id(void) { return (int)kernel_call(SYS_getpid, 0, 0, 0, 0); }
static inline int thread_id(void) { return (int)kernel_call(SYS_gettid, 0, 0, 0, 0); }

static inline int64_t clock_ns(int clock) {
    struct timespec time = {0, 0};
#if __STDC_HOSTED__
    if (!gate_enter()) return 0;
    clock_gettime(clock, &time); /* The vDSO answers for the wall clock. */
    gate_leave();
#else
    kernel_call(SYS_clock_gettime, clock, (long)&time, 0, 0);
#endif
    return time.tv_sec * 1000 * MILLISECOND + time.tv_nsec;
}

/* A moment on the shared clock, with the CPU time that the calling thread had used by then. */
struct moment {
    int64_t wall, cpu;
};

static inline struct moment now(void) {
    int64_t cpu = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    return (struct moment){clock_ns(CLOCK_MONOTONIC), cpu};
}
