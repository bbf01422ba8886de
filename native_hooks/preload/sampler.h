#pragma once

/* Samples the calling thread's stacks while it is on the CPU. */
void sampler_start(void);
void sampler_after_fork(void);
