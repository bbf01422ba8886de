/* The compiler's unwinder takes the loader's lock on older glibc and crashes on wrong tables, and
 * neither is acceptable inside a signal handler of someone else's program. */
#include "call_frames.h"

#include "../common/kernel.h"

#if defined(__x86_64__)
enum { REGISTER_FP = 6, REGISTER_SP = 7 };
#else
enum { REGISTER_FP = 29, REGISTER_SP = 31 };
#endif

enum { PC_RELATIVE = 0x10, INDEX_RELATIVE_INT32 = 0x3b, OP_DEREF = 0x06, OP_BREG0 = 0x70 };
enum { MAX_ENTRY_SIZE = 1 << 18 };

struct cursor {
    struct memory *memory;
    uintptr_t at;
};

/* A common information entry: what several functions' descriptions share. */
struct common {
    uint64_t code_unit, return_register;
    int64_t data_unit;
    uint8_t pointer_encoding;
    bool has_augmentation;
    uintptr_t program, end;
};

static uint64_t take(struct cursor *cursor, size_t size) {
    uint64_t value = 0;
    if (!memory_read(cursor->memory, cursor->at, &value, size)) value = 0;
    cursor->at += size;
    return value;
}

static uint64_t take_varint(struct cursor *cursor, bool is_signed) {
    uint64_t value = 0, byte;
    unsigned shift = 0;
    do {
        byte = take(cursor, 1);
        value |= (byte & 0x7f) << shift;
        shift += 7;
    } while (byte & 0x80 && shift < 64);
    return is_signed && shift < 64 && byte & 0x40 ? value | ~0ULL << shift : value;
}

static uintptr_t take_pointer(struct cursor *cursor, uint8_t encoding) {
    uintptr_t base = (encoding & 0x70) == PC_RELATIVE ? cursor->at : 0;
    switch (encoding & 0x0f) {
    case 0x01: return base + take_varint(cursor, false);
    case 0x02: return base + take(cursor, 2);
    case 0x03: return base + take(cursor, 4);
    case 0x09: return base + take_varint(cursor, true);
    case 0x0a: return base + (uintptr_t)(int16_t)take(cursor, 2);
    case 0x0b: return base + (uintptr_t)(int32_t)take(cursor, 4);
    default: return base + take(cursor, 8);
    }
}

/* Returns the description of the last function that starts at or before `pc`. */
static uintptr_t search_index(struct memory *memory, uintptr_t index, uintptr_t pc) {
    struct cursor cursor = {memory, index};
    uint8_t version = take(&cursor, 1), section_encoding = take(&cursor, 1);
    uint8_t count_encoding = take(&cursor, 1), table_encoding = take(&cursor, 1);
    if (version != 1 || table_encoding != INDEX_RELATIVE_INT32) return 0;
    take_pointer(&cursor, section_encoding);
    size_t low = 0, high = (uint32_t)take_pointer(&cursor, count_encoding);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (index + (uintptr_t)memory_int32(memory, cursor.at + middle * 8) <= pc) low = middle + 1;
        else high = middle;
    }
    return low ? index + (uintptr_t)memory_int32(memory, cursor.at + low * 8 - 4) : 0;
}

static bool read_common(struct memory *memory, uintptr_t address, struct common *common) {
    struct cursor cursor = {memory, address};
    uint64_t size = take(&cursor, 4);
    if (!size || size > MAX_ENTRY_SIZE) return false;
    *common = (struct common){.end = cursor.at + size};
    cursor.at += 4;
    uint8_t version = take(&cursor, 1);
    uintptr_t letters = cursor.at;
    while (take(&cursor, 1) && cursor.at < common->end) {}
    common->code_unit = take_varint(&cursor, false);
    common->data_unit = (int64_t)take_varint(&cursor, true);
    common->return_register = version == 1 ? take(&cursor, 1) : take_varint(&cursor, false);
    common->has_augmentation = memory_byte(memory, letters) == 'z';
    uint64_t augmentation_size = common->has_augmentation ? take_varint(&cursor, false) : 0;
    common->program = cursor.at + augmentation_size;
    for (uint8_t letter; (letter = memory_byte(memory, letters++)) && letters < common->end;) {
        if (letter == 'R') common->pointer_encoding = take(&cursor, 1);
        if (letter == 'L') cursor.at++;
        if (letter == 'P') take_pointer(&cursor, take(&cursor, 1));
    }
    return true;
}

struct machine {
    struct cursor cursor;
    const struct common *common;
    uintptr_t location;
    struct frame_rule rule, initial, remembered[8];
    size_t depth;
};

static void set_register(struct machine *machine, uint64_t number, enum saved_state state,
                         int64_t offset) {
    if (number == REGISTER_FP) machine->rule.fp = (struct saved_register){state, offset};
    if (number == machine->common->return_register)
        machine->rule.return_address = (struct saved_register){state, offset};
}

static void restore_register(struct machine *machine, uint64_t number) {
    struct saved_register initial =
        number == REGISTER_FP ? machine->initial.fp : machine->initial.return_address;
    set_register(machine, number, initial.state, initial.offset);
}

static void set_base(struct machine *machine, uint64_t number) {
    machine->rule.base =
        number == REGISTER_SP ? BASE_SP : number == REGISTER_FP ? BASE_FP : BASE_UNKNOWN;
}

static int64_t take_offset(struct machine *machine, bool is_signed) {
    return (int64_t)(take_varint(&machine->cursor, is_signed) *
                     (uint64_t)machine->common->data_unit);
}

/* Understands the two expressions that compilers emit for a realigned stack: `fp + offset`, and
 * that address dereferenced. Skips any other. */
static bool take_fp_expression(struct cursor *cursor, bool dereferenced, int64_t *offset) {
    uint64_t size = take_varint(cursor, false) % MAX_ENTRY_SIZE;
    uintptr_t end = cursor->at + size;
    bool matches = take(cursor, 1) == OP_BREG0 + REGISTER_FP;
    *offset = (int64_t)take_varint(cursor, true);
    if (dereferenced) matches &= take(cursor, 1) == OP_DEREF;
    matches &= cursor->at == end;
    cursor->at = end;
    return matches;
}

static bool execute_extended(struct machine *machine, uint8_t operation) {
    struct cursor *cursor = &machine->cursor;
    struct frame_rule *rule = &machine->rule;
    uint64_t number;
    int64_t offset;
    switch (operation) {
    case 0x00: /* nop */
    case 0x2d: /* AArch64 negate_ra_state: signatures are stripped from every return address. */
        return true;
    case 0x02: /* advance_loc1, 2 and 4 */
    case 0x03:
    case 0x04:
        machine->location += take(cursor, 1U << (operation - 2)) * machine->common->code_unit;
        return true;
    case 0x05: /* offset_extended */
    case 0x11: /* offset_extended_sf */
        number = take_varint(cursor, false);
        set_register(machine, number, SAVED_IN_FRAME, take_offset(machine, operation == 0x11));
        return true;
    case 0x06: /* restore_extended */
        restore_register(machine, take_varint(cursor, false));
        return true;
    case 0x07: /* undefined */
    case 0x08: /* same_value */
        set_register(machine, take_varint(cursor, false), operation == 7 ? LOST : UNCHANGED, 0);
        return true;
    case 0x09: /* register */
        set_register(machine, take_varint(cursor, false), UNCHANGED, 0);
        take_varint(cursor, false);
        return true;
    case 0x0a: /* remember_state */
        if (machine->depth == COUNT(machine->remembered)) return false;
        machine->remembered[machine->depth++] = *rule;
        return true;
    case 0x0b: /* restore_state */
        if (!machine->depth) return false;
        *rule = machine->remembered[--machine->depth];
        return true;
    case 0x0c: /* def_cfa */
        set_base(machine, take_varint(cursor, false));
        __attribute__((fallthrough));
    case 0x0e: /* def_cfa_offset */
        rule->base_offset = (int64_t)take_varint(cursor, false);
        return true;
    case 0x0d: /* def_cfa_register */
        set_base(machine, take_varint(cursor, false));
        return true;
    case 0x0f: /* def_cfa_expression */
        rule->base =
            take_fp_expression(cursor, true, &rule->base_offset) ? BASE_STORED_AT_FP : BASE_UNKNOWN;
        return true;
    case 0x10: /* expression */
        number = take_varint(cursor, false);
        bool understood = take_fp_expression(cursor, false, &offset);
        set_register(machine, number, understood ? SAVED_AT_FP : LOST, offset);
        return true;
    case 0x12: /* def_cfa_sf */
        set_base(machine, take_varint(cursor, false));
        __attribute__((fallthrough));
    case 0x13: /* def_cfa_offset_sf */
        rule->base_offset = take_offset(machine, true);
        return true;
    case 0x2e: /* GNU_args_size */
        take_varint(cursor, false);
        return true;
    default:
        return false;
    }
}

static bool execute(struct machine *machine, uintptr_t start, uintptr_t end, uintptr_t pc) {
    machine->cursor.at = start;
    while (machine->cursor.at < end && machine->cursor.at >= start && machine->location <= pc) {
        uint8_t operation = take(&machine->cursor, 1), operand = operation & 0x3f;
        switch (operation >> 6) {
        case 1: machine->location += operand * machine->common->code_unit; break;
        case 2: set_register(machine, operand, SAVED_IN_FRAME, take_offset(machine, false)); break;
        case 3: restore_register(machine, operand); break;
        default:
            if (!execute_extended(machine, operation)) return false;
        }
    }
    return true;
}

uintptr_t find_frame_rule(struct memory *memory, uintptr_t frame_index, uintptr_t pc,
                          struct frame_rule *rule) {
    *rule = (struct frame_rule){0};
    struct cursor cursor = {memory, frame_index ? search_index(memory, frame_index, pc) : 0};
    uint64_t size = take(&cursor, 4);
    uintptr_t link = cursor.at;
    struct common common;
    if (!size || size > MAX_ENTRY_SIZE || !read_common(memory, link - take(&cursor, 4), &common))
        return 0;
    uintptr_t function = take_pointer(&cursor, common.pointer_encoding);
    if (pc - function >= take_pointer(&cursor, common.pointer_encoding & 0x0f)) return 0;
    uint64_t augmentation_size = common.has_augmentation ? take_varint(&cursor, false) : 0;

    struct machine machine = {.cursor = cursor, .common = &common, .location = function};
    if (!execute(&machine, common.program, common.end, pc)) return function;
    machine.initial = machine.rule;
    if (execute(&machine, cursor.at + augmentation_size, link + size, pc)) *rule = machine.rule;
    return function;
}
