// Tells what kind a file is, and hands it to its reader or writer.
#include "data/readers.h"

#include "driver/named_arrays.h"
#include "runtime/files/file_kind.h"
#include "runtime/show/show.h"

#include <ctype.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LEAST_RATE = 100, MOST_RATE = 1000000 };
#define PIPE_BYTE_LIMIT ((size_t)1 << 32)

static bool exists(const char *path) { return access(path, F_OK) == 0; }

DataName data_name(const char *written) {
    for (const char *colon = written; !exists(written) && (colon = strchr(colon, ':')); colon++) {
        const char *path = string_copy(written, (size_t)(colon - written));
        if (string_equal(path, "-") || file_kind(path) || path_has_ending(path, ".json") ||
            exists(path))
            return (DataName){path, colon + 1};
    }
    return (DataName){written, NULL};
}

bool names_data_file(const char *written) {
    const char *path = data_name(written).path, *dot = strrchr(path, '.');
    if (string_equal(path, "-") || file_kind(path) || string_after(path, "./") ||
        string_after(path, "../") || (*path == '/' && !strchr("/*", path[1])))
        return true;
    bool has_ending = dot && isalpha((unsigned char)dot[1]) && !strpbrk(dot, "()[]{} ");
    if (exists(path))
        return has_ending || islower((unsigned char)*path);
    return has_ending && !strpbrk(path, "()[]{};+*") && !strchr("-.0123456789", *path);
}

int rate_of(const char *written) {
    char *end;
    long rate = strtol(written, &end, 10);
    if (*end || rate < LEAST_RATE || rate > MOST_RATE)
        fail(NOWHERE, "rate takes a whole number of Hz from %d to %d, not '%s'", LEAST_RATE,
             MOST_RATE, written);
    return (int)rate;
}

// ---- Reading

// What people try, and what they can do instead.
static const struct {
    const char *endings[8], *what;
} FOREIGN[] = {
    {{".xlsx", ".xls", ".ods", ".numbers"}, "a spreadsheet; save it as CSV"},
    {{".parquet", ".feather", ".arrow", ".h5", ".hdf5", ".mat", ".nc"},
     "a format of data; save it as CSV or .npz"},
    {{".pt", ".pth", ".pkl", ".pickle"}, "a Python pickle; save the arrays with numpy.savez"},
    {{".png", ".jpg", ".jpeg", ".gif", ".bmp", ".tif", ".webp"},
     "a picture; save its pixels as .npy"},
    {{".m4a", ".aac", ".wma", ".mp4", ".webm", ".mkv", ".mov"},
     "a format of sound or video; convert it to .wav or .flac"},
    {{".gz", ".bz2", ".xz", ".zst", ".zip", ".tar", ".7z"}, "an archive; unpack it first"},
};

_Noreturn static void refuse_kind(const char *name, const char *what) {
    fail(NOWHERE, "%s is of a kind that Baton does not read as data: %s", name, what);
}

static void refuse_foreign(const char *path, FileKind kind) {
    for (size_t i = 0; i < COUNT_OF(FOREIGN); i++)
        for (const char *const *ending = FOREIGN[i].endings; *ending; ending++)
            if (path_has_ending(path, *ending))
                refuse_kind(path, FOREIGN[i].what);
    if (kind && kind != FILE_ARRAYS && kind != FILE_SOUND && kind != FILE_TABLE)
        refuse_kind(path, file_kind_description(kind));
}

static FileKind kind_within(const char *bytes, size_t size) {
    char start[FILE_START_BYTES] = {0};
    memcpy(start, bytes, size < sizeof start ? size : sizeof start - 1);
    FileKind kind = file_kind_of_start(start);
    return kind == FILE_ARRAYS || kind == FILE_SOUND ? kind : FILE_UNKNOWN;
}

typedef struct Drain {
    Text text;
    FileKind kind; // by the name
} Drain;

// A zero byte in what is neither arrays nor sound ends it, so an endless device is refused at once.
static void drain(File file, void *context) {
    Drain *self = context;
    char chunk[1 << 16];
    for (size_t length = sizeof chunk; length == sizeof chunk;) {
        length = fread(chunk, 1, sizeof chunk, file.stream);
        if (ferror(file.stream))
            fail_to_read(file.path);
        text_add_bytes(&self->text, chunk, length);
        if (self->text.length >= PIPE_BYTE_LIMIT)
            fail(NOWHERE, "cannot read %s: it has reached the limit of %zu GiB", file.path,
                 PIPE_BYTE_LIMIT >> 30);
        if (!self->kind)
            self->kind = kind_within(text_string(&self->text), self->text.length);
        if (self->kind != FILE_ARRAYS && self->kind != FILE_SOUND && memchr(chunk, 0, length))
            return;
    }
}

typedef struct Spool {
    Content content;
    FILE *stream;
    ArrayFile arrays;
} Spool;

static void read_spooled(void *context) {
    Spool *spool = context;
    File file = {spool->stream, spool->content.name};
    file_put(file, spool->content.bytes, spool->content.size);
    file_seek(file, 0);
    spool->arrays = array_file_from(file);
}

// Their readers seek, which a pipe cannot.
static ArrayFile piped_arrays(Content content) {
    Spool spool = {content, .stream = fdopen(memfd_create("arrays", MFD_CLOEXEC), "w+b")};
    if (!spool.stream)
        fail_to_read(content.name);
    Error *error = protect(read_spooled, &spool);
    fclose(spool.stream);
    if (error)
        raise_error(error);
    return spool.arrays;
}

static Content as_text(Content content) {
    if (string_after(content.bytes, "\xff\xfe") || string_after(content.bytes, "\xfe\xff"))
        fail(NOWHERE, "%s is in UTF-16; save it as UTF-8", content.name);
    if (memchr(content.bytes, 0, content.size))
        refuse_kind(content.name, "it is neither UTF-8 text, nor arrays, nor sound");
    size_t mark = string_after(content.bytes, "\xef\xbb\xbf") ? 3 : 0;
    return (Content){content.name, content.bytes + mark, content.size - mark};
}

DataFile data_read(DataName name, const Type *wanted, DataOptions options) {
    Drain read = {.kind = file_kind(name.path)};
    refuse_foreign(name.path, read.kind);
    struct stat status;
    bool is_plain =
        read.kind == FILE_ARRAYS && (stat(name.path, &status) || S_ISREG(status.st_mode));
    if (!is_plain)
        input_read_with(name.path, drain, &read);
    Content content = {input_name(name.path), (char *)text_string(&read.text), read.text.length};
    if (read.kind == FILE_ARRAYS) {
        if (name.detail)
            fail(NOWHERE, "%s holds arrays, so `:%s` means nothing", content.name, name.detail);
        return (DataFile){.content = is_plain ? array_file_open(name.path) : piped_arrays(content)};
    }
    if (read.kind == FILE_SOUND)
        return sound_read(content, name.detail ? rate_of(name.detail) : options.rate);
    content = as_text(content);
    char first = content.bytes[strspn(content.bytes, " \t\r\n")];
    if (path_has_ending(name.path, ".json") || (!read.kind && (first == '[' || first == '{')))
        return json_read(content, name.detail, wanted);
    DataFile file = {.is_one_value = true};
    PUSH(file.content.arrays, (NamedArray){"", table_read(content, name.detail, wanted, options)});
    return file;
}

// ---- Writing

bool names_data_output(const char *written) {
    const char *path = data_name(written).path;
    return file_kind(path) == FILE_ARRAYS || file_kind(path) == FILE_TABLE ||
           path_has_ending(path, ".wav");
}

static int output_rate(DataName name, int rate) {
    bool is_sound = file_kind(name.path) == FILE_SOUND;
    if (name.detail && !is_sound)
        fail(NOWHERE, "%s is no sound, so `:%s` means nothing", name.path, name.detail);
    if (is_sound && !name.detail && !rate)
        fail(NOWHERE, "%s needs a sample rate; write %s:HZ, or give --rate HZ", name.path,
             name.path);
    return name.detail ? rate_of(name.detail) : rate;
}

void require_data_output(DataName name, const FilesRead *inputs, int rate) {
    output_rate(name, rate);
    require_replaceable((OutputFile){name.path, file_kind(name.path), .inputs = inputs});
}

const char *data_write(DataName name, Value value, const char *root, int rate) {
    if (file_kind(name.path) == FILE_SOUND)
        return sound_write(name.path, value, output_rate(name, rate));
    if (file_kind(name.path) == FILE_ARRAYS) {
        NamedArrays arrays = value_to_arrays(value, root);
        array_file_write(name.path, arrays);
        return string_format("%zu array%s", arrays.count, plural(arrays.count));
    }
    Text text = {0};
    show_csv(&text, value);
    size_t rows = 0;
    bool has_tabs = path_has_ending(name.path, ".tsv");
    for (size_t i = 0; i < text.length; i++) {
        rows += text.bytes[i] == '\n';
        if (has_tabs && text.bytes[i] == ',')
            text.bytes[i] = '\t';
    }
    file_write(name.path, text.bytes, text.length);
    return string_format("%zu row%s", rows, plural(rows));
}
