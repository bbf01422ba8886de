#include "libc_symbols.h"

#include <link.h>
#include <string.h>
#include <sys/auxv.h>

#include "../hooks/interpose.h"

struct symbol_table {
    uintptr_t load_bias;
    ElfW(Sym) *symbols;
    const char *names;
    const uint32_t *hashes;
};

/* The layout of DT_GNU_HASH: four counts, a Bloom filter, the buckets, then a hash for each symbol. */
static void redirect(const struct symbol_table *table, const struct interposed *entry) {
    uint32_t bucket_count = table->hashes[0], first_symbol = table->hashes[1], hash = 5381;
    const uint32_t *buckets = table->hashes + 4 + 2 * table->hashes[2], *chains = buckets + bucket_count;
    for (const char *letter = entry->name; *letter; letter++) hash = 33 * hash + (unsigned char)*letter;
    for (uint32_t index = buckets[hash % bucket_count]; index >= first_symbol; index++) {
        ElfW(Sym) *symbol = &table->symbols[index];
        /* Where a guard calls another interposer and not libc, that one could be sent back to it. */
        bool is_called = table->load_bias + symbol->st_value == (uintptr_t)entry->address;
        if (is_called && !strcmp(table->names + symbol->st_name, entry->name))
            symbol->st_value = (uintptr_t)entry->guard - table->load_bias;
        if (chains[index - first_symbol] & 1) break;
    }
}

/* The loader has added the load address to these entries. */
static struct symbol_table table_in(const ElfW(Dyn) *entry, uintptr_t load_bias) {
    struct symbol_table table = {.load_bias = load_bias};
    for (; entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == DT_SYMTAB) table.symbols = (ElfW(Sym) *)entry->d_un.d_ptr;
        if (entry->d_tag == DT_STRTAB) table.names = (const char *)entry->d_un.d_ptr;
        if (entry->d_tag == DT_GNU_HASH) table.hashes = (const uint32_t *)entry->d_un.d_ptr;
    }
    return table;
}

static int redirect_if_libc(struct dl_phdr_info *object, size_t size, void *unused) {
    (void)size, (void)unused;
    if (!after_prefix(base_name(object->dlpi_name), "libc.so.6")) return 0;
    const ElfW(Phdr) *end = object->dlpi_phdr + object->dlpi_phnum, *header;
    struct symbol_table table = {0};
    for (header = object->dlpi_phdr; header < end; header++)
        if (header->p_type == PT_DYNAMIC)
            table = table_in((const ElfW(Dyn) *)(object->dlpi_addr + header->p_vaddr), object->dlpi_addr);
    for (header = object->dlpi_phdr; table.hashes && header < end; header++) {
        uintptr_t start = object->dlpi_addr + header->p_vaddr, stop = start + header->p_memsz;
        if (header->p_type != PT_LOAD || (uintptr_t)table.symbols < start || (uintptr_t)table.symbols >= stop)
            continue;
        start -= start % getauxval(AT_PAGESZ);
        long rights = PROT_READ | (header->p_flags & PF_X ? PROT_EXEC : 0) |
                      (header->p_flags & PF_W ? PROT_WRITE : 0);
        if (kernel_call(SYS_mprotect, (long)start, (long)(stop - start), rights | PROT_WRITE, 0)) break;
        for (const struct interposed *entry = __start_interposed; entry < __stop_interposed; entry++)
            if (entry->guard) redirect(&table, entry);
        kernel_call(SYS_mprotect, (long)start, (long)(stop - start), rights, 0);
    }
    return 1;
}

void libc_symbols_redirect(void) { dl_iterate_phdr(redirect_if_libc, NULL); }
