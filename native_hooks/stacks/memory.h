/* Reads a process's memory through the kernel, so that a bad pointer is a failed read and never
 * a crash. It serves this process and the target of the reader library alike. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { BLOCK_SIZE = 1024, BLOCK_COUNT = 64 };

struct memory {
    int pid;
    /* A range of this process that is known to stay mapped, and so is read directly. */
    uintptr_t trusted_start, trusted_end;
    uintptr_t block_address[BLOCK_COUNT];
    unsigned char block[BLOCK_COUNT][BLOCK_SIZE];
};

/* Forgets what was read before. */
void memory_reset(struct memory *memory, int pid);
bool memory_read(struct memory *memory, uintptr_t address, void *destination, size_t size);
bool memory_read_uncached(int pid, uintptr_t address, void *destination, size_t size);

/* These give 0 where the address cannot be read. */
uint8_t memory_byte(struct memory *memory, uintptr_t address);
int32_t memory_int32(struct memory *memory, uintptr_t address);
uintptr_t memory_word(struct memory *memory, uintptr_t address);
