/* Times ELF constructors one by one. The loader has no callback for them, so a library's dynamic
 * section is pointed at a stub that runs the real ones, in the order that the loader would. */
#include "constructors.h"

#include "../common/journal.h"
#include "dynamic_section.h"

/* Quicker constructors are counted but not named: one library can have thousands. */
#define WORTH_NAMING (MILLISECOND / 20)

typedef void constructor(int argc, char **argv, char **environment);

struct pending {
    bool is_held;
    struct link_map *library;
    constructor *first, **array;
    size_t array_length;
};

/* A slot is held from mapping to construction. The loader's lock guards the table. */
static struct pending pending[512];

static void record_library(struct text *record, const char *kind, struct moment moment,
                           const struct link_map *library) {
    record_begin(record, kind, moment);
    record_string(record, library->l_name);
}

static void run_constructors(size_t slot, int argc, char **argv, char **environment) {
    const struct pending work = pending[slot];
    pending[slot].is_held = false;

    char buffer[PATH_SIZE + 256];
    struct text record = TEXT_IN(buffer);
    record_library(&record, "init", now(), work.library);
    record_write(&record);

    size_t has_first = work.first != NULL, count = has_first + work.array_length;
    int64_t start = clock_ns(CLOCK_MONOTONIC);
    for (size_t index = 0; index < count; index++) {
        constructor *function = index < has_first ? work.first : work.array[index - has_first];
        function(argc, argv, environment);
        int64_t end = clock_ns(CLOCK_MONOTONIC);
        if (end - start >= WORTH_NAMING) {
            record_library(&record, "constructor", (struct moment){end, -1}, work.library);
            record_number(&record, (int64_t)((uintptr_t)function - work.library->l_addr));
            record_number(&record, start);
            record_write(&record);
            end = clock_ns(CLOCK_MONOTONIC);
        }
        start = end;
    }

    record_library(&record, "init-end", now(), work.library);
    record_number(&record, (int64_t)count);
    record_write(&record);
}

/* A constructor is not told which library it is for, so each slot has its own stub. The slots
 * are numbered in octal, which lets the preprocessor count by pasting digits. */
#define EACH_8(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define EACH_64(X, n)                                                                              \
    EACH_8(X, n##0) EACH_8(X, n##1) EACH_8(X, n##2) EACH_8(X, n##3)                                \
    EACH_8(X, n##4) EACH_8(X, n##5) EACH_8(X, n##6) EACH_8(X, n##7)
#define EACH_SLOT(X)                                                                               \
    EACH_64(X, 00) EACH_64(X, 01) EACH_64(X, 02) EACH_64(X, 03)                                    \
    EACH_64(X, 04) EACH_64(X, 05) EACH_64(X, 06) EACH_64(X, 07)
#define DEFINE_STUB(slot)                                                                          \
    static void stub_##slot(int argc, char **argv, char **environment) {                           \
        run_constructors(slot, argc, argv, environment);                                           \
    }
#define NAME_STUB(slot) stub_##slot,

EACH_SLOT(DEFINE_STUB)
static constructor *const stubs[] = {EACH_SLOT(NAME_STUB)};
_Static_assert(COUNT(stubs) == COUNT(pending), "one stub for each slot");

bool constructors_intercept(struct link_map *library) {
    ElfW(Dyn) *first = dynamic_entry(library->l_ld, DT_INIT);
    ElfW(Dyn) *size = dynamic_entry(library->l_ld, DT_INIT_ARRAYSZ);
    ElfW(Dyn) *array = size ? dynamic_entry(library->l_ld, DT_INIT_ARRAY) : NULL;
    size_t slot = 0;
    while (slot < COUNT(pending) && pending[slot].is_held) slot++;
    if (slot == COUNT(pending) || !(first || array)) return false;
    if (first && !dynamic_is_writable(first)) return false;
    if (array && !(dynamic_is_writable(array) && dynamic_is_writable(size))) return false;

    pending[slot] = (struct pending){
        .is_held = true,
        .library = library,
        .first = first ? (constructor *)(library->l_addr + first->d_un.d_ptr) : NULL,
        .array = array ? (constructor **)(library->l_addr + array->d_un.d_ptr) : NULL,
        .array_length = array ? size->d_un.d_val / sizeof(constructor *) : 0,
    };
    if (first) {
        first->d_un.d_ptr = (uintptr_t)stubs[slot] - library->l_addr;
        if (array) size->d_un.d_val = 0;
    } else {
        array->d_un.d_ptr = (uintptr_t)&stubs[slot] - library->l_addr;
        size->d_un.d_val = sizeof(constructor *);
    }
    return true;
}

/* The slot keeps its content. An exit closes every library without the lock, also one that another
 * thread has just mapped and is about to construct. */
void constructors_forget(const struct link_map *library) {
    for (size_t slot = 0; slot < COUNT(pending); slot++)
        if (pending[slot].library == library) pending[slot].is_held = false;
}
