#include "uses.h"

#include <string.h>

#include "../aside.h"
#include "../batch.h"
#include "../thread_table.h"
#include "opens.h"

/* Each kind has a cap of its own, so that a walk leaves room for the files that are read. */
static struct {
    char name[8];
    int left;
} kinds[] = {[USE_LOOK] = {"look", 20000}, [USE_READ] = {"read", 15000}, [USE_LIST] = {"list", 5000}};

/* Hashes, with more room than the caps can fill. A fork inherits what its parent has recorded. */
static uint32_t seen[1 << 16];

/* A race between threads only records a path twice. */
static bool is_new(enum use use, int folder, const char *path) {
    if (!*path) return true; /* Only the descriptor tells which folder it is. */
    uint32_t hash = (opens_hash(path) + use + (*path == '/' ? 0 : 4 * (uint32_t)folder)) * 2654435761u;
    for (uint16_t slot = hash >> 16; seen[slot] != hash; slot++) {
        if (seen[slot]) continue;
        seen[slot] = hash;
        return true;
    }
    return false;
}

static void record_use(const char *kind, int folder, const char *given) {
    char path[PATH_SIZE], buffer[PATH_SIZE + 128];
    struct text text = TEXT_IN(path), record = TEXT_IN(buffer);
    text_path_at(&text, folder, given);
    text_terminate(&text);
    if (!opens_is_worth_recording(&text)) return;
    struct moment moment = {clock_ns(CLOCK_MONOTONIC), -1};
    record_begin_in(&record, "used", moment, this_thread ? this_thread->id : thread_id());
    record_string(&record, kind);
    record_string(&record, path);
    batch_map_or_drop(&record);
}

static void record_cap(const char *kind) {
    char buffer[128];
    struct text record = TEXT_IN(buffer);
    record_begin(&record, "uses-capped", now());
    record_string(&record, kind);
    batch_bypass_or_drop(&record);
}

void uses_note(enum use use, int folder, const char *path) {
    if (!observing || !path || kinds[use].left < 0) return;
    /* A loader that has tried the cache may go on to read the source. */
    if (this_thread && this_thread->has_tried_bytecode && opens_is_code(path)) return;
    /* A search's look counts as seen, as the loader asks about the same file again. */
    if (!is_new(use, folder, path)) return;
    bool is_searchs = use == USE_LOOK && this_thread && this_thread->is_searching;
    if (__atomic_sub_fetch(&kinds[use].left, 1, __ATOMIC_RELAXED) < 0) ASIDE(record_cap, kinds[use].name);
    else if (!is_searchs) ASIDE(record_use, kinds[use].name, folder, path);
}

void uses_note_open(enum use use, int folder, const char *path) {
    size_t length = strlen(path);
    if (this_thread && length > 4 && after_prefix(path + length - 4, ".pyc"))
        this_thread->has_tried_bytecode = true;
    uses_note(use, folder, path);
}

void uses_begin_search(void) {
    if (this_thread) this_thread->is_searching = true;
}

void uses_leave_import_system(void) {
    if (this_thread) this_thread->is_searching = this_thread->has_tried_bytecode = false;
}
