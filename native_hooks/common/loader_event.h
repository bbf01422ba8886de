/* What the auditor tells the preloaded library. They live in different link namespaces and cannot
 * name each other's symbols, so the receiver is the preloaded library's ELF entry point. */
#pragma once

#include "gate.h"

enum loader_event { LOADER_STARTS_LOAD, LOADER_CHANGED_OBJECTS };

typedef void loader_listener(enum loader_event event, struct gate *auditors_gate);
