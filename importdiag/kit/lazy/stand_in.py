"""Stands in for the deferred imports of a module. It runs inside the target, on Python 3.8 and
later: each edited file has this text, and the first one to load makes a module of it."""

import sys
from _thread import get_ident

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Namespace:
    pass


# By module: who has deferred taking a name from it, and as which name.
waiting: "dict[str, list[tuple[LazyNames, str]]]" = {}


def hand_over(module: str) -> None:
    """A name is taken as soon as its module has it, and so before anybody can patch it."""
    for lazy, name in list(waiting.get(module, ())):
        lazy.take(name)


class EndOfLoading:
    """Python sets this attribute of a spec as its module has loaded. Reading it runs no code."""

    def __set__(self, spec: "Any", is_loading: bool) -> None:
        vars(spec)["_initializing"] = is_loading
        if not is_loading:
            hand_over(spec.name)

    def __bool__(self) -> bool:
        return False


class LazyNames:
    def __init__(self, names: "dict[str, Any]", submodules: "tuple[str, ...]") -> None:
        self._names, self._submodules = names, submodules
        # By name: the module, the attribute, and whether the name is that of the top package.
        self._imports: dict[str, list[tuple[str, str, bool]]] = {}
        self._later: dict[str, tuple[str, ...]] = {}
        self._loading: set[tuple[int, str]] = set()
        self._own: dict[str, Any] = {}
        self.module: Any = sys.modules.get(names.get("__name__", ""))
        # Code that is run by hand has no module to ask, so nothing is deferred in it.
        self._is_eager = getattr(self.module, "__dict__", None) is not names
        if self._is_eager:
            self.module = Namespace()
            self.module.__dict__ = names
        else:
            self._take_back_hooks()
            self.serve()

    def __reduce__(self) -> "Any":
        """For a function that is sent to a worker together with its globals."""
        return getattr, (self.module, "__lazy_names__")

    def _take_back_hooks(self) -> None:
        """A reload finds those of the last time."""
        for hook in ("__getattr__", "__dir__"):
            if isinstance(getattr(self._names.get(hook), "__self__", None), LazyNames):
                del self._names[hook]

    def serve(self) -> None:
        """Goes in front of the module's own `__getattr__` and `__dir__`."""
        hooks = {"__getattr__": self._get, "__dir__": self._list}
        for hook, ours in () if self._is_eager else hooks.items():
            if self._names.get(hook) != ours:
                self._own[hook], self._names[hook] = self._names.get(hook), ours
        # A package may have put a module of its own class in its place.
        other = sys.modules.get(self._names.get("__name__", ""))
        if not self._is_eager and other is not self.module and isinstance(other, type(sys)):
            vars(other).setdefault("__getattr__", self._get_submodule)

    def defer(self, name: str, module: str, attribute: str, is_top: bool, later: "Any") -> None:
        """The `later` modules are imported together with it."""
        self._later[name] = (*self._later.get(name, ()), *later)
        earlier = [it for it in self._imports.get(name, ()) if is_top and it[2]]
        self._imports[name] = [*earlier, (module, attribute, is_top)]
        # What is there already costs nothing, and may have another value later.
        is_loaded = module in sys.modules and not (earlier or later)
        if is_loaded and attribute:
            is_loaded = attribute in getattr(sys.modules[module], "__dict__", ())
        if is_loaded or self._is_eager:
            self._names[name] = self._imported(module, attribute, is_top)
            self.load(*later)
        elif not (is_top and self._names.get(name) is sys.modules.get(name)):
            self._names.pop(name, None)
            if attribute and not later:
                waiting.setdefault(module, []).append((self, name))
                specs: Any = sys.modules["_frozen_importlib"].ModuleSpec
                if "_initializing" not in vars(specs):
                    specs._initializing = EndOfLoading()

    def take(self, name: str) -> None:
        """It imports nothing."""
        module, attribute, _ = self._imports[name][-1]
        theirs = getattr(sys.modules.get(module), "__dict__", {})
        is_loading = getattr(theirs.get("__spec__"), "_initializing", False)
        if attribute in theirs and not (name in self._names or self._later[name] or is_loading):
            self._names[name] = theirs[attribute]
            hand_over(self._names["__name__"])

    def load(self, *modules: str) -> None:
        for module in modules:
            __import__(module)

    def load_all(self) -> None:
        """For code that reads the module's names past `__getattr__`."""
        for name in self._pending():
            if name not in self._names and (get_ident(), name) not in self._loading:
                self._get(name)

    def _pending(self) -> "list[str]":
        """A package that is still loading may not have had its submodules yet."""
        is_loading = getattr(self._names.get("__spec__"), "_initializing", False)
        return [*self._imports, *(() if is_loading else self._submodules)]

    def _imported(self, module: str, attribute: str, is_top: bool) -> "Any":
        found: Any = __import__(module, self._names, None, (attribute,) if attribute else ())
        if is_top:
            return found
        for part in [attribute] if attribute else module.split(".")[1:]:
            try:
                found = getattr(found, part)
            except AttributeError:
                # In a cycle, a package does not have its submodule yet.
                parent, found = found.__name__, sys.modules.get(f"{found.__name__}.{part}")
                if found is None:
                    raise ImportError(f"cannot import name {part!r} from {parent!r}") from None
        return found

    def _get(self, name: str) -> "Any":
        key, package = (get_ident(), name), self._names.get("__name__", "")
        # `from . import name` asks the package for it first.
        if key not in self._loading and (name in self._imports or name in self._submodules):
            self._loading.add(key)
            try:
                for each in self._imports.get(name) or [(package, name, False)]:
                    value = self._imported(*each)
                value = self._names.setdefault(name, value)
                self.load(*self._later.get(name, ()))
                hand_over(package)
            except AttributeError as error:
                # It would pass for a missing attribute.
                raise ImportError(f"the deferred import of {name} in {package} failed") from error
            finally:
                self._loading.discard(key)
            return value
        if name == "__all__":
            # Without one, `import *` goes on to read `__dict__`.
            self.load_all()
        if self._own["__getattr__"] and key not in self._loading:
            return self._own["__getattr__"](name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    def _get_submodule(self, name: str) -> "Any":
        if name not in self._submodules:
            raise AttributeError(f"module {self._names['__name__']!r} has no attribute {name!r}")
        return self._get(name)

    def _list(self) -> "Any":
        added = {"__lazy_names__", "__lazy_module__", *(k for k, v in self._own.items() if not v)}
        if self._own["__dir__"]:
            return [name for name in self._own["__dir__"]() if name not in added]
        return list({*self._names, *self._pending()} - added)
