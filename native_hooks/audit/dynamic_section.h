/* Finds the entries of a loaded library's dynamic section, in order to change them. */
#pragma once

#include <link.h>
#include <stdbool.h>

#include "../common/kernel.h"

/* Returns the last such entry, which is the one that the loader uses, or NULL. */
static inline ElfW(Dyn) *dynamic_entry(ElfW(Dyn) *section, ElfW(Sxword) tag) {
    ElfW(Dyn) *found = NULL;
    for (ElfW(Dyn) *entry = section; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag) found = entry;
    return found;
}

/* Has the kernel write to the entry, which fails cleanly where our own store would crash. */
static inline bool dynamic_is_writable(ElfW(Dyn) *entry) {
    _Static_assert(sizeof(struct timespec) == sizeof *entry, "the probe write covers one entry");
    const ElfW(Dyn) saved = *entry;
    if (kernel_call(SYS_clock_gettime, CLOCK_MONOTONIC, (long)entry, 0, 0) < 0) return false;
    *entry = saved;
    return true;
}
