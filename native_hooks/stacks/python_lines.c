/* Decodes CPython's three generations of line tables. */
#include "python_lines.h"

#include <string.h>

enum { MAX_TABLE_SIZE = 1 << 24 };

struct table {
    struct memory *memory;
    uintptr_t at, end;
    uint8_t *chunk;
};

enum { CHUNK_SIZE = 256 };

static void read_chunk(const struct table table) {
    if (!memory_read(table.memory, table.at - table.at % CHUNK_SIZE, table.chunk, CHUNK_SIZE))
        memset(table.chunk, 0, CHUNK_SIZE);
}

/* A generated module's table can run to megabytes, so it is read in chunks, not byte by byte. */
static inline uint8_t next_byte(struct table *table) {
    uint8_t byte = table->chunk[table->at++ % CHUNK_SIZE];
    if (table->at % CHUNK_SIZE == 0 && table->at < table->end) read_chunk(*table);
    return byte;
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
        static const uint8_t line_steps[16] = {[11] = 1, [12] = 2};
        line += line_steps[form];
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
    uint8_t chunk[CHUNK_SIZE];
    struct table table = {memory, bytes + BYTES_DATA, bytes + BYTES_DATA + size, chunk};
    read_chunk(table);
    int64_t first = memory_int32(memory, code + layout->first_line);
    int64_t index = memory_int32(memory, frame + layout->position);
    if (layout->minor <= 9) return (int)line_in_lnotab(&table, first, index);
    if (layout->minor == 10) return (int)line_in_ranges(&table, first, index * 2);
    uintptr_t offset = memory_word(memory, frame + layout->position) - code - layout->instructions;
    return (int)line_in_locations(&table, first, (int32_t)offset);
}
