#include "paths.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "../aside.h"
#include "../batch.h"
#include "../thread_table.h"
#include "interpose.h"
#include "opens.h"
#include "uses.h"
#include "wakes.h"

/* The headers of glibc before 2.20 lack it. */
#ifndef F_OFD_SETLK
#define F_OFD_SETLK 37
#endif

enum { QUESTIONS_IN_A_TURN = 16 };

void paths_note_sleep(void) {
    if (this_thread) this_thread->questions_to_ignore = 0;
}

const char *paths_last_missing(void) {
    return this_thread && this_thread->last_was_missing ? this_thread->last_asked.path : "";
}

static void remember(long descriptor, long path_address, bool failed) {
    const char *path = (const char *)path_address;
    if (!this_thread || !path || (failed && errno == EFAULT) || !*path) return;
    this_thread->last_was_missing = false;
    /* A missing file may be what a walk then looks for, as after a mkdir of a folder that exists. */
    if (this_thread->questions_to_ignore && !failed && this_thread->questions_to_ignore--) return;
    this_thread->questions_to_ignore = failed && errno == EEXIST ? QUESTIONS_IN_A_TURN : 0;
    size_t length = strnlen(path, sizeof this_thread->last_asked.path - 1);
    memcpy(this_thread->last_asked.path, path, length);
    this_thread->last_asked.path[length] = '\0';
    this_thread->last_asked.descriptor = (int)descriptor;
    this_thread->last_asked.paths_asked++;
    this_thread->last_was_missing = failed && errno == ENOENT;
}

/* After any other failure, such as a filter's, the path may not be readable. */
static bool was_looked_up(long path_address, bool failed) {
    return path_address && (!failed || errno == ENOENT || errno == ENOTDIR) && *(const char *)path_address;
}

static void note_open(long descriptor, long path_address, long flags, bool failed) {
    if (flags & O_CREAT || !was_looked_up(path_address, failed)) return;
    bool reads = !failed && (flags & O_ACCMODE) == O_RDONLY && !(flags & (O_DIRECTORY | O_PATH));
    uses_note_open(reads ? USE_READ : USE_LOOK, (int)descriptor, (const char *)path_address);
}

#define HOOK_PATH(name, descriptor, path)                                                          \
    HOOK(int, name, ANY_PARAMETERS) {                                                              \
        int result = REAL(name)(ANY_ARGUMENTS);                                                    \
        remember(descriptor, path, result < 0);                                                    \
        if (was_looked_up(path, result < 0)) uses_note(USE_LOOK, descriptor, (const char *)path);  \
        return result;                                                                             \
    }
HOOK_PATH(access, AT_FDCWD, a)
HOOK_PATH(faccessat, a, b)
HOOK_PATH(mkdir, AT_FDCWD, a)
HOOK_PATH(mkdirat, a, b)
HOOK_PATH(link, AT_FDCWD, b)
HOOK_PATH(symlink, AT_FDCWD, b)
HOOK_PATH(statx, a, b)
HOOK_PATH(fstatat, a, b)
HOOK_PATH(fstatat64, a, b)
HOOK_PATH(stat, AT_FDCWD, a)
HOOK_PATH(stat64, AT_FDCWD, a)
HOOK_PATH(lstat, AT_FDCWD, a)
HOOK_PATH(lstat64, AT_FDCWD, a)
/* What stat, lstat and fstatat are compiled to for glibc before 2.33, as in most wheels. */
HOOK_PATH(__xstat, AT_FDCWD, b)
HOOK_PATH(__xstat64, AT_FDCWD, b)
HOOK_PATH(__lxstat, AT_FDCWD, b)
HOOK_PATH(__lxstat64, AT_FDCWD, b)
HOOK_PATH(__fxstatat, b, c)
HOOK_PATH(__fxstatat64, b, c)

/* A loop that writes a log is not waiting for it. */
static void remember_open(long descriptor, long path_address, bool failed, bool writes) {
    if (failed || !writes) remember(descriptor, path_address, failed);
    else if (this_thread) this_thread->last_was_missing = false;
}

#define HOOK_OPEN(name, descriptor, path, flags)                                                   \
    HOOK(int, name, ANY_PARAMETERS) {                                                              \
        int result = REAL(name)(ANY_ARGUMENTS);                                                    \
        remember_open(descriptor, path, result < 0, ((flags) & O_ACCMODE) == O_WRONLY);            \
        note_open(descriptor, path, flags, result < 0);                                            \
        if (result >= 0) opens_note(result, (int)descriptor, (const char *)path, (int)(flags));    \
        return result;                                                                             \
    }
HOOK_OPEN(open, AT_FDCWD, a, b)
HOOK_OPEN(open64, AT_FDCWD, a, b)
HOOK_OPEN(__open_2, AT_FDCWD, a, b)
HOOK_OPEN(__open64_2, AT_FDCWD, a, b)
HOOK_OPEN(openat, a, b, c)
HOOK_OPEN(openat64, a, b, c)
HOOK_OPEN(__openat_2, a, b, c)
HOOK_OPEN(__openat64_2, a, b, c)
HOOK_OPEN(creat, AT_FDCWD, a, O_WRONLY | O_CREAT)
HOOK_OPEN(creat64, AT_FDCWD, a, O_WRONLY | O_CREAT)

static int access_of(const char *mode) { return strchr(mode, '+') ? O_RDWR : *mode == 'r' ? O_RDONLY : O_WRONLY; }

#define HOOK_FOPEN(name)                                                                           \
    HOOK(void *, name, const char *path, const char *mode) {                                       \
        void *file = REAL(name)(path, mode);                                                       \
        remember_open(AT_FDCWD, (long)path, !file, file && *mode != 'r');                          \
        if (*mode == 'r') note_open(AT_FDCWD, (long)path, access_of(mode), !file);                 \
        if (file) opens_note(fileno(file), AT_FDCWD, path, access_of(mode));                       \
        return file;                                                                               \
    }
HOOK_FOPEN(fopen)
HOOK_FOPEN(fopen64)

/* A socket, or a lock on a file that is already open, is polled by its descriptor. */
static void remember_refusal(int descriptor) {
    char buffer[sizeof this_thread->last_asked.path];
    struct text path = TEXT_IN(buffer);
    text_path_at(&path, descriptor, "");
    this_thread->questions_to_ignore = 0;
    remember(AT_FDCWD, (long)text_terminate(&path), false);
}

static void remember_refused_lock(int descriptor) {
    ASIDE(remember_refusal, descriptor);
    this_thread->questions_to_ignore = QUESTIONS_IN_A_TURN;
}

#define HOOK_LOCK(name, asks_for_lock)                                                             \
    HOOK(int, name, ANY_PARAMETERS) {                                                              \
        int result = REAL(name)(ANY_ARGUMENTS);                                                    \
        if (result < 0 && (asks_for_lock) && this_thread) remember_refused_lock((int)a);           \
        return result;                                                                             \
    }
HOOK_LOCK(flock, true)
HOOK_LOCK(lockf, true)
HOOK_LOCK(lockf64, true)
HOOK_LOCK(fcntl, (int)b == F_SETLK || (int)b == F_OFD_SETLK)
HOOK_LOCK(fcntl64, (int)b == F_SETLK || (int)b == F_OFD_SETLK)

#define HOOK_RECEIVE(name)                                                                         \
    HOOK(long, name, ANY_PARAMETERS) {                                                             \
        long result = REAL(name)(ANY_ARGUMENTS);                                                   \
        if (result < 0 && errno == EAGAIN && this_thread) ASIDE(remember_refusal, (int)a);         \
        return result;                                                                             \
    }
HOOK_RECEIVE(recv)
HOOK_RECEIVE(recvfrom)
HOOK_RECEIVE(recvmsg)

/* A negative code is that of a signal. */
static void record_end_of_child(int child, int code) {
    char buffer[160];
    struct text record = TEXT_IN(buffer);
    record_begin(&record, "child-ended", now());
    record_number(&record, child);
    record_number(&record, code);
    batch_bypass(&record);
}

static void note_status(int child, const int *status, int64_t start) {
    if (!status || !(WIFEXITED(*status) || WIFSIGNALED(*status))) return;
    ASIDE(record_end_of_child, child, WIFEXITED(*status) ? WEXITSTATUS(*status) : -WTERMSIG(*status));
    wait_note_if_long("wait4", start);
}

static void note_poll(int child) {
    struct last_asked *asked = &this_thread->last_asked;
    asked->polls_of_child = asked->child == child ? asked->polls_of_child + 1 : 1;
    asked->child = child, asked->children_polled++;
}

/* Waiting for a child with a time limit is a loop of one of these calls and a sleep. */
#define HOOK_CHILD_WAIT(name, child, status)                                                       \
    HOOK(int, name, ANY_PARAMETERS) {                                                              \
        int64_t start = clock_ns(CLOCK_MONOTONIC);                                                 \
        int result = REAL(name)(ANY_ARGUMENTS);                                                    \
        if (this_thread && !result) note_poll((int)child);                                         \
        if (this_thread && result > 0) note_status(result, (const int *)status, start);            \
        return result;                                                                             \
    }
HOOK_CHILD_WAIT(waitpid, a, b)
HOOK_CHILD_WAIT(wait3, 0, a)
HOOK_CHILD_WAIT(wait4, a, b)

HOOK(int, waitid, idtype_t kind, id_t id, siginfo_t *found, int options) {
    int result = REAL(waitid)(kind, id, found, options);
    if (!this_thread || result || !found) return result;
    bool has_exited = found->si_code == CLD_EXITED;
    if (!found->si_pid) note_poll(kind == P_PID ? (int)id : 0);
    else if (has_exited || found->si_code == CLD_KILLED || found->si_code == CLD_DUMPED)
        ASIDE(record_end_of_child, found->si_pid, has_exited ? found->si_status : -found->si_status);
    return result;
}
