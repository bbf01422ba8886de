#pragma once

#include "python_api.h"

/* Puts the functions into the dictionary that the probe is started from. */
void probe_functions_add_to(object *names, void (*on_fork)(void));
