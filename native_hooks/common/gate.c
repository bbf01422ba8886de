#include "gate.h"

#include "kernel.h"

struct gate gate;

void gate_close(struct gate *any) {
    if (!(gate_add(any, 0) & GATE_CLOSED)) gate_add(any, GATE_CLOSED);
    /* The wait is bounded, as a signal handler may have interrupted the caller itself inside. */
    for (int tries = 0; gate_add(any, 0) >= ONE_INSIDE && tries < 2000; tries++)
        ungated_call(SYS_nanosleep, (long)&(struct timespec){0, MILLISECOND}, 0, 0, 0, 0, 0);
}
