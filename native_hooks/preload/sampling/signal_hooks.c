/* Keeps the sampler's signal, stack and timers out of the target's way and out of its sight. */
#include "signal_hooks.h"

#include <errno.h>
#include <sys/resource.h>

#include "../hooks/interpose.h"
#include "sampler.h"
#include "signal_stack.h"

#define HOOK_ACTION(name)                                                                          \
    GUARD(int, name, int number, const struct sigaction *action, struct sigaction *old) {          \
        if (action) sampler_yield_signal(number);                                                  \
        int result = REAL(name)(number, action, old);                                              \
        if (!result && !action && old && number == sample_signal) *old = *sampler_displaced_action(); \
        return result;                                                                             \
    }
HOOK_ACTION(sigaction)
HOOK_ACTION(__sigaction)

/* Inside libc these call sigaction where no hook can see it. */
#define HOOK_HANDLER(name)                                                                         \
    GUARD(long, name, int number, long handler) {                                                  \
        sampler_yield_signal(number);                                                              \
        return REAL(name)(number, handler);                                                        \
    }
HOOK_HANDLER(signal)
HOOK_HANDLER(bsd_signal)
HOOK_HANDLER(ssignal)
HOOK_HANDLER(sysv_signal)
HOOK_HANDLER(__sysv_signal)
HOOK_HANDLER(sigset)
HOOK_HANDLER(sigignore)
HOOK_HANDLER(siginterrupt)
HOOK_HANDLER(sighold)

/* While the thread blocks the signal the timer is stopped, or sigpending and sigwait would see it. */
static void before_mask_changes(int how, const sigset_t *set) {
    if (!set || !this_thread || !sample_signal) return;
    bool is_named = sigismember(set, sample_signal) == 1;
    if (is_named && how != SIG_UNBLOCK) sampler_pause(SIGNAL_IS_BLOCKED);
    else if (how == (is_named ? SIG_UNBLOCK : SIG_SETMASK)) sampler_resume(SIGNAL_IS_BLOCKED);
}

#define HOOK_MASK(name)                                                                            \
    GUARD(int, name, int how, const sigset_t *set, sigset_t *old) {                                \
        before_mask_changes(how, set);                                                             \
        return REAL(name)(how, set, old);                                                          \
    }
HOOK_MASK(sigprocmask)
HOOK_MASK(pthread_sigmask)

int change_signal_stack(int (*real)(const stack_t *, stack_t *), const stack_t *stack, stack_t *old) {
    bool is_sampled = stack && this_thread;
    if (is_sampled) sampler_pause(STACK_IS_UNFIT);
    int result = real(stack, old), error = errno;
    if (!result && old) signal_stack_hide(old);
    if (is_sampled) sampler_check_stack();
    errno = error;
    return result;
}

GUARD(int, sigaltstack, const stack_t *stack, stack_t *old) {
    return change_signal_stack(REAL(sigaltstack), stack, old);
}

#define HOOK_LIMIT(name, resource)                                                                 \
    GUARD(int, name, ANY_PARAMETERS) {                                                             \
        int result = REAL(name)(ANY_ARGUMENTS);                                                    \
        if ((int)resource == RLIMIT_SIGPENDING && sample_signal) sampler_check_limit();            \
        return result;                                                                             \
    }
HOOK_LIMIT(setrlimit, a)
HOOK_LIMIT(setrlimit64, a)
HOOK_LIMIT(prlimit, b)
HOOK_LIMIT(prlimit64, b)
