#pragma once

#include "../stacks/memory.h"
#include "../stacks/process_map.h"

struct reader {
    struct memory memory;
    struct process_map map;
};
