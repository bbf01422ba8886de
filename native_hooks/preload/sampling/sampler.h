#pragma once

#include "../thread_table.h"

/* 0 while the sampler has none. */
extern int sample_signal;

/* These two act on the calling thread. */
void sampler_start(void);
void sampler_at_thread_end(struct python_thread *thread);

/* The calling thread's timer stands still while any of these holds. */
enum pause_reason { SIGNAL_IS_BLOCKED = 1, STACK_IS_UNFIT = 2, IS_REPLACING_PROGRAM = 4, IS_WAITING = 8 };
void sampler_pause(enum pause_reason reason);
void sampler_resume(enum pause_reason reason);
/* Pauses or resumes, by the alternate stack that the thread has now. */
void sampler_check_stack(void);

/* Call before the target sets what a signal does. If it is ours, sampling moves to another. */
void sampler_yield_signal(int number);
/* Ends sampling in every thread, and gives the signal back. */
void sampler_end(void);
/* Ends it if the target has so few timers and queued signals that it could miss ours. */
void sampler_check_limit(void);

/* What the target had set for the sampler's signal. */
struct sigaction;
const struct sigaction *sampler_displaced_action(void);
