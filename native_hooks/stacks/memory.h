/* Reads a process's memory through the kernel, so that a bad pointer is a failed read and never
 * a crash. It serves this process and the target of the reader library alike. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { BLOCK_SIZE = 1024, BLOCK_COUNT = 64, SMALLEST_PAGE = 4096 };

struct memory {
    int pid;
    /* A range of this process that is known to stay mapped, and so is read directly. */
    uintptr_t trusted_start, trusted_end;
    /* Set while reading what the calling thread itself keeps alive, which nobody else will unmap.
     * The kernel is then only asked whether a page is readable, at a fraction of a copy's cost. */
    bool is_held;
    /* A copy of a running thread's stack, which is read in place of the stack itself. */
    uintptr_t copied_start, copied_end;
    const unsigned char *copy;
    uintptr_t readable_page[BLOCK_COUNT];
    uintptr_t block_address[BLOCK_COUNT];
    unsigned char block[BLOCK_COUNT][BLOCK_SIZE];
};

/* Forgets what was read before. */
void memory_reset(struct memory *memory, int pid);
bool memory_read_checked(struct memory *memory, uintptr_t address, void *destination, size_t size);
bool memory_read_uncached(int pid, uintptr_t address, void *destination, size_t size);
/* A C string, cut off where it cannot be read or does not fit. */
void memory_string(struct memory *memory, uintptr_t address, char *string, size_t capacity);
/* Whether this kernel answers the question that `is_held` relies on. */
bool memory_can_check_pages(void);
/* Up to a page of what a hook's caller passed. It works where a container refuses copies, too. */
bool memory_read_argument(const void *argument, void *destination, size_t size);
bool memory_can_read_arguments(void);

static inline bool memory_read(struct memory *memory, uintptr_t address, void *destination, size_t size) {
    if (address < memory->trusted_start || address >= memory->trusted_end ||
        size > memory->trusted_end - address)
        return memory_read_checked(memory, address, destination, size);
    memcpy(destination, (const void *)address, size);
    return true;
}

/* These give 0 where the address cannot be read. */
#define DEFINE_MEMORY_READER(name, type)                                                           \
    static inline type name(struct memory *memory, uintptr_t address) {                            \
        type value;                                                                                \
        return memory_read(memory, address, &value, sizeof value) ? value : 0;                     \
    }
DEFINE_MEMORY_READER(memory_byte, uint8_t)
DEFINE_MEMORY_READER(memory_int32, int32_t)
DEFINE_MEMORY_READER(memory_word, uintptr_t)
