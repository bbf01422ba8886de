#include "filter_reading.h"

#include <elf.h>
#include <linux/audit.h>
#include <linux/seccomp.h>

#include "../../common/kernel.h"

#define OWN_ARCHITECTURE (BY_MACHINE(EM_X86_64, EM_AARCH64) | __AUDIT_ARCH_64BIT | __AUDIT_ARCH_LE)
/* The headers of CentOS 7 lack these. */
#define ACTION_BITS 0xffff0000
#define ACTION_LOG 0x7ffc0000

/* Without these, a signal or a descriptor of ours would be left in the target's way. */
static const short needed_calls[] = {
    SYS_clock_gettime, SYS_close, SYS_getpid, SYS_gettid, SYS_munmap, SYS_rt_sigaction,
    SYS_rt_sigpending, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_rt_sigtimedwait, SYS_sigaltstack,
    SYS_timer_delete, SYS_timer_settime,
};

/* These may fail. The probe's are among them. */
static const short other_calls[] = {
    SYS_dup3, SYS_faccessat, SYS_fcntl, SYS_fstat, SYS_getcwd, SYS_getppid, SYS_getrusage,
    SYS_getsockname, SYS_lseek, SYS_madvise, SYS_mmap, SYS_mprotect, SYS_nanosleep, SYS_newfstatat,
    SYS_openat, SYS_prctl, SYS_pread64, SYS_prlimit64, SYS_process_vm_readv, SYS_pwrite64, SYS_read,
    SYS_readlinkat, SYS_tgkill, SYS_timer_create, SYS_uname, SYS_unlinkat, SYS_write,
};

/* What the filter's accumulator may hold at an instruction. With none, that is never reached. */
enum { HOLDS_NUMBER = 1, HOLDS_ARCHITECTURE = 2, HOLDS_OTHER = 4 };

/* A supervisor or a tracer might do anything, and an error of 0 pretends that the call was made. */
static bool is_harmless(uint32_t verdict, bool may_fail) {
    uint32_t action = verdict & ACTION_BITS;
    return action == SECCOMP_RET_ALLOW || action == ACTION_LOG ||
           (may_fail && action == SECCOMP_RET_ERRNO && verdict != action);
}

static bool is_taken(struct sock_filter jump, uint32_t value) {
    switch (BPF_OP(jump.code)) {
    case BPF_JEQ: return value == jump.k;
    case BPF_JGT: return value > jump.k;
    case BPF_JGE: return value >= jump.k;
    default: return value & jump.k;
    }
}

static uint8_t held_after(struct sock_filter rule, uint8_t held) {
    bool loads_word = rule.code == (BPF_LD | BPF_W | BPF_ABS);
    if (loads_word && rule.k == offsetof(struct seccomp_data, nr)) return HOLDS_NUMBER;
    if (loads_word && rule.k == offsetof(struct seccomp_data, arch)) return HOLDS_ARCHITECTURE;
    bool changes = BPF_CLASS(rule.code) == BPF_LD || BPF_CLASS(rule.code) == BPF_ALU ||
                   rule.code == (BPF_MISC | BPF_TXA);
    return changes ? HOLDS_OTHER : held;
}

/* A filter only jumps forward, so one pass follows every path that the call could take. */
static bool spares(const struct sock_filter *rules, size_t count, uint32_t number, bool may_fail) {
    uint8_t held[BPF_MAXINSNS + 256] = {HOLDS_OTHER};
    for (size_t at = 0; at < count; at++) {
        const struct sock_filter rule = rules[at];
        uint8_t *next = &held[at + 1];
        if (!held[at]) continue;
        if (BPF_CLASS(rule.code) == BPF_RET) {
            if (BPF_RVAL(rule.code) != BPF_K || !is_harmless(rule.k, may_fail)) return false;
        } else if (BPF_CLASS(rule.code) != BPF_JMP) {
            *next |= held_after(rule, held[at]);
        } else if (BPF_OP(rule.code) == BPF_JA) {
            if (rule.k < count - at) next[rule.k] |= held[at];
        } else {
            uint8_t known = BPF_SRC(rule.code) == BPF_K ? held[at] & ~HOLDS_OTHER : 0;
            next[is_taken(rule, number) ? rule.jt : rule.jf] |= known & HOLDS_NUMBER;
            next[is_taken(rule, OWN_ARCHITECTURE) ? rule.jt : rule.jf] |= known & HOLDS_ARCHITECTURE;
            next[rule.jt] |= held[at] & ~known;
            next[rule.jf] |= held[at] & ~known;
        }
    }
    return true;
}

bool filter_spares_our_calls(const struct sock_filter *rules, size_t count) {
    bool is_spared = count <= BPF_MAXINSNS;
    for (size_t index = 0; is_spared && index < COUNT(needed_calls); index++)
        is_spared = spares(rules, count, (uint32_t)needed_calls[index], false);
    for (size_t index = 0; is_spared && index < COUNT(other_calls); index++)
        is_spared = spares(rules, count, (uint32_t)other_calls[index], true);
    return is_spared;
}
