/* Defines a function that stands in front of libc's. */
#pragma once

#include "../state.h"

struct interposed {
    const char *name;
    /* The symbol version to prefer, where old glibc would give dlsym an outdated one. */
    const char *version;
    void *address;
    void *padding; /* Keeps the entries of the section evenly spaced. */
};

void *interpose_resolve(struct interposed *entry);

/* Elsewhere every hook only passes its call on. */
bool interpose_is_on_glibc(void);

/* Resolving takes the loader's lock, so it is done at the start, before any thread can hold it. */
void interpose_resolve_all(void);

/* The C name differs from the symbol's, because libc's headers may declare or rename that one. */
#define HOOK_VERSION(version, type, name, ...)                                                     \
    static struct interposed entry_##name                                                          \
        __attribute__((used, aligned(32), section("interposed"))) = {#name, version, NULL, NULL};  \
    EXPORT type hook_##name(__VA_ARGS__) __asm__(#name);                                           \
    type hook_##name(__VA_ARGS__)

#define HOOK(type, name, ...) HOOK_VERSION(NULL, type, name, __VA_ARGS__)

#define REAL(name)                                                                                 \
    ((__typeof__(&hook_##name))(entry_##name.address ? entry_##name.address                        \
                                                     : interpose_resolve(&entry_##name)))

/* Both supported ABIs pass these in registers, to a variadic function too, so a hook can forward
 * any function of up to six integer or pointer arguments without knowing their types. */
#define ANY_PARAMETERS long a, long b, long c, long d, long e, long f
#define ANY_ARGUMENTS a, b, c, d, e, f
