"""Reads the settings of the process that an import may change. For effects.py; never timed."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ABSENT = object()
# The kinds whose items have names.
NAMED = ("environment", "logger", "new logger", "context")
# The position of a Mersenne Twister from which nothing has been drawn.
SEEDED = 624


def names_of(module: str) -> "Any":
    """Without waking a lazy module, or one whose attributes are watched."""
    try:
        return object.__getattribute__(sys.modules[module], "__dict__")
    except (KeyError, AttributeError):
        return {}


def configuration(logger: "Any") -> "Any":
    """A logger that is only made, or given a NullHandler, is as good as none."""
    handlers = [it for it in logger.handlers if type(it).__name__ != "NullHandler"]
    settings = logger.level, not logger.propagate, logger.disabled, *logger.filters
    settings += tuple((id(it), it.level, id(it.formatter)) for it in handlers)
    return settings if any(settings) else ABSENT


class ProcessState:
    def __init__(self, import_unnoticed: "Any") -> None:
        # Before 3.10, each copy of this module has its own handlers.
        self._atexit = __import__("atexit")
        self._gc, self._signal, self._locale, self._contexts = map(
            import_unnoticed, ("gc", "_signal", "_locale", "_contextvars")
        )
        self._signals = range(1, self._signal.NSIG)
        self._umask = os.umask(0o077)
        os.umask(self._umask)
        self._last = self._read(True)

    def changes(self, with_loggers: bool) -> "list[tuple[str, Any, Any, Any]]":
        """The kind, the item, and its old and new value, since the last call."""
        found = []
        for kind, new in self._read(with_loggers).items():
            # What a module brings with it, such as the first random state, is no change.
            old, self._last[kind] = self._last.get(kind, new), new
            if old == new:
                continue
            for item in {**old, **new} if isinstance(new, dict) else ():
                before, after = old.get(item, ABSENT), new.get(item, ABSENT)
                found += [(kind, item, before, after)] * (before != after)
            found += [] if isinstance(new, dict) else [(kind, "", old, new)]
        return [it for it in found if not (it[0] == "thread" and it[3] is ABSENT)]

    def note_lasting(self, body: "Any", module_of: "Any") -> None:
        """What a module set and then put back is no effect."""
        for (kind, item), (line, old, new) in body.settings.items():
            if old == new or (body.is_standard and kind != "readline"):
                continue
            if kind == "warnings":
                _, message, category, module, _ = item
                home = module_of(category)
                is_narrow = message or module or home != "builtins"
                if home == body.name or (is_narrow and not body.is_own):
                    continue
            if kind.endswith("random") and new[-1] != SEEDED:
                kind = "draw"
            body.note(line, kind, os.fsdecode(item) if kind in NAMED else "")

    def _read_umask(self) -> int:
        # Reading means setting. With the last known value, other threads notice nothing.
        if (now := os.umask(self._umask)) != self._umask:
            os.umask(now)
        self._umask = now
        return now

    def _read(self, with_loggers: bool) -> "dict[str, Any]":
        timeout = names_of("_socket").get("getdefaulttimeout")
        threads = names_of("threading").get("_active", {})
        state = {
            "environment": dict(vars(os.environ)["_data"]),
            "umask": self._read_umask(),
            "signal": list(map(self._signal.getsignal, self._signals)),
            "exit handler": self._atexit._ncallbacks(),
            "socket timeout": timeout and timeout(),
            "recursion limit": sys.getrecursionlimit(),
            "switch interval": sys.getswitchinterval(),
            "collector": (self._gc.isenabled(), self._gc.get_threshold()),
            "locale": self._locale.setlocale(self._locale.LC_ALL),
            "thread": {ident: True for ident in threads if ident != self._main_thread()},
            "context": {it.name: id(value) for it, value in self._contexts.copy_context().items()},
            "readline": "readline" in sys.modules,
        }
        try:  # noqa: SIM105
            state["folder"] = os.getcwd()
        except OSError:
            pass
        if "filters" in (warnings := names_of("warnings")):
            state["warnings"] = dict.fromkeys(map(tuple, warnings["filters"]), True)
        if "getstate" in (random := names_of("random")):
            state["random"] = random["getstate"]()[1]
        if "get_state" in (random := names_of("numpy.random")):
            _, key, position, *_ = random["get_state"]()
            state["numpy random"] = key.tobytes(), position
        if "NullHandler" in (logging := names_of("logging")):
            root = logging["root"]
            state["logging"] = configuration(root), root.manager.disable, logging["_loggerClass"]
            loggers = list(root.manager.loggerDict.items()) if with_loggers else ()
            real = (it for it in loggers if isinstance(it[1], logging["Logger"]))
            named = {name: configuration(logger) for name, logger in real}
            made = dict.fromkeys(named, True)
            state.update({"logger": named, "new logger": made} if with_loggers else {})
        return state

    def _main_thread(self) -> "Any":
        return getattr(names_of("threading").get("_main_thread"), "ident", None)


def start(home: str, plan: "dict[str, Any]") -> None:
    plan["process_state"] = ProcessState(plan["import_unnoticed"])
