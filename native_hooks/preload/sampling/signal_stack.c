#include "signal_stack.h"

#include <sys/auxv.h>
#include <sys/resource.h>

#include "../state.h"

/* The target's handlers run on ours too if they ask for an alternate stack, as Python's do. They
 * would otherwise have had the thread's. The guard is a whole number of any machine's pages. */
enum { OWN_SIZE = 512 * 1024, GUARD_SIZE = 64 * 1024 };
/* A sample may come on top of a handler of the target's, so a stack of theirs needs room besides the
 * kernel's frame. faulthandler's has this much, or is of this size. */
enum { ROOM_TO_SHARE = 8 * 1024, LARGE_ENOUGH_TO_SHARE = 16 * 1024 };
enum { USED_BY_HANDLER = 1024 };
/* An old kernel does not tell the frame's size. */
enum { AT_FRAME_SIZE = 51, USUAL_FRAME_SIZE = 4096 };

/* The stacks count against the target's limits on memory, so together they take only this part. */
enum { PART_OF_LIMIT = 200 };

static THREAD_LOCAL char *own;
static unsigned long stack_count;

static bool fits(int resource, unsigned long stacks) {
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    kernel_call(SYS_prlimit64, 0, resource, 0, (long)&limit);
    return stacks * (GUARD_SIZE + OWN_SIZE) <= limit.rlim_cur / PART_OF_LIMIT;
}

static bool install_own(void) {
    if (!own) {
        unsigned long others = __atomic_fetch_add(&stack_count, 1, __ATOMIC_RELAXED);
        bool has_room = !others || (fits(RLIMIT_AS, others) && fits(RLIMIT_DATA, others));
        char *guard = has_room ? map_memory(GUARD_SIZE + OWN_SIZE) : NULL;
        if (!guard) {
            __atomic_fetch_sub(&stack_count, 1, __ATOMIC_RELAXED);
            return false;
        }
        kernel_call(SYS_mprotect, (long)guard, GUARD_SIZE, PROT_NONE, 0);
        own = guard + GUARD_SIZE;
    }
    return !kernel_call(SYS_sigaltstack, (long)&(stack_t){.ss_sp = own, .ss_size = OWN_SIZE}, 0, 0, 0);
}

static stack_t current_stack(void) {
    stack_t current = {.ss_flags = SS_DISABLE};
    kernel_call(SYS_sigaltstack, 0, (long)&current, 0, 0);
    return current;
}

bool signal_stack_provide(void) {
    stack_t current = current_stack();
    if (current.ss_flags & SS_DISABLE) return install_own();
    size_t frame = getauxval(AT_FRAME_SIZE) ?: USUAL_FRAME_SIZE, size = current.ss_size;
    return size >= frame + ROOM_TO_SHARE || (size >= LARGE_ENOUGH_TO_SHARE && size >= frame + USED_BY_HANDLER);
}

void signal_stack_hide(stack_t *described) {
    if (own && described->ss_sp == own) *described = (stack_t){.ss_flags = SS_DISABLE};
}

void signal_stack_at_thread_end(void) {
    if (!own) return;
    const stack_t none = {.ss_flags = SS_DISABLE};
    if (current_stack().ss_sp == own && kernel_call(SYS_sigaltstack, (long)&none, 0, 0, 0)) return;
    kernel_call(SYS_munmap, (long)own - GUARD_SIZE, GUARD_SIZE + OWN_SIZE, 0, 0);
    __atomic_fetch_sub(&stack_count, 1, __ATOMIC_RELAXED);
    own = NULL;
}
