#include "native/cache.h"

#include "base/error.h"
#include "base/map.h"
#include "runtime/file.h"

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

static int64_t position_of(const Instruction *operand) {
    return operand ? (int64_t)operand->position : -1;
}

uint64_t cache_key(const Kernel *kernel, const char *maker) {
    Text text = {0};
    text_add(&text, maker);
    EACH(i, kernel->instructions) {
        const Instruction *next = kernel->instructions.items[i];
        int64_t detail = next->code == CODE_LIBRARY
                             ? (int64_t)hash_bytes(next->function, strlen(next->function))
                         : next->code == CODE_PRIMITIVE ? next->op
                                                        : next->immediate;
        int64_t fields[] = {next->code,
                            next->dtype,
                            next->lanes,
                            position_of(next->a),
                            position_of(next->b),
                            position_of(next->c),
                            position_of(next->active),
                            detail};
        text_add_bytes(&text, fields, sizeof fields);
    }
    return hash_bytes(text.bytes, text.length);
}

// A file is this and then the object.
typedef struct Heading {
    uint64_t key, checksum;
} Heading;

typedef struct Access {
    const char *path;
    uint64_t key;
    Object object;
} Access;

static Access access_of(const char *folder, uint64_t key, Object object) {
    return (Access){string_format("%s/%04u.kernel", folder, (unsigned)((key >> 32) % CACHE_SLOTS)),
                    key, object};
}

static void read_entry(File file, void *context) {
    Access *access = context;
    Heading heading;
    uint64_t size = file_size(file) - sizeof heading;
    file_get(file, &heading, sizeof heading);
    if (heading.key != access->key || size > CACHED_OBJECT_BYTE_LIMIT)
        return;
    char *bytes = allocate_data(size);
    file_get(file, bytes, size);
    if (hash_bytes(bytes, size) == heading.checksum)
        access->object = (Object){bytes, size};
}

static void try_reading(void *access) {
    file_read_with(((Access *)access)->path, read_entry, access);
}

Object cache_read(const char *folder, uint64_t key) {
    Access access = access_of(folder, key, (Object){0});
    protect(try_reading, &access);
    return access.object;
}

static void write_entry(File file, void *context) {
    const Access *access = context;
    file_put(file, &(Heading){access->key, hash_bytes(access->object.bytes, access->object.size)},
             sizeof(Heading));
    file_put(file, access->object.bytes, access->object.size);
}

static void try_writing(void *access) {
    file_write_with(((Access *)access)->path, write_entry, access);
}

void cache_write(const char *folder, uint64_t key, Object object) {
    Access access = access_of(folder, key, object);
    if (object.size <= CACHED_OBJECT_BYTE_LIMIT)
        protect(try_writing, &access);
}
