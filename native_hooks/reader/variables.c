/* Lists the strings that a waiting function has at hand: in its code, its variables and their
 * attributes. Each version lays dicts and instances out anew, so every word is tried as a pointer.
 * The list may thus hold a few strings that only lie nearby. */
#include "../common/kernel.h"
#include "../stacks/python_stack.h"
#include "reader.h"

enum { MOST_VISITED = 4096, MOST_LOCALS = 64 };
/* An instance's attributes may lie before it or after it. A table does not say where it ends. */
enum { WORDS_BEFORE = 4, WORDS_AFTER = 16, WORDS_OF_A_TABLE = 256, MOST_WORDS = 64 };
enum { IS_TUPLE = 1 << 26, IS_STR = 1 << 28, IS_DICT = 1 << 29 };
#define IS_TYPE (1UL << 31)

struct search {
    struct memory *memory;
    uintptr_t found[MOST_VISITED];
    size_t count;
};

static void add_words(struct search *search, uintptr_t start, size_t words) {
    for (size_t index = 0; index < words && search->count < MOST_VISITED; index++) {
        uintptr_t word = python_reference(search->memory, start + index * sizeof word), first;
        bool is_new = word >= SMALLEST_PAGE && memory_read(search->memory, word, &first, sizeof first);
        for (size_t known = 0; is_new && known < search->count; known++)
            is_new = search->found[known] != word;
        if (is_new) search->found[search->count++] = word;
    }
}

/* These would lead to the whole program. */
static bool is_shared(struct memory *memory, uintptr_t type) {
    char name[16];
    memory_string(memory, memory_word(memory, type + TYPE_NAME), name, sizeof name);
    return memory_word(memory, type + TYPE_FLAGS) & IS_TYPE || after_prefix(name, "module") ||
           after_prefix(name, "function") || after_prefix(name, "builtin_") ||
           after_prefix(name, "method") || after_prefix(name, "frame");
}

static void visit(struct search *search, const struct python_layout *layout, uintptr_t address,
                  struct text *text) {
    struct memory *memory = search->memory;
    uintptr_t type = memory_word(memory, address + OBJECT_TYPE);
    uintptr_t flags = memory_word(memory, type + TYPE_FLAGS);
    uintptr_t type_of_type = memory_word(memory, type + OBJECT_TYPE);
    bool is_object = type_of_type && memory_word(memory, type_of_type + TYPE_FLAGS) & IS_TYPE;
    size_t words = memory_word(memory, type + TYPE_SIZE) / sizeof type % MOST_WORDS;
    char buffer[PATH_SIZE];
    if (!is_object) {
        add_words(search, address, WORDS_OF_A_TABLE);
    } else if (flags & IS_STR) {
        text_string(text, python_str(memory, layout, address, TEXT_IN(buffer)));
        text_char(text, NEXT_ITEM);
    } else if (flags & IS_TUPLE) {
        add_words(search, address, words + memory_word(memory, address + OBJECT_LENGTH) % WORDS_OF_A_TABLE);
    } else if (flags & IS_DICT) {
        add_words(search, address, words);
    } else if (!is_shared(memory, type)) {
        add_words(search, address - WORDS_BEFORE * sizeof type, WORDS_BEFORE + words + WORDS_AFTER);
    }
}

/* It follows at most `deepest` pointers from the frame's own. */
EXPORT size_t importdiag_strings_at_hand(struct reader *reader, int pid, int thread, int deepest,
                                         char *output, size_t capacity) {
    struct search search = {.memory = &reader->memory};
    struct text text = {output, 0, capacity};
    memory_reset(search.memory, pid);
    uintptr_t state = python_thread_state(search.memory, &reader->map, thread);
    if (!state) return 0;
    const struct python_layout *layout = python_layout(reader->map.python_minor);
    uintptr_t frame = python_innermost_frame(search.memory, layout, state);
    uintptr_t code = python_reference(search.memory, frame + layout->code);
    size_t locals = (uint32_t)memory_int32(search.memory, code + layout->local_count);
    add_words(&search, frame + layout->locals, locals < MOST_LOCALS ? locals : MOST_LOCALS);
    add_words(&search, frame + layout->code, 1);
    add_words(&search, frame + layout->globals, 1);
    for (size_t depth = 0, next = 0; depth <= (size_t)deepest; depth++)
        for (size_t end = search.count; next < end; next++) visit(&search, layout, search.found[next], &text);
    return text.length;
}
