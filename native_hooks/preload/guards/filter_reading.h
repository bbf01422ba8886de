#pragma once

#include <linux/filter.h>
#include <stdbool.h>
#include <stddef.h>

/* Whether a seccomp filter leaves the process unharmed by every system call of ours, whatever its
 * arguments. One that the kernel would refuse may get either answer. */
bool filter_spares_our_calls(const struct sock_filter *rules, size_t count);
