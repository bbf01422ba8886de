/* Every way to start a program. Each records the child, and gives it no more of ours than it can
 * load and the diagnosis needs. A caller may be a vfork child, so nothing here uses malloc. */
#include "children.h"

#include <fcntl.h>
#include <stdarg.h>
#include <unistd.h>

#include "../../common/inheritance.h"
#include "../aside.h"
#include "../evidence.h"
#include "../hooks/interpose.h"
#include "../sampling/sampler.h"

#define DEFAULT_SEARCH_PATH "/bin:/usr/bin"
enum { LONGEST_PATH = 4096 };

static const struct inheritance nothing = {CARRIES_NOTHING, 0, UNKNOWN_FILTERS};

int trusted_filters = UNKNOWN_FILTERS;
/* In a sandbox, nothing can be asked about a child, which may be Python. */
static bool is_child_a_loss;

struct start {
    /* The file is `path` in the folder that is open as `folder`, or with no path that file itself. */
    int folder;
    const char *path;
    bool searches;
    char *const *environment;
    /* Makes the real call, for which the other arguments are kept. */
    int (*finish)(const struct start *start, char *const *environment);
    void *real;
    long others[4];
};

static enum program_kind kind_on_search_path(const char *name) {
    const char *next = variable_in(environ, "PATH=");
    for (next = next ? next : DEFAULT_SEARCH_PATH;; next++) {
        char buffer[LONGEST_PATH];
        struct text path = TEXT_IN(buffer);
        while (*next && *next != ':') text_char(&path, *next++);
        if (path.length) text_char(&path, '/');
        text_string(&path, name);
        bool can_run = !kernel_call(SYS_faccessat, AT_FDCWD, (long)text_terminate(&path), X_OK, 0);
        if (can_run) return program_kind_of(buffer);
        if (!*next) return PROGRAM_ORDINARY;
    }
}

static enum program_kind kind_of(const struct start *start) {
    if (start->searches && base_name(start->path) == start->path) return kind_on_search_path(start->path);
    if (start->folder == AT_FDCWD || *start->path == '/') return program_kind_of(start->path);
    char buffer[LONGEST_PATH];
    struct text path = TEXT_IN(buffer);
    text_string(&path, "/proc/self/fd/");
    text_number(&path, start->folder);
    if (*start->path) text_char(&path, '/');
    text_string(&path, start->path);
    return program_kind_of(text_terminate(&path));
}

static void decide_aside(const struct start *start, struct inheritance *inheritance) {
    enum program_kind kind = kind_of(start);
    /* Python tries each folder of PATH in turn. A relative path may be for another folder. */
    if (kind == PROGRAM_MISSING && *start->path == '/') return;
    /* ldd would list our libraries among the program's. */
    bool only_lists = variable_in(start->environment, "LD_TRACE_LOADED_OBJECTS=");
    bool are_in_reach = !only_lists && hooks_are_in_reach(start->environment);
    bool loses_hooks = !are_in_reach && !only_lists && environment_preloads_hooks(start->environment);
    if (loses_hooks && kind == PROGRAM_MAY_RUN_PYTHON) RECORD_GAP("unseen-python");
    /* Valgrind's tools are static, and it reports the loader's own memory as faulty under an auditor. */
    if (kind == PROGRAM_OPAQUE && variable_in(start->environment, "VALGRIND_LAUNCHER="))
        kind = PROGRAM_ORDINARY;
    *inheritance = inheritance_for(kind, are_in_reach, trusted_filters);
}

static struct inheritance decide(const struct start *start) {
    struct inheritance inheritance = nothing;
    ASIDE(decide_aside, start, &inheritance);
    return inheritance;
}

static bool needs_adapting(const struct start *start) {
    return interpose_is_on_glibc() && start->path && environment_is_ours(start->environment);
}

static int start_program(const struct start *start) {
    if (is_child_a_loss) journal_note_loss();
    if (!needs_adapting(start)) return start->finish(start, start->environment);
    struct inheritance inheritance = decide(start);
    size_t size = adapted_environment_size(start->environment);
    /* The stack may be small, but a vfork child's mapping would be left behind in its parent. */
    void *mapping = process_id() == first_process ? map_memory(size) : NULL;
    long on_stack[mapping ? 1 : size / sizeof(long) + 1];
    char **environment = adapt_environment(start->environment, inheritance, mapping ? mapping : on_stack);
    int result = start->finish(start, environment);
    if (mapping) kernel_call(SYS_munmap, (long)mapping, (long)size, 0, 0);
    return result;
}

/* A signal that is pending outlives an exec, and its handler does not. */
static int exec_program(const struct start *start) {
    sampler_pause(IS_REPLACING_PROGRAM);
    int result = start_program(start);
    sampler_resume(IS_REPLACING_PROGRAM);
    return result;
}

typedef int any_function(ANY_PARAMETERS);

static int finish_exec(const struct start *start, char *const *environment) {
    long file = start->folder == AT_FDCWD ? (long)start->path : start->folder;
    return ((any_function *)start->real)(file, start->others[0], (long)environment, 0, 0, 0);
}

int replace_program(void *real, const char *path, char *const *arguments, char *const *environment) {
    return exec_program(
        &(struct start){AT_FDCWD, path, false, environment, finish_exec, real, {(long)arguments}});
}

GUARD(int, execve, const char *path, char *const *arguments, char *const *environment) {
    return replace_program(NEXT(execve), path, arguments, environment);
}

GUARD(int, execvpe, const char *name, char *const *arguments, char *const *environment) {
    return exec_program(
        &(struct start){AT_FDCWD, name, true, environment, finish_exec, NEXT(execvpe), {(long)arguments}});
}

GUARD(int, fexecve, int file, char *const *arguments, char *const *environment) {
    if (file < 0) return REAL(fexecve)(file, arguments, environment);
    return exec_program(
        &(struct start){file, "", false, environment, finish_exec, NEXT(fexecve), {(long)arguments}});
}

GUARD(int, execv, const char *path, char *const *arguments) { return own_execve(path, arguments, environ); }
GUARD(int, execvp, const char *name, char *const *arguments) { return own_execvpe(name, arguments, environ); }

#define GUARD_EXEC_LIST(name, with_array, is_given_environment)                                    \
    GUARD(int, name, const char *path, char *first, ...) {                                         \
        va_list rest;                                                                              \
        size_t count = 1;                                                                          \
        va_start(rest, first);                                                                     \
        for (char *word = first; word; word = va_arg(rest, char *)) count++;                       \
        char *const *environment = is_given_environment ? va_arg(rest, char *const *) : environ;   \
        va_end(rest);                                                                              \
        char *arguments[count];                                                                    \
        va_start(rest, first);                                                                     \
        for (size_t index = 0; index < count; index++)                                             \
            arguments[index] = index ? va_arg(rest, char *) : first;                               \
        va_end(rest);                                                                              \
        return with_array(path, arguments, environment);                                           \
    }
GUARD_EXEC_LIST(execl, own_execve, false)
GUARD_EXEC_LIST(execle, own_execve, true)
GUARD_EXEC_LIST(execlp, own_execvpe, false)

static int finish_exec_at(const struct start *start, char *const *environment) {
    return ((any_function *)start->real)(start->folder, (long)start->path, start->others[0], (long)environment,
                                         start->others[1], 0);
}

int replace_program_at(void *real, int folder, const char *path, char *const *arguments,
                       char *const *environment, int flags) {
    return exec_program(
        &(struct start){folder, path, false, environment, finish_exec_at, real, {(long)arguments, flags}});
}

GUARD(int, execveat, int folder, const char *path, char *const *arguments, char *const *environment,
      int flags) {
    return replace_program_at(NEXT(execveat), folder, path, arguments, environment, flags);
}

/* A space inside a word is marked, so that the words can be told apart again. */
static void record_spawn(char *const *words) {
    enum { INNER_SPACE = 0x1a };
    char buffer[PATH_SIZE];
    struct text text = TEXT_IN(buffer);
    for (; words && *words; words++) {
        if (text.length) text_char(&text, ' ');
        for (const char *next = *words; *next; next++) text_char(&text, *next == ' ' ? INNER_SPACE : *next);
    }
    record_call("spawn", text_terminate(&text));
}

static int finish_spawn(const struct start *start, char *const *environment) {
    const long *others = start->others;
    if (observing) ASIDE(record_spawn, (char *const *)others[3]);
    int error = ((any_function *)start->real)(others[0], (long)start->path, others[1], others[2], others[3],
                                              (long)environment);
    if (observing && error) record_outcome("not-spawned");
    return error;
}

#define GUARD_SPAWN(name, searches)                                                                \
    GUARD_VERSION("GLIBC_2.15", int, name, ANY_PARAMETERS) {                                       \
        return start_program(&(struct start){AT_FDCWD, (const char *)b, searches, (char *const *)f, \
                                             finish_spawn, NEXT(name), {a, c, d, e}});             \
    }
GUARD_SPAWN(posix_spawn, false)
GUARD_SPAWN(posix_spawnp, true)

/* The old one is left as it is, as another thread may be reading it. */
static void adapt_own_environment(struct inheritance inheritance) {
    void *memory = map_memory(adapted_environment_size(environ));
    if (memory) environ = adapt_environment(environ, inheritance, memory);
}

void children_inherit_nothing(bool is_gap_known) {
    is_child_a_loss = !is_gap_known;
    if (environment_is_ours(environ)) adapt_own_environment(nothing);
}

/* libc gives a shell this process's own environment, so that is changed, but only where the shell
 * could not use it as it is. The shell's own hooks see to the rest. */
static void prepare_for_shell(const char *command) {
    record_call("shell", command);
    const struct start shell = {.folder = AT_FDCWD, .path = "/bin/sh", .environment = environ};
    if (!needs_adapting(&shell)) return;
    struct inheritance inheritance = decide(&shell);
    bool is_out_of_date = has_unseen_filter(environ, trusted_filters);
    if (inheritance.carried < CARRIES_HOOKS || is_out_of_date) adapt_own_environment(inheritance);
}

static void before_shell(const char *command) {
    if (is_child_a_loss) journal_note_loss();
    if (command) ASIDE(prepare_for_shell, command);
}

GUARD(int, system, const char *command) {
    before_shell(command);
    return REAL(system)(command);
}

GUARD(void *, popen, const char *command, const char *mode) {
    before_shell(command);
    return REAL(popen)(command, mode);
}
