/* Remembers which path the main thread asked about last. Nothing is written for these calls:
 * there are too many, and the path only matters if a sleep or a walk comes next. */
#pragma once

/* The last path that was asked for, if it did not exist: what a walk is probably looking for. */
const char *paths_last_missing(void);

/* Ends one turn of a loop that polls. */
void paths_note_sleep(void);
