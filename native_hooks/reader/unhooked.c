/* Reads the stacks of a process that has no hooks, and so keeps no map of itself. Each such process
 * has a reader of its own. A thread's id here is the one that it has inside its container. */
#include "../common/kernel.h"
#include "../stacks/native_stack.h"
#include "../stacks/python_stack.h"
#include "cpu_sampler.h"
#include "reader.h"

/* How far into the runtime its interpreters are looked for, and into one of those its threads. */
enum { RUNTIME_WORDS = 256, INTERPRETER_WORDS = 2048, MAX_THREADS = 4096 };
/* glibc keeps a thread's id after a header of this many words, and musl among the first few. */
enum { PTHREAD_WORDS = 128, PTHREAD_HEADER_WORDS = 16 };

/* `objects` holds five words for each: its code's start and end, its load bias, the address of its
 * name in the caller's memory, and its .eh_frame_hdr. */
EXPORT void importdiag_set_objects(struct reader *reader, const uintptr_t *objects, size_t count) {
    struct process_map *map = &reader->map;
    map->has_own_names = true;
    map->object_count = count < MAX_OBJECTS ? count : MAX_OBJECTS;
    for (size_t index = 0; index < map->object_count; index++, objects += 5)
        map->objects[index] =
            (struct loaded_object){objects[0], objects[1], objects[2], objects[3], objects[4], 0, 0};
}

/* The last of the list that `state` is in, or 0 if it is no thread of that interpreter's. */
static uintptr_t oldest_state(struct memory *memory, uintptr_t state, uintptr_t interpreter) {
    for (int seen = 0; state && seen < MAX_THREADS; seen++) {
        if (memory_word(memory, state + STATE_INTERPRETER) != interpreter) return 0;
        uintptr_t next = memory_word(memory, state + STATE_NEXT);
        if (!next) return state;
        if (memory_word(memory, next + STATE_PREVIOUS) != state) return 0;
        state = next;
    }
    return 0;
}

static int offset_of_id(struct memory *memory, uintptr_t pthread, int thread) {
    for (int turn = 0; turn < PTHREAD_WORDS; turn++) {
        int offset = (turn + PTHREAD_HEADER_WORDS) % PTHREAD_WORDS * (int)sizeof pthread;
        if (offset && memory_int32(memory, pthread + offset) == thread) return offset;
    }
    return 0;
}

/* The place of these lists differs in each version and build. But every thread's state points back
 * to its interpreter, so they are recognised wherever they are. `thread` must be the oldest that
 * runs Python. Returns whether it was found. */
EXPORT bool importdiag_find_interpreter(struct reader *reader, int pid, int thread, int minor,
                                        uintptr_t runtime, uintptr_t code_type, uintptr_t evaluator) {
    struct memory *memory = &reader->memory;
    struct process_map *map = &reader->map;
    const struct python_layout *layout = python_layout(minor);
    map->code_type = code_type, map->evaluator = evaluator, map->python_minor = 0;
    memory_reset(memory, pid);
    for (int outer = 0; layout && outer < RUNTIME_WORDS; outer++) {
        uintptr_t interpreter = memory_word(memory, runtime + outer * sizeof runtime), first;
        if (!memory_read(memory, interpreter, &first, sizeof first)) continue;
        for (int inner = 0; inner < INTERPRETER_WORDS; inner++) {
            uintptr_t state = memory_word(memory, interpreter + inner * sizeof runtime);
            if (state < SMALLEST_PAGE || !(state = oldest_state(memory, state, interpreter))) continue;
            int offset = offset_of_id(memory, memory_word(memory, state + layout->thread_id), thread);
            if (!offset) continue;
            map->python_minor = minor, map->main_thread_state = state, map->pthread_tid_offset = offset;
            return true;
        }
    }
    return false;
}

/* Writes the Python stack across its imports, and then the native stack, and returns their length.
 * That of a blocked thread begins at `pc` and `sp`, and that of a running one at its latest sample. */
EXPORT size_t importdiag_read_unhooked(struct reader *reader, int pid, int thread, uintptr_t pc,
                                       uintptr_t sp, const void *sampler, char *output,
                                       size_t capacity) {
    struct memory *memory = &reader->memory;
    struct text text = {output, 0, capacity};
    memory_reset(memory, pid);
    uintptr_t state = python_thread_state(memory, &reader->map, thread);
    write_python_stack(&text, memory, &reader->map, state, ACROSS_IMPORTS, NULL);
    text_char(&text, NEXT_FIELD);

    struct registers registers = {pc, sp, 0, 0};
    struct cpu_sample sample;
    if (!pc && sampler && cpu_sampler_latest(sampler, &sample)) {
        registers = cpu_sample_registers(&sample);
        memory->copy = sample.stack;
        memory->copied_start = registers.sp, memory->copied_end = registers.sp + sample.used;
    }
    if (registers.pc) write_native_stack(&text, memory, &reader->map, NULL, registers);
    memory_reset(memory, pid);
    return text.length;
}
