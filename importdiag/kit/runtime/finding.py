"""Finds a submodule without listing its folder, if that has not changed since it was packed."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .stamps import stamp_of, status_of


def skip_listings(index: "dict[str, Any]") -> None:
    external = sys.modules["_frozen_importlib_external"]
    finder_type, places = external.FileFinder, index["places"]
    search, join, is_file = finder_type.find_spec, external._path_join, external._path_isfile
    supported = external._get_supported_file_loaders()
    usual = [(suffix, loader) for loader, suffixes in supported for suffix in suffixes]
    is_pythons = getattr(search, "__globals__", None) is vars(external)
    if not is_pythons or [suffix for suffix, _ in usual] != index["suffixes"]:
        return
    loaders = dict(usual)

    def is_as_it_was(folder: str, stamp: object) -> bool:
        try:
            return stamp_of(status_of(folder)) == stamp
        except (OSError, ValueError):
            return False

    def find_spec(self: "Any", fullname: str, target: "Any" = None) -> "Any":
        place = places.get(fullname)
        if place and type(self) is finder_type and self._loaders == usual:
            folder_stamp, package_stamp, suffix = place
            base = join(self.path, fullname.rpartition(".")[2])
            path = (join(base, "__init__") if package_stamp else base) + suffix
            if (
                is_as_it_was(self.path, folder_stamp)
                and (not package_stamp or is_as_it_was(base, package_stamp))
                and is_file(path)
            ):
                folders = [base] if package_stamp else None
                return self._get_spec(loaders[suffix], fullname, path, folders, target)
        return search(self, fullname, target)

    finder_type.find_spec = find_spec
