#pragma once

#include "thread_table.h"

/* Starts sampling the calling thread. */
void sampler_start(void);
void sampler_stop(struct python_thread *thread);
