/* Counts the folders and entries that a thread lists, in batches, so that a walk of a million
 * entries takes a few hundred records. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

void listings_note_folder(int descriptor, const char *path);
void listings_note_entries(long count);
/* Marks that the listing of a folder has ended. */
void listings_note_progress(void);
/* Marks the end of a libc function that does a whole walk: sorting its results is part of it. */
void listings_note_end_of_call(int64_t call_start);

/* Says whether the thread's next listing is the import system's own search, which is no walk. */
void listings_expect_import_search(bool is_import_search);
bool listings_are_wanted(void);
/* False in a vfork child, which shares its parent's counts but not its journal. */
bool listings_belong_to_caller(void);

void listings_start(void);
void listings_flush(void);
void listings_after_fork(void);
