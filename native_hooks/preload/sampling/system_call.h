#pragma once

#include <ucontext.h>

#include "../../common/text.h"
#include "../../stacks/memory.h"

/* Adds two fields to a sample: the number of the system call that the thread has just returned
 * from (-1 for none, -2 for an unknown one), and the file that it acted on. */
void record_system_call(struct text *record, struct memory *memory, const mcontext_t *context);
