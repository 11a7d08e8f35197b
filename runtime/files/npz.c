// numpy's .npz: a zip archive with one NAME.npy for each array. libzip does the archive.
#include "runtime/files/array_formats.h"

#include "base/error.h"

#include <errno.h>
#include <zip.h>

#define ENTRY_SUFFIX ".npy"

// No deflate stream grows by more than this factor.
enum { DEFLATE_RATIO_LIMIT = 1032 };

// All entries together may come to this many times the archive's size, and this many bytes more.
enum { EXPANSION_LIMIT = 100, EXPANSION_ALLOWANCE = 256 << 20 };

// A day in 1980, zip's first year. With a fixed time, the same result gives the same file.
enum { ENTRY_TIME = 316000000 };

// Handles are NULL unless they must be released.
typedef struct Reader {
    File file;
    zip_t *archive;
    zip_file_t *entry;
    const char *label;       // of that entry
    uint64_t unused_bytes;   // of the file, after the entries so far
    uint64_t expanded_bytes; // of those entries
    ArrayFile out;
} Reader;

_Noreturn static void fail_damaged(const char *label, const char *reason) {
    fail(NOWHERE, "%s is damaged: %s", label, reason);
}

static void get_from_entry(void *source, void *bytes, size_t length) {
    Reader *reader = source;
    zip_int64_t got = zip_fread(reader->entry, bytes, length);
    if (got < 0)
        fail_damaged(reader->label, zip_file_strerror(reader->entry));
    if ((size_t)got != length)
        fail_damaged(reader->label, "it is shorter than the archive's directory says");
}

// libzip compares the checksum only when a read meets the end.
static void verify_entry(Reader *reader) {
    char extra;
    zip_int64_t got = zip_fread(reader->entry, &extra, 1);
    if (got != 0)
        fail_damaged(reader->label, got < 0 ? zip_file_strerror(reader->entry)
                                            : "it is longer than the archive's directory says");
}

// Bounds what the entries may make us allocate by the size of the file.
static void check_entry(Reader *reader, const zip_stat_t *status) {
    if (string_ends_with(status->name, "/data.pkl"))
        fail(NOWHERE, "%s is a PyTorch pickle; save the tensors as safetensors or with numpy.savez",
             reader->file.path);
    if (status->comp_method != ZIP_CM_STORE && status->comp_method != ZIP_CM_DEFLATE)
        fail(NOWHERE, "%s uses zip compression method %d, but an .npz is stored or deflated",
             reader->label, status->comp_method);
    uint64_t ratio = status->comp_method == ZIP_CM_STORE ? 1 : DEFLATE_RATIO_LIMIT;
    if (status->comp_size > reader->unused_bytes || status->size / ratio > status->comp_size)
        fail_damaged(reader->label,
                     string_format("it claims %llu bytes, more than the archive can hold",
                                   (unsigned long long)status->size));
    reader->unused_bytes -= status->comp_size;
    reader->expanded_bytes += status->size;
}

// Zip tools add folders, and on macOS a shadow of each file.
static bool is_array(const zip_stat_t *status) {
    return !string_ends_with(status->name, "/") && !string_after(status->name, "__MACOSX/");
}

static const char *array_name(const zip_stat_t *status) {
    size_t suffix = string_ends_with(status->name, ENTRY_SUFFIX) ? strlen(ENTRY_SUFFIX) : 0;
    return string_copy(status->name, strlen(status->name) - suffix);
}

static void each_entry(Reader *reader, void (*visit)(Reader *reader, const zip_stat_t *status)) {
    zip_int64_t count = zip_get_num_entries(reader->archive, 0);
    for (zip_int64_t i = 0; i < count; i++) {
        zip_stat_t status;
        if (zip_stat_index(reader->archive, (zip_uint64_t)i, 0, &status) != 0)
            fail_damaged(reader->file.path, zip_strerror(reader->archive));
        if (!is_array(&status))
            continue;
        reader->label = string_format("`%s` in %s", array_name(&status), reader->file.path);
        visit(reader, &status);
    }
}

static void read_entry(Reader *reader, const zip_stat_t *status) {
    reader->entry = zip_fopen_index(reader->archive, status->index, 0);
    if (!reader->entry)
        fail(NOWHERE, "cannot read %s: %s", reader->label, zip_strerror(reader->archive));
    if (npy_read((NpyInput){reader->label, status->size, get_from_entry, reader},
                 array_name(status), &reader->out))
        verify_entry(reader);
    zip_fclose(reader->entry);
    reader->entry = NULL;
}

static const char *describe_code(int code) {
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    const char *reason = string_format("%s", zip_error_strerror(&error));
    zip_error_fini(&error);
    return reason;
}

static void read_archive(void *context) {
    Reader *reader = context;
    int code = 0;
    reader->archive = zip_open(reader->file.path, ZIP_RDONLY, &code);
    if (!reader->archive)
        fail_damaged(reader->file.path, code == ZIP_ER_NOZIP
                                            ? "it has no zip directory, so it may be cut short"
                                            : describe_code(code));
    uint64_t size = reader->unused_bytes = file_size(reader->file);
    each_entry(reader, check_entry);
    if (reader->expanded_bytes > EXPANSION_LIMIT * size + EXPANSION_ALLOWANCE)
        fail(NOWHERE,
             "%s expands from %llu bytes to %llu, past the limit of %d MiB and %d times its size; "
             "save it without compression",
             reader->file.path, (unsigned long long)size,
             (unsigned long long)reader->expanded_bytes, EXPANSION_ALLOWANCE >> 20,
             EXPANSION_LIMIT);
    each_entry(reader, read_entry);
}

ArrayFile npz_read(File file) {
    Reader reader = {.file = file};
    Error *error = protect(read_archive, &reader);
    if (reader.entry)
        zip_fclose(reader.entry);
    if (reader.archive)
        zip_discard(reader.archive);
    if (error)
        raise_error(error);
    return reader.out;
}

// One entry as libzip pulls it. A buffer source would take several times the memory, which counts
// in a list of a million scalars.
typedef struct Content {
    Text header;
    const Tensor *tensor;
    size_t position;
} Content;

typedef struct Writer {
    File file;
    const NamedArrays *arrays;
    Content *contents; // libzip borrows them, and the collector does not scan its memory
    zip_t *archive;
} Writer;

static size_t content_size(const Content *content) {
    return content->header.length + tensor_bytes(content->tensor);
}

static size_t pull_content(Content *content, void *out, size_t wanted) {
    size_t at = content->position, header_bytes = content->header.length;
    bool is_in_header = at < header_bytes;
    size_t available = (is_in_header ? header_bytes : content_size(content)) - at;
    size_t length = wanted < available ? wanted : available;
    memcpy(out,
           is_in_header ? content->header.bytes + at
                        : (char *)content->tensor->data + (at - header_bytes),
           length);
    content->position += length;
    return length;
}

static zip_int64_t serve_content(void *context, void *data, zip_uint64_t length,
                                 zip_source_cmd_t command) {
    Content *content = context;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_READABLE;
    case ZIP_SOURCE_OPEN: content->position = 0; return 0;
    case ZIP_SOURCE_READ: return (zip_int64_t)pull_content(content, data, length);
    case ZIP_SOURCE_STAT:
        *(zip_stat_t *)data = (zip_stat_t){.valid = ZIP_STAT_SIZE | ZIP_STAT_MTIME,
                                           .size = content_size(content),
                                           .mtime = ENTRY_TIME};
        return sizeof(zip_stat_t);
    default: return 0;
    }
}

_Noreturn static void fail_writing(const Writer *writer) {
    zip_error_t *error = zip_get_error(writer->archive);
    errno = zip_error_code_system(error);
    if (zip_error_system_type(error) == ZIP_ET_SYS && errno)
        fail_to_write(writer->file.path);
    fail(NOWHERE, "cannot write %s: %s", writer->file.path, zip_error_strerror(error));
}

static Content *prepare_content(Writer *writer, size_t position) {
    Content *content = &writer->contents[position];
    content->tensor = writer->arrays->items[position].tensor;
    Text header = npy_header(content->tensor);
    bool is_repeated = position > 0 && content[-1].header.length == header.length &&
                       memcmp(content[-1].header.bytes, header.bytes, header.length) == 0;
    content->header = is_repeated ? content[-1].header : header;
    return content;
}

static void add_entry(Writer *writer, size_t position) {
    const char *name = string_format("%s" ENTRY_SUFFIX, writer->arrays->items[position].name);
    if (strlen(name) > UINT16_MAX)
        fail(NOWHERE, "cannot write %s: a name of %zu bytes is past zip's limit of %d",
             writer->file.path, strlen(name), UINT16_MAX);
    zip_source_t *source =
        zip_source_function(writer->archive, serve_content, prepare_content(writer, position));
    zip_int64_t index = source ? zip_file_add(writer->archive, name, source, 0) : -1;
    if (index < 0)
        zip_source_free(source);
    if (index < 0 ||
        zip_set_file_compression(writer->archive, (zip_uint64_t)index, ZIP_CM_STORE, 0) != 0)
        fail_writing(writer);
}

static void write_archive(void *context) {
    Writer *writer = context;
    writer->contents = NEW_ARRAY(Content, writer->arrays->count);
    EACH(i, *writer->arrays)
        add_entry(writer, i);
    if (zip_close(writer->archive) != 0)
        fail_writing(writer);
}

// Lets libzip write into a file that is already open, and empty.
static zip_int64_t serve_output(void *context, void *data, zip_uint64_t length,
                                zip_source_cmd_t command) {
    FILE *stream = context;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_WRITABLE;
    case ZIP_SOURCE_STAT: return sizeof(zip_stat_t);
    case ZIP_SOURCE_WRITE:
        return fwrite(data, 1, length, stream) == length ? (zip_int64_t)length : -1;
    case ZIP_SOURCE_TELL_WRITE: return ftello(stream);
    case ZIP_SOURCE_SEEK_WRITE: {
        const zip_source_args_seek_t *seek = data;
        return fseeko(stream, seek->offset, seek->whence);
    }
    case ZIP_SOURCE_ERROR: {
        int codes[] = {ZIP_ER_WRITE, errno};
        memcpy(data, codes, sizeof codes);
        return sizeof codes;
    }
    default: return 0;
    }
}

void npz_write(File file, void *arrays) {
    Writer writer = {.file = file, .arrays = arrays};
    if (writer.arrays->count == 0) { // libzip writes nothing for an empty archive
        static const char end_record[22] = "PK\5\6";
        file_put(file, end_record, sizeof end_record);
        return;
    }
    zip_source_t *output = zip_source_function_create(serve_output, file.stream, NULL);
    writer.archive = output ? zip_open_from_source(output, ZIP_CREATE | ZIP_TRUNCATE, NULL) : NULL;
    if (!writer.archive) {
        zip_source_free(output);
        fail_out_of_memory();
    }
    Error *error = protect(write_archive, &writer);
    if (error) {
        zip_discard(writer.archive);
        raise_error(error);
    }
}
