/* Each thread's timer runs on its own CPU clock, so it never interrupts a blocked call. Its signal is
 * SIGURG, which is ignored by default: a stray one cannot kill the target. */
#include "sampler.h"

#include <signal.h>
#include <ucontext.h>

#include "../stacks/python_stack.h"
#include "batch.h"
#include "evidence.h"
#include "hooks/interpose.h"
#include "system_call.h"
#include "thread_clock.h"

#define FIRST_INTERVAL (3 * MILLISECOND)
#define SPARE_SIGNAL (SIGRTMAX - 5)

static int sample_signal, sampled_process;
static struct sigaction displaced;
/* The main thread has its own. The others share one, so that their number cannot fill the journal. */
static struct schedule {
    int64_t interval, samples_until_slower;
} schedules[2];

static int real_sigaction(int number, const struct sigaction *action, struct sigaction *old);

static struct itimerspec once_after(int64_t nanoseconds) {
    return (struct itimerspec){.it_value = {nanoseconds / 1000000000, nanoseconds % 1000000000}};
}

static void arm(struct python_thread *thread, struct itimerspec once) {
    kernel_call(SYS_timer_settime, thread->sampling.timer, 0, (long)&once, 0);
}

static bool is_paused(const struct python_thread *thread) {
    return thread->sampling.remaining.it_value.tv_sec || thread->sampling.remaining.it_value.tv_nsec;
}

/* A page fault or a stolen virtual CPU can make one sample cost milliseconds. To back off for
 * that would leave a long stretch of the run unseen. */
static int64_t lasting_cost(int64_t cost) {
    int64_t *earlier = this_thread->sampling.earlier_costs;
    int64_t least = earlier[0] < earlier[1] ? earlier[0] : earlier[1];
    earlier[0] = earlier[1], earlier[1] = cost;
    return cost < least ? cost : least;
}

/* The interval grows with the run, which bounds the journal, and with the cost of samples, which
 * bounds the slowdown. */
static void arm_next(int64_t cost) {
    struct schedule *schedule = &schedules[is_main_thread];
    if (__atomic_sub_fetch(&schedule->samples_until_slower, 1, __ATOMIC_RELAXED) == 0) {
        schedule->interval = 2 * schedule->interval + MILLISECOND;
        schedule->samples_until_slower = 1000;
    }
    int64_t affordable = 40 * lasting_cost(cost);
    arm(this_thread, once_after(schedule->interval > affordable ? schedule->interval : affordable));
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
    account_for_lost_time(start);
    struct workspace *workspace = workspace_take();
    int64_t cost = 0;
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
        record_number(record, cost = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start.cpu);
        batch_bypass(record);
        workspace_release(workspace);
    }
    if (info->si_code == SI_TIMER && this_thread) arm_next(cost);
}

static bool take_signal(int number) {
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    if (real_sigaction(number, NULL, &displaced) || displaced.sa_handler != SIG_DFL) return false;
    sample_signal = number;
    return real_sigaction(number, &action, NULL) == 0;
}

static void start_timer(struct python_thread *thread) {
    /* The kernel's id for a given thread's CPU clock, as pthread_getcpuclockid makes it. */
    long clock = (long)(int)(~(unsigned)thread->id << 3 | 6);
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = sample_signal};
    event._sigev_un._tid = thread->id;
    if (!sample_signal || kernel_call(SYS_timer_create, clock, (long)&event, (long)&thread->sampling.timer, 0))
        return;
    if (!is_paused(thread)) arm(thread, once_after(FIRST_INTERVAL));
}

static void announce_signal(int number) {
    char buffer[128];
    struct text record = TEXT_IN(buffer);
    record_begin(&record, "sampler", now());
    record_number(&record, number);
    record_write(&record);
}

void sampler_start(void) {
    if (is_main_thread) {
        if (!sample_signal && !take_signal(SIGURG) && !take_signal(SPARE_SIGNAL)) return;
        sampled_process = process_id();
        schedules[0] = schedules[1] = (struct schedule){FIRST_INTERVAL, 60};
    }
    /* A thread is born with the mask of the one that made it. */
    uint64_t blocked = 0;
    kernel_call(SYS_rt_sigprocmask, SIG_BLOCK, 0, (long)&blocked, sizeof blocked);
    if (sample_signal && blocked >> (sample_signal - 1) & 1)
        this_thread->sampling.remaining = once_after(FIRST_INTERVAL);
    start_timer(this_thread);
    if (is_main_thread) announce_signal(this_thread->sampling.timer >= 0 ? sample_signal : 0);
}

void sampler_stop(struct python_thread *thread) {
    int timer = thread->sampling.timer;
    thread->sampling.timer = -1;
    if (timer >= 0) kernel_call(SYS_timer_delete, timer, 0, 0, 0);
}

static void restart_timer(struct python_thread *thread) {
    if (thread->sampling.timer < 0) return;
    sampler_stop(thread);
    start_timer(thread);
}

/* The target wants the signal for itself. It gets it, and sampling moves to a real-time signal. */
static void give_up_signal(void) {
    bool is_sampled_here = process_id() == sampled_process;
    /* A vfork child shares our state. */
    if (!is_sampled_here && this_thread && this_thread->sampling.timer >= 0) return;
    int given_up = sample_signal;
    const struct sigaction original = displaced;
    bool has_lock = thread_table_lock();
    if (!(is_sampled_here && given_up == SIGURG && take_signal(SPARE_SIGNAL))) sample_signal = 0;
    thread_table_visit(restart_timer);
    if (has_lock) thread_table_unlock();
    real_sigaction(given_up, &original, NULL);
    if (is_sampled_here) announce_signal(sample_signal);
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
    struct python_thread *thread = this_thread;
    if (set && thread && thread->sampling.timer >= 0) {
        bool is_named = sigismember(set, sample_signal) == 1;
        bool blocks = is_named && how != SIG_UNBLOCK;
        bool unblocks = how == (is_named ? SIG_UNBLOCK : SIG_SETMASK);
        const struct itimerspec stopped = {0};
        if (blocks && !is_paused(thread) && process_id() == sampled_process) {
            kernel_call(SYS_timer_settime, thread->sampling.timer, 0, (long)&stopped,
                        (long)&thread->sampling.remaining);
            thread->sampling.paused_at = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        } else if (unblocks && is_paused(thread) && process_id() == sampled_process) {
            arm(thread, thread->sampling.remaining);
            thread->sampling.remaining = stopped;
            int64_t paused_for = clock_ns(CLOCK_THREAD_CPUTIME_ID) - thread->sampling.paused_at;
            if (paused_for > schedules[is_main_thread].interval)
                kernel_call(SYS_tgkill, sampled_process, thread->id, sample_signal, 0);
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
