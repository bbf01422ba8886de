#pragma once

#include "../../common/kernel.h"

/* Enclose a wait of the calling thread. `waker` is the thread that ended it, or 0. */
struct moment wait_begins(void);
void wait_ended(struct moment start, int waker);
