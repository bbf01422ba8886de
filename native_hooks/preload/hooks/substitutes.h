/* Stands in for the hooked functions that an old glibc lacks. A program that checks for one at run
 * time, as Rust's standard library does for statx, finds the hook and calls it. */
#pragma once

#include <sys/stat.h>

/* Returns NULL if there is none. */
void *substitute_for(const char *name);

int substitute_stat(const char *path, struct stat *status);
int substitute_lstat(const char *path, struct stat *status);
