/* Calls that are recorded however short they are: name look-ups, connections, ports, sleeps. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "../../common/held_signals.h"
#include "../aside.h"
#include "../evidence.h"
#include "../sampling/early_timers.h"
#include "interpose.h"
#include "paths.h"
#include "wakes.h"

enum { ADDRESS_SIZE = 128, MAX_SLEEPS = 1000 };

static const char *describe_address(const void *given, size_t size, struct text text) {
    union {
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
        char bytes[sizeof(struct sockaddr_un) + 1];
    } address = {.bytes = {0}};
    if (size > sizeof address.local) size = sizeof address.local;
    if (!memory_read_argument(given, &address, size)) {
        if (!memory_can_read_arguments()) RECORD_GAP("peers");
        return "";
    }
    char host[INET6_ADDRSTRLEN];
    int family = address.v4.sin_family;
    if (family == AF_UNIX) {
        const char *path = address.local.sun_path;
        text_string(&text, *path ? "unix:" : "unix:@");
        text_string(&text, *path ? path : path + 1);
    } else if (family == AF_INET || family == AF_INET6) {
        const void *raw = family == AF_INET ? (void *)&address.v4.sin_addr : &address.v6.sin6_addr;
        if (family == AF_INET6) text_char(&text, '[');
        text_string(&text, inet_ntop(family, raw, host, sizeof host));
        text_string(&text, family == AF_INET6 ? "]:" : ":");
        text_number(&text, ntohs(address.v4.sin_port));
    }
    return text_terminate(&text);
}

static int64_t inode_of(int socket) {
    struct stat status = {0};
    kernel_call(SYS_fstat, socket, (long)&status, 0, 0);
    return (int64_t)status.st_ino;
}

static void record_peer(int64_t inode, const void *address, size_t size) {
    char buffer[ADDRESS_SIZE];
    const char *peer = describe_address(address, size, TEXT_IN(buffer));
    if (*peer) record_connection(peer, inode);
}

static bool interrupts_calls(int signal) {
    struct {
        sighandler_t handler;
        uint64_t flags, restorer, mask;
    } action = {0};
    kernel_call(SYS_rt_sigaction, signal, 0, (long)&action, sizeof action.mask);
    return action.handler != SIG_DFL && action.handler != SIG_IGN && !(action.flags & SA_RESTART);
}

static void before_connect(int socket, const void *address, size_t size, bool *is_interrupted) {
    record_peer(inode_of(socket), address, size);
    for (uint64_t delayed = aside_delayed_signals(); delayed; delayed &= delayed - 1)
        *is_interrupted |= interrupts_calls(__builtin_ctzll(delayed) + 1);
}

/* A signal that came while the call was being recorded would have found it under way. */
static int connect_until_it_waits(int (*real)(int, const void *, socklen_t), int socket, const void *address,
                                  socklen_t size) {
    long flags = kernel_call(SYS_fcntl, socket, F_GETFL, 0, 0);
    if (flags < 0 || flags & O_NONBLOCK) return real(socket, address, size);
    kernel_call(SYS_fcntl, socket, F_SETFL, flags | O_NONBLOCK, 0);
    int result = real(socket, address, size);
    /* A local peer has answered already. */
    if (result && errno == EINPROGRESS) result = real(socket, address, size);
    if (result && (errno == EALREADY || errno == EAGAIN)) errno = EINTR;
    kernel_call(SYS_fcntl, socket, F_SETFL, flags, 0);
    return result;
}

static void note_connected(int socket) { record_connected(inode_of(socket)); }

HOOK(int, connect, int socket, const void *address, socklen_t size) {
    if (!(observing && address)) return REAL(connect)(socket, address, size);
    bool is_interrupted = false;
    ASIDE(before_connect, socket, address, size, &is_interrupted);
    int result = is_interrupted ? connect_until_it_waits(REAL(connect), socket, address, size)
                                : REAL(connect)(socket, address, size);
    if (result == 0) ASIDE(note_connected, socket);
    return result;
}

static void record_port(int socket) {
    struct sockaddr_un address;
    socklen_t size = sizeof address;
    char buffer[ADDRESS_SIZE];
    if (!kernel_call(SYS_getsockname, socket, (long)&address, (long)&size, 0))
        record_call("listen", describe_address(&address, size, TEXT_IN(buffer)));
}

/* Before the call, as --until-port ends the run the moment that the port is open. */
HOOK(int, listen, int socket, int backlog) {
    if (observing) ASIDE(record_port, socket);
    return REAL(listen)(socket, backlog);
}

/* This is how a program learns that a non-blocking connect has succeeded. */
HOOK(int, getsockopt, int socket, int level, int option, void *value, socklen_t *size) {
    int result = REAL(getsockopt)(socket, level, option, value, size);
    bool gave_error = result == 0 && level == SOL_SOCKET && option == SO_ERROR;
    if (observing && gave_error && *size == sizeof(int) && !__builtin_memcmp(value, &(int){0}, sizeof(int)))
        ASIDE(note_connected, socket);
    return result;
}

/* Of a run of datagrams through one socket, the first. */
static void record_recipient(int socket, const void *address, size_t size) {
    static THREAD_LOCAL int64_t last_inode;
    int64_t inode = observing && address ? inode_of(socket) : last_inode;
    if (inode != last_inode) ASIDE(record_peer, last_inode = inode, address, size);
}

HOOK(long, sendto, int socket, const void *data, size_t length, int flags, const void *address,
     socklen_t size) {
    record_recipient(socket, address, size);
    return REAL(sendto)(socket, data, length, flags, address, size);
}

HOOK(long, sendmsg, int socket, const struct msghdr *message, int flags) {
    long sent = REAL(sendmsg)(socket, message, flags);
    if (sent >= 0) record_recipient(socket, message->msg_name, message->msg_namelen);
    return sent;
}

static const char *address_asked_for(long address, long family, char buffer[ADDRESS_SIZE]) {
    return inet_ntop((int)family, (const void *)address, buffer, ADDRESS_SIZE);
}

/* An address that is already numeric is answered without asking anyone. */
static const char *unless_numeric(long name) {
    struct in6_addr unused;
    const char *host = (const char *)name;
    bool is_numeric = inet_pton(AF_INET, host, &unused) == 1 || inet_pton(AF_INET6, host, &unused) == 1;
    return is_numeric ? NULL : host;
}

#define HOOK_RESOLVER(name, subject)                                                               \
    HOOK(long, name, ANY_PARAMETERS, long g, long h) {                                             \
        char buffer[ADDRESS_SIZE] __attribute__((unused));                                         \
        const char *host = observing && a ? subject : NULL;                                        \
        if (!host) return REAL(name)(ANY_ARGUMENTS, g, h);                                         \
        bool was_recorded = record_call("resolve", host);                                          \
        long result = REAL(name)(ANY_ARGUMENTS, g, h);                                             \
        if (was_recorded) record_outcome("resolved");                                              \
        return result;                                                                             \
    }
HOOK_RESOLVER(getaddrinfo, unless_numeric(a))
HOOK_RESOLVER(gethostbyname, unless_numeric(a))
HOOK_RESOLVER(gethostbyname_r, unless_numeric(a))
HOOK_RESOLVER(gethostbyaddr, address_asked_for(a, c, buffer))
HOOK_RESOLVER(gethostbyaddr_r, address_asked_for(a, c, buffer))
HOOK_RESOLVER(getnameinfo, describe_address((const void *)a, (socklen_t)b, TEXT_IN(buffer)))

/* Sleeps are timed from outside. They are recorded so that even a short one is known, but only
 * afterwards: a signal that came during the recording would not cut the sleep short. */
static int sleep_in(int (*real)(ANY_PARAMETERS), ANY_PARAMETERS) {
    static int sleeps;
    paths_note_sleep();
    struct moment start = wait_begins();
    int result = real(ANY_ARGUMENTS);
    wait_ended(start, 0);
    if (is_main_thread && sleeps < MAX_SLEEPS) sleeps += record_call_begun_at(start, "sleep", "");
    else if (is_main_thread) RECORD_GAP("sleeps");
    return result;
}

#define HOOK_SLEEP(name)                                                                           \
    HOOK_VERSION("GLIBC_2.17", int, name, ANY_PARAMETERS) { return sleep_in(REAL(name), ANY_ARGUMENTS); }
HOOK_SLEEP(sleep)
HOOK_SLEEP(usleep)
HOOK_SLEEP(nanosleep)
HOOK_SLEEP(clock_nanosleep)

/* Up to 3.10, time.sleep is a select with no descriptors. */
HOOK(int, select, ANY_PARAMETERS) {
    return (int)a == 0 ? sleep_in(REAL(select), ANY_ARGUMENTS) : wait_undisturbed(ANY_ARGUMENTS, REAL(select));
}
