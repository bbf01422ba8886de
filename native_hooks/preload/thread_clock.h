/* The clocks for records that come in quick succession. */
#pragma once

#include "../common/kernel.h"

/* Like now(), but soon after a real reading it assumes that the thread has been running since. */
struct moment estimated_now(void);
/* If the thread has been off the CPU for a while, records the kernel's counts of why. A watcher
 * that competes with dozens of workers for a CPU reads them too rarely. */
void account_for_lost_time(struct moment moment);
void thread_clock_after_fork(void);
