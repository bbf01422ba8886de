/* Decides how much of ours a new program gets, and makes its environment so. Only one that may run
 * Python gets the auditor, as that changes how the loader lays out thread-local storage. */
#pragma once

#include "program_file.h"
#include "text.h"

#define HOOKS_NAME "libimportdiag_preload.so"
#define AUDITOR_NAME "libimportdiag_audit.so"

/* Each includes those before it. */
enum carried { CARRIES_NOTHING, CARRIES_PROBE, CARRIES_HOOKS, CARRIES_AUDITOR };

/* In bytes: what the libraries that a Python starts with nearly always fit in. */
enum { USUAL_TLS_ROOM = 1024 };
enum { UNKNOWN_FILTERS = -1 };

struct inheritance {
    enum carried carried;
    /* With an auditor, glibc sets thread-local storage aside before it has seen the program's
     * libraries. Theirs then comes out of the reserve, which is made this much larger. */
    int64_t tls_room;
    /* How many seccomp filters are known to spare our calls. */
    int filters;
};

bool environment_preloads_hooks(char *const *environment);
/* Whether it does that, or names the auditor. */
bool environment_is_ours(char *const *environment);
/* Whether a program that is started now could load them, and write its journal. */
bool hooks_are_in_reach(char *const *environment);
struct inheritance inheritance_for(enum program_kind kind, bool are_hooks_in_reach, int filters);

/* The new environment is built in `memory`, of this size, and shares the strings that stay. It
 * takes no system call and little stack. */
size_t adapted_environment_size(char *const *environment);
char **adapt_environment(char *const *environment, struct inheritance inheritance, void *memory);

/* What this program was given. */
int64_t inherited_tls_room(char *const *environment);
/* How many seccomp filters the process has, or UNKNOWN_FILTERS. */
int count_filters(void);
/* Whether a program that has no hooks has added a seccomp filter on the way here. Nothing tells
 * what that allows. `inherited` is the number of filters that this program began with. */
bool has_unseen_filter(char *const *environment, int inherited);
