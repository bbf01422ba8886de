#pragma once

#include "memory.h"
#include "python_layout.h"

/* Returns the source line that a frame is executing. */
int python_line(struct memory *memory, const struct python_layout *layout, uintptr_t frame,
                uintptr_t code);
