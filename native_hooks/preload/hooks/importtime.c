/* Diverts the rows of `-X importtime` to the journal, so that the target's standard error stays
 * the real one and carries only what the target itself writes. */
#undef _FORTIFY_SOURCE
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "../batch.h"
#include "../python/interpreter.h"
#include "../thread_clock.h"
#include "interpose.h"

/* Weak, as musl lacks it. */
__attribute__((weak)) int __vfprintf_chk(FILE *stream, int flag, const char *format, va_list arguments);

static bool is_row(FILE *stream, const char *text) {
    return stream == stderr && diverting_importtime && after_prefix(text, "import time: ");
}

/* Not inlined, or every fprintf would put its buffers on the stack. */
__attribute__((noinline)) static int divert(const char *format, va_list arguments) {
    char row[PATH_SIZE];
    static int rows; /* Bounded, as a program may retry a failing import for ever. */
    struct moment end = estimated_now();
    int length = vsnprintf(row, sizeof row, format, arguments);
    if (rows == 200000) return length;
    rows++;
    struct batched batched;
    record_string(batch_begin(&batched, "importtime", end), row);
    /* The next import writes it. One that was asked for at the top level may have no next. */
    const char *name = strrchr(row, '|');
    batch_end(&batched, name && after_prefix(name, "|  ") ? MAY_WAIT : WRITE_NOW);
    return length;
}

EXPORT int fprintf(FILE *stream, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = is_row(stream, format) ? divert(format, arguments)
                                        : vfprintf(stream, format, arguments);
    va_end(arguments);
    return length;
}

EXPORT int __fprintf_chk(FILE *stream, int flag, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = is_row(stream, format) ? divert(format, arguments)
                                        : __vfprintf_chk(stream, flag, format, arguments);
    va_end(arguments);
    return length;
}

/* The header is a constant, which compilers print with either of these. */
static const char header[] = "import time: self [us] | cumulative | imported package\n";

HOOK(int, fputs, const char *text, FILE *stream) {
    return is_row(stream, text) && !strcmp(text, header) ? 1 : REAL(fputs)(text, stream);
}

HOOK(size_t, fwrite, const char *data, size_t size, size_t count, FILE *stream) {
    if (size * count == sizeof header - 1 && is_row(stream, data)) return count;
    return REAL(fwrite)(data, size, count, stream);
}
