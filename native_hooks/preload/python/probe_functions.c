/* The functions that the probe is given. They do its most frequent work at a tenth of the cost. */
#include "probe_functions.h"

#include "../../stacks/python_stack.h"
#include "../batch.h"
#include "../evidence.h"
#include "../hooks/uses.h"
#include "../thread_clock.h"
#include "collections.h"
#include "resident_set.h"

/* A free-threaded or debug build lays its objects out differently. So the probe calls this from a
 * known line, and stacks are only read if that line is what comes back. */
static object *check_layout(object *self, object *argument) {
    (void)self, (void)argument;
    struct workspace *workspace = workspace_take();
    if (!workspace) return python.PyBool_FromLong(false);
    process_map.main_thread_state = (uintptr_t)python.PyGILState_GetThisThreadState();
    process_map.python_minor = python.minor_version;
    uintptr_t state = python_thread_state(&workspace->memory, &process_map, thread_id());
    write_python_stack(&workspace->record, &workspace->memory, &process_map, state, WHOLE_STACK, NULL);
    bool matches = after_prefix(text_terminate(&workspace->record), "<string>\x1c" "2\x1c<module>");
    if (!matches) process_map.python_minor = 0;
    workspace_release(workspace);
    return python.PyBool_FromLong(matches);
}

static void (*fork_callback)(void);

static object *call_fork_callback(object *self, object *argument) {
    (void)self, (void)argument;
    fork_callback();
    return python.PyBool_FromLong(true);
}

/* False in a sandbox, where the probe must make no system call of its own. */
static object *is_recording(object *self, object *argument) {
    (void)self, (void)argument;
    return python.PyBool_FromLong(observing);
}

static object *stop_observing(object *self, object *argument) {
    (void)self, (void)argument;
    observing = false;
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

static object *cpu_clock(object *self, object *argument) {
    (void)self, (void)argument;
    return python.PyLong_FromLong(estimated_now().cpu);
}

static object *clock_of_search(object *self, object *argument) {
    uses_begin_search();
    return cpu_clock(self, argument);
}

static object *note_memory(object *self, object *argument) {
    (void)self, (void)argument;
    resident_set_note();
    return python.PyBool_FromLong(true);
}

static void write_str(struct text *record, object *value) {
    const char *text = python.PyUnicode_AsUTF8(value);
    if (text) return text_string(record, text);
    python.PyErr_Clear(); /* It may be a file name that is not UTF-8. */
    object *bytes = python.PyUnicode_EncodeFSDefault(value);
    if (!bytes) python.PyErr_Clear();
    text_string(record, bytes ? python.PyBytes_AsString(bytes) : "?");
    python.Py_DecRef(bytes);
}

/* The same as the probe's own `field`. */
static void write_field(struct text *record, object *value) {
    object *type = python.PyObject_Type(value);
    bool is_list = type == python.PyList_Type;
    if (type == python.PyLong_Type) {
        text_number(record, python.PyLong_AsLong(value));
    } else if (is_list || type == python.PyTuple_Type) {
        for (ssize_t index = 0; index < python.PyObject_Size(value); index++) {
            if (index) text_char(record, is_list ? NEXT_ITEM : NEXT_PART);
            write_field(record, (is_list ? python.PyList_GetItem : python.PyTuple_GetItem)(value, index));
        }
    } else {
        write_str(record, value);
    }
    python.Py_DecRef(type);
}

/* `arguments` holds the kind of a record, then its fields. */
static object *record_arguments(object *arguments, enum urgency urgency, bool with_stack) {
    /* The GIL is held, so this thread's frames are whole and may be read directly. */
    static struct memory memory = {.trusted_start = 4096, .trusted_end = UINTPTR_MAX};
    static struct line_bookmarks bookmarks;
    struct moment moment = estimated_now();
    object *kind = python.PyTuple_GetItem(arguments, 0);
    const char *name = kind ? python.PyUnicode_AsUTF8(kind) : NULL;
    if (!name) return NULL;

    uses_leave_import_system();
    struct batched batched;
    struct text *record = batch_begin(&batched, name, moment);
    for (ssize_t index = 1, count = python.PyObject_Size(arguments); index < count; index++) {
        text_char(record, NEXT_FIELD);
        write_field(record, python.PyTuple_GetItem(arguments, index));
    }
    if (with_stack) {
        text_char(record, NEXT_FIELD);
        uintptr_t state = (uintptr_t)python.PyThreadState_Get();
        write_python_stack(record, &memory, &process_map, state, TO_MODULE_BODY, &bookmarks);
    }
    batch_end(&batched, urgency);
    return python.PyBool_FromLong(true);
}

static object *add(object *self, object *arguments) {
    (void)self;
    return record_arguments(arguments, MAY_WAIT, false);
}

static object *add_and_write(object *self, object *arguments) {
    (void)self;
    return record_arguments(arguments, WRITE_NOW, false);
}

static object *write_with_stack(object *self, object *arguments) {
    (void)self;
    return record_arguments(arguments, WRITE_NOW, true);
}

void probe_functions_add_to(object *names, void (*on_fork)(void)) {
    fork_callback = on_fork;
    static struct method methods[] = {
        {"check_layout", check_layout, METHOD_WITHOUT_ARGUMENTS, NULL},
        {"on_fork", call_fork_callback, METHOD_WITHOUT_ARGUMENTS, NULL},
        {"is_recording", is_recording, METHOD_WITHOUT_ARGUMENTS, NULL},
        {"stop_observing", stop_observing, METHOD_WITHOUT_ARGUMENTS, NULL},
        {"on_collection", on_collection, METHOD_WITH_TUPLE, NULL},
        {"cpu_clock", cpu_clock, METHOD_WITHOUT_ARGUMENTS, NULL},
        {"clock_of_search", clock_of_search, METHOD_WITHOUT_ARGUMENTS, NULL},
        {"note_memory", note_memory, METHOD_WITHOUT_ARGUMENTS, NULL},
        {"add", add, METHOD_WITH_TUPLE, NULL},
        {"write", add_and_write, METHOD_WITH_TUPLE, NULL},
        {"write_with_stack", write_with_stack, METHOD_WITH_TUPLE, NULL},
    };
    for (size_t index = 0; index < COUNT(methods); index++)
        python.PyDict_SetItemString(names, methods[index].name,
                             python.PyCFunction_NewEx(&methods[index], NULL, NULL));
}
