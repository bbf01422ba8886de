/* libc's entry points for listing folders. Its walkers call the others internally, where no hook
 * can see it, so each has its own. */
#include "folders.h"

#include <dirent.h>
#include <fcntl.h>
#include <fts.h>
#include <ftw.h>
#include <glob.h>
#include <string.h>

#include "../aside.h"
#include "interpose.h"
#include "listings.h"
#include "substitutes.h"

static bool is_dot_entry(const char *name) {
    return name[0] == '.' && (!name[1] || (name[1] == '.' && !name[2]));
}

HOOK(DIR *, opendir, const char *path) {
    DIR *folder = REAL(opendir)(path);
    if (folder && observing) listings_note_folder(AT_FDCWD, path);
    return folder;
}

HOOK(DIR *, fdopendir, int descriptor) {
    DIR *folder = REAL(fdopendir)(descriptor);
    if (folder && observing) listings_note_folder(descriptor, "");
    return folder;
}

HOOK(int, closedir, DIR *folder) {
    if (observing) listings_note_progress();
    return REAL(closedir)(folder);
}

#define HOOK_READDIR(name)                                                                         \
    HOOK(struct dirent *, name, DIR *folder) {                                                     \
        struct dirent *entry = REAL(name)(folder);                                                 \
        if (entry && observing && !is_dot_entry(entry->d_name)) listings_note_entries(1);          \
        return entry;                                                                              \
    }
HOOK_READDIR(readdir)
HOOK_READDIR(readdir64)

#define HOOK_READDIR_R(name)                                                                       \
    HOOK(int, name, DIR *folder, struct dirent *room, struct dirent **entry) {                     \
        int error = REAL(name)(folder, room, entry);                                               \
        if (!error && *entry && observing && !is_dot_entry(room->d_name)) listings_note_entries(1);\
        return error;                                                                              \
    }
HOOK_READDIR_R(readdir_r)
HOOK_READDIR_R(readdir64_r)

/* A folder is recognised by its "." entry, which comes once. */
void note_raw_entries(int descriptor, const char *buffer, long size) {
    /* Without close_range, the child of `subprocess` lists its descriptors before it calls exec. */
    if (!observing || !listings_belong_to_caller()) return;
    long count = 0;
    for (long at = 0; at < size;) {
        unsigned short length;
        memcpy(&length, buffer + at + offsetof(struct dirent64, d_reclen), sizeof length);
        const char *name = buffer + at + offsetof(struct dirent64, d_name);
        if (!strcmp(name, ".")) listings_note_folder(descriptor, "");
        count += !is_dot_entry(name);
        at += length;
    }
    if (size > 0) listings_note_entries(count);
    else listings_note_progress();
}

HOOK(long, getdents64, int descriptor, char *buffer, size_t capacity) {
    long size = REAL(getdents64)(descriptor, buffer, capacity);
    note_raw_entries(descriptor, buffer, size);
    return size;
}

static void note_scanned(struct dirent **entries, int count) {
    long others = 0;
    for (int index = 0; index < count; index++) others += !is_dot_entry(entries[index]->d_name);
    if (others) listings_note_entries(others);
    listings_note_progress();
}

#define HOOK_SCANDIR(name, descriptor, path, list)                                                 \
    HOOK(int, name, ANY_PARAMETERS) {                                                              \
        if (!observing || !path) return REAL(name)(ANY_ARGUMENTS);                                 \
        listings_note_folder((int)descriptor, (const char *)path);                                 \
        int count = REAL(name)(ANY_ARGUMENTS);                                                     \
        note_scanned(count > 0 ? *(struct dirent ***)list : NULL, count);                          \
        return count;                                                                              \
    }
HOOK_SCANDIR(scandir, AT_FDCWD, a, b)
HOOK_SCANDIR(scandir64, AT_FDCWD, a, b)
HOOK_SCANDIR(scandirat, a, b, c)
HOOK_SCANDIR(scandirat64, a, b, c)

/* The visitor of ftw takes one argument less than that of nftw, and ignores the fourth. */
typedef int visitor(const char *path, const void *status, int type, void *position);

struct tree_walk {
    visitor *visit;
    size_t given_length;
    char root[PATH_SIZE / 2]; /* Absolute, as the walk may change folder. */
};

static THREAD_LOCAL const struct tree_walk *tree_walk;

static void note_subfolder(const char *root, const char *rest) {
    char buffer[PATH_SIZE];
    struct text folder = TEXT_IN(buffer);
    text_string(&folder, root);
    if (*rest != '/' && root[1]) text_char(&folder, '/');
    text_string(&folder, rest);
    listings_note_folder(AT_FDCWD, text_terminate(&folder));
}

static int count_and_visit(const char *path, const void *status, int type, void *position) {
    const struct tree_walk *walk = tree_walk;
    const char *rest = path + strnlen(path, walk->given_length);
    if (*rest && (type == FTW_D || type == FTW_DP)) ASIDE(note_subfolder, walk->root, rest);
    if (*rest) listings_note_entries(1);
    return walk->visit(path, status, type, position);
}

static void note_root(struct tree_walk *walk, const char *path) {
    struct text root = TEXT_IN(walk->root);
    text_path_at(&root, AT_FDCWD, path);
    listings_note_folder(AT_FDCWD, text_terminate(&root));
}

static int walk_tree(int (*real)(const char *, visitor *, int, int), const char *path,
                     visitor *visit, int descriptors, int flags) {
    struct tree_walk *walk = listings_are_wanted() && path ? map_memory(sizeof *walk) : NULL;
    if (!walk) return real(path, visit, descriptors, flags);
    walk->visit = visit, walk->given_length = strlen(path);
    const struct tree_walk *outer = tree_walk;
    tree_walk = walk;
    int64_t start = clock_ns(CLOCK_MONOTONIC);
    ASIDE(note_root, walk, path);
    int result = real(path, count_and_visit, descriptors, flags);
    listings_note_end_of_call(start);
    tree_walk = outer;
    kernel_call(SYS_munmap, (long)walk, sizeof *walk, 0, 0);
    return result;
}

#define HOOK_TREE_WALK(name)                                                                       \
    HOOK_VERSION("GLIBC_2.3.3", int, name, const char *path, visitor *visit, int limit, int flags) { \
        return walk_tree(REAL(name), path, visit, limit, flags);                                   \
    }
HOOK_TREE_WALK(ftw)
HOOK_TREE_WALK(ftw64)
HOOK_TREE_WALK(nftw)
HOOK_TREE_WALK(nftw64)

static FTSENT *note_fts_entry(FTSENT *entry) {
    if (!observing) return entry;
    if (!entry) listings_note_progress();
    else if (entry->fts_info == FTS_D) listings_note_folder(AT_FDCWD, entry->fts_accpath);
    if (entry && entry->fts_info != FTS_DP && entry->fts_level > 0) listings_note_entries(1);
    return entry;
}

HOOK(FTSENT *, fts_read, FTS *tree) { return note_fts_entry(REAL(fts_read)(tree)); }
HOOK(FTSENT *, fts64_read, FTS *tree) { return note_fts_entry(REAL(fts64_read)(tree)); }

/* glob can be told which functions to list with, so it is given the hooks above. */
static int glob_through_hooks(int (*real)(const char *, int, void *, glob_t *), const char *pattern,
                              int flags, void *on_error, glob_t *result) {
    if (!listings_are_wanted() || !result || flags & GLOB_ALTDIRFUNC)
        return real(pattern, flags, on_error, result);
    result->gl_opendir = (void *)hook_opendir;
    result->gl_readdir = (void *)hook_readdir;
    result->gl_closedir = (void *)hook_closedir;
    result->gl_stat = (void *)substitute_stat;
    result->gl_lstat = (void *)substitute_lstat;
    int64_t start = clock_ns(CLOCK_MONOTONIC);
    int status = real(pattern, flags | GLOB_ALTDIRFUNC, on_error, result);
    result->gl_flags &= ~GLOB_ALTDIRFUNC;
    listings_note_end_of_call(start);
    return status;
}

#define HOOK_GLOB(name)                                                                            \
    HOOK_VERSION("GLIBC_2.27", int, name, const char *pattern, int flags, void *on_error,          \
                 glob_t *result) {                                                                 \
        return glob_through_hooks(REAL(name), pattern, flags, on_error, result);                   \
    }
HOOK_GLOB(glob)
HOOK_GLOB(glob64)
