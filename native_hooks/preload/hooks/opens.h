/* Records each open of a data file. importdiag/probe/activity.py does the same without the hooks. */
#pragma once

/* `file` has just been opened with `flags`. `path` is relative to the folder open as `folder`. */
void opens_note(int file, int folder, const char *path, int flags);
void opens_after_fork(void);
