/* A sample's signal is taken on the thread's alternate stack, as Go asks of every handler. The stack
 * that it interrupts may be too small even for the kernel's frame. */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* Gives the calling thread a stack of ours if it has none. Returns whether the one that it then has
 * can take a sample. */
bool signal_stack_provide(void);
/* Makes a description of our stack say that there is none. */
void signal_stack_hide(stack_t *described);
void signal_stack_at_thread_end(void);
