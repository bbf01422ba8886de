#include "opens.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "../aside.h"
#include "../batch.h"
#include "../evidence.h"

enum { MAX_OPENS = 20000, STACKS_FOR_A_PATH = 8, STACKS_OF_A_KIND = 500 };

static int opens;
/* A first read has an allowance of its own, so many files leave stacks for repeats and writes. */
static int stacks_of_first_reads, stacks_of_others;
/* By a hash of the path. A collision, or a race between threads, only moves a stack elsewhere. */
static uint8_t times_opened[1 << 16];

/* Numbers follow the suffix in a library's version, and in the temporary name of new bytecode. */
bool opens_is_code(const char *path) {
    static const char *const suffixes[] = {".py", ".pyc", ".so"};
    size_t end = strlen(path);
    while (end && (path[end - 1] == '.' || (path[end - 1] >= '0' && path[end - 1] <= '9'))) end--;
    if (path[end] && path[end] != '.') return false;
    for (size_t index = 0; index < COUNT(suffixes); index++) {
        size_t length = strlen(suffixes[index]);
        if (end >= length && after_prefix(path + end - length, suffixes[index])) return true;
    }
    return false;
}

static bool is_in(const char *path, const char *folder) {
    const char *rest = after_prefix(path, folder);
    return rest && *rest == '/';
}

static bool is_the_kernels_or_ours(const char *path) {
    return is_in(path, "/proc") || is_in(path, "/sys") || is_in(path, "/dev") || is_in(path, journal_folder());
}

static bool is_regular(int file) {
    struct stat status;
    return !kernel_call(SYS_fstat, file, (long)&status, 0, 0) && S_ISREG(status.st_mode);
}

bool opens_is_worth_recording(const struct text *path) {
    return *path->data == '/' && path->length + 1 < path->capacity && !is_the_kernels_or_ours(path->data);
}

uint32_t opens_hash(const char *path) {
    uint32_t hash = 2166136261; /* FNV-1a */
    for (; *path; path++) hash = (hash ^ (uint8_t)*path) * 16777619;
    return hash;
}

static bool deserves_stack(const char *path, bool is_write) {
    uint32_t hash = opens_hash(path);
    uint8_t *times = &times_opened[(hash ^ hash >> 16) % COUNT(times_opened)];
    if (*times >= STACKS_FOR_A_PATH) return false;
    int *stacks = (*times)++ || is_write ? &stacks_of_others : &stacks_of_first_reads;
    return __atomic_add_fetch(stacks, 1, __ATOMIC_RELAXED) <= STACKS_OF_A_KIND;
}

static void write_open(int64_t time, const char *path, bool is_write) {
    char buffer[PATH_SIZE + 128];
    struct workspace *workspace = deserves_stack(path, is_write) ? workspace_take() : NULL;
    struct text *record = workspace ? &workspace->record : &TEXT_IN(buffer);
    record_begin(record, "open", (struct moment){time, -1});
    record_string(record, path);
    record_number(record, is_write);
    if (workspace) record_python_stack(workspace);
    else record_string(record, "");
    /* This open may have taken the last descriptor, and no budget should fail for that. */
    batch_bypass_or_drop(record);
    if (workspace) workspace_release(workspace);
}

static void record_open(int file, int folder, const char *given, bool is_write) {
    int64_t time = clock_ns(CLOCK_MONOTONIC);
    char path[PATH_SIZE];
    struct text text = TEXT_IN(path);
    text_path_at(&text, folder, given);
    text_terminate(&text);
    if (!opens_is_worth_recording(&text) || !is_regular(file)) return;
    if (__atomic_add_fetch(&opens, 1, __ATOMIC_RELAXED) <= MAX_OPENS) write_open(time, path, is_write);
    else RECORD_GAP("opens");
}

void opens_note(int file, int folder, const char *path, int flags) {
    /* O_TMPFILE, whose path is a folder's, includes O_DIRECTORY. */
    if (!observing || opens > MAX_OPENS || flags & (O_DIRECTORY | O_PATH)) return;
    if (opens_is_code(path) || is_the_kernels_or_ours(path)) return;
    ASIDE(record_open, file, folder, path, (flags & O_ACCMODE) != O_RDONLY);
}

void opens_after_fork(void) {
    /* Clearing the table would copy its pages in every fork, so a path's count is inherited. */
    opens = stacks_of_first_reads = stacks_of_others = 0;
}
