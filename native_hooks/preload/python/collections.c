#include "collections.h"

#include "../batch.h"
#include "../thread_clock.h"

enum { RECORDS_PER_THRESHOLD = 20000 };

static struct moment start;
/* Collections shorter than this are left out, which bounds the journal of a long run. */
static int64_t threshold, recorded;

void collection_started(void) { start = estimated_now(); }

void collection_ended(long generation) {
    struct moment end = estimated_now();
    if (!start.wall || end.wall - start.wall < threshold) return;
    if (++recorded % RECORDS_PER_THRESHOLD == 0) {
        threshold = 4 * threshold + MILLISECOND / 4;
        RECORD_GAP("collections");
    }

    struct batched batched;
    struct text *record = batch_begin(&batched, "gc", end);
    record_number(record, start.wall);
    record_number(record, start.cpu);
    record_number(record, generation);
    batch_end(&batched, end.wall - start.wall > MILLISECOND ? WRITE_NOW : MAY_WAIT);
}
