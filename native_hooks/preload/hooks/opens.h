/* Records each open of a data file. importdiag/probe/activity.py does the same without the hooks. */
#pragma once

#include "../../common/text.h"

bool opens_is_code(const char *path);
/* False for a path that was cut off, and for the kernel's files and ours. */
bool opens_is_worth_recording(const struct text *path);
uint32_t opens_hash(const char *path);

/* `file` has just been opened with `flags`. `path` is relative to the folder open as `folder`. */
void opens_note(int file, int folder, const char *path, int flags);
void opens_after_fork(void);
