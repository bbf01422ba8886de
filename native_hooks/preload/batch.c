#include "batch.h"

#include "descriptors.h"
#include "mapped_journal.h"
#include "thread_table.h"

/* Whatever is held is lost to a kill, so little is. The rest is room for one long sys.path. */
enum { MOST_HELD = 4096 };
static char buffer[MOST_HELD + (1 << 19)];
static size_t used;
static bool is_taken;

static long descriptor = -1;

static bool is_ours(long candidate) { return is_labelled(candidate, JOURNAL_LABEL); }

static void write_held(void) {
    bool is_new = !is_ours(descriptor);
    long file = is_new ? labelled(journal_open(), JOURNAL_LABEL) : descriptor;
    journal_append(file, buffer, used);
    used = 0;
    if (is_new) descriptor = kept_if_labelled(file, JOURNAL_LABEL);
}

/* Without a GIL the holder is another thread, and nearly done. But it may be our own caller. */
static bool take(void) {
    for (int tries = 0; tries < 10000; tries++)
        if (!__atomic_test_and_set(&is_taken, __ATOMIC_ACQUIRE)) return true;
    return false;
}

static void release(void) { __atomic_clear(&is_taken, __ATOMIC_RELEASE); }

struct text *batch_begin(struct batched *batched, const char *kind, struct moment moment) {
    batched->record = take() ? (struct text){buffer + used, 0, sizeof buffer - used}
                             : TEXT_IN(batched->spare);
    record_begin_in(&batched->record, kind, moment, this_thread ? this_thread->id : thread_id());
    return &batched->record;
}

void batch_end(struct batched *batched, enum urgency urgency) {
    if (batched->record.data == batched->spare) return batch_bypass(&batched->record);
    if (gate_is_closed()) return release();
    if (mapped_journal_make_room(&batched->record)) {
        if (used) write_held();
        mapped_journal_append(&batched->record);
    } else {
        used += batched->record.length;
        buffer[used++] = END_OF_RECORD;
        if (urgency == WRITE_NOW || used >= MOST_HELD) write_held();
    }
    release();
}

void batch_flush(void) {
    if (!take()) return;
    if (used) write_held();
    release();
}

void batch_bypass(struct text *record) {
    long file = descriptor;
    if (is_ours(file)) record_write_to(record, file);
    else record_write(record);
}

void batch_bypass_or_drop(struct text *record) {
    long file = descriptor;
    if (is_ours(file)) return record_write_to(record, file);
    if ((file = journal_open()) < 0) return;
    record_write_to(record, file);
    kernel_call(SYS_close, file, 0, 0, 0);
}

void batch_map_or_drop(struct text *record) {
    if (__atomic_test_and_set(&is_taken, __ATOMIC_ACQUIRE)) return batch_bypass_or_drop(record);
    bool has_room = mapped_journal_make_room(record);
    if (has_room) mapped_journal_append(record);
    release();
    if (!has_room) batch_bypass_or_drop(record);
}

void batch_after_fork(void) {
    if (is_ours(descriptor)) kernel_call(SYS_close, descriptor, 0, 0, 0);
    descriptor = -1, used = 0;
    mapped_journal_after_fork();
    release();
}
