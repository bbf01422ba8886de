#pragma once

/* Adds a record if the resident set has changed. The caller's own record then writes it. */
void resident_set_note(void);
void resident_set_after_fork(void);
