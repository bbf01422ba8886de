/* The timer runs on the thread's CPU clock, so it never interrupts a blocked call. Its signal is
 * SIGURG, which is ignored by default: a stray one cannot kill the target. */
#include "sampler.h"

#include <signal.h>
#include <ucontext.h>

#include "../stacks/python_stack.h"
#include "batch.h"
#include "evidence.h"
#include "hooks/interpose.h"
#include "system_call.h"

#define FIRST_INTERVAL (3 * MILLISECOND)
#define SPARE_SIGNAL (SIGRTMAX - 5)

static int sample_signal, timer = -1, sampled_thread, sampled_process;
static int64_t interval, samples_until_slower;
static struct sigaction displaced;

static int real_sigaction(int number, const struct sigaction *action, struct sigaction *old);

static void arm(int64_t nanoseconds) {
    struct itimerspec once = {.it_value = {nanoseconds / 1000000000, nanoseconds % 1000000000}};
    kernel_call(SYS_timer_settime, timer, 0, (long)&once, 0);
}

/* A page fault or a stolen virtual CPU can make one sample cost milliseconds. To back off for
 * that would leave a long stretch of the run unseen. */
static int64_t lasting_cost(int64_t cost) {
    static int64_t earlier[2];
    int64_t least = earlier[0] < earlier[1] ? earlier[0] : earlier[1];
    earlier[0] = earlier[1], earlier[1] = cost;
    return cost < least ? cost : least;
}

/* The interval grows with the run, which bounds the journal, and with the cost of samples, which
 * bounds the slowdown. */
static void arm_next(int64_t cost) {
    if (--samples_until_slower == 0) {
        interval = 2 * interval + MILLISECOND;
        samples_until_slower = 1000;
    }
    int64_t affordable = 40 * lasting_cost(cost);
    arm(interval > affordable ? interval : affordable);
}

static struct registers registers_of(const mcontext_t *context) {
#if defined(__x86_64__)
    const greg_t *saved = context->gregs;
    return (struct registers){saved[REG_RIP], saved[REG_RSP], saved[REG_RBP], 0};
#else
    return (struct registers){context->pc, context->sp, context->regs[29], context->regs[30]};
#endif
}

static void on_signal(int number, siginfo_t *info, void *context_pointer) {
    (void)number;
    const mcontext_t *context = &((const ucontext_t *)context_pointer)->uc_mcontext;
    struct moment start = now();
    struct workspace *workspace = workspace_take();
    if (workspace) {
        struct text *record = &workspace->record;
        struct memory *memory = &workspace->memory;
        record_begin(record, "sample", start);
        uintptr_t state = record_stacks(workspace, registers_of(context));
        record_system_call(record, memory, context);
        record_number(record, python_is_in_callback(memory, &process_map, state));
        text_char(record, NEXT_FIELD);
        uintptr_t hook = python_hook_function(memory, &process_map, state);
        if (hook) write_native_frame(record, memory, &process_map, hook);
        record_number(record, clock_ns(CLOCK_THREAD_CPUTIME_ID) - start.cpu);
        batch_bypass(record);
        workspace_release(workspace);
    }
    if (info->si_code == SI_TIMER) arm_next(clock_ns(CLOCK_THREAD_CPUTIME_ID) - start.cpu);
}

static bool take_signal(int number) {
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    if (real_sigaction(number, NULL, &displaced) || displaced.sa_handler != SIG_DFL) return false;
    sample_signal = number;
    return real_sigaction(number, &action, NULL) == 0;
}

static void start_timer(void) {
    /* The kernel's id for a given thread's CPU clock, as pthread_getcpuclockid makes it. */
    long clock = (long)(int)(~(unsigned)sampled_thread << 3 | 6);
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = sample_signal};
    event._sigev_un._tid = sampled_thread;
    if (kernel_call(SYS_timer_create, clock, (long)&event, (long)&timer, 0) == 0) arm(interval);

    char buffer[128];
    struct text record = TEXT_IN(buffer);
    record_begin(&record, "sampler", now());
    record_number(&record, timer >= 0 ? sample_signal : 0);
    record_write(&record);
}

void sampler_start(void) {
    if (!sample_signal && !take_signal(SIGURG) && !take_signal(SPARE_SIGNAL)) return;
    sampled_thread = thread_id();
    sampled_process = process_id();
    interval = FIRST_INTERVAL;
    samples_until_slower = 60;
    start_timer();
}

void sampler_after_fork(void) { timer = -1; }

/* The target wants the signal for itself. It gets it, and sampling moves to a real-time signal. */
static void give_up_signal(void) {
    if (process_id() != sampled_process && timer >= 0) return; /* A vfork child shares our state. */
    int given_up = sample_signal;
    bool was_running = timer >= 0;
    if (was_running) kernel_call(SYS_timer_delete, timer, 0, 0, 0);
    timer = -1, sample_signal = 0;
    real_sigaction(given_up, &displaced, NULL);
    if (was_running && given_up == SIGURG && take_signal(SPARE_SIGNAL)) start_timer();
}

HOOK(int, sigaction, int number, const struct sigaction *action, struct sigaction *old) {
    if (!number || number != sample_signal) return REAL(sigaction)(number, action, old);
    if (!action) {
        if (old) *old = displaced;
        return 0;
    }
    give_up_signal();
    return REAL(sigaction)(number, action, old);
}

HOOK(sighandler_t, signal, int number, sighandler_t handler) {
    if (number && number == sample_signal) give_up_signal();
    return REAL(signal)(number, handler);
}

/* While the thread blocks the signal the timer is stopped, or sigpending and sigwait would see it.
 * A sample that fell due meanwhile is taken as the mask lifts, in the code that lifts it. */
static int change_mask(int (*real)(int, const sigset_t *, sigset_t *), int how, const sigset_t *set,
                       sigset_t *old) {
    static struct itimerspec remaining;
    static int64_t paused_at;
    if (set && is_main_thread && timer >= 0) {
        bool is_named = sigismember(set, sample_signal) == 1;
        bool is_paused = remaining.it_value.tv_sec || remaining.it_value.tv_nsec;
        bool blocks = is_named && how != SIG_UNBLOCK;
        bool unblocks = how == (is_named ? SIG_UNBLOCK : SIG_SETMASK);
        const struct itimerspec stopped = {0};
        if (blocks && !is_paused && process_id() == sampled_process) {
            kernel_call(SYS_timer_settime, timer, 0, (long)&stopped, (long)&remaining);
            paused_at = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        } else if (unblocks && is_paused && process_id() == sampled_process) {
            kernel_call(SYS_timer_settime, timer, 0, (long)&remaining, 0);
            remaining = stopped;
            if (clock_ns(CLOCK_THREAD_CPUTIME_ID) - paused_at > interval)
                kernel_call(SYS_tgkill, sampled_process, sampled_thread, sample_signal, 0);
        }
    }
    return real(how, set, old);
}

#define HOOK_MASK(name)                                                                            \
    HOOK(int, name, int how, const sigset_t *set, sigset_t *old) {                                 \
        return change_mask(REAL(name), how, set, old);                                             \
    }
HOOK_MASK(sigprocmask)
HOOK_MASK(pthread_sigmask)

static int real_sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    return REAL(sigaction)(number, action, old);
}
