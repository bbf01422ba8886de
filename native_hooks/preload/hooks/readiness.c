/* Records which thread prints the text of `--until`. */
#include "readiness.h"

#include <stdlib.h>

#include "../aside.h"
#include "../evidence.h"

/* A longer text is known by its start. */
static char text[256];
static size_t length;

static int digit(char letter) { return letter <= '9' ? letter - '0' : letter - 'a' + 10; }

/* It comes in hexadecimal, or a program that prints its environment would seem to be ready. */
void readiness_start(void) {
    const char *hex = getenv("IMPORTDIAG_UNTIL");
    for (; hex && hex[0] && hex[1] && length < sizeof text; hex += 2)
        text[length++] = (char)(16 * digit(hex[0]) + digit(hex[1]));
}

/* How much of the text has been printed, once `next` follows its first `matched` bytes. */
static size_t advance(size_t matched, char next) {
    for (size_t kept = matched + 1; kept--;)
        if (text[kept] == next && !memcmp(text, text + matched - kept, kept)) return kept + 1;
    return 0;
}

static THREAD_LOCAL size_t matched;

static void look_at(const void *data, size_t size) {
    char chunk[1024];
    for (size_t done = 0, part; matched < length && done < size; done += part) {
        part = size - done < sizeof chunk ? size - done : sizeof chunk;
        if (!memory_read_argument((const char *)data + done, chunk, part)) return;
        for (size_t index = 0; index < part && matched < length; index++)
            matched = advance(matched, chunk[index]);
        if (matched == length) record_call("ready", "");
    }
}

void readiness_look_at(const void *data, size_t size) {
    if (matched < length) ASIDE(look_at, data, size);
}
