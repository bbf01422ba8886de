#include "native_stack.h"

enum { MAX_FRAMES = 128, WRITTEN_AT_EACH_END = 20, SCAN_WORDS = 2048 };

struct walk {
    struct memory *memory;
    const struct process_map *map;
    struct registers registers;
    uintptr_t function;
};

#if defined(__x86_64__)
static uintptr_t strip_signature(uintptr_t address) { return address; }

/* Returns whether a call ends at `address`, and its target if it is a direct one. */
static bool follows_call(struct memory *memory, uintptr_t address, uintptr_t *target) {
    *target = 0;
    if (memory_byte(memory, address - 5) == 0xe8) {
        *target = address + (uintptr_t)memory_int32(memory, address - 4);
        return true;
    }
    for (uintptr_t size = 2; size <= 7; size++)
        if (memory_byte(memory, address - size) == 0xff &&
            (memory_byte(memory, address - size + 1) & 0x38) == 0x10)
            return true;
    return false;
}

/* Returns where the linkage stub at `address` jumps to, or `address` if it is not one. */
static uintptr_t through_stub(struct memory *memory, uintptr_t address) {
    uintptr_t jump = address;
    if ((uint32_t)memory_int32(memory, jump) == 0xfa1e0ff3) jump += 4; /* endbr64 */
    if (memory_byte(memory, jump) == 0xf2) jump++;                     /* bnd */
    if ((memory_int32(memory, jump) & 0xffff) != 0x25ff) return address;
    return memory_word(memory, jump + 6 + (uintptr_t)memory_int32(memory, jump + 2));
}
#else
static uintptr_t strip_signature(uintptr_t address) { return address & 0xffffffffffff; }

static bool follows_call(struct memory *memory, uintptr_t address, uintptr_t *target) {
    uint32_t instruction = (uint32_t)memory_int32(memory, address - 4);
    bool is_direct = instruction >> 26 == 0x25;
    *target = is_direct ? address - 4 + (uintptr_t)((int32_t)(instruction << 6) >> 4) : 0;
    return is_direct || (instruction & 0xfffffc1f) == 0xd63f0000;
}

static uintptr_t through_stub(struct memory *memory, uintptr_t address) {
    uint32_t page = (uint32_t)memory_int32(memory, address);
    uint32_t load = (uint32_t)memory_int32(memory, address + 4);
    if ((page & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211) return address;
    int64_t pages = (int32_t)((page >> 5 << 2 | (page >> 29 & 3)) << 11) >> 11;
    return memory_word(memory, (address & ~0xfffUL) + (uintptr_t)(pages * 4096) +
                                   (load >> 10 & 0xfff) * 8);
}
#endif

/* Stacks hold stale return addresses too, so a direct call must lead to the current function. */
static bool could_be_caller(struct walk *walk, uintptr_t address) {
    uintptr_t target;
    if (!object_at(walk->map, address) || !follows_call(walk->memory, address, &target))
        return false;
    return !target || !walk->function || through_stub(walk->memory, target) == walk->function;
}

/* The last resort, for code without tables and for a frame pointer that the kernel does not
 * show: look up the stack for the return address. */
static bool step_by_scanning(struct walk *walk, bool has_frame_pointer) {
    for (uintptr_t slot = walk->registers.sp; slot < walk->registers.sp + SCAN_WORDS * 8; slot += 8) {
        uintptr_t address;
        if (!memory_read(walk->memory, slot, &address, sizeof address)) return false;
        address = strip_signature(address);
        if ((has_frame_pointer && slot % 16 != 8) || !could_be_caller(walk, address)) continue;
        uintptr_t fp = has_frame_pointer ? memory_word(walk->memory, slot - 8) : 0;
        walk->registers = (struct registers){address, slot + 8, fp, 0};
        return true;
    }
    return false;
}

static uintptr_t restored(struct walk *walk, struct saved_register saved, uintptr_t base,
                          uintptr_t current) {
    if (saved.state == UNCHANGED || saved.state == LOST) return saved.state == LOST ? 0 : current;
    uintptr_t origin = saved.state == SAVED_AT_FP ? walk->registers.fp : base;
    return memory_word(walk->memory, origin + (uintptr_t)saved.offset);
}

static bool step(struct walk *walk, const struct frame_rule *rule) {
    const struct registers current = walk->registers;
    if (rule->return_address.state == LOST) return false; /* The thread's first frame. */
    if (rule->base == BASE_UNKNOWN || (rule->base != BASE_SP && !current.fp))
        return step_by_scanning(walk, rule->base == BASE_FP);
    uintptr_t base = (rule->base == BASE_SP ? current.sp : current.fp) + (uintptr_t)rule->base_offset;
    if (rule->base == BASE_STORED_AT_FP) base = memory_word(walk->memory, base);
    uintptr_t pc = strip_signature(restored(walk, rule->return_address, base, current.link));
    if (!pc) {
        walk->function = 0; /* It is in a register that we cannot see: skip that one caller. */
        return step_by_scanning(walk, false);
    }
    walk->registers = (struct registers){pc, base, restored(walk, rule->fp, base, current.fp), 0};
    return base >= current.sp;
}

void write_native_frame(struct text *text, struct memory *memory, const struct process_map *map,
                        uintptr_t pc) {
    const struct loaded_object *object = object_at(map, pc);
    char name[PATH_SIZE];
    if (object && !map->has_own_names) memory_string(memory, object->name, name, sizeof name);
    text_string(text, !object ? "?" : map->has_own_names ? (const char *)object->name : name);
    text_char(text, NEXT_PART);
    text_number(text, object ? (int64_t)(pc - object->load_bias) : 0);
}

static uintptr_t recall_frame_rule(const struct walk *walk, struct known_rules *known, uintptr_t frame_index,
                                   uintptr_t pc, struct frame_rule *rule) {
    struct known_rule *entry = &known->of[(pc ^ pc >> 8) % (sizeof known->of / sizeof *known->of)];
    if (entry->pc != pc || entry->listing != walk->map->listings || !entry->function) {
        entry->pc = pc, entry->listing = walk->map->listings;
        entry->function = find_frame_rule(walk->memory, frame_index, pc, &entry->rule);
    }
    *rule = entry->rule;
    return entry->function;
}

void write_native_stack(struct text *text, struct memory *memory, const struct process_map *map,
                        struct known_rules *own_rules, struct registers registers) {
    struct walk walk = {memory, map, registers, 0};
    uintptr_t frames[MAX_FRAMES];
    size_t count = 0;
    bool was_held = memory->is_held;
    memory->is_held = false; /* Another thread may be unloading a library. */
    while (count < MAX_FRAMES) {
        /* A return address may already belong to the next function. */
        uintptr_t pc = walk.registers.pc - (count > 0);
        const struct loaded_object *object = object_at(map, pc);
        if (!object) {
            if (!count) frames[count++] = pc; /* Generated code. */
            break;
        }
        struct frame_rule rule;
        if (own_rules) {
            memory->trusted_start = object->lasting_start;
            memory->trusted_end = object->lasting_end;
            walk.function = recall_frame_rule(&walk, own_rules, object->frame_index, pc, &rule);
        } else {
            walk.function = find_frame_rule(memory, object->frame_index, pc, &rule);
        }
        if (walk.function && walk.function == map->evaluator) break;
        /* Naming the function rather than the instruction lets equal stacks be counted together. */
        frames[count++] = walk.function ? walk.function : pc;
        if (!step(&walk, &rule)) break;
    }
    for (size_t index = 0; index < count; index++) {
        if (index >= WRITTEN_AT_EACH_END && index + WRITTEN_AT_EACH_END < count) continue;
        if (index) text_char(text, NEXT_ITEM);
        write_native_frame(text, memory, map, frames[index]);
    }
    memory->is_held = was_held;
}
