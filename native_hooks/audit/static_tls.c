#include "static_tls.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "../common/inheritance.h"
#include "../common/kernel.h"

#define OWN_PROGRAM "/proc/self/exe"
/* It came with glibc 2.35. An older loader may lack the setting that enlarges the reserve. */
enum { FIRST_VERSION_SURE_TO_GROW = 2 };
/* The kernel allows no more. */
enum { LONGEST_COMMAND = 8 << 20 };

static char **environment;
static bool can_grow;
static int64_t room, needed;

void static_tls_start(unsigned int version, char **given) {
    environment = given;
    can_grow = version >= FIRST_VERSION_SURE_TO_GROW;
    room = can_grow ? inherited_tls_room(environment) : USUAL_TLS_ROOM;
}

/* The arguments that a constructor is given lack the loader's own, if that was run as a program. */
static char **original_arguments(void) {
    char *text = map_memory(LONGEST_COMMAND);
    long file = kernel_call(SYS_openat, AT_FDCWD, (long)"/proc/self/cmdline", O_RDONLY | O_CLOEXEC, 0);
    if (file < 0) return NULL;
    long size = 0, part;
    while (text && (part = kernel_call(SYS_read, file, (long)text + size, LONGEST_COMMAND - size, 0)) > 0)
        size += part;
    kernel_call(SYS_close, file, 0, 0, 0);
    char **words = size ? map_memory((size_t)(size + 1) * sizeof *words) : NULL;
    for (long at = 0, count = 0; words && at < size; at += (long)string_length(text + at) + 1)
        words[count++] = text + at;
    return words;
}

static bool is_own_program(const char *path) {
    struct stat own, other;
    return !kernel_call(SYS_newfstatat, AT_FDCWD, (long)OWN_PROGRAM, (long)&own, 0) &&
           !kernel_call(SYS_newfstatat, AT_FDCWD, (long)path, (long)&other, 0) &&
           own.st_dev == other.st_dev && own.st_ino == other.st_ino;
}

/* The process is named after the path that starts it. For a script, that becomes its interpreter's. */
static const char *program_path(const char *first_argument) {
    char **end = environment;
    while (*end) end++;
    for (const ElfW(auxv_t) *entry = (const void *)(end + 1); entry->a_type != AT_NULL; entry++)
        if (entry->a_type == AT_EXECFN && is_own_program((const char *)entry->a_un.a_val))
            return (const char *)entry->a_un.a_val;
    return is_own_program(first_argument) ? first_argument : OWN_PROGRAM;
}

static void start_again(bool could_fit) {
    char **arguments = original_arguments();
    void *memory = map_memory(adapted_environment_size(environment));
    if (!arguments || !memory) return;
    const char *path = program_path(arguments[0]);
    bool keeps_auditor = could_fit && program_kind_of(path) == PROGRAM_MAY_RUN_PYTHON;
    struct inheritance inheritance =
        inheritance_for(keeps_auditor ? PROGRAM_MAY_RUN_PYTHON : PROGRAM_ORDINARY, true, count_filters());
    inheritance.tls_room = needed + USUAL_TLS_ROOM;
    char **adapted = adapt_environment(environment, inheritance, memory);
    kernel_call(SYS_execve, (long)path, (long)arguments, (long)adapted, 0);
}

void static_tls_add(const struct link_map *library) {
    struct thread_storage storage = thread_storage_of(library->l_name);
    bool is_aligned = storage.alignment <= RESERVE_ALIGNMENT;
    needed += storage.size + storage.alignment;
    if (storage.size && (needed > room || !is_aligned)) start_again(can_grow && is_aligned);
}
