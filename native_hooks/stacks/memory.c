#include "memory.h"

#include <string.h>
#include <sys/uio.h>

#include "../common/kernel.h"

void memory_reset(struct memory *memory, int pid) {
    memory->pid = pid;
    memory->trusted_start = memory->trusted_end = 0;
    memset(memory->block_address, 0, sizeof memory->block_address);
}

bool memory_read_uncached(int pid, uintptr_t address, void *destination, size_t size) {
    struct iovec local = {destination, size}, remote = {(void *)address, size};
    return kernel_call6(SYS_process_vm_readv, pid, (long)&local, 1, (long)&remote, 1, 0) ==
           (long)size;
}

static const unsigned char *block_at(struct memory *memory, uintptr_t start) {
    size_t index = start / BLOCK_SIZE % BLOCK_COUNT;
    if (!start) return NULL;
    if (memory->block_address[index] != start) {
        memory->block_address[index] = 0;
        if (!memory_read_uncached(memory->pid, start, memory->block[index], BLOCK_SIZE))
            return NULL;
        memory->block_address[index] = start;
    }
    return memory->block[index];
}

bool memory_read(struct memory *memory, uintptr_t address, void *destination, size_t size) {
    if (address >= memory->trusted_start && address < memory->trusted_end &&
        size <= memory->trusted_end - address) {
        memcpy(destination, (const void *)address, size);
        return true;
    }
    for (unsigned char *next = destination; size;) {
        size_t offset = address % BLOCK_SIZE;
        size_t part = BLOCK_SIZE - offset < size ? BLOCK_SIZE - offset : size;
        const unsigned char *block = block_at(memory, address - offset);
        if (!block) return false;
        memcpy(next, block + offset, part);
        next += part, address += part, size -= part;
    }
    return true;
}

uint8_t memory_byte(struct memory *memory, uintptr_t address) {
    uint8_t value;
    return memory_read(memory, address, &value, sizeof value) ? value : 0;
}

int32_t memory_int32(struct memory *memory, uintptr_t address) {
    int32_t value;
    return memory_read(memory, address, &value, sizeof value) ? value : 0;
}

uintptr_t memory_word(struct memory *memory, uintptr_t address) {
    uintptr_t value;
    return memory_read(memory, address, &value, sizeof value) ? value : 0;
}
