/* Defines a function that stands in front of libc's. */
#pragma once

#include "../state.h"

struct interposed {
    const char *name;
    /* The symbol version to prefer, where old glibc would give dlsym an outdated one. */
    const char *version;
    void *address;
    /* Our own function, if it is a guard. */
    void *guard;
};

void *interpose_resolve(struct interposed *entry);

/* Elsewhere every hook only passes its call on. */
bool interpose_is_on_glibc(void);

/* Resolving takes the loader's lock, so it is done at the start, before any thread can hold it. */
void interpose_resolve_all(void);

#define HIDDEN __attribute__((visibility("hidden")))
extern struct interposed __start_interposed[] HIDDEN, __stop_interposed[] HIDDEN;

#define INTERPOSED(name, version, guard)                                                           \
    static struct interposed entry_##name                                                          \
        __attribute__((used, aligned(32), section("interposed"))) = {#name, version, NULL, guard}

/* The C name differs from the symbol's, because libc's headers may declare or rename that one. */
#define DEFINE_HOOK(type, name, ...)                                                               \
    EXPORT type hook_##name(__VA_ARGS__) __asm__(#name);                                           \
    type hook_##name(__VA_ARGS__)

#define HOOK_VERSION(version, type, name, ...)                                                     \
    INTERPOSED(name, version, NULL);                                                               \
    DEFINE_HOOK(type, name, __VA_ARGS__)
#define HOOK(type, name, ...) HOOK_VERSION(NULL, type, name, __VA_ARGS__)

/* A hook that keeps the target from harm, so that no caller may go round it: see libc_symbols.h.
 * `own_NAME` is that very function, where `hook_NAME` may be an earlier interposer's. */
#define GUARD_VERSION(version, type, name, ...)                                                    \
    static type own_##name(__VA_ARGS__) __attribute__((alias(#name)));                             \
    INTERPOSED(name, version, own_##name);                                                         \
    DEFINE_HOOK(type, name, __VA_ARGS__)
#define GUARD(type, name, ...) GUARD_VERSION(NULL, type, name, __VA_ARGS__)

#define NEXT(name) (entry_##name.address ? entry_##name.address : interpose_resolve(&entry_##name))
#define REAL(name) ((__typeof__(&hook_##name))NEXT(name))

/* Both supported ABIs pass these in registers, to a variadic function too, so a hook can forward
 * any function of up to six integer or pointer arguments without knowing their types. */
#define ANY_PARAMETERS long a, long b, long c, long d, long e, long f
#define ANY_ARGUMENTS a, b, c, d, e, f
