/* Appends records to this process's journal. importdiag/capture/journal/records.py lists them. */
#pragma once

#include "kernel.h"
#include "text.h"

/* Returns false when this process was not started by importdiag. */
bool journal_locate(char **environment);
const char *journal_folder(void);
/* Returns a descriptor, or a negative error number. */
long journal_open(void);
/* Any failure, a negative `file` included, breaks the run's seal. */
void journal_append(long file, const char *data, size_t size);
/* Breaks the seal. */
void journal_note_loss(void);
/* The same for a process that may only make the calls that its loader has made. */
void journal_note_loss_by_reading(void);
/* Lets this process and its forks break the seal whatever becomes of their rights. */
void journal_map_seal(void);

void record_begin(struct text *record, const char *kind, struct moment moment);
/* For a caller that knows its thread's id, which takes a system call to ask for. */
void record_begin_in(struct text *record, const char *kind, struct moment moment, int thread);
void record_string(struct text *record, const char *string);
void record_number(struct text *record, int64_t number);
void record_write(struct text *record);
void record_write_to(struct text *record, long file);

/* The first record of each program: the auditor's, or without one the preloaded library's. */
void record_program(int argc, char **argv);

/* Says, once, that a cap was reached. The names are those in importdiag/analysis/gaps.py. */
#define RECORD_GAP(name)                                                                           \
    do {                                                                                           \
        static bool is_recorded;                                                                   \
        record_gap(name, &is_recorded);                                                            \
    } while (0)
void record_gap(const char *name, bool *is_recorded);
