#include "journal.h"

#include <fcntl.h>

#include "held_signals.h"

static char folder[PATH_SIZE], seal[PATH_SIZE + 8];
static volatile char *mapped_seal;
static size_t folder_length;

bool journal_locate(char **environment) {
    const char *value = variable_in(environment, JOURNAL_VARIABLE);
    if (!value || !*value) return false;
    struct text text = TEXT_IN(seal);
    text_string(&text, value);
    text_string(&text, "/seal");
    text_terminate(&text);
    text = TEXT_IN(folder);
    text_string(&text, value);
    text_terminate(&text);
    folder_length = text.length;
    return true;
}

const char *journal_folder(void) { return folder; }

void record_begin(struct text *record, const char *kind, struct moment moment) {
    record_begin_in(record, kind, moment, thread_id());
}

void record_begin_in(struct text *record, const char *kind, struct moment moment, int thread) {
    record->length = 0;
    text_string(record, kind);
    record_number(record, moment.wall);
    record_number(record, moment.cpu);
    record_number(record, thread);
}

void record_string(struct text *record, const char *string) {
    text_char(record, NEXT_FIELD);
    text_string(record, string);
}

void record_number(struct text *record, int64_t number) {
    text_char(record, NEXT_FIELD);
    text_number(record, number);
}

long journal_open(void) {
    if (!folder_length) return -ENOENT;
    char path_buffer[folder_length + 32]; /* No longer, as the caller's stack may be tiny. */
    struct text path = TEXT_IN(path_buffer);
    text_string(&path, folder);
    text_char(&path, '/');
    text_number(&path, process_id());
    text_string(&path, ".journal");
    return kernel_call(SYS_openat, AT_FDCWD, (long)text_terminate(&path),
                       O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
}

void journal_map_seal(void) {
    if (mapped_seal) return;
    long file = kernel_call(SYS_openat, AT_FDCWD, (long)seal, O_RDWR | O_CLOEXEC, 0);
    if (file < 0) return;
    long address = kernel_call6(SYS_mmap, 0, 1, PROT_WRITE, MAP_SHARED, file, 0);
    kernel_call(SYS_close, file, 0, 0, 0);
    if (address > 0) mapped_seal = (char *)address;
}

/* Removing a file needs no room on the disk and no descriptor, so it works when a write does not.
 * After setuid or chroot the file is out of reach, but its mapping is not. */
void journal_note_loss(void) {
    static bool is_noted;
    if (is_noted) return;
    is_noted = true;
    if (!kernel_call(SYS_unlinkat, AT_FDCWD, (long)seal, 0, 0) || !mapped_seal) return;
    /* Should the file have been truncated, the kernel's store fails where ours would crash. */
    if (kernel_call(SYS_clock_gettime, CLOCK_MONOTONIC, (long)mapped_seal, 0, 0) == -ENOSYS) *mapped_seal = '!';
}

/* Reading a file changes its time of access. */
void journal_note_loss_by_reading(void) {
    char buffer[PATH_SIZE + 8];
    struct text path = TEXT_IN(buffer);
    text_string(&path, folder);
    text_string(&path, "/unread");
    long file = kernel_call(SYS_openat, AT_FDCWD, (long)text_terminate(&path), O_RDONLY | O_CLOEXEC, 0);
    if (file < 0) return;
    kernel_call(SYS_read, file, (long)buffer, 1, 0);
    kernel_call(SYS_close, file, 0, 0, 0);
}

void journal_append(long file, const char *data, size_t size) {
    bool is_written = file >= 0 && size_guarded_call(SYS_write, file, (long)data, (long)size, 0) == (long)size;
    /* What a sandbox hides has been recorded as a gap. */
    if (!is_written && !gate_is_closed()) journal_note_loss();
}

void record_write_to(struct text *record, long file) {
    record->data[record->length] = END_OF_RECORD;
    journal_append(file, record->data, record->length + 1);
}

/* Opening the file for each record needs no state, so it is right in a signal handler, in any
 * thread and after any kind of fork. */
void record_write(struct text *record) {
    long file = journal_open();
    record_write_to(record, file);
    if (file >= 0) kernel_call(SYS_close, file, 0, 0, 0);
}

void record_program(int argc, char **argv) {
    char buffer[3 * PATH_SIZE];
    struct text record = TEXT_IN(buffer);
    record_begin(&record, "exec", now());
    record_number(&record, kernel_call(SYS_getppid, 0, 0, 0, 0));
    text_char(&record, NEXT_FIELD);
    for (int index = 0; index < argc; index++) {
        if (index) text_char(&record, NEXT_ITEM);
        text_string(&record, argv[index]);
    }
    record_write(&record);
}

void record_gap(const char *name, bool *is_recorded) {
    if (*is_recorded) return;
    *is_recorded = true;
    char buffer[128];
    struct text record = TEXT_IN(buffer);
    record_begin(&record, "gap", now());
    record_string(&record, name);
    record_write(&record);
}
