/* On an older kernel a CPU timer fires inside a system call, and not as it returns. A wait that was
 * about to block would then fail with EINTR, so there the timer stands still during each. */
#pragma once

#include "../hooks/interpose.h"

void early_timers_start(void);

/* Enclose a wait of the calling thread. */
void early_timers_hold(void);
void early_timers_release(void);
int wait_undisturbed(ANY_PARAMETERS, int (*real)(ANY_PARAMETERS));
