"""Tells a change to a table that others could rely on from a cache being filled. For effects.py."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# How far from a table's new entry the importer's code is looked for.
MOST_HOPS, MOST_LOOKED_AT = 3, 200
VENDORING = ("vendor", "vendored", "third_party", "extern")
# Of the standard library, these hold what any code may look at.
SHARED = ("builtins", "sys")
FUNCTION, MODULE = type(lambda: 0), type(sys)


def package_of(module: str) -> str:
    """That of a vendored copy is the one that was copied."""
    parts = module.split(".")
    copied = (name for outer, name in zip(parts, parts[1:]) if outer.lstrip("_") in VENDORING)
    return next(copied, parts[0])


class Entries:
    def __init__(self, plan: "dict[str, Any]", referents: "Any", own: "set[str]") -> None:
        """`own` has the names of the own modules so far."""
        self._module_of, self._attributes_of = plan["module_of"], plan["attributes_of"]
        self._absent, self._referents, self._own = plan["ABSENT"], referents, own
        # By id, the line that made each function and class of own code.
        self.born: dict[int, int] = {}

    def note(
        self, actor: "Any", line: int, home: "Any", table: "Any", key: "Any", old: "Any", new: "Any"
    ) -> None:
        is_attribute = table.of is not None and type(key) is str
        is_first = old is self._absent or old is None
        if is_attribute and self._is_bookkeeping(table, key, old, new):
            return
        path = f"{table.path}.{key}" if is_attribute else table.path
        is_private = table.is_private or (is_attribute and key[:1] == "_")
        code = self._code_of(actor, [key, new])
        is_standard = home.is_standard and home.name not in SHARED
        # A part of a dependency that may stay unloaded can be missed by the rest of it.
        is_a_part = actor.reach is not None and not home.is_standard
        if home.is_own:
            # A library's object fills in its own attributes when it is first used.
            is_of_a_library = is_attribute and not issubclass(table.of, (type, MODULE))
            is_of_a_library = is_of_a_library and self._module_of(table.of) not in self._own
            if is_of_a_library and is_first and key[:1] == "_" and code is None:
                return
        elif (
            "cache" in path.lower()
            # The standard library fills in its own values on first use, and libraries tell it of
            # their types. What own code assigns there is seen from its statements.
            or (is_standard and (code is None or (is_first and not actor.is_own)))
            or (code is None and is_private and not (is_a_part and home.package == actor.package))
            or (code is None and is_first and self._is_of(home, new) and not is_a_part)
            # A counter; or an entry for a class, which only those who have the class can ask for.
            or (type(old) is int and type(new) is int and new > old and is_attribute)
            or (code is not None and code is key and not is_a_part)
            or (is_a_part and is_first and self._is_made_by(actor, key))
        ):
            return
        line = line or self.born.get(id(code), 0)
        kind = "attribute" if is_attribute else "table" if code is None else "registration"
        actor.note(line, kind, path, home.name)

    def _is_of(self, body: "Any", thing: "Any") -> bool:
        return bool(package_of(self._module_of(thing)) == body.package)

    def _is_made_by(self, body: "Any", thing: "Any") -> bool:
        return bool(self._module_of(thing) == body.name)

    def _is_bookkeeping(self, table: "Any", key: str, old: "Any", new: "Any") -> bool:
        """What Python, a lazy module or a cached property stores by itself."""
        if type(old).__name__ == "lazy_import":
            return True
        if key[:2] == key[-2:] == "__" and type(new) is not FUNCTION:
            return True
        if issubclass(table.of, MODULE):
            is_lazy = "__getattr__" in table.content or hasattr(table.of, "__getattr__")
            return old is self._absent and (is_lazy or issubclass(type(new), MODULE))
        members = (vars(it)[key] for it in table.of.__mro__ if key in vars(it))
        kind = type(next(members, None))
        is_cached = hasattr(kind, "__get__") and kind.__name__ != "member_descriptor"
        return old is self._absent and is_cached

    def _code_of(self, actor: "Any", things: "list[Any]") -> "Any":
        """A function, class or object of the importer's that these refer to."""
        names = self._attributes_of(sys.modules.get(actor.name)) if actor.is_own else None
        made = {id(it) for it in (names or {}).values() if hasattr(type(it), "__weakref__")}
        for _ in range(MOST_HOPS):
            further = []
            for thing in things[:MOST_LOOKED_AT]:
                is_own = self._module_of(thing) in self._own
                if is_own if actor.is_own else self._is_of(actor, thing):
                    return thing
                if type(thing) is FUNCTION:
                    further += self._referents(*thing.__closure__ or ())
                elif not issubclass(type(thing), (type, MODULE)):
                    if id(thing) in made:
                        return thing
                    further += self._referents(thing)[:MOST_LOOKED_AT]
            things = further
        return None


def start(home: str, plan: "dict[str, Any]") -> None:
    plan.update(Entries=Entries, package_of=package_of, SHARED=SHARED)
