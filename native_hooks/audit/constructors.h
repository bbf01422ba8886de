#pragma once

#include <link.h>
#include <stdbool.h>

/* Arranges for the library's constructors to be timed. Returns false if it has none, or if its
 * dynamic section cannot be changed. */
bool constructors_intercept(struct link_map *library);
void constructors_forget(const struct link_map *library);
