#pragma once

#include "../stacks/memory.h"
#include "../stacks/process_map.h"

struct reader {
    struct memory memory;
    struct process_map map;
};

/* Fetches the map that the hooks keep at `address`. */
bool reader_copy_map(struct reader *reader, int pid, uintptr_t address);
