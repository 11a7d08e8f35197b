#include "native/shared_object/elf.h"

#include "base/resources.h"
#include "runtime/tensor.h"

#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *bytes_at(const Elf *elf, uint64_t offset, uint64_t size) {
    if (offset > elf->size || size > elf->size - offset)
        fail(NOWHERE, "%s is truncated or damaged: it ends too early, after %zu bytes", elf->path,
             elf->size);
    return elf->bytes + offset;
}

// Copies an entry of a table, which a damaged file may have misaligned.
static void read_entry(const Elf *elf, uint64_t table, size_t index, void *entry, size_t size) {
    memcpy(entry, bytes_at(elf, table, (index + 1) * size) + index * size, size);
}

static Elf64_Ehdr header_of(const Elf *elf) {
    Elf64_Ehdr header;
    read_entry(elf, 0, 0, &header, sizeof header);
    return header;
}

_Noreturn static void fail_as_foreign(const Elf *elf, const char *reason) {
    fail(NOWHERE, "%s is not a model that `baton compile` wrote: %s", elf->path, reason);
}

Elf elf_open(const char *path, const char *bytes, size_t size) {
    Elf elf = {path, bytes, .size = size};
    if (size < SELFMAG || memcmp(bytes, ELFMAG, SELFMAG) != 0)
        fail_as_foreign(&elf, size ? "it is no ELF file" : "it is empty");
    Elf64_Ehdr header = header_of(&elf);
    elf.architecture = architecture_of_machine(header.e_machine);
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB ||
        !elf.architecture)
        fail_as_foreign(&elf, "it is for another architecture than x86-64 and AArch64");
    if (header.e_type != ET_DYN)
        fail_as_foreign(&elf, "it is no shared object");
    size_t end = sizeof header;
    for (size_t i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment;
        read_entry(&elf, header.e_phoff, i, &segment, sizeof segment);
        bytes_at(&elf, segment.p_offset, segment.p_filesz);
        if (segment.p_offset + segment.p_filesz > end)
            end = segment.p_offset + segment.p_filesz;
    }
    elf.code = (FilePart){sizeof header, end - sizeof header};
    return elf;
}

FilePart elf_section(const Elf *elf, const char *name) {
    Elf64_Ehdr header = header_of(elf);
    Elf64_Shdr names, section;
    size_t length = strlen(name) + 1;
    for (size_t i = 0; i < header.e_shnum; i++) {
        read_entry(elf, header.e_shoff, header.e_shstrndx, &names, sizeof names);
        read_entry(elf, header.e_shoff, i, &section, sizeof section);
        const char *table = bytes_at(elf, names.sh_offset, names.sh_size);
        if (section.sh_name + length > names.sh_size ||
            memcmp(table + section.sh_name, name, length) != 0)
            continue;
        // The table comes last, so all of it is there only if the file is whole.
        bytes_at(elf, header.e_shoff, header.e_shnum * sizeof section);
        bytes_at(elf, section.sh_offset, section.sh_size);
        if (section.sh_offset % TENSOR_ALIGNMENT)
            fail(NOWHERE, "%s is damaged: its section %s is not aligned", elf->path, name);
        return (FilePart){section.sh_offset, section.sh_size};
    }
    fail_as_foreign(elf, string_format("it has no section %s", name));
}

static void unload(void *library) { dlclose(library); }

// dlopen answers a name that it has seen with the library that it loaded then, and descriptors are
// reused. So the name also spells the inode's number, in separators that lead nowhere.
static bool name_descriptor(int descriptor, char name[PATH_MAX]) {
    struct stat status;
    if (fstat(descriptor, &status) != 0 || !realpath("/proc/self/fd", name))
        return false;
    char *end = name + strlen(name);
    for (ino_t bits = status.st_ino; bits; bits >>= 1)
        end = stpcpy(end, bits & 1 ? "/." : "/");
    snprintf(end, PATH_MAX - (size_t)(end - name), "/%d", descriptor);
    return true;
}

// The loader would take a path or an inode that it knows for the same library, even after the file
// has been written again. A copy has no such past.
void *elf_load(const Elf *elf) {
    char name[PATH_MAX];
    size_t size = elf->code.offset + elf->code.size;
    int copy = memfd_create("baton-kernels", MFD_CLOEXEC);
    bool is_copied =
        copy >= 0 && write(copy, elf->bytes, size) == (ssize_t)size && name_descriptor(copy, name);
    int reason = errno;
    void *library = is_copied ? dlopen(name, RTLD_NOW | RTLD_LOCAL) : NULL;
    if (copy >= 0)
        close(copy);
    if (!library) {
        const char *message = is_copied ? dlerror() : strerror(reason);
        const char *detail = is_copied ? string_after(message, string_format("%s: ", name)) : NULL;
        fail(NOWHERE, "cannot load the kernels of %s: %s", elf->path, detail ? detail : message);
    }
    add_resource(unload, library);
    return library;
}
