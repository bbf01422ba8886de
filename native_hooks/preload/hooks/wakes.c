/* Records which thread ends another's wait, and notes which has each lock. Every lock of Python's is
 * a semaphore, and so are its joins, events, queues and futures. An event loop is woken by a tiny
 * write to a descriptor. */
#include "wakes.h"

#include <sys/socket.h>
#include <sys/stat.h>

#include "../aside.h"
#include "../batch.h"
#include "../evidence.h"
#include "../sampling/early_timers.h"
#include "../thread_clock.h"
#include "../thread_table.h"
#include "interpose.h"
#include "readiness.h"

/* What is shorter or closer together than this is left out, and ever more so in a long run. */
struct allowance {
    int64_t threshold, recorded;
};
enum { RECORDS_PER_THRESHOLD = 4000 };

static bool allows(struct allowance *allowance, int64_t length) {
    if (length < allowance->threshold) return false;
    if (__atomic_add_fetch(&allowance->recorded, 1, __ATOMIC_RELAXED) % RECORDS_PER_THRESHOLD == 0) {
        allowance->threshold = 2 * allowance->threshold + MILLISECOND;
        RECORD_GAP("wakes");
    }
    return true;
}

struct moment wait_begins(void) {
    early_timers_hold();
    return this_thread ? now() : (struct moment){0, 0};
}

static void record_wait(int64_t start, int64_t start_cpu, int waker) {
    char buffer[192];
    struct text record = TEXT_IN(buffer);
    record_begin(&record, "waited", now());
    record_number(&record, start);
    record_number(&record, start_cpu);
    record_number(&record, waker);
    batch_bypass(&record);
}

void wait_ended(struct moment start, int waker) {
    /* Busy threads must not use up the main thread's records. */
    static struct allowance allowances[2] = {{MILLISECOND / 4, 0}, {MILLISECOND / 4, 0}};
    early_timers_release();
    if (!start.wall || !threads_are_several()) return;
    if (allows(&allowances[is_main_thread], clock_ns(CLOCK_MONOTONIC) - start.wall))
        ASIDE(record_wait, start.wall, start.cpu, waker);
}

static void record_long_wait(const char *call, int64_t start) {
    char buffer[24];
    struct text began = TEXT_IN(buffer);
    struct moment end = now();
    text_number(&began, start);
    account_for_lost_time(end);
    record_with_stacks("long-wait", end, call, text_terminate(&began));
}

static bool was_long(int64_t start) {
    static struct allowance allowance = {20 * MILLISECOND, 0};
    return is_main_thread && observing && allows(&allowance, clock_ns(CLOCK_MONOTONIC) - start);
}

void wait_note_if_long(const char *call, int64_t start) {
    if (was_long(start)) ASIDE(record_long_wait, call, start);
}

static void record_if_a_pipe(int descriptor, int64_t start) {
    struct stat status = {0};
    kernel_call(SYS_fstat, descriptor, (long)&status, 0, 0);
    if (S_ISFIFO(status.st_mode)) record_long_wait("read", start);
}

HOOK(long, read, int descriptor, void *data, size_t size) {
    int64_t start = clock_ns(CLOCK_MONOTONIC);
    long result = REAL(read)(descriptor, data, size);
    if (was_long(start)) ASIDE(record_if_a_pipe, descriptor, start);
    return result;
}

HOOK(int, poll, ANY_PARAMETERS) {
    int64_t start = clock_ns(CLOCK_MONOTONIC);
    int result = wait_undisturbed(ANY_ARGUMENTS, REAL(poll));
    wait_note_if_long("poll", start);
    return result;
}

/* A waiter names its semaphore here, and whoever posts it leaves its own id. Where two share an
 * entry, the waker of the first stays unknown. */
struct awaited {
    const void *volatile semaphore;
    volatile int poster;
};

static struct awaited *entry_of(const void *semaphore) {
    static struct awaited table[4096];
    return &table[(uintptr_t)semaphore * 0x9e3779b97f4a7c15 >> 52];
}

/* Another process, or the other end of a socket, may have been waiting for this. */
static void record_message(void) {
    static struct allowance allowance = {MILLISECOND / 4, 0};
    static THREAD_LOCAL int64_t latest;
    int64_t time = clock_ns(CLOCK_MONOTONIC);
    if (!allows(&allowance, time - latest)) return;
    latest = time;
    record_outcome("message");
}

/* glibc keeps the number of waiters after the value, and then a flag for one that processes share. */
static bool is_awaited_by_a_process(const void *semaphore) {
    const volatile uint32_t *words = semaphore;
    return words[1] && words[2];
}

static uint64_t lock_takers[1 << TAKER_BITS];

/* A release leaves the entry, as it is only read for a lock that somebody waits for. */
static int taken(void *semaphore, int result) {
    if (result) return result;
    uintptr_t address = (uintptr_t)semaphore;
    lock_takers[taker_slot(address)] = taker_entry(address, this_thread ? (uint64_t)this_thread->id : 0);
    process_map.lock_takers = (uintptr_t)lock_takers;
    return result;
}

HOOK(int, sem_trywait, void *semaphore) { return taken(semaphore, REAL(sem_trywait)(semaphore)); }

HOOK(int, sem_post, void *semaphore) {
    if (this_thread && is_awaited_by_a_process(semaphore)) record_message();
    struct awaited *entry = entry_of(semaphore);
    if (entry->semaphore == semaphore) entry->poster = this_thread ? this_thread->id : thread_id();
    return REAL(sem_post)(semaphore);
}

typedef int semaphore_wait(void *semaphore, long first, long second);

static int wait_on(semaphore_wait *real, void *semaphore, long first, long second) {
    if (!this_thread) return taken(semaphore, real(semaphore, first, second));
    struct awaited *entry = entry_of(semaphore);
    entry->poster = 0, entry->semaphore = semaphore;
    struct moment start = wait_begins();
    int result = taken(semaphore, real(semaphore, first, second));
    wait_ended(start, result == 0 && entry->semaphore == semaphore ? entry->poster : 0);
    wait_note_if_long("futex", start.wall);
    return result;
}

HOOK(int, sem_wait, void *semaphore, long first, long second) {
    return wait_on(REAL(sem_wait), semaphore, first, second);
}

HOOK(int, sem_timedwait, void *semaphore, long deadline, long unused) {
    return wait_on(REAL(sem_timedwait), semaphore, deadline, unused);
}

HOOK(int, sem_clockwait, void *semaphore, long clock, long deadline) {
    if (REAL(sem_clockwait)) return wait_on(REAL(sem_clockwait), semaphore, clock, deadline);
    /* glibc before 2.30 lacks it, but a program that looks for it finds this one. */
    struct timespec limit = *(const struct timespec *)deadline;
    int64_t shift = limit.tv_nsec + clock_ns(CLOCK_REALTIME) - clock_ns((int)clock);
    if (shift < 0) shift = 0;
    limit = (struct timespec){limit.tv_sec + shift / 1000000000, shift % 1000000000};
    return hook_sem_timedwait(semaphore, (long)&limit, 0);
}

typedef long writer(int descriptor, const void *data, size_t size, long flags);

static bool is_for_a_network(int descriptor) {
    struct sockaddr address = {.sa_family = AF_UNIX};
    socklen_t size = sizeof address;
    kernel_call(SYS_getsockname, descriptor, (long)&address, (long)&size, 0);
    return address.sa_family != AF_UNIX;
}

static void record_nudge(int64_t start) {
    char buffer[160];
    struct text record = TEXT_IN(buffer);
    record_begin(&record, "nudged", now());
    record_number(&record, start);
    batch_bypass(&record);
}

/* asyncio and trio send one byte to a socket, and libuv and libev write eight to an eventfd. */
static long write_through(writer *real, int descriptor, const void *data, size_t size, long flags) {
    static struct allowance allowance;
    static THREAD_LOCAL int64_t latest;
    bool may_wake = (size == 1 || size == 8) && descriptor > 2 && this_thread && threads_are_several();
    may_wake = may_wake && !is_for_a_network(descriptor);
    if (!may_wake && descriptor > 2 && this_thread) record_message();
    if (!may_wake) return real(descriptor, data, size, flags);
    int64_t start = clock_ns(CLOCK_MONOTONIC), since = start - latest;
    long result = real(descriptor, data, size, flags);
    latest = start;
    if (result > 0 && allows(&allowance, since)) ASIDE(record_nudge, start);
    return result;
}

HOOK(long, send, int descriptor, const void *data, size_t size, long flags) {
    return write_through(REAL(send), descriptor, data, size, flags);
}

HOOK(long, write, int descriptor, const void *data, size_t size, long unused) {
    if (descriptor == 1 || descriptor == 2) readiness_look_at(data, size);
    return write_through(REAL(write), descriptor, data, size, unused);
}
