/* Scans a symbol table for importdiag. libtorch_cpu.so has 530,000 symbols, which take Python a
 * tenth of a second at best, and pyelftools half a minute. */
#include <elf.h>
#include <string.h>

#include "../common/kernel.h"

/* `offsets` is sorted. For each one inside a function, `names` gets the position of its name. */
EXPORT void importdiag_find_functions(const Elf64_Sym *symbols, size_t symbol_count,
                                      const char *strings, size_t strings_size,
                                      const uint64_t *offsets, uint32_t *names, size_t count) {
    for (const Elf64_Sym *symbol = symbols; symbol < symbols + symbol_count; symbol++) {
        int type = ELF64_ST_TYPE(symbol->st_info);
        if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol->st_shndx == SHN_UNDEF ||
            symbol->st_name >= strings_size)
            continue;
        size_t low = 0, high = count;
        while (low < high) {
            size_t middle = low + (high - low) / 2;
            if (offsets[middle] < symbol->st_value) low = middle + 1;
            else high = middle;
        }
        uint64_t size = symbol->st_size ? symbol->st_size : 1;
        for (; low < count && offsets[low] - symbol->st_value < size; low++) {
            /* Of aliases such as __nanosleep and nanosleep, the public one is the shortest. */
            uint32_t name = symbol->st_name, known = names[low];
            if (!known || strnlen(strings + name, strings_size - name) <
                              strnlen(strings + known, strings_size - known))
                names[low] = name;
        }
    }
}
