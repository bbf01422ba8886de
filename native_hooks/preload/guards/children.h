#pragma once

#include <stdbool.h>

/* The seccomp filters that the process began with, and those that a hook has read since. */
extern int trusted_filters;

/* Takes everything of ours out of this process's own environment, which some ways to start a child
 * pass on where no hook can see it. Unless the gap is known, a later child breaks the seal. */
void children_inherit_nothing(bool is_gap_known);

/* execve and execveat, by way of `real`. */
int replace_program(void *real, const char *path, char *const *arguments, char *const *environment);
int replace_program_at(void *real, int folder, const char *path, char *const *arguments,
                       char *const *environment, int flags);
