/* A second journal, written through a shared mapping. A record is in the file as soon as it has
 * been copied, so a kill loses nothing, and it costs no system call. */
#pragma once

#include "../common/journal.h"

void mapped_journal_start(void);
/* Returns false if the record must go to the plain journal. One thread may call these at a time. */
bool mapped_journal_make_room(const struct text *record);
void mapped_journal_append(const struct text *record);
void mapped_journal_after_fork(void);
