/* Reads Python frames without the GIL and without calling the interpreter. */
#pragma once

#include "memory.h"
#include "process_map.h"
#include "python_lines.h"

/* ACROSS_IMPORTS is the stack of each module's body in turn, as TO_MODULE_BODY gives it. Between
 * them stands a frame with the file "<import>", and the imported module's name as its function. */
enum python_depth { TO_MODULE_BODY, WHOLE_STACK, ACROSS_IMPORTS };

/* Returns the thread's PyThreadState, or 0. */
uintptr_t python_thread_state(struct memory *memory, const struct process_map *map, int thread);
bool python_state_is_of(struct memory *memory, const struct process_map *map, uintptr_t state,
                        int thread);

/* Returns the thread's innermost frame, or 0. */
uintptr_t python_innermost_frame(struct memory *memory, const struct python_layout *layout,
                                 uintptr_t state);
/* From 3.14 the low bits of a frame's references are tags. */
static inline uintptr_t python_reference(struct memory *memory, uintptr_t address) {
    return memory_word(memory, address) & ~(uintptr_t)7;
}
/* Returns a str's text, in `text`, or "?" if it cannot be read or does not fit. */
const char *python_str(struct memory *memory, const struct python_layout *layout, uintptr_t object,
                       struct text text);

/* Appends the frames, innermost first, less those of the import system. */
void write_python_stack(struct text *text, struct memory *memory, const struct process_map *map,
                        uintptr_t state, enum python_depth depth, struct line_bookmarks *bookmarks);

/* Returns whether the thread is inside a trace, profile or monitoring callback. */
bool python_is_in_callback(struct memory *memory, const struct process_map *map, uintptr_t state);

/* Returns the C function that is set as the trace or profile hook, or 0. */
uintptr_t python_hook_function(struct memory *memory, const struct process_map *map,
                               uintptr_t state);
