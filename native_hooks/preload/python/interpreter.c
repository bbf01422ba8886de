/* Starts the probe from an audit hook. That works under -I, -E and -S, and comes before `site`, so
 * the probe sees .pth files too. The hook then passes on only the events that the probe asks for,
 * which spares the target a Python call for each of the others. */
#include "interpreter.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../../common/held_signals.h"
#include "../hooks/listings.h"
#include "../thread_table.h"
#include "../threads.h"
#include "hook_entry.h"
#include "probe_functions.h"

bool diverting_importtime;
static bool started, was_loaded_late;
static const struct interpreter_events *events;
static object *handlers, **exception_base;

static const char boot_source[] =
    "import sys\n"
    "reads_stacks = check_layout()\n"
    "with sys.modules['_io'].FileIO(journal + '/probe/boot.py') as file:\n"
    "    boot = {}\n"
    "    exec(compile(file.read(), '<frozen importlib._bootstrap>', 'exec'), boot)\n"
    "handlers = boot['start'](journal, began, globals())\n";

static void start_probe(bool has_begun) {
    char buffer[128];
    struct text began = TEXT_IN(buffer);
    record_begin(&began, "observer", now());

    started = true;
    object *names = python.PyDict_New();
    if (!names) return python.PyErr_Clear();
    python.PyDict_SetItemString(names, "__builtins__", python.PyEval_GetBuiltins());
    python.PyDict_SetItemString(names, "journal", python.PyUnicode_DecodeFSDefault(journal_folder()));
    python.PyDict_SetItemString(names, "began", python.PyUnicode_DecodeFSDefault(text_terminate(&began)));
    python.PyDict_SetItemString(names, "has_begun", python.PyBool_FromLong(has_begun));
    probe_functions_add_to(names, events->on_fork);
    /* The probe writes files as it starts, and an embedded Python may not ignore SIGXFSZ. */
    struct size_guard guard;
    if (!size_guard_begin(&guard)) return;
    if (python.PyRun_StringFlags(boot_source, FILE_INPUT, names, names, NULL))
        handlers = python.PyDict_GetItemString(names, "handlers");
    else RECORD_GAP("unseen-python");
    size_guard_end(&guard, true);
    python.PyErr_Clear();
}

static bool is_time_to_start(const char *event, object *arguments) {
    if (after_prefix(event, "cpython.run_")) return true;
    return !strcmp(event, "import") &&
           python.PyUnicode_CompareWithASCIIString(python.PyTuple_GetItem(arguments, 0), "site") == 0;
}

/* A frozen program has no `site` and announces no script, so its first import is its beginning. */
static bool has_begun_unannounced(const char *event) {
    return was_loaded_late && !strcmp(event, "import") && python.Py_IsInitialized();
}

static bool may_interest_probe(const char *event) {
    static const char *const prefixes[] = {"exec",        "cpython.run_", "sys.set",
                                           "sys.mon",     "sys.exc",      "subprocess.",
                                           "importdiag.", "os.exec",      "os.posix_spawn",
                                           "os.putenv",   "os.kill",      "ctypes.dl"};
    for (size_t index = 0; index < COUNT(prefixes); index++)
        if (after_prefix(event, prefixes[index])) return true;
    return false;
}

static int on_audit_event(const char *event, object *arguments, void *data) {
    (void)data;
    if (after_prefix(event, "cpython._PySys_ClearAuditHooks")) hook_entry_spare();
    if (!observing) return 0;
    if (!this_thread) threads_adopt_caller();
    /* Nearly all events are these: builtins.id, object.__getattr__, open and sys._getframe. */
    if (event[0] == 'b' || (event[0] == 'o' && event[1] != 's') || after_prefix(event, "sys._"))
        return 0;
    if (!strcmp(event, "import")) events->on_import();
    if (!started && is_time_to_start(event, arguments)) start_probe(false);
    if (!started && has_begun_unannounced(event)) start_probe(true);
    if (!strcmp(event, "os.listdir") || !strcmp(event, "os.scandir")) {
        object *globals = python.PyEval_GetGlobals();
        listings_expect_import_search(globals && python.PyDict_GetItemString(globals, "_make_relax_case"));
    }
    /* The probe's objects die with the interpreter, and must not be touched from another one. */
    if (!strcmp(event, "cpython.PyInterpreterState_Clear") && is_main_thread) handlers = NULL;
    if (!handlers || !may_interest_probe(event)) return 0;
    if (python.PyThreadState_Get()[2] != python.PyInterpreterState_Main()) return 0;

    object *handler = python.PyDict_GetItemString(handlers, event);
    if (!handler) return 0;
    /* The probe keeps its own failures to itself. What is left came from a signal handler. */
    object *guard = python.PyDict_GetItemString(handlers, "guard");
    object *result = python.PyObject_CallFunctionObjArgs(guard, handler, arguments, NULL);
    if (result) python.Py_DecRef(result);
    else if (python.minor_version >= 10 && python.PyErr_ExceptionMatches(*exception_base)) python.PyErr_Clear();
    else return -1;
    return 0;
}

bool interpreter_attach(void *library, const struct interpreter_events *given) {
    events = given;
    was_loaded_late = library != RTLD_DEFAULT;
    bool complete = true;
#define LOOK_UP(type, name, ...) complete = complete && (python.name = dlsym(library, #name));
    PYTHON_FUNCTIONS(LOOK_UP)
#define LOOK_UP_TYPE(name) LOOK_UP(, name)
    PYTHON_TYPES(LOOK_UP_TYPE)
    exception_base = dlsym(library, "PyExc_RecursionError");
    process_map.code_type = (uintptr_t)dlsym(library, "PyCode_Type");
    process_map.evaluator = (uintptr_t)dlsym(library, "_PyEval_EvalFrameDefault");
    dlerror();
    if (!complete || !exception_base || python.Py_IsInitialized()) return false;

    const char *minor = after_prefix(python.Py_GetVersion(), "3.");
    python.minor_version = minor ? leading_number(minor) : 0;
    diverting_importtime = getenv("IMPORTDIAG_IMPORTTIME");
    unsetenv("IMPORTDIAG_IMPORTTIME"); /* A child that asks for the rows itself must get them. */
    return hook_entry_add(on_audit_event);
}

void interpreter_after_fork(void) {
    process_map.main_thread_state = (uintptr_t)python.PyGILState_GetThisThreadState();
}
