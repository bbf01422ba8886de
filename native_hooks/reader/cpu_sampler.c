#include "cpu_sampler.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../common/kernel.h"

/* A power of two pages, of any size. It holds three samples, so the latest is not being rewritten. */
enum { RING_SIZE = 65536 };

/* The kernel numbers the registers, and writes those that are asked for in that order. */
#if defined(__x86_64__)
#define REGISTER_MASK (7ULL << 6)
struct registers cpu_sample_registers(const struct cpu_sample *sample) {
    const uint64_t *saved = sample->registers;
    return (struct registers){.fp = saved[0], .sp = saved[1], .pc = saved[2]};
}
#else
#define REGISTER_MASK (15ULL << 29)
struct registers cpu_sample_registers(const struct cpu_sample *sample) {
    const uint64_t *saved = sample->registers;
    return (struct registers){.fp = saved[0], .link = saved[1], .sp = saved[2], .pc = saved[3]};
}
#endif

/* Returns NULL where the kernel refuses. */
EXPORT void *importdiag_start_sampler(int thread) {
    struct perf_event_attr wanted = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof wanted,
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = MILLISECOND,
        .sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .sample_regs_user = REGISTER_MASK,
        .sample_stack_user = sizeof ((struct cpu_sample *)0)->stack,
    };
    long event = kernel_call6(SYS_perf_event_open, (long)&wanted, thread, -1, -1, 0, 0);
    if (event == -EACCES) { /* Most users may sample only outside the kernel. */
        wanted.exclude_kernel = wanted.exclude_hv = 1;
        event = kernel_call6(SYS_perf_event_open, (long)&wanted, thread, -1, -1, 0, 0);
    }
    if (event < 0) return NULL;
    /* The kernel writes over the oldest samples of a ring that is mapped read-only. */
    void *sampler = mmap(NULL, getpagesize() + RING_SIZE, PROT_READ, MAP_SHARED, event, 0);
    close(event);
    return sampler == MAP_FAILED ? NULL : sampler;
}

EXPORT void importdiag_stop_sampler(void *sampler) { munmap(sampler, getpagesize() + RING_SIZE); }

bool cpu_sampler_latest(const void *sampler, struct cpu_sample *sample) {
    const struct perf_event_mmap_page *state = sampler;
    const char *ring = (const char *)sampler + getpagesize();
    uint64_t head = __atomic_load_n(&state->data_head, __ATOMIC_ACQUIRE);
    if (head < sizeof *sample) return false;
    size_t start = (head - sizeof *sample) % RING_SIZE;
    size_t before_wrap = RING_SIZE - start < sizeof *sample ? RING_SIZE - start : sizeof *sample;
    memcpy(sample, ring + start, before_wrap);
    memcpy((char *)sample + before_wrap, ring, sizeof *sample - before_wrap);
    bool is_intact = __atomic_load_n(&state->data_head, __ATOMIC_ACQUIRE) - head <= sizeof *sample;
    return is_intact && sample->header.type == PERF_RECORD_SAMPLE &&
           sample->header.size == sizeof *sample && sample->used <= sizeof sample->stack;
}
