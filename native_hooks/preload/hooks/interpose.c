#include "interpose.h"

#include <dlfcn.h>
#include <errno.h>

#include "substitutes.h"

#if defined(__x86_64__)
#define OLDEST_VERSION "GLIBC_2.2.5"
#else
#define OLDEST_VERSION "GLIBC_2.17"
#endif

/* A child that is built for musl inherits the library too, and must be able to load it. */
#pragma weak dlvsym

bool interpose_is_on_glibc(void) { return dlvsym; }

static void *preferred_version(const struct interposed *entry, void *address) {
    /* An unversioned answer from another interposer is kept; only libc's own is exchanged. */
    if (entry->version && address == dlvsym(RTLD_NEXT, entry->name, OLDEST_VERSION)) {
        void *preferred = dlvsym(RTLD_NEXT, entry->name, entry->version);
        if (preferred) address = preferred;
    }
    /* Some names are only kept for old binaries, and dlsym does not see those. */
    if (!address) address = dlvsym(RTLD_NEXT, entry->name, OLDEST_VERSION);
    if (!address) address = dlvsym(RTLD_NEXT, entry->name, "GLIBC_2.4");
    return address;
}

void *interpose_resolve(struct interposed *entry) {
    int saved_errno = errno;
    void *address = dlsym(RTLD_NEXT, entry->name);
    if (interpose_is_on_glibc()) address = preferred_version(entry, address);
    if (!address) address = substitute_for(entry->name);
    dlerror();
    errno = saved_errno;
    return entry->address = address;
}

void interpose_resolve_all(void) {
    for (struct interposed *entry = __start_interposed; entry < __stop_interposed; entry++)
        interpose_resolve(entry);
}
