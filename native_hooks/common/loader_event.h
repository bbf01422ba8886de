/* What the auditor tells the preloaded library. They live in different link namespaces and cannot
 * name each other's symbols, so the receiver is the preloaded library's ELF entry point. */
#pragma once

enum loader_event { LOADER_STARTS_LOAD, LOADER_CHANGED_OBJECTS, LOADER_CONSTRUCTED };

struct link_map;
/* `library` is the one whose constructors have run, and NULL for the other events. */
typedef void loader_listener(enum loader_event event, struct link_map *library);
