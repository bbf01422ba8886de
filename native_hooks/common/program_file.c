#include "program_file.h"

#include <elf.h>
#include <fcntl.h>

#include "kernel.h"
#include "text.h"

enum { OWN_MACHINE = BY_MACHINE(EM_X86_64, EM_AARCH64) };
/* The kernel's limits on a script's first line, and on scripts that are interpreters. */
enum { LONGEST_FIRST_LINE = 256, MOST_INTERPRETERS = 5 };
/* The names of the symbols and libraries that a program needs come early in its file. */
enum { SEARCHED_BYTES = 512 * 1024 };

struct file {
    const char *data;
    size_t size;
    bool is_missing;
};

static struct file map_file(const char *path) {
    long descriptor =
        kernel_call(SYS_openat, AT_FDCWD, (long)path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0);
    if (descriptor < 0) return (struct file){NULL, 0, descriptor == -ENOENT};
    long size = kernel_call(SYS_lseek, descriptor, 0, SEEK_END, 0);
    long address = size > 0 ? kernel_call6(SYS_mmap, 0, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : 0;
    kernel_call(SYS_close, descriptor, 0, 0, 0);
    return address > 0 ? (struct file){(const char *)address, (size_t)size, false} : (struct file){0};
}

static void unmap_file(struct file file) {
    if (file.data) kernel_call(SYS_munmap, (long)file.data, (long)file.size, 0, 0);
}

static bool is_elf(struct file file) {
    return file.size >= sizeof(Elf32_Ehdr) && after_prefix(file.data, ELFMAG);
}

static bool is_for_this_machine(struct file file) {
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)file.data;
    return file.size >= sizeof *header && header->e_ident[EI_CLASS] == ELFCLASS64 &&
           header->e_machine == OWN_MACHINE;
}

static bool holds(struct file file, uint64_t offset, uint64_t size) {
    return offset <= file.size && size <= file.size - offset;
}

static const Elf64_Phdr *segment_of(struct file file, uint32_t type) {
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)file.data;
    if (header->e_phoff % 8 || !holds(file, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr))) return NULL;
    const Elf64_Phdr *segments = (const Elf64_Phdr *)(file.data + header->e_phoff);
    for (size_t index = 0; index < header->e_phnum; index++)
        if (segments[index].p_type == type) return &segments[index];
    return NULL;
}

/* An interpreter that is linked in, linked to or loaded later, as a frozen program's is. */
static bool mentions_python(struct file file) {
    const char *end = file.data + (file.size < SEARCHED_BYTES ? file.size : SEARCHED_BYTES) - 16;
    for (const char *next = file.data + 4; next < end; next++)
        if (*next == 'y' && (after_prefix(next - 1, "Py_Init") || after_prefix(next - 4, "libpython3")))
            return true;
    return false;
}

static enum program_kind kind_of_elf(struct file file, const char *path) {
    if (!is_for_this_machine(file)) return PROGRAM_FOREIGN;
    const Elf64_Phdr *segment = segment_of(file, PT_INTERP);
    if (!segment) return PROGRAM_OPAQUE;
    if (!segment->p_filesz || !holds(file, segment->p_offset, segment->p_filesz) ||
        file.data[segment->p_offset + segment->p_filesz - 1])
        return PROGRAM_FOREIGN;
    const char *loader = base_name(file.data + segment->p_offset);
    if (after_prefix(loader, "ld-musl")) return PROGRAM_OPAQUE;
    if (!after_prefix(loader, "ld")) return PROGRAM_FOREIGN;
    bool is_python = after_prefix(base_name(path), "python") || mentions_python(file);
    return is_python ? PROGRAM_MAY_RUN_PYTHON : PROGRAM_ORDINARY;
}

static bool read_interpreter(struct file file, struct text interpreter) {
    if (file.size < 2 || !after_prefix(file.data, "#!")) return false;
    for (size_t index = 2; index < file.size && index < LONGEST_FIRST_LINE; index++) {
        char letter = file.data[index];
        bool is_blank = letter == ' ' || letter == '\t';
        if (letter == '\n' || (is_blank && interpreter.length)) break;
        if (!is_blank) text_char(&interpreter, letter);
    }
    return *text_terminate(&interpreter);
}

enum program_kind program_kind_of(const char *path) {
    char interpreter[LONGEST_FIRST_LINE];
    for (int depth = 0; depth <= MOST_INTERPRETERS; depth++, path = interpreter) {
        struct file file = map_file(path);
        if (file.is_missing && !depth) return PROGRAM_MISSING;
        enum program_kind kind = is_elf(file) ? kind_of_elf(file, path) : PROGRAM_ORDINARY;
        bool is_script = read_interpreter(file, TEXT_IN(interpreter));
        unmap_file(file);
        if (!is_script) return kind;
    }
    return PROGRAM_ORDINARY;
}

struct thread_storage thread_storage_of(const char *path) {
    struct file file = map_file(path);
    const Elf64_Phdr *segment = is_elf(file) && is_for_this_machine(file) ? segment_of(file, PT_TLS) : NULL;
    struct thread_storage storage = {0, 0};
    if (segment) storage = (struct thread_storage){(int64_t)segment->p_memsz, (int64_t)segment->p_align};
    unmap_file(file);
    return storage;
}
