#include "collections.h"

#include "process.h"

enum { RECORD_SIZE = 128, RECORDS_PER_THRESHOLD = 20000 };

static struct moment start;
static char buffer[32 * RECORD_SIZE];
static size_t used;
/* Collections shorter than this are left out, which bounds the journal of a long run. */
static int64_t threshold, recorded;

void collection_started(void) { start = now(); }

void collection_ended(long generation) {
    struct moment end = now();
    if (!start.wall || end.wall - start.wall < threshold) return;
    if (++recorded % RECORDS_PER_THRESHOLD == 0) threshold = 4 * threshold + MILLISECOND / 4;

    if (used) buffer[used++] = END_OF_RECORD;
    struct text record = {buffer + used, 0, RECORD_SIZE};
    record_begin(&record, "gc", end);
    record_number(&record, start.wall);
    record_number(&record, start.cpu);
    record_number(&record, generation);
    used += record.length;
    if (used + RECORD_SIZE >= sizeof buffer || end.wall - start.wall > MILLISECOND / 2)
        collections_flush();
}

void collections_flush(void) {
    if (used) record_write(&(struct text){buffer, used, sizeof buffer});
    used = 0;
}

void collections_after_fork(void) { used = 0; }
