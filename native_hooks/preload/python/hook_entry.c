/* Python allocates an entry for the hook, and frees it at exit. By then -X dev or PYTHONMALLOC may
 * have put in a debugging allocator, which aborts on a block that is not its own. */
#include "hook_entry.h"

#include <stddef.h>

static struct allocator real;
static void *entry;

static void *allocate_entry(void *context, size_t size) { return entry = real.allocate(context, size); }

static void release_others(void *context, void *block) {
    if (block != entry) real.release(context, block);
}

bool hook_entry_add(audit_hook *hook) {
    python.PyMem_GetAllocator(RAW_DOMAIN, &real);
    struct allocator noting = real;
    noting.allocate = allocate_entry;
    python.PyMem_SetAllocator(RAW_DOMAIN, &noting);
    bool is_added = python.PySys_AddAuditHook(hook, NULL) == 0;
    python.PyMem_SetAllocator(RAW_DOMAIN, &real);
    return is_added;
}

void hook_entry_spare(void) {
    struct allocator sparing;
    python.PyMem_GetAllocator(RAW_DOMAIN, &sparing);
    if (sparing.release == real.release || sparing.release == release_others) return;
    real = sparing;
    sparing.release = release_others;
    python.PyMem_SetAllocator(RAW_DOMAIN, &sparing);
}
