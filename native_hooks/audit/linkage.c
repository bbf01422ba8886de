/* Before glibc 2.35, any auditor makes the loader send every call through a linkage table by way of
 * its profiling code. That adds some 150 ns to each call. On aarch64 it also loses register x8, so
 * a function that returns a structure crashes. This file keeps libraries away from that code. */
#include "linkage.h"

#include "dynamic_section.h"

enum { FIRST_VERSION_WITHOUT_PROFILING = 2 };

/* The words at DT_PLTGOT. The loader fills in the last two when it relocates a library. */
struct table_header {
    uintptr_t dynamic_section, library, resolver;
};

extern ElfW(Dyn) _DYNAMIC[] __attribute__((visibility("hidden")));

/* The loader's ordinary resolver, or 0 where nothing needs to be done. */
static uintptr_t plain_resolver;

/* Never called. It gives the auditor a linkage table, and the loader does not profile that one. */
__attribute__((used)) static void call_through_table(void) { la_version(0); }

void linkage_start(unsigned int version) {
    const ElfW(Dyn) *table = dynamic_entry(_DYNAMIC, DT_PLTGOT);
    if (version < FIRST_VERSION_WITHOUT_PROFILING && table)
        plain_resolver = ((const struct table_header *)table->d_un.d_ptr)->resolver;
}

static bool asks_to_be_bound_now(ElfW(Dyn) *section) {
    const ElfW(Dyn) *flags = dynamic_entry(section, DT_FLAGS), *more = dynamic_entry(section, DT_FLAGS_1);
    return dynamic_entry(section, DT_BIND_NOW) || (flags && flags->d_un.d_val & DF_BIND_NOW) ||
           (more && more->d_un.d_val & DF_1_NOW);
}

/* The profiling loader ignores that request. So the calls' relocations are counted among the
 * ordinary ones, which come just before them and are never put off. */
static void bind_now(ElfW(Dyn) *section) {
    ElfW(Dyn) *ordinary = dynamic_entry(section, DT_RELA), *size = dynamic_entry(section, DT_RELASZ);
    ElfW(Dyn) *calls = dynamic_entry(section, DT_JMPREL), *calls_size = dynamic_entry(section, DT_PLTRELSZ);
    if (!ordinary || !size || !calls || !calls_size) return;
    if (ordinary->d_un.d_ptr + size->d_un.d_val != calls->d_un.d_ptr) return;
    if (!dynamic_is_writable(size) || !dynamic_is_writable(calls_size)) return;
    size->d_un.d_val += calls_size->d_un.d_val;
    calls_size->d_un.d_val = 0;
}

/* The header is filled in here, and the loader is given a decoy to put its profiling code in. */
static void bind_lazily(struct link_map *library) {
    /* The loader takes a header that is not blank for a prelinked one, so each is used once. */
    static struct table_header decoys[8192];
    static size_t used;
    ElfW(Dyn) *table = dynamic_entry(library->l_ld, DT_PLTGOT);
    if (!table || used == COUNT(decoys) || !dynamic_is_writable(table)) return;
    struct table_header *header = (struct table_header *)table->d_un.d_ptr;
    if (header->library) return; /* Prelinked: the loader needs the real header. */
    header->library = (uintptr_t)library;
    header->resolver = plain_resolver;
    table->d_un.d_ptr = (uintptr_t)&decoys[used++];
}

void linkage_keep_direct(struct link_map *library) {
    if (!plain_resolver || !dynamic_entry(library->l_ld, DT_JMPREL)) return;
    if (asks_to_be_bound_now(library->l_ld)) bind_now(library->l_ld);
    else bind_lazily(library);
}
