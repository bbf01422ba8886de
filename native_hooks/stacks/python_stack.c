#include "python_stack.h"

#include <string.h>

enum { MAX_THREADS = 4096, MAX_FRAMES = 4096, INNER_FRAMES = 24, FRAMES_OF_WHOLE_STACK = 120 };
enum { MAX_FILES = 64 };

bool python_state_is_of(struct memory *memory, const struct process_map *map, uintptr_t state,
                        int thread) {
    const struct python_layout *layout = python_layout(map->python_minor);
    if (!state || !layout) return false;
    uintptr_t pthread = memory_word(memory, state + layout->thread_id);
    return memory_int32(memory, pthread + map->pthread_tid_offset) == thread;
}

uintptr_t python_thread_state(struct memory *memory, const struct process_map *map, int thread) {
    /* New threads join the list in front of the main one. */
    uintptr_t state = python_layout(map->python_minor) ? map->main_thread_state : 0;
    for (int seen = 0; state && seen < MAX_THREADS; seen++) {
        if (python_state_is_of(memory, map, state, thread)) return state;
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

const char *python_str(struct memory *memory, const struct python_layout *layout, uintptr_t object,
                       struct text text) {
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

struct files_seen {
    uintptr_t names[MAX_FILES];
    int count;
};

/* A module's code objects share one string for its file, so the address tells files apart. */
static bool is_new_file(struct files_seen *files, uintptr_t name) {
    for (int index = files->count; index--;)
        if (files->names[index] == name) return false;
    if (files->count == MAX_FILES) return false;
    files->names[files->count++] = name;
    return true;
}

static uintptr_t code_of(struct memory *memory, const struct python_layout *layout, uintptr_t frame) {
    return python_reference(memory, frame + layout->code);
}

/* The interpreter puts these around a call from C and, from 3.13, around that of a class. */
static bool is_a_shim(const char *file) { return !strcmp(file, "<shim>") || !strcmp(file, "__init__"); }

/* Returns false for a frame of the import system's or of the probe's, which is left out. */
static bool write_frame(struct text *text, struct memory *memory, const struct python_layout *layout,
                        uintptr_t frame, const char *name, bool is_first,
                        struct line_bookmarks *bookmarks) {
    char buffer[PATH_SIZE];
    uintptr_t code = code_of(memory, layout, frame);
    const char *file =
        python_str(memory, layout, memory_word(memory, code + layout->filename), TEXT_IN(buffer));
    if (after_prefix(file, "<frozen importlib._bootstrap") || is_a_shim(file)) return false;
    if (!is_first) text_char(text, NEXT_ITEM);
    text_string(text, file);
    text_char(text, NEXT_PART);
    text_number(text, python_line(memory, layout, frame, code, file, bookmarks));
    text_char(text, NEXT_PART);
    text_string(text, name);
    return true;
}

/* Every import passes through this function, whose first argument is the module's name. */
static bool makes_an_import(const char *function) { return !strcmp(function, "_find_and_load"); }

/* This one's is that of a module which another thread is importing. */
static bool awaits_an_import(const char *function) { return after_prefix(function, "_lock_unlock_module"); }

static void write_import(struct text *text, struct memory *memory, const struct python_layout *layout,
                         uintptr_t frame) {
    char buffer[256];
    uintptr_t name = python_reference(memory, frame + layout->locals);
    text_char(text, NEXT_ITEM);
    text_string(text, "<import>");
    text_char(text, NEXT_PART);
    text_number(text, 0);
    text_char(text, NEXT_PART);
    text_string(text, python_str(memory, layout, name, TEXT_IN(buffer)));
    text_char(text, NEXT_ITEM);
}

uintptr_t python_innermost_frame(struct memory *memory, const struct python_layout *layout,
                                 uintptr_t state) {
    uintptr_t frame = memory_word(memory, state + layout->frame);
    return layout->cframe_frame >= 0 ? memory_word(memory, frame + layout->cframe_frame) : frame;
}

/* Past the inner frames it keeps module bodies, and each file's innermost frame with the frame
 * that it called. So the user's own line is there however deep a parser recurses below it. */
void write_python_stack(struct text *text, struct memory *memory, const struct process_map *map,
                        uintptr_t state, enum python_depth depth, struct line_bookmarks *bookmarks) {
    if (!state) return;
    const struct python_layout *layout = python_layout(map->python_minor);
    uintptr_t frame = python_innermost_frame(memory, layout, state);

    int written = 0, limit = depth == WHOLE_STACK ? FRAMES_OF_WHOLE_STACK : INNER_FRAMES;
    bool passed_a_body = false;
    struct files_seen files;
    files.count = 0;
    /* The previous frame, if it was skipped. Its name is in the buffer that is not in use. */
    uintptr_t skipped = 0;
    const char *skipped_name = "";
    char name_buffers[2][256];
    int turn = 0;
    for (int seen = 0; frame && seen < MAX_FRAMES;
         seen++, frame = memory_word(memory, frame + layout->previous)) {
        uintptr_t code = code_of(memory, layout, frame);
        if (memory_word(memory, code + OBJECT_TYPE) != map->code_type) continue;

        turn = !turn;
        const char *name = python_str(memory, layout, memory_word(memory, code + layout->name),
                                      TEXT_IN(name_buffers[turn]));
        bool is_body = after_prefix(name, "<module>");
        if (depth == TO_MODULE_BODY && passed_a_body && runs_modules(name)) break;
        if (depth == ACROSS_IMPORTS && (makes_an_import(name) || awaits_an_import(name))) {
            write_import(text, memory, layout, frame);
            written = files.count = 0, skipped = 0;
            continue;
        }
        bool is_new = is_new_file(&files, memory_word(memory, code + layout->filename));
        if (written >= limit && !is_body && !(is_new && depth != WHOLE_STACK)) {
            skipped = frame, skipped_name = name;
            continue;
        }
        if (skipped) written += write_frame(text, memory, layout, skipped, skipped_name, false, bookmarks);
        skipped = 0;
        if (write_frame(text, memory, layout, frame, name, !written, bookmarks)) {
            written++;
            passed_a_body |= is_body;
        }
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
