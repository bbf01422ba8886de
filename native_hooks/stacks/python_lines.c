/* Decodes CPython's three generations of line tables. */
#include "python_lines.h"

#include <string.h>

enum { MAX_TABLE_SIZE = 1 << 24, SMALLEST_BOOKMARKED = 512 };

struct table {
    struct memory *memory;
    uintptr_t at, end;
    uint8_t *chunk;
    /* The line so far, and how many bytes of code remain before the wanted instruction. */
    int64_t line, offset;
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
static void seek_in_lnotab(struct table *table) {
    while (table->at < table->end) {
        uint8_t size = next_byte(table);
        if (size > table->offset) {
            table->at--; /* The pair is left whole, for a search that goes on from here. */
            break;
        }
        table->offset -= size;
        table->line += (int8_t)next_byte(table);
    }
}

/* 3.10: pairs of a range's size and its line step. */
static void seek_in_ranges(struct table *table) {
    while (table->at < table->end && table->offset >= 0) {
        table->offset -= next_byte(table);
        int8_t step = (int8_t)next_byte(table);
        if (step != -128) table->line += step; /* -128: the range has no line. */
    }
}

/* From 3.11: entries of varying length. Only an entry's first byte has its top bit set. */
static void seek_in_locations(struct table *table) {
    while (table->at < table->end && table->offset >= 0) {
        uint8_t head = next_byte(table);
        if (!(head & 0x80)) continue;
        table->offset -= 2 * ((head & 7) + 1);
        int form = head >> 3 & 15;
        static const uint8_t line_steps[16] = {[11] = 1, [12] = 2};
        table->line += line_steps[form];
        if (form == 13 || form == 14) {
            uint32_t value = 0, byte, shift = 0;
            do {
                byte = next_byte(table);
                value |= (byte & 63) << shift;
            } while (byte & 64 && (shift += 6) < 32);
            table->line += value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
        }
    }
}

static int64_t instruction_offset(struct memory *memory, const struct python_layout *layout,
                                  uintptr_t frame, uintptr_t code) {
    if (layout->minor <= 10)
        return (int64_t)memory_int32(memory, frame + layout->position) * (layout->minor == 10 ? 2 : 1);
    return (int32_t)(memory_word(memory, frame + layout->position) - code - layout->instructions);
}

/* An address alone will not do, as the next module's code is often given the same one. */
static uint64_t table_key(const char *file, uintptr_t address, uintptr_t size, int64_t first_line) {
    uint64_t key = (address * 31 + size) * 31 + (uint64_t)first_line;
    while (*file) key = (key ^ (uint8_t)*file++) * 0x100000001b3;
    return key ^ key >> 32;
}

int python_line(struct memory *memory, const struct python_layout *layout, uintptr_t frame,
                uintptr_t code, const char *file, struct line_bookmarks *bookmarks) {
    uintptr_t start = memory_word(memory, code + layout->line_table) + BYTES_DATA;
    uintptr_t size = memory_word(memory, start - BYTES_DATA + OBJECT_LENGTH) % MAX_TABLE_SIZE;
    int64_t first_line = memory_int32(memory, code + layout->first_line);
    int64_t wanted = instruction_offset(memory, layout, frame, code);
    uint8_t chunk[CHUNK_SIZE];
    struct table table = {memory, start, start + size, chunk, first_line, wanted};

    /* Code from exec has no file, so nothing tells one piece from the next. */
    bool is_bookmarked = bookmarks && size >= SMALLEST_BOOKMARKED && file[0] == '/';
    uint64_t key = is_bookmarked ? table_key(file, start, size, first_line) : 0;
    struct line_bookmark *mark = is_bookmarked ? &bookmarks->of[key % BOOKMARK_COUNT] : NULL;
    if (mark && mark->key == key && mark->wanted <= wanted) {
        table.at = mark->at;
        table.line = mark->line;
        table.offset = mark->offset + wanted - mark->wanted;
    }
    read_chunk(table);
    if (layout->minor <= 9) seek_in_lnotab(&table);
    else if (layout->minor == 10) seek_in_ranges(&table);
    else seek_in_locations(&table);
    if (mark) *mark = (struct line_bookmark){key, table.at, wanted, table.line, table.offset};
    return (int)table.line;
}
