/* The fast way into the journal, for the probe's and the collector's many records. They go to
 * the mapped journal, or else are gathered and written through a descriptor that stays open. */
#pragma once

#include "../common/journal.h"

struct batched {
    struct text record;
    /* Used while another record is being built: by another thread, or by a collection inside it. */
    char spare[4 * PATH_SIZE];
};

enum urgency { MAY_WAIT, WRITE_NOW };

/* Begins a record and returns it, to be continued with the functions of journal.h. */
struct text *batch_begin(struct batched *batched, const char *kind, struct moment moment);
void batch_end(struct batched *batched, enum urgency urgency);
void batch_flush(void);
/* Writes past the batch, through its descriptor. It is safe in a signal handler. */
void batch_bypass(struct text *record);
/* The same, but if the journal cannot be opened the record is dropped, and the seal stays whole. */
void batch_bypass_or_drop(struct text *record);
/* For a record whose place among the others does not matter: mapped, or else as the one above. */
void batch_map_or_drop(struct text *record);
void batch_after_fork(void);
