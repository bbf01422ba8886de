/* The file is one of a few that importdiag keeps in memory, sealed so that nothing can truncate them:
 * a store would then raise SIGBUS. It grows by windows of zeros, and only the last is mapped. The
 * reader stops at the first zero, and puts these records among the plain journal's by their times. */
#include "mapped_journal.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "../common/held_signals.h"

/* A window counts in the resident set, so it is small, though no smaller than a page. */
enum { WINDOW_SIZE = 1 << 16 };
/* A process with fewer records, as most forks are, is not worth a second file. */
enum { RECORDS_BEFORE_MAPPING = 32 };
enum { WIPE_ON_FORK = 18 };

static char *window;
static size_t used;
/* importdiag's process id, and then its descriptors for the files. */
static char offered[160];
static int64_t descriptor, records, size;
static bool has_given_up;
/* The kernel clears it in a child. One from a bare system call has run no handler of ours, and
 * would write over its parent's records. */
static bool *is_owner;

static bool claim_ownership(void) {
    if (!is_owner && !(is_owner = map_memory(sizeof *is_owner))) return false;
    return *is_owner = !kernel_call(SYS_madvise, (long)is_owner, 1, WIPE_ON_FORK, 0);
}

static void announce(void) {
    char buffer[128];
    struct text record = TEXT_IN(buffer);
    record_begin(&record, "mapped-journal", now());
    record_number(&record, descriptor);
    record_write(&record);
}

/* Each file goes to the program that is the first to leave a mark for it. */
static bool claim_file(void) {
    for (const char *next = offered; (next = strchr(next, ' '));) {
        char buffer[PATH_SIZE + 32];
        struct text path = TEXT_IN(buffer);
        text_string(&path, journal_folder());
        text_string(&path, "/claimed.");
        text_number(&path, descriptor = leading_number(++next));
        long mark = kernel_call(SYS_openat, AT_FDCWD, (long)text_terminate(&path),
                                O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (mark >= 0) kernel_call(SYS_close, mark, 0, 0, 0);
        if (mark != -EEXIST) return mark >= 0;
    }
    return false;
}

static long open_file(void) {
    char buffer[64], target[PATH_SIZE];
    struct text path = TEXT_IN(buffer);
    text_string(&path, "/proc/");
    text_number(&path, leading_number(offered));
    text_string(&path, "/fd/");
    text_number(&path, descriptor);
    /* In another namespace, or after the run, that id may be any process's. */
    long length = kernel_call(SYS_readlinkat, AT_FDCWD, (long)text_terminate(&path), (long)target,
                              sizeof target - 1);
    target[length > 0 ? length : 0] = '\0';
    const char *name = after_prefix(target, "/memfd:");
    if (!name || !after_prefix(name, base_name(journal_folder()))) return -1;
    return kernel_call(SYS_openat, AT_FDCWD, (long)buffer, O_RDWR | O_CLOEXEC, 0);
}

/* Real zeros are written, so that a lack of memory is a failed write here and not a signal later. */
static char *add_window(long file) {
    static char zeros[WINDOW_SIZE];
    if (size_guarded_call(SYS_pwrite64, file, (long)zeros, WINDOW_SIZE, size) != WINDOW_SIZE) return NULL;
    long address = kernel_call6(SYS_mmap, 0, WINDOW_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file, size);
    return address > 0 ? (char *)address : NULL;
}

static void unmap(void) {
    if (window) kernel_call(SYS_munmap, (long)window, WINDOW_SIZE, 0, 0);
    window = NULL;
}

static void move_to_next_window(void) {
    if (window) memset(window + used, END_OF_RECORD, WINDOW_SIZE - used);
    unmap();
    long file = claim_ownership() && (size || claim_file()) ? open_file() : -1;
    if (file >= 0) {
        window = add_window(file);
        kernel_call(SYS_close, file, 0, 0, 0);
    }
    if (window && !size) announce();
    size += WINDOW_SIZE, used = 0, has_given_up = !window;
}

void mapped_journal_start(void) {
    struct text text = TEXT_IN(offered);
    text_string(&text, getenv("IMPORTDIAG_MEMORY_FILES"));
}

bool mapped_journal_make_room(const struct text *record) {
    if (has_given_up || record->length >= WINDOW_SIZE || ++records <= RECORDS_BEFORE_MAPPING) return false;
    if (window && !*is_owner) return false;
    if (!window || used + record->length >= WINDOW_SIZE) move_to_next_window();
    return window != NULL;
}

void mapped_journal_append(const struct text *record) {
    memcpy(window + used, record->data, record->length);
    used += record->length;
    window[used++] = END_OF_RECORD;
}

void mapped_journal_after_fork(void) {
    unmap();
    records = size = 0;
}
