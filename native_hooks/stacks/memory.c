#include "memory.h"

#include <errno.h>
#include <sys/uio.h>

#include "../common/kernel.h"

void memory_reset(struct memory *memory, int pid) {
    memory->pid = pid;
    memory->trusted_start = memory->trusted_end = memory->copied_start = memory->copied_end = 0;
    memory->is_held = false;
    memset(memory->readable_page, 0, sizeof memory->readable_page);
    memset(memory->block_address, 0, sizeof memory->block_address);
}

bool memory_read_uncached(int pid, uintptr_t address, void *destination, size_t size) {
    struct iovec local = {destination, size}, remote = {(void *)address, size};
    return kernel_call6(SYS_process_vm_readv, pid, (long)&local, 1, (long)&remote, 1, 0) ==
           (long)size;
}

/* The kernel fetches this call's argument before it finds that there is no such timer. */
static bool is_readable(uintptr_t page) {
    return page && kernel_call(SYS_timer_settime, -1, 0, (long)page, 0) == -EINVAL;
}

static const struct itimerspec anything;

static bool answers_about_pages(void) {
    return is_readable((uintptr_t)&anything) && !is_readable(sizeof anything);
}

static bool allows_copies(void) {
    char copy;
    return memory_read_uncached(process_id(), (uintptr_t)&anything, &copy, sizeof copy);
}

/* Where copies are refused, stacks are off altogether, and a note says why. */
bool memory_can_check_pages(void) { return answers_about_pages() && allows_copies(); }

bool memory_can_read_arguments(void) { return answers_about_pages() || allows_copies(); }

bool memory_read_argument(const void *argument, void *destination, size_t size) {
    uintptr_t first = (uintptr_t)argument, last = first + size - 1;
    if (memory_read_uncached(process_id(), first, destination, size)) return true;
    if (!(answers_about_pages() && is_readable(first - first % SMALLEST_PAGE) &&
          is_readable(last - last % SMALLEST_PAGE)))
        return false;
    memcpy(destination, argument, size);
    return true;
}

static const unsigned char *block_in_place(struct memory *memory, uintptr_t start) {
    uintptr_t page = start - start % SMALLEST_PAGE;
    uintptr_t *known = &memory->readable_page[page / SMALLEST_PAGE % BLOCK_COUNT];
    if (!page || (*known != page && !is_readable(page))) return NULL;
    *known = page;
    return (const unsigned char *)start;
}

static const unsigned char *block_at(struct memory *memory, uintptr_t start) {
    if (memory->is_held) return block_in_place(memory, start);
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

bool memory_read_checked(struct memory *memory, uintptr_t address, void *destination, size_t size) {
    if (address >= memory->copied_start && address < memory->copied_end &&
        size <= memory->copied_end - address) {
        memcpy(destination, memory->copy + (address - memory->copied_start), size);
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

void memory_string(struct memory *memory, uintptr_t address, char *string, size_t capacity) {
    size_t length = 0;
    while (length + 1 < capacity) {
        /* Small aligned pieces never reach into a page that the string does not. */
        size_t part = 64 - (address + length) % 64;
        if (part > capacity - 1 - length) part = capacity - 1 - length;
        if (!memory_read(memory, address + length, string + length, part)) break;
        if (memchr(string + length, '\0', part)) return;
        length += part;
    }
    string[length] = '\0';
}
