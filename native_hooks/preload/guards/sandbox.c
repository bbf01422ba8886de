#include "sandbox.h"

#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "../../common/inheritance.h"
#include "../../stacks/memory.h"
#include "../aside.h"
#include "../batch.h"
#include "../hooks/interpose.h"
#include "../hooks/listings.h"
#include "../sampling/sampler.h"
#include "../thread_table.h"
#include "children.h"
#include "filter_reading.h"

/* The operations of the system call. The headers of CentOS 7 lack them. */
enum { SET_STRICT_MODE = 0, SET_FILTER = 1 };

static int filters_seen;

static void close_gates(bool is_gap_known) {
    observing = false;
    children_inherit_nothing(is_gap_known);
    if (auditors_gate) gate_close(auditors_gate);
    gate_close(&gate);
}

static void write_last_records(bool is_python) {
    /* Another library's constructor may run before ours. */
    if (!*journal_folder() && journal_locate(environ)) journal_map_seal();
    if (!is_python) return;
    listings_flush();
    batch_flush();
    RECORD_GAP("sandbox");
}

/* Our constructor may not have run yet. */
__attribute__((weak)) const char *Py_GetVersion(void);
static bool is_python_linked_in(void) { return Py_GetVersion; }

static void fall_silent(void) {
    bool has_sampled_others = sample_signal && threads_are_several();
    sampler_end();
    /* A handler that has begun in another thread still has to return, which takes a system call. */
    if (has_sampled_others) kernel_call(SYS_nanosleep, (long)&(struct timespec){0, 20 * MILLISECOND}, 0, 0, 0);
    bool is_python = observing || is_python_linked_in();
    ASIDE(write_last_records, is_python);
    close_gates(is_python);
}

static void read_filter(const struct sock_fprog *given, bool *may_harm) {
    struct sock_fprog filter;
    /* libseccomp passes NULL to learn what the kernel supports. */
    if (!given) return;
    *may_harm = !memory_can_read_arguments();
    if (!memory_read_argument(given, &filter, sizeof filter) || !filter.len || filter.len > BPF_MAXINSNS)
        return;
    struct sock_filter rules[filter.len];
    for (size_t done = 0, part; done < sizeof rules; done += part) {
        part = sizeof rules - done < SMALLEST_PAGE ? sizeof rules - done : SMALLEST_PAGE;
        if (!memory_read_argument((const char *)filter.filter + done, (char *)rules + done, part)) return;
    }
    *may_harm = !filter_spares_our_calls(rules, filter.len);
    filters_seen++;
    trusted_filters += trusted_filters != UNKNOWN_FILTERS;
}

static void before_sandbox(bool is_strict, long filter) {
    if (!interpose_is_on_glibc() || gate_is_closed()) return;
    bool may_harm = is_strict;
    if (!is_strict) ASIDE(read_filter, (const struct sock_fprog *)filter, &may_harm);
    if (may_harm) fall_silent();
}

void sandbox_before_prctl(long option, long mode, long filter) {
    bool is_strict = (int)mode == SECCOMP_MODE_STRICT;
    if ((int)option == PR_SET_SECCOMP && (is_strict || (int)mode == SECCOMP_MODE_FILTER))
        before_sandbox(is_strict, filter);
}

void sandbox_before_seccomp(long operation, long flags, long filter) {
    bool is_strict = (int)operation == SET_STRICT_MODE && !(int)flags && !filter;
    if (is_strict || (int)operation == SET_FILTER) before_sandbox(is_strict, filter);
}

void sandbox_check_inherited(char **environment) {
    trusted_filters = count_filters();
    if (!has_unseen_filter(environment, trusted_filters - filters_seen)) return;
    journal_note_loss_by_reading();
    close_gates(true);
}

GUARD(int, prctl, ANY_PARAMETERS) {
    sandbox_before_prctl(a, b, c);
    return REAL(prctl)(ANY_ARGUMENTS);
}
