/* The functions that the probe is given. They do its most frequent work at a tenth of the cost. */
#include "probe_functions.h"

#include "../stacks/python_stack.h"
#include "batch.h"
#include "collections.h"
#include "evidence.h"

/* A free-threaded or debug build lays its objects out differently. So the probe calls this from a
 * known line, and stacks are only read if that line is what comes back. */
static object *check_layout(object *self, object *argument) {
    (void)self, (void)argument;
    struct workspace *workspace = workspace_take();
    if (!workspace) return python.PyBool_FromLong(false);
    process_map.main_thread_state = (uintptr_t)python.PyGILState_GetThisThreadState();
    process_map.python_minor = python.minor_version;
    uintptr_t state = python_thread_state(&workspace->memory, &process_map, thread_id());
    write_python_stack(&workspace->record, &workspace->memory, &process_map, state, WHOLE_STACK);
    bool matches = after_prefix(text_terminate(&workspace->record), "<string>\x1c" "2\x1c<module>");
    if (!matches) process_map.python_minor = 0;
    workspace_release(workspace);
    return python.PyBool_FromLong(matches);
}

static object *on_fork(object *self, object *argument) {
    (void)self, (void)argument;
    observe_forked_python();
    return python.PyBool_FromLong(true);
}

static object *on_collection(object *self, object *arguments) {
    (void)self;
    object *phase = python.PyTuple_GetItem(arguments, 0), *details = python.PyTuple_GetItem(arguments, 1);
    if (!phase || !details) return NULL;
    if (python.PyUnicode_CompareWithASCIIString(phase, "start") == 0) {
        collection_started();
    } else {
        object *generation = python.PyDict_GetItemString(details, "generation");
        collection_ended(generation ? python.PyLong_AsLong(generation) : 0);
    }
    return python.PyBool_FromLong(true);
}

/* Takes the kind of a record, and its fields with their separators. */
static bool begin_record(object *arguments, struct text *record) {
    struct moment moment = now();
    object *kind = python.PyTuple_GetItem(arguments, 0), *fields = python.PyTuple_GetItem(arguments, 1);
    const char *name = kind && fields ? python.PyUnicode_AsUTF8(kind) : NULL;
    if (!name) return false;
    object *bytes = python.PyUnicode_EncodeFSDefault(fields);
    if (!bytes) python.PyErr_Clear(); /* A name that no file could have costs its record, not the import. */
    *record = batch_begin(name, moment);
    text_char(record, NEXT_FIELD);
    for (const char *next = bytes ? python.PyBytes_AsString(bytes) : ""; *next; next++)
        text_char(record, *next);
    python.Py_DecRef(bytes);
    return true;
}

static object *add(object *self, object *arguments) {
    (void)self;
    struct text record;
    if (!begin_record(arguments, &record)) return NULL;
    batch_end(&record);
    return python.PyBool_FromLong(true);
}

static object *add_and_write(object *self, object *arguments) {
    object *result = add(self, arguments);
    batch_flush();
    return result;
}

/* The GIL is held, so this thread's frames are whole and may be read directly. */
static object *write_with_stack(object *self, object *arguments) {
    static struct memory memory = {.trusted_start = 4096, .trusted_end = UINTPTR_MAX};
    (void)self;
    struct text record;
    if (!begin_record(arguments, &record)) return NULL;
    text_char(&record, NEXT_FIELD);
    write_python_stack(&record, &memory, &process_map, (uintptr_t)python.PyThreadState_Get(), TO_MODULE_BODY);
    batch_end(&record);
    batch_flush();
    return python.PyBool_FromLong(true);
}

void probe_functions_add_to(object *names) {
    static struct method methods[] = {
        {"check_layout", check_layout, METHOD_WITHOUT_ARGUMENTS, NULL},
        {"on_fork", on_fork, METHOD_WITHOUT_ARGUMENTS, NULL},
        {"on_collection", on_collection, METHOD_WITH_TUPLE, NULL},
        {"add", add, METHOD_WITH_TUPLE, NULL},
        {"write", add_and_write, METHOD_WITH_TUPLE, NULL},
        {"write_with_stack", write_with_stack, METHOD_WITH_TUPLE, NULL},
    };
    for (size_t index = 0; index < COUNT(methods); index++)
        python.PyDict_SetItemString(names, methods[index].name,
                             python.PyCFunction_NewEx(&methods[index], NULL, NULL));
}
