#pragma once

#include "call_frames.h"
#include "process_map.h"

/* 0 stands for a register whose value is not known. */
struct registers {
    uintptr_t pc, sp, fp, link;
};

/* Appends the native calls made from the innermost Python frame, innermost first. `own_rules` is NULL
 * for the stack of another process. */
void write_native_stack(struct text *text, struct memory *memory, const struct process_map *map,
                        struct known_rules *own_rules, struct registers registers);

/* Appends one frame: the object's name and the offset of `pc` in it. */
void write_native_frame(struct text *text, struct memory *memory, const struct process_map *map,
                        uintptr_t pc);
