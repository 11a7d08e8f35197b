#include "native/jit/cache.h"

#include "base/error.h"
#include "base/map.h"
#include "runtime/files/file.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *chosen_folder(void) {
    const char *own = getenv("BATON_CACHE"), *shared = getenv("XDG_CACHE_HOME"),
               *home = getenv("HOME");
    if (own)
        return *own ? own : NULL;
    if (!shared || *shared != '/')
        shared = home && *home == '/' ? string_format("%s/.cache", home) : NULL;
    if (!shared)
        return NULL;
    mkdir(shared, S_IRWXU);
    return string_format("%s/baton", shared);
}

const char *cache_folder(void) {
    const char *folder = chosen_folder();
    struct stat status;
    if (!folder)
        return NULL;
    mkdir(folder, S_IRWXU);
    bool is_private = stat(folder, &status) == 0 && S_ISDIR(status.st_mode) &&
                      status.st_uid == geteuid() && !(status.st_mode & (S_IWGRP | S_IWOTH));
    return is_private ? folder : NULL;
}

// How an instruction depends on its position among the others.
typedef enum Ordering {
    ORDERING_FREE,     // not at all: it is pure
    ORDERING_OBSERVER, // a read: it depends on the effects before it
    ORDERING_EFFECT,
} Ordering;

static Ordering ordering_of(Code code) {
    switch (code) {
    case CODE_CONSTANT:
    case CODE_NUMBER:
    case CODE_PARAMETER:
    case CODE_LANE:
    case CODE_SPLAT:
    case CODE_HALF:
    case CODE_ALTERNATE:
    case CODE_PRIMITIVE:
    case CODE_LIBRARY:
    case CODE_LOOKUP:
    case CODE_FMA:
    case CODE_DOT:
    case CODE_DOT_TOTAL:
    case CODE_WIDEN:
    case CODE_SELECT:
    case CODE_CAST:
    case CODE_ANY:
    case CODE_BITS: return ORDERING_FREE;
    case CODE_LOAD:
    case CODE_READ: return ORDERING_OBSERVER;
    case CODE_STORE:
    case CODE_PREFETCH:
    case CODE_ACCUMULATOR:
    case CODE_WRITE:
    case CODE_LOOP:
    case CODE_END:
    case CODE_REQUIRE:
    case CODE_LABEL:
    case CODE_PLACE:
    case CODE_JUMP:
    case CODE_JUMP_UNLESS:
    case CODE_POLL:
    case CODE_CALL:
    case CODE_LOCAL:
    case CODE_CATCH:
    case CODE_RECURSE: break;
    }
    return ORDERING_EFFECT;
}

static uint64_t detail_of(const Instruction *instruction) {
    if (instruction->code == CODE_LIBRARY)
        return hash_bytes(instruction->function, strlen(instruction->function));
    if (instruction->code == CODE_LOOKUP)
        return hash_bytes(instruction->table->items, instruction->table->count * sizeof(double));
    return instruction->code == CODE_PRIMITIVE ? instruction->op : (uint64_t)instruction->immediate;
}

// Each value's hash is made of its operands', and the effects are chained. So the key ignores the
// order of values, which follows the order in which a C compiler evaluates the builder's arguments.
uint64_t cache_key(const Kernel *kernel, const char *maker) {
    uint64_t *hashes = allocate_data((kernel->instructions.count + 1) * sizeof *hashes);
    uint64_t effects = hash_bytes(maker, strlen(maker));
    EACH(i, kernel->instructions) {
        const Instruction *next = kernel->instructions.items[i];
        Ordering ordering = ordering_of(next->code);
        uint64_t fields[] = {ordering == ORDERING_FREE ? 0 : effects,
                             next->a ? hashes[next->a->position] : 0,
                             next->b ? hashes[next->b->position] : 0,
                             next->c ? hashes[next->c->position] : 0,
                             next->active ? hashes[next->active->position] : 0,
                             detail_of(next),
                             next->code | next->dtype << 8 | (uint64_t)next->lanes << 16};
        hashes[i] = hash_bytes(fields, sizeof fields);
        effects = ordering == ORDERING_EFFECT ? hashes[i] : effects;
    }
    return effects;
}

// A file is this and then the object.
typedef struct FileHeader {
    uint64_t key, checksum;
} FileHeader;

typedef struct CacheFile {
    const char *path;
    uint64_t key;
    Object object;
} CacheFile;

static CacheFile cache_file(const char *folder, uint64_t key, Object object) {
    return (CacheFile){
        string_format("%s/%04u.kernel", folder, (unsigned)((key >> 32) % CACHE_SLOTS)), key,
        object};
}

static void read_entry(File file, void *context) {
    CacheFile *cached = context;
    FileHeader header;
    uint64_t size = file_size(file) - sizeof header;
    file_get(file, &header, sizeof header);
    if (header.key != cached->key || size > CACHED_OBJECT_BYTE_LIMIT)
        return;
    char *bytes = allocate_data(size);
    file_get(file, bytes, size);
    if (hash_bytes(bytes, size) == header.checksum)
        cached->object = (Object){bytes, size};
}

static void try_reading(void *cached) {
    file_read_with(((CacheFile *)cached)->path, read_entry, cached);
}

Object cache_read(const char *folder, uint64_t key) {
    CacheFile cached = cache_file(folder, key, (Object){0});
    protect(try_reading, &cached);
    return cached.object;
}

static void write_entry(File file, void *context) {
    const CacheFile *cached = context;
    file_put(file,
             &(FileHeader){cached->key, hash_bytes(cached->object.bytes, cached->object.size)},
             sizeof(FileHeader));
    file_put(file, cached->object.bytes, cached->object.size);
}

static void try_writing(void *cached) {
    file_write_with(((CacheFile *)cached)->path, write_entry, cached);
}

void cache_write(const char *folder, uint64_t key, Object object) {
    CacheFile cached = cache_file(folder, key, object);
    if (object.size <= CACHED_OBJECT_BYTE_LIMIT)
        protect(try_writing, &cached);
}
