/* Writes records that carry the calling thread's stacks. */
#pragma once

#include "../stacks/native_stack.h"
#include "../stacks/python_lines.h"
#include "state.h"

/* Too large for a thread's stack, so a few are shared. */
struct workspace {
    bool taken;
    struct memory memory;
    struct line_bookmarks bookmarks;
    struct known_rules rules;
    struct text record;
    char buffer[32768];
};

/* Returns NULL when all are in use: a hook must never wait. */
struct workspace *workspace_take(void);
void workspace_release(struct workspace *workspace);

/* Adds the Python and the native stack to the workspace's record, and returns the thread state. */
uintptr_t record_stacks(struct workspace *workspace, struct registers registers);
uintptr_t record_python_stack(struct workspace *workspace);
/* Writes a record of one or, if `detail` is not NULL, two fields, and the calling thread's stacks. */
void record_with_stacks(const char *kind, struct moment moment, const char *subject,
                        const char *detail);

/* Records that the thread is about to act on `subject`. Returns false if it could not. */
bool record_call(const char *kind, const char *subject);
bool record_call_begun_at(struct moment start, const char *kind, const char *subject);
void record_connection(const char *peer, int64_t inode);
void record_connected(int64_t inode);
/* Writes a record without fields, as for how the thread's latest call has ended. */
void record_outcome(const char *kind);

void evidence_start(void);
void evidence_after_fork(void);
