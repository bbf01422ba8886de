/* Lets importdiag start a target by the rules that the hooks follow for its children. */
#include "../common/inheritance.h"
#include "../common/kernel.h"

EXPORT int importdiag_program_kind(const char *path) { return (int)program_kind_of(path); }

EXPORT size_t importdiag_environment_size(char *const *environment) {
    return adapted_environment_size(environment);
}

EXPORT char **importdiag_adapt_environment(char *const *environment, int kind, void *memory) {
    /* Any other program counts for itself, so it trusts a filter that importdiag starts it under. */
    int filters = kind == PROGRAM_OPAQUE ? count_filters() : UNKNOWN_FILTERS;
    return adapt_environment(environment, inheritance_for((enum program_kind)kind, true, filters), memory);
}
