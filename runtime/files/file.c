// Reading files, and replacing them atomically.
#include "runtime/files/file.h"

#include "runtime/tensor.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

_Noreturn static void fail_with_errno(const char *action, const char *path) {
    const char *reason = strerror(errno);
    fail(NOWHERE, "cannot %s %s: %c%s", action, path, tolower((unsigned char)*reason), reason + 1);
}

void fail_to_read(const char *path) { fail_with_errno("read", path); }
void fail_to_write(const char *path) { fail_with_errno("write", path); }

// One `with_reads_noted` in progress.
typedef struct Noting {
    FilesRead *files;
    const struct Noting *outer;
} Noting;

static _Thread_local const Noting *innermost;

void with_reads_noted(FilesRead *files, void (*body)(void *context), void *context) {
    Noting noting = {files, innermost};
    innermost = &noting;
    Error *error = protect(body, context);
    innermost = noting.outer;
    if (error)
        raise_error(error);
}

static void note_read(const char *path) {
    char resolved[PATH_MAX];
    if (!innermost || !realpath(path, resolved))
        return;
    path = string_copy(resolved, strlen(resolved));
    for (const Noting *noting = innermost; noting; noting = noting->outer)
        map_set(&noting->files->paths, path, path);
}

bool file_was_read(const FilesRead *files, const char *path) {
    struct stat wanted, status;
    if (stat(path, &wanted) != 0)
        return false;
    for (size_t slot = 0; slot < files->paths.capacity; slot++) {
        const char *read = files->paths.entries[slot].key;
        if (read && stat(read, &status) == 0 && status.st_dev == wanted.st_dev &&
            status.st_ino == wanted.st_ino)
            return true;
    }
    return false;
}

typedef struct Job {
    File file;
    void (*work)(File file, void *context);
    void *context;
} Job;

static void run_job(void *context) {
    Job *job = context;
    job->work(job->file, job->context);
}

void file_read_with(const char *path, void (*read)(File file, void *context), void *context) {
    note_read(path);
    Job job = {{fopen(path, "rbe"), path}, read, context};
    if (!job.file.stream)
        fail_to_read(path);
    Error *error = protect(run_job, &job);
    fclose(job.file.stream);
    if (error)
        raise_error(error);
}

void input_read_with(const char *path, void (*read)(File file, void *context), void *context) {
    if (!string_equal(path, "-")) {
        file_read_with(path, read, context);
        return;
    }
    note_read("/dev/stdin");
    read((File){stdin, input_name(path)}, context);
}

static void require_regular(const char *action, const char *path, const struct stat *status) {
    if (!S_ISREG(status->st_mode))
        fail(NOWHERE, "cannot %s %s: it is %s", action, path,
             S_ISDIR(status->st_mode) ? "a directory" : "not a regular file");
}

uint64_t file_size(File file) {
    struct stat status;
    if (fstat(fileno(file.stream), &status) != 0)
        fail_to_read(file.path);
    require_regular("read", file.path, &status);
    return (uint64_t)status.st_size;
}

typedef struct Bytes {
    void *start;
    size_t length;
} Bytes;

static void get_bytes(File file, void *context) {
    size_t size = file_size(file);
    char *bytes = allocate_aligned(size + 1);
    file_get(file, bytes, size);
    bytes[size] = 0;
    *(Bytes *)context = (Bytes){bytes, size};
}

char *file_read(const char *path, size_t *size) {
    Bytes bytes;
    file_read_with(path, get_bytes, &bytes);
    *size = bytes.length;
    return bytes.start;
}

void file_seek(File file, uint64_t offset) {
    if (fseeko(file.stream, (off_t)offset, SEEK_SET) != 0)
        fail_to_read(file.path);
}

void file_get(File file, void *bytes, size_t length) {
    if (fread(bytes, 1, length, file.stream) == length)
        return;
    if (ferror(file.stream))
        fail_to_read(file.path);
    fail(NOWHERE, "cannot read %s: it ends too early", file.path);
}

static void require_source_size(File file, uint64_t bytes) {
    if (bytes >= SOURCE_BYTE_LIMIT)
        fail(NOWHERE, "cannot read %s: it has reached the limit of %zu GiB for a program",
             file.path, SOURCE_BYTE_LIMIT >> 30);
}

// No program holds a zero byte. Stopping behind the first lets the lexer point at it, without
// reading all of a binary file or an endless device.
static void read_text(File file, void *context) {
    Text *text = context;
    char chunk[1 << 14];
    size_t length;
    struct stat status;
    if (fstat(fileno(file.stream), &status) == 0 && S_ISREG(status.st_mode))
        require_source_size(file, (uint64_t)status.st_size);
    do {
        length = fread(chunk, 1, sizeof chunk, file.stream);
        if (ferror(file.stream))
            fail_to_read(file.path);
        require_source_size(file, text->length + length);
        text_add_bytes(text, chunk, length);
    } while (length == sizeof chunk && !memchr(chunk, 0, length));
}

const Source *source_read(const char *path) {
    Text text = {0};
    input_read_with(path, read_text, &text);
    return source_new(input_name(path), text_string(&text), text.length);
}

void file_put(File file, const void *bytes, size_t length) {
    if (length && fwrite(bytes, 1, length, file.stream) != length)
        fail_to_write(file.path);
}

#define OPEN_FILES "/proc/self/fd"

typedef struct Replacement {
    Job job;
    const char *target;    // the path, with links followed
    const char *temporary; // NULL until that file has a name
} Replacement;

const char *path_beside(const char *path, const char *name) {
    const char *slash = strrchr(path, '/');
    return string_format("%.*s%s", slash ? (int)(slash + 1 - path) : 0, path, name);
}

// Creates the file, or if it is open already, gives it a name.
static void name_temporary(Replacement *replacement) {
    File *file = &replacement->job.file;
    const char *opened =
        file->stream ? string_format(OPEN_FILES "/%d", fileno(file->stream)) : NULL;
    for (int attempt = 0; !replacement->temporary; attempt++) {
        const char *name = path_beside(replacement->target,
                                       string_format(".baton-%d-%d.tmp", (int)getpid(), attempt));
        if (!opened)
            file->stream = fopen(name, "wbxe");
        if (opened ? linkat(AT_FDCWD, opened, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0
                   : !!file->stream)
            replacement->temporary = name;
        else if (errno != EEXIST)
            fail_to_write(file->path);
    }
}

// Prefers an unnamed file (O_TMPFILE), which leaves nothing behind if the process is killed.
static void create_temporary(Replacement *replacement) {
    enum { ANYONE = 0666 };
    const char *folder = path_beside(replacement->target, ".");
    int descriptor =
        access(OPEN_FILES, X_OK) == 0 ? open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, ANYONE) : -1;
    if (descriptor < 0) {
        name_temporary(replacement);
    } else if (!(replacement->job.file.stream = fdopen(descriptor, "wb"))) {
        close(descriptor);
        fail_out_of_memory();
    }
}

static void replace(void *context) {
    Replacement *replacement = context;
    File *file = &replacement->job.file;
    struct stat old;
    bool exists = stat(replacement->target, &old) == 0;
    if (exists)
        require_regular("write", file->path, &old);
    // A rename would replace even a read-only file, so that is checked here.
    if (exists &&
        (access(replacement->target, W_OK) != 0 || !(old.st_mode & (S_IWUSR | S_IWGRP | S_IWOTH))))
        fail(NOWHERE, "cannot write %s: it is read-only", file->path);
    create_temporary(replacement);
    // Some file systems have no permissions to set, which is no reason to fail.
    if (exists)
        (void)fchmod(fileno(file->stream), old.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO));
    run_job(&replacement->job);
    if (fflush(file->stream) != 0)
        fail_to_write(file->path);
    name_temporary(replacement);
    FILE *stream = file->stream;
    file->stream = NULL;
    if (fclose(stream) != 0 || rename(replacement->temporary, replacement->target) != 0)
        fail_to_write(file->path);
}

void file_write_with(const char *path, void (*write)(File file, void *context), void *context) {
    char resolved[PATH_MAX];
    Replacement replacement = {.job = {{NULL, path}, write, context},
                               .target = realpath(path, resolved) ? resolved : path};
    Error *error = protect(replace, &replacement);
    if (!error)
        return;
    if (replacement.job.file.stream)
        fclose(replacement.job.file.stream);
    if (replacement.temporary)
        unlink(replacement.temporary);
    raise_error(error);
}

static void put_bytes(File file, void *context) {
    const Bytes *bytes = context;
    file_put(file, bytes->start, bytes->length);
}

void file_write(const char *path, const void *bytes, size_t length) {
    file_write_with(path, put_bytes, &(Bytes){(void *)bytes, length});
}
