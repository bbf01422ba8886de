"""The code that runs in the target's Python, 3.8 and later. importdiag never imports it.

`sitecustomize.py` is copied into a kit, and `packer.py` is run to write the pack. The other files
are compiled into the pack and share one namespace, so their imports of one another are for the type
checker only. They leave `sys.modules` as it was, so they use only what is built in or loaded.
"""
