/* Reads DWARF call frame information, as far as finding the caller needs it. */
#pragma once

#include "memory.h"

enum frame_base { BASE_UNKNOWN, BASE_SP, BASE_FP, BASE_STORED_AT_FP };
enum saved_state { UNCHANGED, SAVED_IN_FRAME, SAVED_AT_FP, LOST };

struct saved_register {
    enum saved_state state;
    int64_t offset;
};

struct frame_rule {
    enum frame_base base;
    int64_t base_offset;
    struct saved_register fp, return_address;
};

/* Most return addresses come up again and again, and their tables are slow to read. */
struct known_rules {
    struct known_rule {
        size_t listing;
        uintptr_t pc, function;
        struct frame_rule rule;
    } of[256];
};

/* Returns the start of the function that holds `pc` and fills in `rule`, or returns 0. */
uintptr_t find_frame_rule(struct memory *memory, uintptr_t frame_index, uintptr_t pc,
                          struct frame_rule *rule);
