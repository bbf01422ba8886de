/* Bounded string building without libc. Text that does not fit is cut off. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { PATH_SIZE = 1024 };

/* The journal's separators, from the outermost to the innermost. */
enum { END_OF_RECORD = 0x1e, NEXT_FIELD = 0x1f, NEXT_ITEM = 0x1d, NEXT_PART = 0x1c };

struct text {
    char *data;
    size_t length, capacity;
};

#define TEXT_IN(buffer) ((struct text){(buffer), 0, sizeof(buffer)})

static inline void text_char(struct text *text, char character) {
    /* The last byte is kept for the terminator. */
    if (text->length + 1 < text->capacity) text->data[text->length++] = character;
}

/* Appends a string, with any separator in it replaced. */
void text_string(struct text *text, const char *string);
void text_number(struct text *text, int64_t number);
const char *text_terminate(struct text *text);

/* Appends the absolute form of `path`, which is relative to the folder open as `descriptor`. */
void text_path_at(struct text *text, int descriptor, const char *path);

/* Returns what follows `prefix` in `string`, or NULL. */
static inline const char *after_prefix(const char *string, const char *prefix) {
    while (*prefix)
        if (*string++ != *prefix++) return NULL;
    return string;
}

size_t string_length(const char *string);
const char *base_name(const char *path);
/* Takes a name with its equals sign. Returns NULL if it is not set. */
const char *variable_in(char *const *environment, const char *name);

#define JOURNAL_VARIABLE "IMPORTDIAG_JOURNAL="

/* From glibc 2.38, atoi becomes a symbol that older glibc and musl lack. */
int leading_number(const char *string);
