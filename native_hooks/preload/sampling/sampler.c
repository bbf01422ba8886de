/* Each thread's timer runs on its own CPU clock, so it never interrupts a blocked call. Its signal is
 * SIGURG, which is ignored by default: a stray one cannot kill the target. */
#include "sampler.h"

#include <signal.h>
#include <sys/resource.h>
#include <ucontext.h>

#include "../../common/held_signals.h"
#include "../../stacks/python_stack.h"
#include "../aside.h"
#include "../batch.h"
#include "../evidence.h"
#include "../hooks/interpose.h"
#include "../thread_clock.h"
#include "signal_stack.h"
#include "system_call.h"

#define FIRST_INTERVAL (3 * MILLISECOND)
#define SPARE_SIGNAL (SIGRTMAX - 5)

/* Each timer counts against the limit on queued signals. Even a small machine's is above this. */
enum { LOWEST_SIGNAL_LIMIT = 1024 };

int sample_signal;
static int sampled_process;
static struct sigaction displaced;
/* The main thread has its own. The others share one, so that their number cannot fill the journal. */
static struct schedule {
    int64_t interval, samples_until_slower;
} schedules[2];

INTERPOSED(sigaction, NULL, NULL);

static int real_sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    return ((__typeof__(&sigaction))NEXT(sigaction))(number, action, old);
}

static struct itimerspec once_after(int64_t nanoseconds) {
    return (struct itimerspec){.it_value = {nanoseconds / 1000000000, nanoseconds % 1000000000}};
}

static void arm(struct python_thread *thread, struct itimerspec once) {
    kernel_call(SYS_timer_settime, thread->sampling.timer, 0, (long)&once, 0);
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

static void take_sample(const siginfo_t *info, const mcontext_t *context) {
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
    if (info->si_code == SI_TIMER && this_thread && !this_thread->sampling.paused_by) arm_next(cost);
}

/* Besides the timers, only importdiag sends the signal, from outside and to one thread. */
static bool is_meant_for_target(const siginfo_t *info) {
    return info->si_code != SI_TIMER && (info->si_code != SI_TKILL || info->si_pid == process_id());
}

/* The target has left the signal's default action, which for the spare one ends the process. */
static void on_signal_aside(int number, const siginfo_t *info, const ucontext_t *context) {
    if (!is_meant_for_target(info)) return take_sample(info, &context->uc_mcontext);
    if (number == SIGURG) return;
    real_sigaction(number, &displaced, NULL);
    kernel_call(SYS_tgkill, process_id(), thread_id(), number, 0);
}

static void on_signal(int number, siginfo_t *info, void *context) {
    ASIDE(on_signal_aside, number, info, context);
}

static bool take_signal(int number) {
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};
    /* Once the handler has left the alternate stack, another would overwrite its frame there.
     * sigfillset would leave out libc's own signals. */
    memset(&action.sa_mask, 0xff, sizeof action.sa_mask);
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
    if (!thread->sampling.paused_by) arm(thread, once_after(FIRST_INTERVAL));
}

static void stop_timer(struct python_thread *thread) {
    int timer = thread->sampling.timer;
    thread->sampling.timer = -1;
    if (timer >= 0) kernel_call(SYS_timer_delete, timer, 0, 0, 0);
}

static void restart_timer(struct python_thread *thread) {
    if (thread->sampling.timer < 0) return;
    stop_timer(thread);
    start_timer(thread);
}

static void announce_signal(int number) {
    char buffer[128];
    struct text record = TEXT_IN(buffer);
    record_begin(&record, "sampler", now());
    record_number(&record, number);
    record_write(&record);
}

/* A vfork child shares our state, but not our timers. */
static bool has_own_timer(const struct python_thread *thread) {
    return thread->sampling.timer >= 0 && process_id() == sampled_process;
}

void sampler_pause(enum pause_reason reason) {
    struct python_thread *thread = this_thread;
    if (!thread || thread->sampling.paused_by & reason || !has_own_timer(thread)) return;
    bool was_running = !thread->sampling.paused_by;
    thread->sampling.paused_by |= reason;
    if (!was_running) return;
    kernel_call(SYS_timer_settime, thread->sampling.timer, 0, (long)&(struct itimerspec){0},
                (long)&thread->sampling.remaining);
    thread->sampling.paused_at = clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

/* A sample that fell due meanwhile is taken at once, in the code that ends the pause. */
void sampler_resume(enum pause_reason reason) {
    struct python_thread *thread = this_thread;
    if (!thread || !(thread->sampling.paused_by & reason) || !has_own_timer(thread)) return;
    if (thread->sampling.paused_by &= ~reason) return;
    const struct itimerspec remaining = thread->sampling.remaining, long_ago = once_after(1);
    int64_t paused_for = clock_ns(CLOCK_THREAD_CPUTIME_ID) - thread->sampling.paused_at;
    if (paused_for > schedules[is_main_thread].interval)
        kernel_call(SYS_timer_settime, thread->sampling.timer, TIMER_ABSTIME, (long)&long_ago, 0);
    else if (remaining.it_value.tv_sec || remaining.it_value.tv_nsec) arm(thread, remaining);
    else arm(thread, once_after(FIRST_INTERVAL));
}

void sampler_check_stack(void) {
    if (!has_own_timer(this_thread)) return;
    if (signal_stack_provide()) sampler_resume(STACK_IS_UNFIT);
    else RECORD_GAP("signal-stack");
}

static bool has_timers_to_spare(void) {
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    kernel_call(SYS_prlimit64, 0, RLIMIT_SIGPENDING, 0, (long)&limit);
    /* gVisor gives 0 and has no limit. On Linux there is then nothing to take from the target. */
    bool is_low = limit.rlim_cur && limit.rlim_cur < LOWEST_SIGNAL_LIMIT;
    if (is_low) RECORD_GAP("timers");
    return !is_low;
}

void sampler_start(void) {
    if (is_main_thread) {
        if (!has_timers_to_spare()) return;
        if (!sample_signal && !take_signal(SIGURG) && !take_signal(SPARE_SIGNAL)) return;
        sampled_process = process_id();
        schedules[0] = schedules[1] = (struct schedule){FIRST_INTERVAL, 60};
    }
    if (!sample_signal) return;
    /* A thread is born with the mask of the one that made it. */
    uint64_t blocked = 0;
    kernel_call(SYS_rt_sigprocmask, SIG_BLOCK, 0, (long)&blocked, sizeof blocked);
    if (blocked & SIGNAL_BIT(sample_signal)) this_thread->sampling.paused_by |= SIGNAL_IS_BLOCKED;
    if (!signal_stack_provide()) {
        this_thread->sampling.paused_by |= STACK_IS_UNFIT;
        RECORD_GAP("signal-stack");
    }
    start_timer(this_thread);
    if (is_main_thread) announce_signal(this_thread->sampling.timer >= 0 ? sample_signal : 0);
}

void sampler_at_thread_end(struct python_thread *thread) {
    stop_timer(thread);
    signal_stack_at_thread_end();
}

static void give_up_signal(bool may_take_spare) {
    int given_up = sample_signal;
    bool is_sampled_here = process_id() == sampled_process;
    const struct sigaction original = displaced, ignoring = {.sa_handler = SIG_IGN};
    bool is_vfork_child = !is_sampled_here && this_thread && this_thread->sampling.timer >= 0;
    if (!given_up || is_vfork_child) return;
    bool has_lock = thread_table_lock();
    if (!(is_sampled_here && may_take_spare && take_signal(SPARE_SIGNAL))) sample_signal = 0;
    thread_table_visit(restart_timer);
    if (has_lock) thread_table_unlock();
    /* Ignoring it drops those that are still on their way to any thread. */
    real_sigaction(given_up, &ignoring, NULL);
    real_sigaction(given_up, &original, NULL);
    if (is_sampled_here) announce_signal(sample_signal);
}

void sampler_yield_signal(int number) {
    if (number && number == sample_signal) ASIDE(give_up_signal, number == SIGURG);
}

void sampler_end(void) {
    if (sample_signal) ASIDE(give_up_signal, false);
}

void sampler_check_limit(void) {
    if (!has_timers_to_spare()) sampler_end();
}

const struct sigaction *sampler_displaced_action(void) { return &displaced; }
