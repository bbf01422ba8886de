/* What it takes to read a process's stacks. The preloaded library keeps it up to date, and the
 * reader library copies it out of the target. Addresses in it are only ever read through
 * `struct memory`, so a half-updated map gives a wrong frame at worst. For a process
 * without the hooks, importdiag fills one in from outside. */
#pragma once

#include "../common/text.h"

enum { MAX_OBJECTS = 1024 };

struct loaded_object {
    uintptr_t code_start, code_end, load_bias, name;
    uintptr_t frame_index; /* The .eh_frame_hdr section. */
    /* The segment that holds the unwind tables, for an object that can never be unloaded. */
    uintptr_t lasting_start, lasting_end;
};

/* What a thread asked about last: it names what a sleeping loop polls. */
struct last_asked {
    int64_t paths_asked, children_polled;
    /* The child that was polled last, and how often in a row. */
    int64_t child, polls_of_child;
    int descriptor;
    char path[PATH_SIZE / 2];
};

/* A table has the thread that took each of Python's locks, by the address of its semaphore. An entry
 * is one word, so that it is never seen half written. Where two share one, the earlier is lost. */
enum { TAKER_BITS = 10, TAKER_SHIFT = 42 };

static inline size_t taker_slot(uintptr_t semaphore) { return semaphore * 0x9e3779b97f4a7c15 >> (64 - TAKER_BITS); }

static inline uint64_t taker_entry(uintptr_t semaphore, uint64_t thread) {
    return thread << TAKER_SHIFT | (semaphore & ((1ULL << TAKER_SHIFT) - 1));
}

struct process_map {
    int python_minor; /* 0 when Python's frames cannot be read. */
    int pthread_tid_offset;
    uintptr_t main_thread_state, code_type;
    uintptr_t lock_takers;
    uintptr_t evaluator; /* _PyEval_EvalFrameDefault, where a native stack ends. */
    /* In a map that was made from outside, the objects' names are in importdiag's own memory. */
    bool has_own_names;

    /* How often the objects have been listed. A new one may lie where an unloaded one did. */
    size_t listings;
    size_t object_count;
    struct loaded_object objects[MAX_OBJECTS];
};

static inline const struct loaded_object *object_at(const struct process_map *map, uintptr_t pc) {
    for (size_t index = 0; index < map->object_count && index < MAX_OBJECTS; index++)
        if (pc >= map->objects[index].code_start && pc < map->objects[index].code_end)
            return &map->objects[index];
    return NULL;
}
