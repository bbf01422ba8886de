#include "python_stack.h"

enum { MAX_THREADS = 4096, MAX_FRAMES = 4096, INNER_FRAMES = 24, FRAMES_OF_WHOLE_STACK = 120 };

uintptr_t python_thread_state(struct memory *memory, const struct process_map *map, int thread) {
    const struct python_layout *layout = python_layout(map->python_minor);
    /* New threads join the list in front of the main one. */
    uintptr_t state = layout ? map->main_thread_state : 0;
    for (int seen = 0; state && seen < MAX_THREADS; seen++) {
        uintptr_t pthread = memory_word(memory, state + layout->thread_id);
        if (memory_int32(memory, pthread + map->pthread_tid_offset) == thread) return state;
        state = memory_word(memory, state + STATE_PREVIOUS);
    }
    return 0;
}

static void write_utf8(struct text *text, uint32_t point) {
    if (point >= 0xdc80 && point <= 0xdcff) { /* A byte of a file name that was not UTF-8. */
        text_char(text, (char)point);
        return;
    }
    int trailing = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    text_char(text, (char)((trailing ? 0xff80 >> trailing : 0) | point >> 6 * trailing));
    while (trailing--) text_char(text, (char)(0x80 | (point >> 6 * trailing & 0x3f)));
}

static const char *read_str(struct memory *memory, const struct python_layout *layout,
                            uintptr_t object, struct text text) {
    uint8_t state = memory_byte(memory, object + STR_STATE);
    size_t width = state >> 2 & 7, length = memory_word(memory, object + OBJECT_LENGTH);
    bool is_compact = state & 0x20, is_ascii = state & 0x40;
    if (!is_compact || width > 4 || length >= text.capacity) return "?";
    if (is_ascii) {
        text.length = memory_read(memory, object + layout->ascii_data, text.data, length) ? length : 0;
        return text_terminate(&text);
    }
    for (size_t index = 0; index < length; index++) {
        uint32_t point = 0;
        memory_read(memory, object + layout->wide_data + index * width, &point, width);
        write_utf8(&text, point);
    }
    return text_terminate(&text);
}

static bool runs_modules(const char *function) {
    return after_prefix(function, "_load_unlocked") || after_prefix(function, "_call_with_frames_removed");
}

void write_python_stack(struct text *text, struct memory *memory, const struct process_map *map,
                        uintptr_t state, enum python_depth depth, struct line_bookmarks *bookmarks) {
    if (!state) return;
    const struct python_layout *layout = python_layout(map->python_minor);
    uintptr_t frame = memory_word(memory, state + layout->frame);
    if (layout->cframe_frame >= 0) frame = memory_word(memory, frame + layout->cframe_frame);

    int written = 0, limit = depth == WHOLE_STACK ? FRAMES_OF_WHOLE_STACK : INNER_FRAMES;
    bool passed_a_body = false;
    for (int seen = 0; frame && seen < MAX_FRAMES;
         seen++, frame = memory_word(memory, frame + layout->previous)) {
        /* From 3.14 the low bits of the reference are tags. */
        uintptr_t code = memory_word(memory, frame + layout->code) & ~(uintptr_t)7;
        if (memory_word(memory, code + OBJECT_TYPE) != map->code_type) continue;

        char name_buffer[256], file_buffer[PATH_SIZE];
        const char *name = read_str(memory, layout, memory_word(memory, code + layout->name),
                                    TEXT_IN(name_buffer));
        bool is_body = after_prefix(name, "<module>");
        if (depth == TO_MODULE_BODY && passed_a_body && runs_modules(name)) break;
        if (written >= limit && !is_body) continue;
        const char *file = read_str(memory, layout, memory_word(memory, code + layout->filename),
                                    TEXT_IN(file_buffer));
        if (after_prefix(file, "<frozen importlib._bootstrap") || after_prefix(file, "<shim>"))
            continue;

        passed_a_body |= is_body;
        if (written++) text_char(text, NEXT_ITEM);
        text_string(text, file);
        text_char(text, NEXT_PART);
        text_number(text, python_line(memory, layout, frame, code, file, bookmarks));
        text_char(text, NEXT_PART);
        text_string(text, name);
    }
}

bool python_is_in_callback(struct memory *memory, const struct process_map *map, uintptr_t state) {
    return state && memory_int32(memory, state + python_layout(map->python_minor)->tracing) > 0;
}

uintptr_t python_hook_function(struct memory *memory, const struct process_map *map,
                               uintptr_t state) {
    if (!state) return 0;
    const struct python_layout *layout = python_layout(map->python_minor);
    uintptr_t trace = memory_word(memory, state + layout->trace_function);
    return trace ? trace : memory_word(memory, state + layout->profile_function);
}
