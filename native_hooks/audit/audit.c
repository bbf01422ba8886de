/* The LD_AUDIT library: records how the dynamic loader searches for and maps each library.
 *
 * It exports no symbol-binding or PLT callback, because those slow every call in the target.
 * The loader holds its lock during these callbacks, so the state below needs none. */
#include <fcntl.h>
#include <link.h>

#include "../common/inheritance.h"
#include "../common/journal.h"
#include "../common/loader_event.h"
#include "constructors.h"
#include "linkage.h"
#include "static_tls.h"

/* NULL in a program that is not to be observed. */
static char **first_environment;
static bool loading, has_started;
static loader_listener *listener;
static char buffer[3 * PATH_SIZE];

/* A search that finds nothing has no callback, so its end is written with the next event. */
static struct {
    bool open;
    int64_t last_try, tries, tries_from_variable;
} search;

__attribute__((constructor)) static void announce(int argc, char **argv, char **environment) {
    if (!journal_locate(environment) || has_unseen_filter(environment, count_filters())) return;
    first_environment = environment;
    record_program(argc, argv);
}

static void tell(enum loader_event event) {
    if (listener) listener(event, &gate);
}

static void end_failed_search(void) {
    if (!search.open) return;
    search.open = false;
    char own_buffer[160];
    struct text record = TEXT_IN(own_buffer);
    record_begin(&record, "not-found", (struct moment){search.last_try, -1});
    record_number(&record, search.tries);
    record_number(&record, search.tries_from_variable);
    record_write(&record);
}

/* A rough measure of the work of relocation: one that needs a symbol looked up costs about as
 * much as 25 that only add the load address. */
static int64_t relocation_weight(const struct link_map *library) {
    int64_t all = 0, relative = 0;
    for (const ElfW(Dyn) *entry = library->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == DT_RELASZ || entry->d_tag == DT_PLTRELSZ)
            all += (int64_t)(entry->d_un.d_val / sizeof(ElfW(Rela)));
        if (entry->d_tag == DT_RELACOUNT) relative = (int64_t)entry->d_un.d_val;
    }
    return all - relative + relative / 25;
}

EXPORT unsigned int la_version(unsigned int version) {
    if (!first_environment) return 0; /* Asks the loader to drop this auditor. */
    linkage_start(version);
    static_tls_start(version, first_environment);
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

EXPORT char *la_objsearch(const char *name, uintptr_t *cookie, unsigned int flag) {
    (void)cookie;
    if (flag == LA_SER_ORIG) {
        end_failed_search();
        if (!loading) tell(LOADER_STARTS_LOAD);
        struct text record = TEXT_IN(buffer);
        record_begin(&record, "search", now());
        record_string(&record, name);
        record_write(&record);
        search.open = true;
        search.tries = search.tries_from_variable = 0;
    } else {
        search.tries++;
        search.tries_from_variable += flag == LA_SER_LIBPATH;
    }
    search.last_try = clock_ns(CLOCK_MONOTONIC);
    return (char *)name;
}

EXPORT unsigned int la_objopen(struct link_map *library, Lmid_t namespace, uintptr_t *cookie) {
    (void)cookie;
    bool is_program = !library->l_prev && namespace == LM_ID_BASE;
    if (search.open || is_program) linkage_keep_direct(library);
    if (!search.open) return 0; /* The program, the loader and the vDSO: the kernel mapped them. */
    search.open = false;
    if (!has_started) static_tls_add(library);

    bool ours = after_prefix(base_name(library->l_name), HOOKS_NAME);
    if (ours && !listener)
        listener = (loader_listener *)(library->l_addr + ((ElfW(Ehdr) *)library->l_addr)->e_entry);

    struct text record = TEXT_IN(buffer);
    record_begin(&record, "mapped", now());
    record_string(&record, library->l_name);
    text_char(&record, NEXT_FIELD);
    text_path_at(&record, AT_FDCWD, library->l_name);
    record_number(&record, (int64_t)library->l_addr);
    record_number(&record, search.last_try);
    record_number(&record, search.tries);
    record_number(&record, search.tries_from_variable);
    record_number(&record, relocation_weight(library));
    record_number(&record, constructors_intercept(library));
    record_write(&record);
    return 0;
}

EXPORT void la_activity(uintptr_t *cookie, unsigned int flag) {
    (void)cookie;
    bool was_loading = loading;
    loading = flag == LA_ACT_ADD;
    if (flag != LA_ACT_CONSISTENT) return;
    has_started = true;
    end_failed_search();
    tell(LOADER_CHANGED_OBJECTS);
    /* An exit calls this without the loader's lock, while another thread may be loading. */
    char own_buffer[128];
    struct text record = TEXT_IN(own_buffer);
    record_begin(&record, was_loading ? "all-mapped" : "unloaded", now());
    record_write(&record);
}

EXPORT unsigned int la_objclose(uintptr_t *cookie) {
    constructors_forget((const struct link_map *)*cookie);
    return 0;
}
