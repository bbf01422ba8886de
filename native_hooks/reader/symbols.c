/* Scans a library's symbol tables for importdiag. libtorch_cpu.so has 530,000 symbols, which take
 * Python a tenth of a second at best, and pyelftools half a minute. */
#include <elf.h>
#include <stdbool.h>
#include <string.h>

#include "../common/kernel.h"

struct file {
    const char *data;
    size_t size;
};

/* `offsets` is sorted. For each one inside a function, `names` gets its name's place in the file. */
struct search {
    const uint64_t *offsets;
    uint64_t *names;
    size_t count;
};

/* The file may be damaged, so nothing is assumed of its bounds or its alignment. */
static bool holds(struct file file, uint64_t start, uint64_t size) {
    return start <= file.size && size <= file.size - start;
}

static bool read_section(struct file file, const Elf64_Ehdr *header, size_t index, Elf64_Shdr *section) {
    if (!holds(file, header->e_shoff, (index + 1) * sizeof *section)) return false;
    memcpy(section, file.data + header->e_shoff + index * sizeof *section, sizeof *section);
    return holds(file, section->sh_offset, section->sh_size);
}

static size_t name_length(struct file file, uint64_t name) {
    return strnlen(file.data + name, file.size - name);
}

static void scan(struct file file, const Elf64_Shdr *table, const Elf64_Shdr *strings, struct search search) {
    for (size_t index = 0; index < table->sh_size / sizeof(Elf64_Sym); index++) {
        Elf64_Sym symbol;
        memcpy(&symbol, file.data + table->sh_offset + index * sizeof symbol, sizeof symbol);
        int type = ELF64_ST_TYPE(symbol.st_info);
        if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol.st_shndx == SHN_UNDEF ||
            !symbol.st_name || symbol.st_name >= strings->sh_size)
            continue;
        size_t low = 0, high = search.count;
        while (low < high) {
            size_t middle = low + (high - low) / 2;
            if (search.offsets[middle] < symbol.st_value) low = middle + 1;
            else high = middle;
        }
        uint64_t size = symbol.st_size ? symbol.st_size : 1, name = strings->sh_offset + symbol.st_name;
        for (; low < search.count && search.offsets[low] - symbol.st_value < size; low++) {
            /* Of aliases such as __nanosleep and nanosleep, the public one is the shortest. */
            uint64_t known = search.names[low];
            if (!known || name_length(file, name) < name_length(file, known)) search.names[low] = name;
        }
    }
}

EXPORT void importdiag_find_functions(const char *data, size_t size, const uint64_t *offsets,
                                      uint64_t *names, size_t count) {
    const struct file file = {data, size};
    Elf64_Ehdr header;
    if (size < sizeof header) return;
    memcpy(&header, data, sizeof header);
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) || header.e_ident[EI_CLASS] != ELFCLASS64) return;
    for (size_t index = 0; index < header.e_shnum; index++) {
        Elf64_Shdr table, strings;
        if (read_section(file, &header, index, &table) &&
            (table.sh_type == SHT_SYMTAB || table.sh_type == SHT_DYNSYM) &&
            read_section(file, &header, table.sh_link, &strings))
            scan(file, &table, &strings, (struct search){offsets, names, count});
    }
}
