#pragma once

#include "../../common/kernel.h"

/* Enclose a wait of the calling thread. `waker` is the thread that ended it, or 0. */
struct moment wait_begins(void);
void wait_ended(struct moment start, int waker);

/* Records a long wait of the main thread's that has just ended, as a starved watcher may miss it. */
void wait_note_if_long(const char *call, int64_t start);
