/* The clocks for records that come in quick succession. */
#pragma once

#include "../common/kernel.h"

/* Like now(), but soon after a real reading it assumes that the thread has been running since. */
struct moment estimated_now(void);
void thread_clock_after_fork(void);
