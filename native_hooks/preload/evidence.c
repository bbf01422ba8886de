#include "evidence.h"

#include <sys/auxv.h>

#include "../stacks/python_stack.h"
#include "aside.h"
#include "batch.h"
#include "thread_table.h"

/* Bounds the journal of a program that runs for hours. */
enum { MAX_CALLS = 20000 };

static struct workspace workspaces[9];
static int calls;
static bool can_check_pages;

enum { NEAR_MAIN_STACK = 1 << 20 };
static uintptr_t main_stack_top;

void evidence_start(void) {
    can_check_pages = memory_can_check_pages();
    /* The kernel puts these bytes above the first frame. Where copies are refused, stacks are off. */
    main_stack_top = can_check_pages ? getauxval(AT_RANDOM) : 0;
}

struct workspace *workspace_take(void) {
    /* The first is kept for the main thread. */
    for (size_t index = !is_main_thread; index < COUNT(workspaces); index++) {
        struct workspace *workspace = &workspaces[index];
        if (__atomic_test_and_set(&workspace->taken, __ATOMIC_ACQUIRE)) continue;
        workspace->record = TEXT_IN(workspace->buffer);
        memory_reset(&workspace->memory, process_id());
        /* At exit the interpreter frees the frames of other threads while they still run. */
        workspace->memory.is_held = can_check_pages && is_main_thread;
        return workspace;
    }
    return NULL;
}

void workspace_release(struct workspace *workspace) {
    __atomic_clear(&workspace->taken, __ATOMIC_RELEASE);
}

/* The search passes every older thread, so its result is kept while it holds. */
static uintptr_t own_state(struct memory *memory) {
    struct python_thread *thread = this_thread;
    int id = thread_id();
    if (!thread || is_main_thread) return python_thread_state(memory, &process_map, id);
    if (!python_state_is_of(memory, &process_map, thread->state, id))
        thread->state = python_thread_state(memory, &process_map, id);
    return thread->state;
}

/* The main thread's stack is mapped from its top down to the pointer. That may also be on a stack
 * of a coroutine's or a signal handler's, but no other mapping is put this near. */
static void read_main_stack_in_place(struct memory *memory, uintptr_t sp) {
    if (sp >= main_stack_top || main_stack_top - sp > NEAR_MAIN_STACK) return;
    memory->copied_start = sp, memory->copied_end = main_stack_top;
    memory->copy = (const unsigned char *)sp;
}

uintptr_t record_python_stack(struct workspace *workspace) {
    struct memory *memory = &workspace->memory;
    uintptr_t state = own_state(memory);
    text_char(&workspace->record, NEXT_FIELD);
    write_python_stack(&workspace->record, memory, &process_map, state, TO_MODULE_BODY,
                       &workspace->bookmarks);
    return state;
}

uintptr_t record_stacks(struct workspace *workspace, struct registers registers) {
    struct memory *memory = &workspace->memory;
    uintptr_t state = record_python_stack(workspace);
    text_char(&workspace->record, NEXT_FIELD);
    if (is_main_thread) read_main_stack_in_place(memory, registers.sp);
    write_native_stack(&workspace->record, memory, &process_map, &workspace->rules, registers);
    return state;
}

static void begin_with(struct text *record, const char *kind, struct moment moment,
                       const char *subject, const char *detail) {
    record_begin(record, kind, moment);
    record_string(record, subject);
    if (detail) record_string(record, detail);
}

/* With every workspace in use, only the stacks are given up. */
static void record_without_stacks(const char *kind, struct moment moment, const char *subject,
                                  const char *detail) {
    char buffer[2 * PATH_SIZE];
    struct text record = TEXT_IN(buffer);
    begin_with(&record, kind, moment, subject, detail);
    record_string(&record, "");
    record_string(&record, "");
    record_write(&record);
}

static void record_aside(const char *kind, const struct moment *moment, const char *subject,
                         const char *detail) {
    struct workspace *workspace = workspace_take();
    if (!workspace) return record_without_stacks(kind, *moment, subject, detail);
    begin_with(&workspace->record, kind, *moment, subject, detail);
    record_stacks(workspace, aside_caller());
    record_write(&workspace->record);
    workspace_release(workspace);
}

void record_with_stacks(const char *kind, struct moment moment, const char *subject,
                        const char *detail) {
    ASIDE(record_aside, kind, &moment, subject, detail);
}

static bool may_record_call(void) {
    if (!observing) return false;
    if (calls < MAX_CALLS) return __atomic_add_fetch(&calls, 1, __ATOMIC_RELAXED);
    RECORD_GAP("calls");
    return false;
}

bool record_call_begun_at(struct moment start, const char *kind, const char *subject) {
    if (!may_record_call()) return false;
    record_with_stacks(kind, start, subject, NULL);
    return true;
}

bool record_call(const char *kind, const char *subject) {
    return observing && record_call_begun_at(now(), kind, subject);
}

void record_connection(const char *peer, int64_t inode) {
    char buffer[24];
    struct text number = TEXT_IN(buffer);
    text_number(&number, inode);
    if (may_record_call()) record_with_stacks("connect", now(), peer, text_terminate(&number));
}

void record_connected(int64_t inode) {
    static int successes;
    if (successes >= MAX_CALLS) return;
    __atomic_add_fetch(&successes, 1, __ATOMIC_RELAXED);
    char buffer[128];
    struct text record = TEXT_IN(buffer);
    record_begin(&record, "connected", now());
    record_number(&record, inode);
    record_write(&record);
}

static void record_outcome_aside(const char *kind) {
    char buffer[128];
    struct text record = TEXT_IN(buffer);
    record_begin(&record, kind, now());
    batch_bypass(&record);
}

void record_outcome(const char *kind) { ASIDE(record_outcome_aside, kind); }

void evidence_after_fork(void) {
    calls = 0;
    for (size_t index = 0; index < COUNT(workspaces); index++) workspaces[index].taken = false;
}
