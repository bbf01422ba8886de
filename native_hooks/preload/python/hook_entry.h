/* Adds an audit hook before the interpreter has chosen its allocator. */
#pragma once

#include <stdbool.h>

#include "python_api.h"

bool hook_entry_add(audit_hook *hook);
/* Call when the interpreter is about to clear its audit hooks. */
void hook_entry_spare(void);
