"""The code that runs inside the target, on CPython 3.8 and later.

The target never imports it. `boot` executes the other files in one private namespace, so the
target's `sys.modules` stays as it was, and their imports of one another exist for the type checker
only. They may use only modules that are built in or already loaded: anything else would vanish from
the target's bill. For the same reason annotations are quoted, and `__future__` is not imported.
"""
