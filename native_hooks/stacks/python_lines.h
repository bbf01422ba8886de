#pragma once

#include "memory.h"
#include "python_layout.h"

enum { BOOKMARK_COUNT = 32 };

/* Where the last search in each long line table stopped. Without these, a module of n imports
 * would cost n squared. They start as zeros, and serve one caller at a time. */
struct line_bookmarks {
    struct line_bookmark {
        uint64_t key;
        uintptr_t at;
        int64_t wanted, line, offset;
    } of[BOOKMARK_COUNT];
};

/* Returns the source line that a frame is executing. `bookmarks` may be NULL. */
int python_line(struct memory *memory, const struct python_layout *layout, uintptr_t frame,
                uintptr_t code, const char *file, struct line_bookmarks *bookmarks);
