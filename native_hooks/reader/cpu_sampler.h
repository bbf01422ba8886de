/* Has the kernel sample a running thread's registers and stack. That neither signals nor stops the
 * thread, and it ends when importdiag does. */
#pragma once

#include <linux/perf_event.h>

#include "../stacks/native_stack.h"

#if defined(__x86_64__)
enum { SAMPLED_REGISTERS = 3 };
#else
enum { SAMPLED_REGISTERS = 4 };
#endif

/* As the kernel writes it. */
struct cpu_sample {
    struct perf_event_header header;
    uint64_t abi, registers[SAMPLED_REGISTERS], stack_size;
    unsigned char stack[16384];
    uint64_t used;
};

bool cpu_sampler_latest(const void *sampler, struct cpu_sample *sample);
struct registers cpu_sample_registers(const struct cpu_sample *sample);
