#include "listings.h"

#include <pthread.h>
#include <string.h>

#include "../aside.h"
#include "../evidence.h"
#include "paths.h"
#include "uses.h"

/* A streak is a run of listings under the folder that began it. Its first folders get a record
 * each, so that the analysis can tell unrelated neighbours from one walk. */
enum { RECORDED_SINGLY = 6, MAX_RECORDS = 20000 };
/* What makes a walk in the analysis. From there a streak is written whenever it has grown by an
 * eighth, as its thread may never list again, nor the process run its destructors. */
enum { WALK_FOLDERS = 20, WALK_ENTRIES = 500 };
#define STREAK_GAP (50 * MILLISECOND)
#define SHORTEST_BATCH (2 * MILLISECOND)

/* Too large for thread-local storage, so a thread maps its own when it first lists a folder. */
struct roots {
    char streak[PATH_SIZE / 2], batch[PATH_SIZE / 2];
};

static THREAD_LOCAL struct roots *roots;
static THREAD_LOCAL struct {
    bool skip_next, skipping;
    int64_t streak_start, streak_folders, streak_entries, written_entries, last_activity;
    int64_t batch_start, folders, entries;
} state;

static int records, owner;
static bool has_key;
static pthread_key_t key;

static void on_thread_end(void *mapping) {
    memset(&state, 0, sizeof state);
    roots = NULL;
    kernel_call(SYS_munmap, (long)mapping, sizeof *roots, 0, 0);
}

void listings_start(void) {
    has_key = !pthread_key_create(&key, on_thread_end);
    owner = process_id();
}

bool listings_belong_to_caller(void) { return process_id() == owner; }

static bool map_roots(void) {
    if (!(roots = map_memory(sizeof *roots))) {
        RECORD_GAP("listings");
        return false;
    }
    if (has_key) pthread_setspecific(key, roots);
    return true;
}

bool listings_are_wanted(void) {
    if (records >= MAX_RECORDS) RECORD_GAP("listings");
    return observing && records < MAX_RECORDS;
}

void listings_expect_import_search(bool is_import_search) { state.skip_next = is_import_search; }

static void write_batch(const char *root) {
    char buffer[PATH_SIZE];
    struct text record = TEXT_IN(buffer);
    record_begin(&record, "listed", (struct moment){state.last_activity, -1});
    record_string(&record, root);
    record_number(&record, state.folders);
    record_number(&record, state.entries);
    record_write(&record);
}

void listings_flush(void) {
    if (!state.batch_start) return;
    ASIDE(write_batch, roots->batch);
    state.batch_start = state.folders = state.entries = 0;
}

static void begin_batch(const char *root, int64_t time) {
    struct text copy = TEXT_IN(roots->batch);
    text_string(&copy, root);
    text_terminate(&copy);
    state.batch_start = state.last_activity = time;

    __atomic_add_fetch(&records, 1, __ATOMIC_RELAXED);
    const char *missing = state.streak_folders ? "" : paths_last_missing();
    record_with_stacks("listing", (struct moment){time, -1}, roots->batch, missing);
}

static bool is_under(const char *path, const char *root) {
    const char *rest = after_prefix(path, root);
    return *root && rest && (*rest == '/' || !*rest || rest[-1] == '/');
}

static void widen_to_hold(char *root, const char *path) {
    while (!is_under(path, root)) {
        char *slash = strrchr(root, '/');
        if (!slash || (slash == root && !root[1])) return;
        slash[slash == root] = '\0';
    }
}

static bool batch_is_due(int64_t time) {
    int64_t age = time - state.batch_start;
    return state.streak_folders <= RECORDED_SINGLY ||
           (age >= SHORTEST_BATCH && age >= (time - state.streak_start) / 50);
}

static void note_folder(int descriptor, const char *relative_path) {
    if ((state.skipping = !(roots || map_roots()))) return;
    char path[sizeof roots->streak];
    struct text text = TEXT_IN(path);
    text_path_at(&text, descriptor, relative_path);
    text_terminate(&text);

    int64_t time = clock_ns(CLOCK_MONOTONIC);
    if (time - state.last_activity > STREAK_GAP || !is_under(path, roots->streak)) {
        memcpy(roots->streak, path, text.length + 1);
        state.streak_start = time;
        state.streak_folders = state.streak_entries = state.written_entries = 0;
    }
    if (batch_is_due(time)) listings_flush();
    if (!state.batch_start) begin_batch(path, time);
    widen_to_hold(roots->batch, path);
    /* Listing one folder again and again is no walk. */
    state.folders += !state.streak_folders++ || strcmp(path, roots->streak);
    state.last_activity = time;
}

void listings_note_folder(int descriptor, const char *relative_path) {
    uses_note(USE_LIST, descriptor, relative_path);
    state.skipping = state.skip_next || !listings_are_wanted();
    state.skip_next = false;
    if (!state.skipping) ASIDE(note_folder, descriptor, relative_path);
}

void listings_note_entries(long count) {
    if (state.skipping || !roots || !*roots->batch) return;
    state.entries += count, state.streak_entries += count;
    /* One huge folder shows progress too. */
    if (count > 1 || state.entries % 256 == 0) listings_note_progress();
}

void listings_note_progress(void) {
    if (state.skipping || !(state.batch_start || state.entries)) {
        state.skipping = false;
        return;
    }
    state.last_activity = clock_ns(CLOCK_MONOTONIC);
    /* Entries of a parent folder, read after its batch was written, are added to that batch. */
    if (!state.batch_start) state.batch_start = state.last_activity;
    bool is_walk = state.streak_folders >= WALK_FOLDERS && state.streak_entries >= WALK_ENTRIES;
    bool has_grown = is_walk && 8 * state.streak_entries > 9 * state.written_entries;
    if (has_grown) state.written_entries = state.streak_entries;
    if (has_grown || batch_is_due(state.last_activity)) listings_flush();
}

void listings_note_end_of_call(int64_t call_start) {
    if (state.last_activity < call_start) return;
    state.batch_start = state.last_activity = clock_ns(CLOCK_MONOTONIC);
    listings_flush();
}

void listings_after_fork(void) {
    memset(&state, 0, sizeof state);
    if (roots) *roots->streak = *roots->batch = '\0';
    records = 0, owner = process_id();
}
