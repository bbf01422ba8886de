/* A timer that expires while the thread is in the kernel is delivered on the way out. So a sample
 * that lands right after a system call instruction stands for kernel time, whoever made the call. */
#include "system_call.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "../../common/journal.h"

enum { NOT_A_CALL = -1, UNKNOWN_CALL = -2, NO_DESCRIPTOR = -1 };

struct call {
    long number, first, second;
};

#if defined(__x86_64__)
/* The result has replaced the number, but the instruction that loaded it is usually close by. */
static long number_loaded_before(const uint8_t *code, int size) {
    for (int at = size - 2; at >= 0; at--) {
        if (code[at] == 0x31 && code[at + 1] == 0xc0 && at >= size - 8) return 0; /* xor eax, eax */
        bool is_earlier_call = code[at] == 0x0f && code[at + 1] == 0x05;
        bool copies_register_to_eax = code[at] == 0x89 && (code[at + 1] & 0xc7) == 0xc0 &&
                                      (at == 0 || (code[at - 1] & 0xf1) != 0x41);
        bool is_return = code[at + 1] == 0xc3 && code[at] != 0x89;
        if (is_earlier_call || copies_register_to_eax || is_return) break;
        bool is_move_to_eax = code[at] == 0xb8 && (at == 0 || code[at - 1] != 0x41);
        if (is_move_to_eax && at + 5 <= size && code[at + 2] < 2 && !code[at + 3] && !code[at + 4])
            return code[at + 1] | code[at + 2] << 8;
    }
    return UNKNOWN_CALL;
}

static struct call call_before(struct memory *memory, const mcontext_t *context) {
    const greg_t *saved = context->gregs;
    uint8_t code[48];
    /* The instruction leaves its return address in rcx. */
    if (saved[REG_RCX] != saved[REG_RIP] ||
        !memory_read(memory, (uintptr_t)saved[REG_RIP] - sizeof code, code, sizeof code) ||
        code[sizeof code - 2] != 0x0f || code[sizeof code - 1] != 0x05)
        return (struct call){NOT_A_CALL, 0, 0};
    return (struct call){number_loaded_before(code, sizeof code - 2), saved[REG_RDI], saved[REG_RSI]};
}
#else
static struct call call_before(struct memory *memory, const mcontext_t *context) {
    if ((uint32_t)memory_int32(memory, context->pc - 4) != 0xd4000001) /* svc 0 */
        return (struct call){NOT_A_CALL, 0, 0};
    /* The result has replaced the first argument. */
    return (struct call){(long)context->regs[8], NO_DESCRIPTOR, (long)context->regs[1]};
}
#endif

static void write_path(struct text *record, struct memory *memory, int descriptor, long address) {
    char path[PATH_SIZE];
    memory_string(memory, (uintptr_t)address, path, sizeof path);
    if (descriptor != NO_DESCRIPTOR || *path == '/') text_path_at(record, descriptor, path);
}

static bool is_folder(long descriptor) {
    struct stat status = {0};
    return descriptor >= 0 && descriptor <= INT32_MAX &&
           kernel_call(SYS_fstat, descriptor, (long)&status, 0, 0) == 0 && S_ISDIR(status.st_mode);
}

/* Where a listing's descriptor is lost, a walker's newest open folder is nearly always the one. */
static long highest_open_folder(void) {
    for (long descriptor = 63; descriptor >= 0; descriptor--)
        if (is_folder(descriptor)) return descriptor;
    return NO_DESCRIPTOR;
}

void record_system_call(struct text *record, struct memory *memory, const mcontext_t *context) {
    bool was_held = memory->is_held;
    memory->is_held = false; /* A call's arguments may point anywhere. */
    struct call call = call_before(memory, context);
    if (call.number == SYS_getdents64 && call.first == NO_DESCRIPTOR) call.first = highest_open_folder();
    record_number(record, call.number);
    text_char(record, NEXT_FIELD);
    switch (call.number) {
    case SYS_openat:
    case SYS_newfstatat:
    case SYS_statx:
    case SYS_faccessat:
    case SYS_readlinkat:
        write_path(record, memory, (int)call.first, call.second);
        break;
#if defined(__x86_64__)
    case SYS_open:
    case SYS_stat:
    case SYS_lstat:
    case SYS_access:
    case SYS_readlink:
        write_path(record, memory, AT_FDCWD, call.first);
        break;
#endif
    case UNKNOWN_CALL:
        if (is_folder(call.first)) text_path_at(record, (int)call.first, "");
        break;
    case SYS_getdents64:
    case SYS_read:
    case SYS_pread64:
    case SYS_write:
    case SYS_ioctl:
        if ((int)call.first >= 0) text_path_at(record, (int)call.first, "");
        break;
    }
    memory->is_held = was_held;
}
