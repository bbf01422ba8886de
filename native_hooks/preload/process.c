/* Starts observing a Python process, and follows it through fork and exit. */
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "../common/loader_event.h"
#include "batch.h"
#include "evidence.h"
#include "hooks/interpose.h"
#include "hooks/listings.h"
#include "python/interpreter.h"
#include "sampler.h"
#include "state.h"
#include "thread_clock.h"

/* The objects that were loaded with the program come first and are never unloaded. */
static size_t lasting_objects = MAX_OBJECTS;

static int add_object(struct dl_phdr_info *info, size_t size, void *count_pointer) {
    (void)size;
    size_t *count = count_pointer;
    struct loaded_object object = {.code_start = UINTPTR_MAX,
                                   .load_bias = info->dlpi_addr,
                                   .name = (uintptr_t)info->dlpi_name};
    const ElfW(Phdr) *end = info->dlpi_phdr + info->dlpi_phnum;
    for (const ElfW(Phdr) *header = info->dlpi_phdr; header < end; header++)
        if (header->p_type == PT_GNU_EH_FRAME) object.frame_index = info->dlpi_addr + header->p_vaddr;
    for (const ElfW(Phdr) *header = info->dlpi_phdr; header < end; header++) {
        uintptr_t start = info->dlpi_addr + header->p_vaddr, stop = start + header->p_memsz;
        if (header->p_type != PT_LOAD) continue;
        if (header->p_flags & PF_X && start < object.code_start) object.code_start = start;
        if (header->p_flags & PF_X && stop > object.code_end) object.code_end = stop;
        if (*count < lasting_objects && object.frame_index >= start && object.frame_index < stop)
            object.lasting_start = start, object.lasting_end = stop;
    }
    process_map.objects[(*count)++] = object;
    return *count == MAX_OBJECTS;
}

static void list_objects(void) {
    size_t count = 0;
    dl_iterate_phdr(add_object, &count);
    process_map.object_count = count;
}

/* The ELF entry point. The auditor may call it before this library has been relocated. */
void importdiag_on_loader_event(enum loader_event event) {
    if (!observing) return;
    if (event == LOADER_CHANGED_OBJECTS) list_objects();
    else record_call("dlopen", "");
}

/* glibc keeps the kernel's thread id inside the block that a pthread_t points to, at the start of a
 * word and after a header. The header's flags and the upper half of a pointer can equal the id by
 * chance, and would not follow it into another thread or a forked child. */
static int find_pthread_tid_offset(void) {
    enum { INTS_IN_WORD = sizeof(void *) / sizeof(int), HEADER_WORDS = 16 };
    const int *block = (const int *)pthread_self(), thread = thread_id();
    for (int index = HEADER_WORDS * INTS_IN_WORD; index < 256; index += INTS_IN_WORD)
        if (block[index] == thread) return index * (int)sizeof *block;
    return 0;
}

static void announce(void) {
    char buffer[PATH_SIZE + 128], program[PATH_SIZE];
    struct text record = TEXT_IN(buffer);
    long length = kernel_call(SYS_readlinkat, AT_FDCWD, (long)"/proc/self/exe", (long)program,
                              sizeof program - 1);
    program[length > 0 ? length : 0] = '\0';
    record_begin(&record, "hooks", now());
    record_number(&record, (int64_t)(uintptr_t)&process_map);
    record_string(&record, program);
    record_write(&record);
}

/* Under Yama only an ancestor may attach, and the strace that importdiag starts is a sibling. */
static void allow_tracing_by_importdiag(void) {
    const char *pid = getenv("IMPORTDIAG_TRACER");
    if (pid) kernel_call(SYS_prctl, PR_SET_PTRACER, leading_number(pid), 0, 0);
}

/* What pthread_atfork calls. Weak, as musl lacks it. */
__attribute__((weak)) int __register_atfork(void (*prepare)(void), void (*parent)(void),
                                            void (*child)(void), void *library);

static void before_fork(void) { record_call("spawn", ""); }

static void after_fork_in_child(void) {
    is_main_thread = true;
    batch_after_fork();
    thread_clock_after_fork();
    evidence_after_fork();
    listings_after_fork();
    interpreter_after_fork();
    sampler_after_fork();
}

/* A child that only goes on to exec is not worth a timer: this waits for the probe's word. */
static void observe_forked_python(void) {
    announce();
    sampler_start();
}

__attribute__((constructor)) static void start(int argc, char **argv, char **environment) {
    (void)argc, (void)argv;
    interpose_resolve_all();
    if (!interpose_is_on_glibc() || !journal_locate(environment) || !interpreter_attach(observe_forked_python))
        return;
    list_objects();
    lasting_objects = process_map.object_count;
    process_map.pthread_tid_offset = find_pthread_tid_offset();
    evidence_start();
    is_main_thread = observing = true;
    allow_tracing_by_importdiag();
    __register_atfork(before_fork, NULL, after_fork_in_child, NULL);
    announce();
    sampler_start();
}

__attribute__((destructor)) static void finish(void) {
    if (!observing) return;
    listings_flush();
    batch_flush();
    char buffer[128];
    struct text record = TEXT_IN(buffer);
    record_begin(&record, "exit", now());
    record_write(&record);
}
