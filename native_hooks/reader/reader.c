/* Loaded by importdiag itself. It reads the stacks of a blocked thread of the target from outside,
 * without stopping or signalling it, so it works even when that thread holds every lock. */
#include "reader.h"

#include "../common/kernel.h"
#include "../stacks/native_stack.h"
#include "../stacks/python_stack.h"

EXPORT size_t importdiag_reader_size(void) { return sizeof(struct reader); }

bool reader_copy_map(struct reader *reader, int pid, uintptr_t address) {
    struct process_map *map = &reader->map;
    size_t head = offsetof(struct process_map, objects);
    return memory_read_uncached(pid, address, map, head) && map->object_count <= MAX_OBJECTS &&
           memory_read_uncached(pid, address + head, map->objects,
                                map->object_count * sizeof *map->objects);
}

/* Writes these fields and returns their length, or 0 if the target cannot be read: the Python
 * stack, the native stack (empty if `pc` is 0), and the four parts of `last_asked`. */
EXPORT size_t importdiag_read_thread(struct reader *reader, int pid, int thread,
                                     uintptr_t map_address, uintptr_t asked_address, uintptr_t pc,
                                     uintptr_t sp, bool whole_stack, char *output, size_t capacity) {
    struct memory *memory = &reader->memory;
    struct process_map *map = &reader->map;
    struct text text = {output, 0, capacity};
    if (!reader_copy_map(reader, pid, map_address)) return 0;
    memory_reset(memory, pid);

    write_python_stack(&text, memory, map, python_thread_state(memory, map, thread),
                       whole_stack ? WHOLE_STACK : TO_MODULE_BODY, NULL);
    text_char(&text, NEXT_FIELD);
    if (pc) write_native_stack(&text, memory, map, NULL, (struct registers){pc, sp, 0, 0});

    struct last_asked asked = {0};
    if (asked_address) memory_read_uncached(pid, asked_address, &asked, sizeof asked);
    int64_t only_child = asked.polls_of_child > 2 ? asked.child : 0;
    const int64_t numbers[] = {asked.paths_asked, asked.children_polled, only_child, asked.descriptor};
    for (size_t index = 0; index < COUNT(numbers); index++) {
        text_char(&text, NEXT_FIELD);
        text_number(&text, numbers[index]);
    }
    text_char(&text, NEXT_FIELD);
    asked.path[sizeof asked.path - 1] = '\0';
    text_string(&text, asked.path);
    return text.length;
}

EXPORT long importdiag_signal_thread(int pid, int thread, int signal) {
    return kernel_call(SYS_tgkill, pid, thread, signal, 0);
}
