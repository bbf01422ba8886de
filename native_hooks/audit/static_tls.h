/* With an auditor, the thread-local storage of the libraries that a program starts with comes out of
 * a small reserve. If theirs is too large, the program is started again before any of its code has
 * run: with a larger reserve if it may run Python, and otherwise without the auditor. */
#pragma once

#include <link.h>

/* Takes the version of the loader's audit interface. */
void static_tls_start(unsigned int version, char **environment);
/* Call for each library that the program starts with, as it is mapped. It may not return. */
void static_tls_add(const struct link_map *library);
