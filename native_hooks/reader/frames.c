/* Lists what each frame of a thread has at hand, which shows who waits for whom: the object that a
 * method was called on, and the locks whose `with` blocks it is in. */
#include "../common/kernel.h"
#include "../stacks/python_stack.h"
#include "reader.h"

enum { MOST_FRAMES = 256, MOST_SLOTS = 256, WORD = sizeof(uintptr_t) };

static bool is_of_type(struct memory *memory, uintptr_t object, const char *wanted) {
    char name[32];
    /* A slot above the stack's top may still point to an object that was freed. */
    if (object < SMALLEST_PAGE || !memory_word(memory, object)) return false;
    uintptr_t type = memory_word(memory, object + OBJECT_TYPE);
    memory_string(memory, memory_word(memory, type + TYPE_NAME), name, sizeof name);
    return after_prefix(name, wanted);
}

static bool is_lock(struct memory *memory, uintptr_t object) {
    return is_of_type(memory, object, "_thread.lock") || is_of_type(memory, object, "_thread.RLock");
}

static bool is_exit(struct memory *memory, uintptr_t definition) {
    char name[16];
    memory_string(memory, memory_word(memory, definition), name, sizeof name);
    return after_prefix(name, "__exit__");
}

/* A `with` block keeps its lock's __exit__ on the stack: bound, or from 3.14 just before the lock. */
static uintptr_t entered_at(struct memory *memory, uintptr_t slot) {
    uintptr_t object = python_reference(memory, slot);
    if (is_of_type(memory, object, "builtin_") && is_exit(memory, memory_word(memory, object + METHOD_DEFINITION)))
        return memory_word(memory, object + METHOD_SELF);
    if (is_of_type(memory, object, "method_descriptor") &&
        is_exit(memory, memory_word(memory, object + DESCRIPTOR_DEFINITION)))
        return python_reference(memory, slot + WORD);
    return 0;
}

static size_t slot_count(struct memory *memory, const struct python_layout *layout, uintptr_t frame,
                         uintptr_t code) {
    size_t count = layout->variable_count < 0 ? memory_word(memory, frame + OBJECT_LENGTH)
                                              : (size_t)memory_int32(memory, code + layout->variable_count) +
                                                    (size_t)memory_int32(memory, code + layout->stack_size);
    return count < MOST_SLOTS ? count : MOST_SLOTS;
}

/* From 3.13.1 a waiter sleeps on a semaphore of its own, which follows the address of the mutex.
 * Until then the lock points to the semaphore, and is somewhere on the waiter's stack. */
static uintptr_t awaited_lock(struct memory *memory, uintptr_t futex, uintptr_t slots, size_t count) {
    uintptr_t parked_on = memory_word(memory, futex - WORD) - LOCK_MUTEX;
    if (is_lock(memory, parked_on)) return parked_on;
    for (size_t index = 0; index < count; index++) {
        uintptr_t object = python_reference(memory, slots + index * WORD);
        if (is_of_type(memory, object, "builtin_")) object = memory_word(memory, object + METHOD_SELF);
        if (is_lock(memory, object) && memory_word(memory, object + LOCK_MUTEX) == futex) return object;
    }
    return 0;
}

/* Where an instance keeps its attributes has changed with nearly every version. */
static uintptr_t first_attribute(struct memory *memory, int minor, uintptr_t instance) {
    if (minor >= 13) return memory_word(memory, instance + 3 * WORD);
    uintptr_t values = minor == 12   ? memory_word(memory, instance - 3 * WORD) + 1
                       : minor == 11 ? memory_word(memory, instance - 4 * WORD)
                                     : memory_word(memory, memory_word(memory, instance + 2 * WORD) + 5 * WORD);
    return memory_word(memory, values);
}

static void write_number(struct text *text, uintptr_t number) {
    text_number(text, (int64_t)number);
    text_char(text, NEXT_PART);
}

static void write_str(struct text *text, struct memory *memory, const struct python_layout *layout,
                      uintptr_t object) {
    char buffer[PATH_SIZE];
    if (is_of_type(memory, object, "str")) text_string(text, python_str(memory, layout, object, TEXT_IN(buffer)));
    text_char(text, NEXT_PART);
}

/* The first item is the thread's state and its pthread, and then the lock that waits on `futex`, its
 * owner's pthread if it is an RLock, and the thread that the hooks saw take it. Each further item is a
 * frame: its file, its function, its first variable as text and as an address, that one's first
 * attribute, and the locks that it has entered. `map_address` is 0 for a process without the hooks. */
EXPORT size_t importdiag_list_frames(struct reader *reader, int pid, int thread, uintptr_t map_address,
                                     uintptr_t futex, char *output, size_t capacity) {
    struct memory *memory = &reader->memory;
    struct process_map *map = &reader->map;
    struct text text = {output, 0, capacity};
    if (map_address && !reader_copy_map(reader, pid, map_address)) return 0;
    memory_reset(memory, pid);
    uintptr_t state = python_thread_state(memory, map, thread);
    if (!state) return 0;
    const struct python_layout *layout = python_layout(map->python_minor);
    uintptr_t frame = python_innermost_frame(memory, layout, state);
    size_t count = slot_count(memory, layout, frame, python_reference(memory, frame + layout->code));
    uintptr_t lock = futex ? awaited_lock(memory, futex, frame + layout->locals, count) : 0;
    bool is_its_semaphore = lock && map->lock_takers && memory_word(memory, lock + LOCK_MUTEX) == futex;
    uint64_t taken = is_its_semaphore ? memory_word(memory, map->lock_takers + taker_slot(futex) * WORD) : 0;
    write_number(&text, state);
    write_number(&text, memory_word(memory, state + layout->thread_id));
    write_number(&text, lock);
    write_number(&text, is_of_type(memory, lock, "_thread.RLock") ? memory_word(memory, lock + RLOCK_OWNER) : 0);
    write_number(&text, taken == taker_entry(futex, taken >> TAKER_SHIFT) ? taken >> TAKER_SHIFT : 0);

    for (int seen = 0; frame && seen < MOST_FRAMES; seen++, frame = memory_word(memory, frame + layout->previous)) {
        uintptr_t code = python_reference(memory, frame + layout->code), slots = frame + layout->locals;
        if (memory_word(memory, code + OBJECT_TYPE) != map->code_type) continue;
        uintptr_t first = python_reference(memory, slots);
        text_char(&text, NEXT_ITEM);
        write_str(&text, memory, layout, memory_word(memory, code + layout->filename));
        write_str(&text, memory, layout, memory_word(memory, code + layout->name));
        write_str(&text, memory, layout, first);
        write_number(&text, first);
        write_number(&text, first_attribute(memory, map->python_minor, first));
        size_t index = (uint32_t)memory_int32(memory, code + layout->local_count);
        for (count = slot_count(memory, layout, frame, code); index < count; index++) {
            uintptr_t entered = entered_at(memory, slots + index * WORD);
            if (is_lock(memory, entered)) write_number(&text, entered);
        }
    }
    return text.length;
}
