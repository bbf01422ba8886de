/* Decodes CPython's three generations of line tables. */
#include "python_lines.h"

enum { MAX_TABLE_SIZE = 1 << 24 };

struct table {
    struct memory *memory;
    uintptr_t at, end;
    uintptr_t chunk_start;
    uint8_t chunk[256];
};

/* A generated module's table can run to megabytes, so it is read in chunks, not byte by byte. */
static uint8_t next_byte(struct table *table) {
    if (table->at >= table->end) return 0;
    uintptr_t start = table->at - table->at % sizeof table->chunk;
    if (start != table->chunk_start) {
        table->chunk_start = start;
        if (!memory_read(table->memory, start, table->chunk, sizeof table->chunk)) {
            table->at = table->end;
            return 0;
        }
    }
    return table->chunk[table->at++ - start];
}

/* Up to 3.9: pairs of steps, in bytes and in lines, from one line's start to the next. */
static int64_t line_in_lnotab(struct table *table, int64_t line, int64_t offset) {
    while (table->at < table->end) {
        offset -= next_byte(table);
        if (offset < 0) break;
        line += (int8_t)next_byte(table);
    }
    return line;
}

/* 3.10: pairs of a range's size and its line step. */
static int64_t line_in_ranges(struct table *table, int64_t line, int64_t offset) {
    while (table->at < table->end && offset >= 0) {
        offset -= next_byte(table);
        int8_t step = (int8_t)next_byte(table);
        if (step != -128) line += step; /* -128: the range has no line. */
    }
    return line;
}

/* From 3.11: entries of varying length. Only an entry's first byte has its top bit set. */
static int64_t line_in_locations(struct table *table, int64_t line, int64_t offset) {
    while (table->at < table->end && offset >= 0) {
        uint8_t head = next_byte(table);
        if (!(head & 0x80)) continue;
        offset -= 2 * ((head & 7) + 1);
        int form = head >> 3 & 15;
        if (form >= 10 && form <= 12) line += form - 10;
        if (form == 13 || form == 14) {
            uint32_t value = 0, byte, shift = 0;
            do {
                byte = next_byte(table);
                value |= (byte & 63) << shift;
            } while (byte & 64 && (shift += 6) < 32);
            line += value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
        }
    }
    return line;
}

int python_line(struct memory *memory, const struct python_layout *layout, uintptr_t frame,
                uintptr_t code) {
    uintptr_t bytes = memory_word(memory, code + layout->line_table);
    uintptr_t size = memory_word(memory, bytes + OBJECT_LENGTH) % MAX_TABLE_SIZE;
    struct table table = {.memory = memory, .at = bytes + BYTES_DATA, .end = bytes + BYTES_DATA + size};
    int64_t first = memory_int32(memory, code + layout->first_line);
    int64_t index = memory_int32(memory, frame + layout->position);
    if (layout->minor <= 9) return (int)line_in_lnotab(&table, first, index);
    if (layout->minor == 10) return (int)line_in_ranges(&table, first, index * 2);
    uintptr_t offset = memory_word(memory, frame + layout->position) - code - layout->instructions;
    return (int)line_in_locations(&table, first, (int32_t)offset);
}
