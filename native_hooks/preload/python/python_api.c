#include "python_api.h"

struct python_api python;
