/* The fast way into the journal, for the probe's and the collector's many records. They are
 * gathered and written through a descriptor that stays open. The GIL guards all of it. */
#pragma once

#include "../common/journal.h"

/* Begins a record at this moment. It may be continued with the functions of journal.h. */
struct text batch_begin(const char *kind, struct moment moment);
void batch_end(const struct text *record);
void batch_flush(void);
void batch_after_fork(void);
