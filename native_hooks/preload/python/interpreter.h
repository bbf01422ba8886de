#pragma once

#include <stdbool.h>

/* True in the process that importdiag itself started with `-X importtime`, and its forks. */
extern bool diverting_importtime;

/* Returns false if `library`, a handle for dlsym, is not CPython 3.8 or later. The probe calls
 * `on_fork` in a forked child that goes on running Python. */
bool interpreter_attach(void *library, void (*on_fork)(void));
void interpreter_after_fork(void);
