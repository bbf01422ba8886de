#include "text.h"

#include <fcntl.h>

#include "kernel.h"

void text_string(struct text *text, const char *string) {
    for (; string && *string; string++)
        text_char(text, *string >= NEXT_PART && *string <= NEXT_FIELD ? '?' : *string);
}

void text_number(struct text *text, int64_t number) {
    char digits[20];
    int count = 0;
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    if (number < 0) text_char(text, '-');
    do digits[count++] = (char)('0' + rest % 10);
    while (rest /= 10);
    while (count) text_char(text, digits[--count]);
}

const char *text_terminate(struct text *text) {
    text->data[text->length] = '\0';
    return text->data;
}

static void text_descriptor_path(struct text *text, int descriptor) {
    char link_buffer[40], target[PATH_SIZE];
    struct text link = TEXT_IN(link_buffer);
    text_string(&link, descriptor == AT_FDCWD ? "/proc/self/cwd" : "/proc/self/fd/");
    if (descriptor != AT_FDCWD) text_number(&link, descriptor);
    long length = kernel_call(SYS_readlinkat, AT_FDCWD, (long)text_terminate(&link), (long)target,
                              sizeof target - 1);
    target[length > 0 ? length : 0] = '\0';
    text_string(text, target);
}

void text_path_at(struct text *text, int descriptor, const char *path) {
    size_t start = text->length;
    if (*path != '/') text_descriptor_path(text, descriptor);
    while (path[0] == '.' && (path[1] == '/' || !path[1])) path += path[1] ? 2 : 1;
    if (*path && text->length > start && text->data[text->length - 1] != '/') text_char(text, '/');
    text_string(text, path);
    while (text->length > start + 1 && text->data[text->length - 1] == '/') text->length--;
}

size_t string_length(const char *string) {
    /* Otherwise the compiler calls strlen. */
    const volatile char *end = string;
    while (*end) end++;
    return (size_t)(end - string);
}

const char *base_name(const char *path) {
    for (const char *next = path; *next; next++)
        if (*next == '/') path = next + 1;
    return path;
}

const char *variable_in(char *const *environment, const char *name) {
    for (; environment && *environment; environment++)
        if (after_prefix(*environment, name)) return after_prefix(*environment, name);
    return NULL;
}

int leading_number(const char *string) {
    int number = 0;
    for (; *string >= '0' && *string <= '9' && number < 100000000; string++)
        number = 10 * number + (*string - '0');
    return number;
}
