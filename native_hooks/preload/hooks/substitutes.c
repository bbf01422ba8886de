#include "substitutes.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "interpose.h"

static long with_errno(long result) {
    if (result < 0) errno = (int)-result;
    return result < 0 ? -1 : result;
}

/* The target makes these calls, so they do not pass our gate. */
#define DEFINE_SYSTEM_CALL(name, number)                                                           \
    static long name(ANY_PARAMETERS) { return with_errno(ungated_call(number, ANY_ARGUMENTS)); }
DEFINE_SYSTEM_CALL(substitute_statx, SYS_statx)
DEFINE_SYSTEM_CALL(substitute_getdents64, SYS_getdents64)
DEFINE_SYSTEM_CALL(substitute_execveat, SYS_execveat)
DEFINE_SYSTEM_CALL(substitute_fstatat, SYS_newfstatat)

static int status_of(const char *path, struct stat *status, int flags) {
    return (int)substitute_fstatat(AT_FDCWD, (long)path, (long)status, flags, 0, 0);
}

int substitute_stat(const char *path, struct stat *status) { return status_of(path, status, 0); }

int substitute_lstat(const char *path, struct stat *status) {
    return status_of(path, status, AT_SYMLINK_NOFOLLOW);
}

void *substitute_for(const char *name) {
    static const struct {
        const char *name;
        void *function;
    } substitutes[] = {
        {"statx", substitute_statx},     {"getdents64", substitute_getdents64},
        {"stat", substitute_stat},       {"stat64", substitute_stat},
        {"lstat", substitute_lstat},     {"lstat64", substitute_lstat},
        {"fstatat", substitute_fstatat}, {"fstatat64", substitute_fstatat},
        {"execveat", substitute_execveat},
    };
    for (size_t index = 0; index < COUNT(substitutes); index++)
        if (!strcmp(name, substitutes[index].name)) return substitutes[index].function;
    /* With 64-bit offsets these are only other names. */
    if (!strcmp(name, "fcntl64")) return dlsym(RTLD_NEXT, "fcntl");
    if (!strcmp(name, "fts64_read")) return dlsym(RTLD_NEXT, "fts_read");
    return NULL;
}
