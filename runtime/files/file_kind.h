// The kinds of file that Baton knows, and the rule on which files an output may replace.
#pragma once

#include "runtime/files/file.h"

typedef enum FileKind {
    FILE_UNKNOWN,
    FILE_RELAY,
    FILE_ONNX,
    FILE_BVM,
    FILE_SHARED_OBJECT,
    FILE_ARRAYS, // .npy, .npz or .safetensors
    FILE_SOUND,
    FILE_SVG,
    FILE_TABLE,
} FileKind;

// By the ending of its name, in either case.
FileKind file_kind(const char *path);

// By its first bytes, which zeros fill up.
enum { FILE_START_BYTES = 64 };
FileKind file_kind_of_start(const char start[FILE_START_BYTES]);

// Such as "a sound file".
const char *file_kind_description(FileKind kind);

// A file that is about to be written.
typedef struct OutputFile {
    const char *path;
    FileKind kind;
    const FilesRead *inputs; // the files that it is made from, or NULL
    const char *signature;   // how all that this writer makes begins, or NULL
    // Optional: inspects an old file of the same kind. Says what would be lost, or gives NULL.
    const char *(*objection)(const char *path, const void *context);
    const void *context;
} OutputFile;

// Fails if the output's name is that of another kind, or if writing it would destroy one of its
// inputs, a file of another kind, or a file without its signature.
void require_replaceable(OutputFile output);

// For a writer that knows more of what is there.
_Noreturn void fail_to_replace(const char *path, const char *what);
