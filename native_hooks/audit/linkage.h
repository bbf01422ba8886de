#pragma once

#include <link.h>

/* Takes the version of the loader's audit interface. */
void linkage_start(unsigned int version);
/* Has the library's calls bound as they would be with no auditor. Call it before relocation. */
void linkage_keep_direct(struct link_map *library);
