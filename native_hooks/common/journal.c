#include "journal.h"

#include <fcntl.h>

static char folder[PATH_SIZE];

bool journal_locate(char **environment) {
    for (; environment && *environment; environment++) {
        const char *value = after_prefix(*environment, "IMPORTDIAG_JOURNAL=");
        if (!value) continue;
        struct text text = TEXT_IN(folder);
        text_string(&text, value);
        return *text_terminate(&text);
    }
    return false;
}

const char *journal_folder(void) { return folder; }

void record_begin(struct text *record, const char *kind, struct moment moment) {
    record->length = 0;
    text_string(record, kind);
    record_number(record, moment.wall);
    record_number(record, moment.cpu);
    record_number(record, thread_id());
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
    char path_buffer[PATH_SIZE + 32];
    struct text path = TEXT_IN(path_buffer);
    text_string(&path, folder);
    text_char(&path, '/');
    text_number(&path, process_id());
    text_string(&path, ".journal");
    return kernel_call(SYS_openat, AT_FDCWD, (long)text_terminate(&path),
                       O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
}

void record_write_to(struct text *record, long file) {
    record->data[record->length] = END_OF_RECORD;
    kernel_call(SYS_write, file, (long)record->data, (long)record->length + 1, 0);
}

/* Opening the file for each record needs no state, so it is right in a signal handler, in any
 * thread and after any kind of fork. */
void record_write(struct text *record) {
    long file = journal_open();
    if (file < 0) return;
    record_write_to(record, file);
    kernel_call(SYS_close, file, 0, 0, 0);
}
