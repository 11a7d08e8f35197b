#include "runtime/files/file_kind.h"

#include "base/error.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

// Both lists end at the first NULL.
static const struct {
    const char *description, *endings[12], *first_bytes[10];
} KINDS[] = {
    [FILE_RELAY] = {"Relay text", {".relay"}, {"#[version"}},
    [FILE_ONNX] = {"an ONNX model", {".onnx"}, {NULL}},
    [FILE_BVM] = {"a compiled model", {".bvm"}, {"\x89\x42VM"}},
    [FILE_SHARED_OBJECT] = {"a shared object", {".so"}, {"\177ELF"}},
    [FILE_ARRAYS] = {"a file of arrays", {".npy", ".npz", ".safetensors"}, {"\x93NUMPY", "PK\3\4"}},
    [FILE_SOUND] = {"a sound file",
                    {".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".au",
                     ".caf", ".w64"},
                    {"RIFF", "fLaC", "OggS", "FORM", ".snd", "RF64", "caff", "ID3\3", "ID3\4"}},
    [FILE_SVG] = {"a picture", {".svg"}, {"<svg"}},
    [FILE_TABLE] = {"a table", {".csv", ".tsv"}, {NULL}},
};

FileKind file_kind(const char *path) {
    for (size_t kind = 0; kind < COUNT_OF(KINDS); kind++)
        for (const char *const *ending = KINDS[kind].endings; *ending; ending++)
            if (path_has_ending(path, *ending))
                return (FileKind)kind;
    return FILE_UNKNOWN;
}

const char *file_kind_description(FileKind kind) { return KINDS[kind].description; }

FileKind file_kind_of_start(const char start[FILE_START_BYTES]) {
    for (size_t kind = 0; kind < COUNT_OF(KINDS); kind++)
        for (const char *const *bytes = KINDS[kind].first_bytes; *bytes; bytes++)
            if (string_after(start, *bytes))
                return (FileKind)kind;
    if (start[7] == 0 && start[8] == '{') // safetensors: the length of a header, then JSON
        return FILE_ARRAYS;
    // Protocol buffers have no mark, but a model begins with field 1, its small IR version.
    return start[0] == 1 << 3 && start[1] > 0 && start[1] < ' ' ? FILE_ONNX : FILE_UNKNOWN;
}

static void read_start(File file, void *start) {
    (void)!fread(start, 1, FILE_START_BYTES - 1, file.stream);
}

void fail_to_replace(const char *path, const char *what) {
    fail(NOWHERE, "cannot write %s: it would replace %s; choose another name, or remove it first",
         path, what);
}

void require_replaceable(OutputFile output) {
    FileKind named = file_kind(output.path);
    if (named && named != output.kind)
        fail(NOWHERE, "cannot write %s: that is the name of %s", output.path,
             KINDS[named].description);
    struct stat status;
    char target[PATH_MAX], start[FILE_START_BYTES] = {0};
    if (!realpath(output.path, target) || stat(target, &status) != 0 || !S_ISREG(status.st_mode) ||
        !status.st_size)
        return;
    if (output.inputs && file_was_read(output.inputs, target))
        fail_to_replace(output.path, "a file that was read as an input");
    file_read_with(output.path, read_start, start);
    FileKind content = file_kind_of_start(start), found = content ? content : file_kind(target);
    if (found && found != output.kind)
        fail_to_replace(output.path, KINDS[found].description);
    const char *loss =
        content && output.objection ? output.objection(output.path, output.context) : NULL;
    if (loss)
        fail_to_replace(output.path, loss);
    if (output.signature && !string_after(start, output.signature))
        fail_to_replace(output.path, "a file that this command did not write");
}
