/* Reads Python frames without the GIL and without calling the interpreter. */
#pragma once

#include "memory.h"
#include "process_map.h"
#include "python_lines.h"

enum python_depth { TO_MODULE_BODY, WHOLE_STACK };

/* Returns the thread's PyThreadState, or 0. */
uintptr_t python_thread_state(struct memory *memory, const struct process_map *map, int thread);
bool python_state_is_of(struct memory *memory, const struct process_map *map, uintptr_t state,
                        int thread);

/* Appends the frames, innermost first, less those of the import system. */
void write_python_stack(struct text *text, struct memory *memory, const struct process_map *map,
                        uintptr_t state, enum python_depth depth, struct line_bookmarks *bookmarks);

/* Returns whether the thread is inside a trace, profile or monitoring callback. */
bool python_is_in_callback(struct memory *memory, const struct process_map *map, uintptr_t state);

/* Returns the C function that is set as the trace or profile hook, or 0. */
uintptr_t python_hook_function(struct memory *memory, const struct process_map *map,
                               uintptr_t state);
