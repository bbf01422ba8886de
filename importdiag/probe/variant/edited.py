"""Runs the edited copy of a module in place of its source."""

import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def start(home: str, plan: "dict[str, Any]") -> None:
    loader = sys.modules["_frozen_importlib_external"].SourceFileLoader
    # A kit's acts only as it is bound to a loader.
    get_code, copies = vars(loader).get("get_code", loader.get_code), plan["copies"]

    def get_edited_code(self: "Any", name: str) -> "Any":
        # The edited file would be as slow to read or compile as the real one, so that is paid for.
        code = get_code.__get__(self, type(self))(name)
        copy = copies.get(os.path.abspath(self.path))
        if copy is None:
            return code
        try:
            with open(f"{copy}.{sys.hexversion}.used", "rb") as file:
                return marshal.loads(file.read())
        except (OSError, EOFError, ValueError):
            with open(copy, "rb") as source:
                code = compile(source.read(), self.path, "exec", dont_inherit=True)
            with open(f"{copy}.{sys.hexversion}.used", "wb") as cache:
                cache.write(marshal.dumps(code))
            return code

    loader.get_code = get_edited_code
