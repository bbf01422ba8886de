#pragma once

#include <stdbool.h>

/* True in the process that importdiag itself started with `-X importtime`, and its forks. */
extern bool diverting_importtime;

struct interpreter_events {
    /* The probe calls it in a forked child that goes on running Python. */
    void (*on_fork)(void);
    void (*on_import)(void);
};

/* Returns false if `library`, a handle for dlsym, is not CPython 3.8 or later. */
bool interpreter_attach(void *library, const struct interpreter_events *events);
void interpreter_after_fork(void);
