/* The few functions of CPython that are called. They are looked up by name, so that one build
 * serves every version. */
#pragma once

#include <sys/types.h>

typedef struct object object;
typedef int audit_hook(const char *event, object *arguments, void *data);
enum { FILE_INPUT = 257, METHOD_WITH_TUPLE = 1, METHOD_WITHOUT_ARGUMENTS = 4 };

struct method {
    const char *name;
    object *(*function)(object *self, object *argument);
    int flags;
    const char *documentation;
};

enum { RAW_DOMAIN = 0 };
struct allocator {
    void *context;
    void *(*allocate)(void *context, size_t size);
    void *allocate_zeroed, *reallocate;
    void (*release)(void *context, void *block);
};

#define PYTHON_FUNCTIONS(X)                                                                        \
    X(const char *, Py_GetVersion, void)                                                           \
    X(int, Py_IsInitialized, void)                                                                 \
    X(int, PySys_AddAuditHook, audit_hook *, void *)                                               \
    X(void, PyMem_GetAllocator, int, struct allocator *)                                           \
    X(void, PyMem_SetAllocator, int, struct allocator *)                                           \
    X(void *, PyGILState_GetThisThreadState, void)                                                 \
    X(object *, PyRun_StringFlags, const char *, int, object *, object *, void *)                  \
    X(object *, PyEval_GetGlobals, void)                                                           \
    X(object *, PyEval_GetBuiltins, void)                                                          \
    X(object *, PyDict_New, void)                                                                  \
    X(object *, PyDict_GetItemString, object *, const char *)                                      \
    X(int, PyDict_SetItemString, object *, const char *, object *)                                 \
    X(object *, PyTuple_GetItem, object *, ssize_t)                                                \
    X(object *, PyList_GetItem, object *, ssize_t)                                                 \
    X(ssize_t, PyObject_Size, object *)                                                            \
    X(object *, PyObject_Type, object *)                                                           \
    X(object *, PyLong_FromLong, long)                                                             \
    X(object *, PyUnicode_DecodeFSDefault, const char *)                                           \
    X(int, PyUnicode_CompareWithASCIIString, object *, const char *)                               \
    X(object *, PyCFunction_NewEx, struct method *, object *, object *)                            \
    X(object *, PyObject_CallFunctionObjArgs, object *, ...)                                       \
    X(object *, PyBool_FromLong, long)                                                             \
    X(object *, PyUnicode_EncodeFSDefault, object *)                                               \
    X(char *, PyBytes_AsString, object *)                                                          \
    X(const char *, PyUnicode_AsUTF8, object *)                                                    \
    X(long, PyLong_AsLong, object *)                                                               \
    X(void *, PyInterpreterState_Main, void)                                                       \
    X(void **, PyThreadState_Get, void)                                                            \
    X(int, PyErr_ExceptionMatches, object *)                                                       \
    X(void, PyErr_Clear, void)                                                                     \
    X(void, Py_DecRef, object *)

#define PYTHON_TYPES(X) X(PyLong_Type) X(PyList_Type) X(PyTuple_Type)

#define DECLARE_PYTHON_TYPE(name) object *name;
#define DECLARE_PYTHON_FUNCTION(type, name, ...) type (*name)(__VA_ARGS__);
extern struct python_api {
    PYTHON_FUNCTIONS(DECLARE_PYTHON_FUNCTION)
    PYTHON_TYPES(DECLARE_PYTHON_TYPE)
    int minor_version;
} python;
