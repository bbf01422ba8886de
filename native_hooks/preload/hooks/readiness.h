#pragma once

#include <stddef.h>

void readiness_start(void);
/* Takes what the calling thread is about to print. */
void readiness_look_at(const void *data, size_t size);
