#include "aside.h"

#include "../common/held_signals.h"
#include "state.h"

enum { STACK_SIZE = 64 * 1024 };

/* Each is mapped on first use, so there are only as many as were ever needed at once. */
static struct stack {
    bool is_taken;
    char *bottom;
} stacks[1024];

struct caller {
    struct registers registers;
    struct held_signals signals;
};

static THREAD_LOCAL const struct caller *caller;

__attribute__((visibility("hidden"))) void call_on_stack(long a, long b, long c, long d,
                                                         aside_function *function, char *top);
__asm__(".pushsection .text; .p2align 4; .type call_on_stack, %function; call_on_stack: .cfi_startproc\n"
#if defined(__x86_64__)
        "push %rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16\n"
        "mov %rsp, %rbp; .cfi_def_cfa_register rbp\n"
        "mov %r9, %rsp; call *%r8\n"
        "leave; .cfi_def_cfa rsp, 8\n"
#else
        "stp x29, x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset 29, -16; .cfi_offset 30, -8\n"
        "mov x29, sp; .cfi_def_cfa_register 29\n"
        "mov sp, x5; blr x4\n"
        "mov sp, x29; ldp x29, x30, [sp], 16; .cfi_def_cfa sp, 0; .cfi_restore 29; .cfi_restore 30\n"
#endif
        "ret; .cfi_endproc; .size call_on_stack, . - call_on_stack; .popsection");

static void release(struct stack *stack) { __atomic_clear(&stack->is_taken, __ATOMIC_RELEASE); }

static struct stack *take(void) {
    for (struct stack *stack = stacks; stack < stacks + COUNT(stacks); stack++) {
        if (__atomic_test_and_set(&stack->is_taken, __ATOMIC_ACQUIRE)) continue;
        if (stack->bottom || (stack->bottom = map_memory(STACK_SIZE))) return stack;
        release(stack);
        break;
    }
    journal_note_loss();
    return NULL;
}

void aside_call(long a, long b, long c, long d, aside_function *function) {
    if (caller) return ((void (*)(long, long, long, long))function)(a, b, c, d);
    struct caller here;
    if (!signals_hold(&here.signals, ~(SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP)))) return;
    struct registers *own = &here.registers;
    own->link = 0;
#if defined(__x86_64__)
    __asm__ volatile("mov %%rbp, %2; mov %%rsp, %1; lea 0(%%rip), %0"
                     : "=a"(own->pc), "=c"(own->sp), "=d"(own->fp));
#else
    __asm__ volatile("mov %2, x29; mov %1, sp; adr %0, ." : "=r"(own->pc), "=r"(own->sp), "=r"(own->fp));
#endif
    struct stack *stack = take();
    if (stack) {
        caller = &here;
        call_on_stack(a, b, c, d, function, stack->bottom + STACK_SIZE);
        caller = NULL;
        release(stack);
    }
    signals_release(&here.signals);
}

struct registers aside_caller(void) { return caller->registers; }

uint64_t aside_delayed_signals(void) { return signals_pending() & ~caller->signals.blocked_before; }
