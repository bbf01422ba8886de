/* Starts observing a Python process, and follows it through fork and exit. */
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "../common/loader_event.h"
#include "batch.h"
#include "evidence.h"
#include "guards/libc_symbols.h"
#include "guards/sandbox.h"
#include "hooks/interpose.h"
#include "hooks/listings.h"
#include "hooks/opens.h"
#include "hooks/readiness.h"
#include "mapped_journal.h"
#include "python/interpreter.h"
#include "python/resident_set.h"
#include "sampling/early_timers.h"
#include "state.h"
#include "thread_clock.h"
#include "thread_table.h"
#include "threads.h"

/* The objects that were loaded with the program come first and are never unloaded. */
static size_t lasting_objects;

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
    process_map.listings++;
    if (count == MAX_OBJECTS) RECORD_GAP("libraries");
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
    struct moment start = now();
    account_for_lost_time(start);
    record_begin(&record, "hooks", start);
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
    thread_table_reset();
    batch_after_fork();
    resident_set_after_fork();
    thread_clock_after_fork();
    evidence_after_fork();
    listings_after_fork();
    opens_after_fork();
    interpreter_after_fork();
}

/* A child that only goes on to exec is not worth a timer: this waits for the probe's word. */
static void observe_forked_python(void) {
    if (!observing) return;
    announce();
    threads_observe_main();
}

static void observe(void) {
    libc_symbols_redirect();
    list_objects();
    process_map.pthread_tid_offset = find_pthread_tid_offset();
    evidence_start();
    mapped_journal_start();
    early_timers_start();
    listings_start();
    readiness_start();
    thread_table_reset();
    observing = true;
    allow_tracing_by_importdiag();
    __register_atfork(before_fork, NULL, after_fork_in_child, NULL);
    announce();
    if (!auditors_gate) RECORD_GAP("loads");
    threads_observe_main();
}

/* Without an auditor, nothing tells when a library has been loaded. */
static void on_import(void) {
    if (!auditors_gate) list_objects();
}

static const struct interpreter_events events = {observe_forked_python, on_import};

/* How long ago the library was written tells whether the program has just unpacked it. */
static void announce_late_python(const char *path) {
    struct stat status;
    if (kernel_call(SYS_newfstatat, AT_FDCWD, (long)path, (long)&status, 0)) return;
    char buffer[PATH_SIZE + 160];
    struct text record = TEXT_IN(buffer);
    int64_t written = status.st_ctim.tv_sec * 1000 * MILLISECOND + status.st_ctim.tv_nsec;
    record_begin(&record, "late-python", now());
    record_string(&record, path);
    record_number(&record, clock_ns(CLOCK_REALTIME) - written);
    record_write(&record);
}

/* A frozen program, or one that embeds Python, may load the interpreter with dlopen. */
static bool may_load_python;

static int find_python(struct dl_phdr_info *info, size_t size, void *path) {
    (void)size;
    if (!after_prefix(base_name(info->dlpi_name), "libpython3")) return 0;
    *(const char **)path = info->dlpi_name;
    return 1;
}

static void observe_if_python(void) {
    const char *path = NULL;
    if (!dl_iterate_phdr(find_python, &path)) return;
    may_load_python = false;
    if (gate_is_closed()) return journal_note_loss();
    if (thread_id() != process_id()) return;
    /* The handle is never closed, as the hooks call into the library until the end. */
    void *handle = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    if (!handle || !interpreter_attach(handle, &events)) return;
    announce_late_python(path);
    observe();
}

/* However an interpreter is started, it first asks for the locale. */
HOOK(char *, setlocale, int category, const char *locale) {
    int saved_errno = errno;
    if (may_load_python) observe_if_python();
    errno = saved_errno;
    return REAL(setlocale)(category, locale);
}

/* The ELF entry point. The auditor may call it before this library has been relocated. */
void importdiag_on_loader_event(enum loader_event event, struct gate *its_gate) {
    auditors_gate = its_gate;
    if (!observing) return;
    if (event == LOADER_STARTS_LOAD) record_call("dlopen", "");
    if (event == LOADER_CHANGED_OBJECTS) list_objects();
}

static int count_object(struct dl_phdr_info *info, size_t size, void *count) {
    (void)info, (void)size;
    ++*(size_t *)count;
    return 0;
}

__attribute__((constructor)) static void start(int argc, char **argv, char **environment) {
    interpose_resolve_all();
    if (!interpose_is_on_glibc() || !journal_locate(environment)) return;
    sandbox_check_inherited(environment);
    if (gate_is_closed()) return;
    first_process = process_id();
    journal_map_seal();
    if (!auditors_gate) record_program(argc, argv);
    dl_iterate_phdr(count_object, &lasting_objects);
    if (interpreter_attach(RTLD_DEFAULT, &events)) observe();
    else may_load_python = true;
}

__attribute__((destructor)) static void finish(void) {
    if (!observing) return;
    listings_flush();
    batch_flush();
    char buffer[128];
    struct text record = TEXT_IN(buffer);
    struct moment end = now();
    account_for_lost_time(end);
    record_begin(&record, "exit", end);
    record_write(&record);
}
