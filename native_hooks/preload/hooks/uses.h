/* Records each path that is read, listed or asked about, once and without a stack. What the import
 * system does for a module follows from the module, and is left out. */
#pragma once

#include <stdbool.h>

enum use { USE_LOOK, USE_READ, USE_LIST };

void uses_note(enum use use, int folder, const char *path);
/* A failed open is a look. */
void uses_note_open(enum use use, int folder, const char *path);

void uses_begin_search(void);
/* The probe records something after each search, and before each module's code runs. */
void uses_leave_import_system(void);
