#include "early_timers.h"

#include <string.h>
#include <sys/utsname.h>

#include "sampler.h"

/* Linux 5.10 and 5.16. */
enum { FIRST_WITHOUT = BY_MACHINE(5010, 5016) };

static bool has_early_timers;

void early_timers_start(void) {
    struct utsname system;
    if (kernel_call(SYS_uname, (long)&system, 0, 0, 0)) return;
    const char *dot = strchr(system.release, '.');
    has_early_timers = dot && 1000 * leading_number(system.release) + leading_number(dot + 1) < FIRST_WITHOUT;
}

void early_timers_hold(void) {
    if (has_early_timers) sampler_pause(IS_WAITING);
}

void early_timers_release(void) { sampler_resume(IS_WAITING); }

int wait_undisturbed(ANY_PARAMETERS, int (*real)(ANY_PARAMETERS)) {
    early_timers_hold();
    int result = real(ANY_ARGUMENTS);
    early_timers_release();
    return result;
}

/* SA_RESTART does not apply to these. Sleeps, poll, select and semaphores have hooks of their own. */
#define HOOK_WAIT(name)                                                                            \
    HOOK(int, name, ANY_PARAMETERS) {                                                              \
        return has_early_timers ? wait_undisturbed(ANY_ARGUMENTS, REAL(name)) : REAL(name)(ANY_ARGUMENTS); \
    }
HOOK_WAIT(__poll_chk)
HOOK_WAIT(ppoll)
HOOK_WAIT(pselect)
HOOK_WAIT(epoll_wait)
HOOK_WAIT(epoll_pwait)
HOOK_WAIT(pause)
HOOK_WAIT(sigsuspend)
HOOK_WAIT(sigtimedwait)
HOOK_WAIT(sigwaitinfo)
HOOK_WAIT(semop)
HOOK_WAIT(semtimedop)
