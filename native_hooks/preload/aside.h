/* Runs our work on a stack of our own. The target's may be a fiber's or a signal handler's, with a
 * few hundred bytes to spare, and nothing tells that from a roomy one. */
#pragma once

#include "../stacks/native_stack.h"

typedef void aside_function(void);

/* Calls a function of up to four integers or pointers, with all signals blocked: a handler of the
 * target's must not find itself on our stack. In a sandbox it does nothing. */
#define ASIDE(function, ...)                                                                       \
    ((void)(0 && (function(__VA_ARGS__), 0)), ASIDE_WITH(function, __VA_ARGS__, 0, 0, 0, 0))
#define ASIDE_WITH(function, a, b, c, d, ...)                                                      \
    aside_call((long)(a), (long)(b), (long)(c), (long)(d), (aside_function *)function)
void aside_call(long a, long b, long c, long d, aside_function *function);

/* These are for a function that runs aside. The first tells where its thread's own stack ends. */
struct registers aside_caller(void);
/* The signals that have come meanwhile, and will be delivered as it returns. */
uint64_t aside_delayed_signals(void);
