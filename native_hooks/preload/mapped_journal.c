/* The file grows by windows of zeros, and only the last is mapped. The reader stops at the first
 * zero, and puts these records among the plain journal's by their times. */
#include "mapped_journal.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>

#include "../common/held_signals.h"

/* A window counts in the resident set, so it is small, though no smaller than a page. */
enum { WINDOW_SIZE = 1 << 16 };
/* A process with fewer records, as most forks are, is not worth a second file. */
enum { RECORDS_BEFORE_MAPPING = 32 };
enum { XFS_MAGIC = 0x58465342, WIPE_ON_FORK = 18 };

static char *window;
static size_t used;
static int64_t name, records, size;
static bool has_given_up;
/* The kernel clears it in a child. One from a bare system call has run no handler of ours, and
 * would write over its parent's records. */
static bool *is_owner;

static bool claim_ownership(void) {
    if (!is_owner && !(is_owner = map_memory(sizeof *is_owner))) return false;
    return *is_owner = !kernel_call(SYS_madvise, (long)is_owner, 1, WIPE_ON_FORK, 0);
}

/* Elsewhere, as on btrfs, storing to a written block may need a new one. On a full disk the target
 * would then get SIGBUS. An overlay does not say what it lies on. */
static bool overwrites_in_place(long file) {
    struct statfs status = {0};
    kernel_call(SYS_fstatfs, file, (long)&status, 0, 0);
    return status.f_type == TMPFS_MAGIC || status.f_type == EXT4_SUPER_MAGIC || status.f_type == XFS_MAGIC;
}

static void announce(void) {
    char buffer[128];
    struct text record = TEXT_IN(buffer);
    record_begin(&record, "mapped-journal", now());
    record_number(&record, name);
    record_write(&record);
}

static long open_file(void) {
    char buffer[PATH_SIZE + 64];
    struct text path = TEXT_IN(buffer);
    text_journal_stem(&path);
    text_char(&path, '.');
    text_number(&path, name);
    text_string(&path, ".mapped");
    return kernel_call(SYS_openat, AT_FDCWD, (long)text_terminate(&path),
                       O_RDWR | O_CLOEXEC | (size ? 0 : O_CREAT), 0600);
}

/* Real zeros are written, so that a full disk is a failed write here and not a signal later. */
static char *add_window(long file) {
    static char zeros[WINDOW_SIZE];
    if (!overwrites_in_place(file) ||
        size_guarded_call(SYS_pwrite64, file, (long)zeros, WINDOW_SIZE, size) != WINDOW_SIZE)
        return NULL;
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
    /* The time tells this program's file from that of the one which it has replaced. */
    if (!size) name = clock_ns(CLOCK_MONOTONIC);
    long file = claim_ownership() ? open_file() : -1;
    if (file >= 0) {
        window = add_window(file);
        kernel_call(SYS_close, file, 0, 0, 0);
    }
    if (window && !size) announce();
    size += WINDOW_SIZE, used = 0, has_given_up = !window;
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
