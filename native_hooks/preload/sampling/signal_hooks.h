#pragma once

#include <signal.h>

/* sigaltstack, by way of `real`. */
int change_signal_stack(int (*real)(const stack_t *, stack_t *), const stack_t *stack, stack_t *old);
