#include "inheritance.h"

#include <fcntl.h>
#include <unistd.h>

#include "kernel.h"

/* The loader ignores this item of GLIBC_TUNABLES. It is where ours begin, and RESERVE ends them. */
#define ROOM "importdiag.room="
#define RESERVE "glibc.rtld.optional_static_tls="
#define NAMESPACES "glibc.rtld.nns="
#define ANY_LINK_ORDER "verify_asan_link_order=0"
enum { DEFAULT_RESERVE = 512, MOST_ADDED_VARIABLES = 4, MOST_ADDED_TEXT = 256 };

struct item {
    const char *start, *end;
};

/* Steps through a list, from an item with no start. Only LD_PRELOAD may be parted by spaces. */
static bool next_item(const char *list, bool parts_at_spaces, struct item *item) {
    if (!list || !*list || (item->start && !*item->end)) return false;
    item->start = item->end = item->start ? item->end + 1 : list;
    while (*item->end && *item->end != ':' && !(parts_at_spaces && *item->end == ' ')) item->end++;
    return true;
}

static void text_span(struct text *text, const char *start, const char *end) {
    while (start < end) text_char(text, *start++);
}

static bool ends_with(struct item item, const char *suffix) {
    size_t length = string_length(suffix);
    return (size_t)(item.end - item.start) >= length && after_prefix(item.end - length, suffix);
}

static struct item last_library(const char *list, const char *name) {
    struct item found = {0};
    for (struct item item = {0}; next_item(list, true, &item);)
        if (ends_with(item, name)) found = item;
    return found;
}

/* What follows the prefix in the last item that has it, or NULL. */
static const char *last_setting(const char *list, const char *prefix) {
    const char *found = NULL;
    for (struct item item = {0}; next_item(list, false, &item);)
        if (after_prefix(item.start, prefix)) found = after_prefix(item.start, prefix);
    return found;
}

static struct item hooks_in(char *const *environment) {
    return last_library(variable_in(environment, "LD_PRELOAD="), HOOKS_NAME);
}

/* Both libraries are in one folder. */
static void text_library(struct text *text, struct item hooks, const char *name) {
    text_span(text, hooks.start, hooks.end - string_length(HOOKS_NAME));
    text_string(text, name);
}

bool environment_preloads_hooks(char *const *environment) { return hooks_in(environment).start; }

bool environment_is_ours(char *const *environment) {
    return environment_preloads_hooks(environment) ||
           last_library(variable_in(environment, "LD_AUDIT="), AUDITOR_NAME).start;
}

/* Unlike open, this leaves out the capabilities that an exec is about to drop. */
static bool is_allowed(const char *path, int mode) {
    return !kernel_call(SYS_faccessat, AT_FDCWD, (long)path, mode, 0);
}

static bool can_load(struct item hooks, const char *name) {
    char buffer[PATH_SIZE];
    struct text path = TEXT_IN(buffer);
    text_library(&path, hooks, name);
    if (!is_allowed(text_terminate(&path), R_OK)) return false;
    long file = kernel_call(SYS_openat, AT_FDCWD, (long)buffer, O_RDONLY | O_CLOEXEC, 0);
    if (file < 0) return false;
    long address = kernel_call6(SYS_mmap, 0, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
    kernel_call(SYS_close, file, 0, 0, 0);
    if (address > 0) kernel_call(SYS_munmap, address, 1, 0, 0);
    return address > 0;
}

bool hooks_are_in_reach(char *const *environment) {
    const char *folder = variable_in(environment, JOURNAL_VARIABLE);
    struct item hooks = hooks_in(environment);
    return folder && hooks.start && is_allowed(folder, W_OK) && can_load(hooks, HOOKS_NAME) &&
           can_load(hooks, AUDITOR_NAME);
}

/* It takes only the calls that the loader has made too. Before Linux 5.9 all filters count as one. */
int count_filters(void) {
    char status[8192];
    long file = kernel_call(SYS_openat, AT_FDCWD, (long)"/proc/self/status", O_RDONLY | O_CLOEXEC, 0);
    if (file < 0) return UNKNOWN_FILTERS;
    long length = kernel_call(SYS_read, file, (long)status, sizeof status - 1, 0);
    kernel_call(SYS_close, file, 0, 0, 0);
    status[length > 0 ? length : 0] = '\0';
    int count = UNKNOWN_FILTERS;
    for (const char *next = status, *value; *next; next++) {
        if (*next != '\n') continue;
        if ((value = after_prefix(next, "\nSeccomp:\t"))) count = *value != '0';
        if ((value = after_prefix(next, "\nSeccomp_filters:\t"))) count = leading_number(value);
    }
    return count;
}

bool has_unseen_filter(char *const *environment, int inherited) {
    const char *known = variable_in(environment, "IMPORTDIAG_FILTERS=");
    return known && inherited > leading_number(known);
}

struct inheritance inheritance_for(enum program_kind kind, bool are_hooks_in_reach, int filters) {
    if (!are_hooks_in_reach || kind == PROGRAM_FOREIGN)
        return (struct inheritance){CARRIES_PROBE, 0, UNKNOWN_FILTERS};
    bool is_audited = kind == PROGRAM_MAY_RUN_PYTHON || kind == PROGRAM_OPAQUE;
    return (struct inheritance){is_audited ? CARRIES_AUDITOR : CARRIES_HOOKS, USUAL_TLS_ROOM, filters};
}

int64_t inherited_tls_room(char *const *environment) {
    const char *room = last_setting(variable_in(environment, "GLIBC_TUNABLES="), ROOM);
    return room ? leading_number(room) : 0;
}

/* The variables are edited one by one. Each new one is built at the end of the text. */
struct editor {
    char **variables;
    size_t count;
    struct text text;
    const char *name, *old_value;
    size_t start;
    bool has_items;
};

static void begin_edit(struct editor *editor, const char *name) {
    editor->name = name, editor->old_value = variable_in(editor->variables, name);
    editor->start = editor->text.length, editor->has_items = false;
    text_string(&editor->text, name);
}

static struct text *new_item(struct editor *editor) {
    if (editor->has_items) text_char(&editor->text, ':');
    editor->has_items = true;
    return &editor->text;
}

static void keep_item(struct editor *editor, struct item item) {
    text_span(new_item(editor), item.start, item.end);
}

/* A variable that is left with no items is removed, unless it was empty before. */
static void end_edit(struct editor *editor) {
    text_char(&editor->text, '\0');
    if (!editor->has_items && !(editor->old_value && *editor->old_value)) return;
    size_t index = 0;
    while (index < editor->count && !after_prefix(editor->variables[index], editor->name)) index++;
    editor->count += index == editor->count;
    editor->variables[index] = editor->text.data + editor->start;
    if (!editor->has_items) editor->variables[index] = editor->variables[--editor->count];
    editor->variables[editor->count] = NULL;
}

static void keep_other_libraries(struct editor *editor, bool parts_at_spaces, const char *name) {
    for (struct item item = {0}; next_item(editor->old_value, parts_at_spaces, &item);)
        if (!ends_with(item, name)) keep_item(editor, item);
}

static void remove_probe(struct editor *editor) {
    const char *folder = variable_in(editor->variables, JOURNAL_VARIABLE);
    begin_edit(editor, "PYTHONPATH=");
    for (struct item item = {0}; next_item(editor->old_value, false, &item);)
        if (!(folder && *folder && after_prefix(item.start, folder))) keep_item(editor, item);
    end_edit(editor);
}

static void remove_hooks(struct editor *editor) {
    begin_edit(editor, "LD_PRELOAD=");
    keep_other_libraries(editor, true, HOOKS_NAME);
    end_edit(editor);
}

/* A program built with AddressSanitizer refuses to start behind any preloaded library. */
static void allow_any_link_order(struct editor *editor) {
    if (last_setting(variable_in(editor->variables, "ASAN_OPTIONS="), ANY_LINK_ORDER)) return;
    begin_edit(editor, "ASAN_OPTIONS=");
    for (struct item item = {0}; next_item(editor->old_value, false, &item);) keep_item(editor, item);
    text_string(new_item(editor), ANY_LINK_ORDER);
    end_edit(editor);
}

/* The loader takes hexadecimal too. */
static int64_t tunable_number(const char *text) {
    const char *digits = after_prefix(text, "0x");
    if (!digits) return leading_number(text);
    int64_t number = 0;
    for (; *digits && *digits != ':' && number < INT32_MAX; digits++)
        number = 16 * number + (*digits <= '9' ? *digits - '0' : (*digits | 0x20) - 'a' + 10);
    return number;
}

static void set_tls_room(struct editor *editor, int64_t room) {
    begin_edit(editor, "GLIBC_TUNABLES=");
    int64_t reserve = DEFAULT_RESERVE;
    bool is_ours = false, sets_namespaces = false;
    for (struct item item = {0}; next_item(editor->old_value, false, &item);) {
        const char *given = after_prefix(item.start, RESERVE);
        is_ours = is_ours || after_prefix(item.start, ROOM);
        if (!is_ours) keep_item(editor, item);
        if (!is_ours && given) reserve = tunable_number(given);
        sets_namespaces |= !is_ours && after_prefix(item.start, NAMESPACES);
        is_ours = is_ours && !given;
    }
    if (room) {
        text_string(new_item(editor), ROOM);
        text_number(&editor->text, room);
        /* Libraries that do not need it may use up the optional reserve, but not that of namespaces. */
        if (!sets_namespaces) text_string(new_item(editor), NAMESPACES "8");
        text_string(new_item(editor), RESERVE);
        text_number(&editor->text, reserve + room);
    }
    end_edit(editor);
}

size_t adapted_environment_size(char *const *environment) {
    static const char names[][24] = {"LD_PRELOAD=", "LD_PRELOAD=", "LD_AUDIT=",
                                     "PYTHONPATH=", "ASAN_OPTIONS=", "GLIBC_TUNABLES="};
    size_t size = (MOST_ADDED_VARIABLES + 1) * sizeof(char *) + MOST_ADDED_TEXT;
    for (size_t index = 0; index < COUNT(names); index++) {
        const char *value = variable_in(environment, names[index]);
        size += sizeof *names + (value ? string_length(value) : 0);
    }
    for (; *environment; environment++) size += sizeof(char *);
    return size;
}

char **adapt_environment(char *const *environment, struct inheritance inheritance, void *memory) {
    struct editor editor;
    editor.variables = memory, editor.count = 0;
    while ((editor.variables[editor.count] = environment[editor.count])) editor.count++;
    size_t pointers_size = (editor.count + MOST_ADDED_VARIABLES + 1) * sizeof(char *);
    editor.text = (struct text){(char *)memory + pointers_size, 0,
                                adapted_environment_size(environment) - pointers_size};

    struct item hooks = hooks_in(environment);
    bool is_audited = inheritance.carried == CARRIES_AUDITOR && hooks.start;
    if (inheritance.carried < CARRIES_PROBE) remove_probe(&editor);
    if (inheritance.carried < CARRIES_HOOKS) remove_hooks(&editor);
    else allow_any_link_order(&editor);

    begin_edit(&editor, "LD_AUDIT=");
    keep_other_libraries(&editor, false, AUDITOR_NAME);
    if (is_audited) text_library(new_item(&editor), hooks, AUDITOR_NAME);
    end_edit(&editor);
    set_tls_room(&editor, is_audited ? inheritance.tls_room : 0);

    begin_edit(&editor, "IMPORTDIAG_FILTERS=");
    if (inheritance.filters != UNKNOWN_FILTERS) text_number(new_item(&editor), inheritance.filters);
    end_edit(&editor);
    return editor.variables;
}
