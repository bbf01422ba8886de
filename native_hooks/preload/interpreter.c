/* Starts the probe from an audit hook. That works under -I, -E and -S, and comes before `site`, so
 * the probe sees .pth files too. The hook then passes on only the events that the probe asks for,
 * which spares the target a Python call for each of the others. */
#include "interpreter.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../stacks/python_stack.h"
#include "collections.h"
#include "evidence.h"
#include "listings.h"

typedef struct object object;
typedef int audit_hook(const char *event, object *arguments, void *data);
enum { FILE_INPUT = 257, METHOD_WITH_TUPLE = 1, METHOD_WITHOUT_ARGUMENTS = 4 };

struct method {
    const char *name;
    object *(*function)(object *self, object *argument);
    int flags;
    const char *documentation;
};

#define PYTHON_FUNCTIONS(X)                                                                        \
    X(const char *, Py_GetVersion, void)                                                           \
    X(int, PySys_AddAuditHook, audit_hook *, void *)                                               \
    X(void *, PyGILState_GetThisThreadState, void)                                                 \
    X(object *, PyRun_StringFlags, const char *, int, object *, object *, void *)                  \
    X(object *, PyEval_GetGlobals, void)                                                           \
    X(object *, PyEval_GetBuiltins, void)                                                          \
    X(object *, PyDict_New, void)                                                                  \
    X(object *, PyDict_GetItemString, object *, const char *)                                      \
    X(int, PyDict_SetItemString, object *, const char *, object *)                                 \
    X(object *, PyTuple_GetItem, object *, ssize_t)                                                \
    X(object *, PyUnicode_DecodeFSDefault, const char *)                                           \
    X(int, PyUnicode_CompareWithASCIIString, object *, const char *)                               \
    X(object *, PyCFunction_NewEx, struct method *, object *, object *)                            \
    X(object *, PyObject_CallFunctionObjArgs, object *, ...)                                       \
    X(object *, PyBool_FromLong, long)                                                             \
    X(long, PyLong_AsLong, object *)                                                               \
    X(void *, PyInterpreterState_Main, void)                                                       \
    X(void **, PyThreadState_Get, void)                                                            \
    X(int, PyErr_ExceptionMatches, object *)                                                       \
    X(void, PyErr_Clear, void)                                                                     \
    X(void, Py_DecRef, object *)

#define DECLARE(type, name, ...) static type (*name)(__VA_ARGS__);
PYTHON_FUNCTIONS(DECLARE)

bool diverting_importtime;
static int minor_version;
static bool started;
static object *handlers, **exception_base;

/* A free-threaded or debug build lays its objects out differently. So the probe calls this from a
 * known line, and stacks are only read if that line is what comes back. */
static object *check_layout(object *self, object *argument) {
    (void)self, (void)argument;
    struct workspace *workspace = workspace_take();
    if (!workspace) return PyBool_FromLong(false);
    process_map.main_thread_state = (uintptr_t)PyGILState_GetThisThreadState();
    process_map.python_minor = minor_version;
    uintptr_t state = python_thread_state(&workspace->memory, &process_map, thread_id());
    write_python_stack(&workspace->record, &workspace->memory, &process_map, state, WHOLE_STACK);
    bool matches = after_prefix(text_terminate(&workspace->record), "<string>\x1c" "2\x1c<module>");
    if (!matches) process_map.python_minor = 0;
    workspace_release(workspace);
    return PyBool_FromLong(matches);
}

static object *on_fork(object *self, object *argument) {
    (void)self, (void)argument;
    observe_forked_python();
    return PyBool_FromLong(true);
}

static object *on_collection(object *self, object *arguments) {
    (void)self;
    object *phase = PyTuple_GetItem(arguments, 0), *details = PyTuple_GetItem(arguments, 1);
    if (!phase || !details) return NULL;
    if (PyUnicode_CompareWithASCIIString(phase, "start") == 0) {
        collection_started();
    } else {
        object *generation = PyDict_GetItemString(details, "generation");
        collection_ended(generation ? PyLong_AsLong(generation) : 0);
    }
    return PyBool_FromLong(true);
}

static const char boot_source[] =
    "import sys\n"
    "reads_stacks = check_layout()\n"
    "with sys.modules['_io'].FileIO(journal + '/probe/boot.py') as file:\n"
    "    boot = {}\n"
    "    exec(compile(file.read(), '<frozen importlib._bootstrap>', 'exec'), boot)\n"
    "handlers = boot['start'](journal, began, reads_stacks, on_fork, on_collection)\n";

static void start_probe(void) {
    static struct method methods[] = {
        {"check_layout", check_layout, METHOD_WITHOUT_ARGUMENTS, NULL},
        {"on_fork", on_fork, METHOD_WITHOUT_ARGUMENTS, NULL},
        {"on_collection", on_collection, METHOD_WITH_TUPLE, NULL},
    };
    char buffer[128];
    struct text began = TEXT_IN(buffer);
    record_begin(&began, "observer", now());

    started = true;
    object *names = PyDict_New();
    if (!names) return PyErr_Clear();
    PyDict_SetItemString(names, "__builtins__", PyEval_GetBuiltins());
    PyDict_SetItemString(names, "journal", PyUnicode_DecodeFSDefault(journal_folder()));
    PyDict_SetItemString(names, "began", PyUnicode_DecodeFSDefault(text_terminate(&began)));
    for (size_t index = 0; index < COUNT(methods); index++)
        PyDict_SetItemString(names, methods[index].name,
                             PyCFunction_NewEx(&methods[index], NULL, NULL));
    if (PyRun_StringFlags(boot_source, FILE_INPUT, names, names, NULL))
        handlers = PyDict_GetItemString(names, "handlers");
    PyErr_Clear();
}

static bool is_time_to_start(const char *event, object *arguments) {
    if (after_prefix(event, "cpython.run_")) return true;
    return !strcmp(event, "import") &&
           PyUnicode_CompareWithASCIIString(PyTuple_GetItem(arguments, 0), "site") == 0;
}

static bool may_interest_probe(const char *event) {
    static const char *const prefixes[] = {"exec",    "cpython.run_", "sys.set",    "sys.mon",
                                           "sys.exc", "subprocess.",  "importdiag."};
    for (size_t index = 0; index < COUNT(prefixes); index++)
        if (after_prefix(event, prefixes[index])) return true;
    return false;
}

static int on_audit_event(const char *event, object *arguments, void *data) {
    (void)data;
    if (!started && is_time_to_start(event, arguments)) start_probe();
    if (!strcmp(event, "os.listdir") || !strcmp(event, "os.scandir")) {
        object *globals = PyEval_GetGlobals();
        listings_expect_import_search(globals && PyDict_GetItemString(globals, "_make_relax_case"));
    }
    /* The probe's objects die with the interpreter, and must not be touched from another one. */
    if (!strcmp(event, "cpython.PyInterpreterState_Clear") && is_main_thread) handlers = NULL;
    if (!handlers || !may_interest_probe(event)) return 0;
    if (PyThreadState_Get()[2] != PyInterpreterState_Main()) return 0;

    object *handler = PyDict_GetItemString(handlers, event);
    if (!handler) return 0;
    object *result = PyObject_CallFunctionObjArgs(handler, arguments, NULL);
    if (result) Py_DecRef(result);
    else if (PyErr_ExceptionMatches(*exception_base)) PyErr_Clear();
    else return -1; /* A KeyboardInterrupt belongs to the target. */
    return 0;
}

bool interpreter_attach(void) {
    bool complete = true;
#define LOOK_UP(type, name, ...) complete = complete && (name = dlsym(RTLD_DEFAULT, #name));
    PYTHON_FUNCTIONS(LOOK_UP)
    exception_base = dlsym(RTLD_DEFAULT, "PyExc_Exception");
    process_map.code_type = (uintptr_t)dlsym(RTLD_DEFAULT, "PyCode_Type");
    process_map.evaluator = (uintptr_t)dlsym(RTLD_DEFAULT, "_PyEval_EvalFrameDefault");
    dlerror();
    if (!complete || !exception_base) return false;

    const char *minor = after_prefix(Py_GetVersion(), "3.");
    minor_version = minor ? atoi(minor) : 0;
    diverting_importtime = getenv("IMPORTDIAG_IMPORTTIME");
    unsetenv("IMPORTDIAG_IMPORTTIME"); /* A child that asks for the rows itself must get them. */
    return PySys_AddAuditHook(on_audit_event, NULL) == 0;
}

void interpreter_after_fork(void) {
    process_map.main_thread_state = (uintptr_t)PyGILState_GetThisThreadState();
}
