"""Makes the imports that a change puts off, as the target may never do so.

They then come in another order, which a cycle of imports may not survive. So each module in a
cycle is also tried before all the others, in a fork.
"""

import importlib
import marshal
import os
import sys


def main() -> None:
    with open(sys.argv.pop(), "rb") as file:
        plan = marshal.loads(file.read())
    sys.path[:] = plan["search_path"] or sys.path
    for module in plan["loaded"]:
        importlib.import_module(module)
    for module in plan["in_cycles"] if hasattr(os, "fork") else ():
        if not (child := os.fork()):
            importlib.import_module(module)
            os._exit(0)
        if os.waitpid(child, 0)[1]:
            sys.exit(1)
    for module, name in plan["attributes"]:
        getattr(importlib.import_module(module), name)
    for module in plan["modules"]:
        importlib.import_module(module)


if __name__ == "__main__":
    main()
