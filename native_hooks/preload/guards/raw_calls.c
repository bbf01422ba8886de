/* `syscall` goes round the hook of the function with the same name. */
#include "../hooks/folders.h"
#include "../hooks/interpose.h"
#include "../sampling/sampler.h"
#include "../sampling/signal_hooks.h"
#include "children.h"
#include "sandbox.h"

typedef long raw_call(long number, ANY_PARAMETERS);
static raw_call *next_syscall(void);

/* These calls stay raw, as an interposer of their function may be what is making them. */
static int raw_execve(ANY_PARAMETERS) { return (int)next_syscall()(SYS_execve, ANY_ARGUMENTS); }
static int raw_execveat(ANY_PARAMETERS) { return (int)next_syscall()(SYS_execveat, ANY_ARGUMENTS); }

static int raw_sigaltstack(const stack_t *stack, stack_t *old) {
    return (int)next_syscall()(SYS_sigaltstack, (long)stack, (long)old, 0, 0, 0, 0);
}

GUARD(long, syscall, long number, ANY_PARAMETERS) {
    switch (number) {
    case SYS_getdents64: {
        long size = REAL(syscall)(number, ANY_ARGUMENTS);
        note_raw_entries((int)a, (const char *)b, size);
        return size;
    }
    case SYS_execve:
        return replace_program(raw_execve, (const char *)a, (char *const *)b, (char *const *)c);
    case SYS_execveat:
        return replace_program_at(raw_execveat, (int)a, (const char *)b, (char *const *)c,
                                  (char *const *)d, (int)e);
    case SYS_sigaltstack:
        return change_signal_stack(raw_sigaltstack, (const stack_t *)a, (stack_t *)b);
    case SYS_rt_sigaction:
        if (b) sampler_yield_signal((int)a);
        break;
    case SYS_prctl:
        sandbox_before_prctl(a, b, c);
        break;
    case SYS_seccomp:
        sandbox_before_seccomp(a, b, c);
        break;
    }
    return REAL(syscall)(number, ANY_ARGUMENTS);
}

static raw_call *next_syscall(void) { return REAL(syscall); }
