/* Where CPython keeps what a stack is read from, on 64-bit builds that have the GIL.
 * The tests compare each row with the headers of every interpreter that they find. */
#pragma once

#include <stddef.h>

struct python_layout {
    int minor;
    /* PyThreadState. Up to 3.10 and from 3.13, `frame` leads straight to the innermost frame;
     * in between it leads to a _PyCFrame, which holds it at `cframe_frame`. */
    int thread_id, tracing, profile_function, trace_function, frame, cframe_frame;
    /* A frame. `position` is a 32-bit index up to 3.10, and a pointer after. */
    int previous, code, position;
    /* PyCodeObject. */
    int filename, name, first_line, line_table, instructions;
    /* A compact str. */
    int ascii_data, wide_data;
    /* A frame's variables, which its stack follows. Its code has their number without the cells
     * and with them, and the stack's size. Up to 3.10 the frame's length is the sum of those two. */
    int locals, local_count, variable_count, stack_size;
};

enum { STATE_PREVIOUS = 0, STATE_NEXT = 8, STATE_INTERPRETER = 16 };
enum { OBJECT_TYPE = 8, OBJECT_LENGTH = 16, STR_STATE = 32, BYTES_DATA = 32 };
enum { TYPE_NAME = 24, METHOD_DEFINITION = 16, METHOD_SELF = 24, DESCRIPTOR_DEFINITION = 40 };
/* No header has these two. */
enum { LOCK_MUTEX = 16, RLOCK_OWNER = 24 };

static inline const struct python_layout *python_layout(int minor) {
    static const struct python_layout layouts[] = {
        {8, 176, 44, 56, 64, 24, -1, 24, 32, 104, 104, 112, 40, 120, -1, 48, 72, 360, 28, -1, -1},
        {9, 176, 44, 56, 64, 24, -1, 24, 32, 104, 104, 112, 40, 120, -1, 48, 72, 360, 28, -1, -1},
        {10, 176, 44, 56, 64, 24, -1, 24, 32, 96, 104, 112, 40, 120, -1, 48, 72, 352, 28, -1, -1},
        {11, 152, 44, 64, 72, 56, 8, 48, 32, 56, 112, 120, 72, 136, 184, 48, 72, 72, 80, 76, 68},
        {12, 136, 44, 64, 72, 56, 0, 8, 0, 56, 112, 120, 68, 136, 192, 40, 56, 72, 80, 72, 64},
        {13, 152, 60, 80, 88, 72, -1, 8, 0, 56, 112, 120, 68, 136, 200, 40, 56, 72, 80, 72, 64},
        {14, 152, 60, 80, 88, 72, -1, 8, 0, 56, 112, 120, 68, 136, 208, 40, 56, 80, 80, 72, 64},
        {15, 176, 64, 104, 112, 72, -1, 8, 0, 56, 112, 120, 68, 136, 208, 40, 56, 80, 80, 72, 64},
    };
    for (size_t index = 0; index < sizeof layouts / sizeof *layouts; index++)
        if (layouts[index].minor == minor) return &layouts[index];
    return NULL;
}
