// ONNX models, from memory and as large files.
#include "lang/print/printer.h"
#include "runtime/files/file.h"
#include "tests/fuzz/fuzz.h"

#include <unistd.h>

enum { BALLAST_BYTES = 16 << 20 };

// An input's size decides whether it is also printed, or also read from a file.
enum { ONE_COSTLY_IN = 4 };

typedef struct Reading {
    Input input;
    const char *path;
    const Program *program;
} Reading;

static void read_from_memory(void *context) {
    Reading *reading = context;
    reading->program = program_from_bytes(reading->path, reading->input.bytes, reading->input.size);
}

static void read_from_file(void *context) {
    Reading *reading = context;
    reading->program = program_read(reading->path);
}

// A tag, and a length that always takes four bytes.
static void add_field_start(Text *out, int number, size_t length) {
    uint8_t bytes[] = {number << 3 | 2, length | 0x80, length >> 7 | 0x80, length >> 14 | 0x80,
                       length >> 21};
    text_add_bytes(out, bytes, sizeof bytes);
}

// A second Model.graph is merged into the first. It brings one more initializer, which nothing uses
// and whose elements are a hole in the file.
static void write_with_ballast(Input input, const char *name) {
    enum { GRAPH = 7, INITIALIZER = 5, RAW_DATA = 9, FIELD_START_BYTES = 5 };
    static const char tensor[] = "\x08\x80\x80\x80\x08" // dims: BALLAST_BYTES
                                 "\x10\x02"             // data_type: uint8
                                 "\x42\x09the.stone";   // name
    size_t tensor_bytes = strlen(tensor) + FIELD_START_BYTES + BALLAST_BYTES;
    Text file = {0};
    text_add_bytes(&file, input.bytes, input.size);
    add_field_start(&file, GRAPH, FIELD_START_BYTES + tensor_bytes);
    add_field_start(&file, INITIALIZER, tensor_bytes);
    text_add(&file, tensor);
    add_field_start(&file, RAW_DATA, BALLAST_BYTES);
    const char *path = scratch_file(input, name, file.bytes, file.length);
    if (truncate(path, (off_t)(file.length + BALLAST_BYTES)) != 0)
        fail_to_write(path);
}

// `small` is the same model from memory, or NULL if that was refused. Its tree may differ, since
// the weights of a large file are not rearranged.
static void try_large_file(Reading reading, const Program *small) {
    write_with_ballast(reading.input, "model.onnx");
    if (!small) {
        is_accepted(read_from_file, &reading);
        return;
    }
    read_from_file(&reading);
    const char *wanted = type_string(program_entry(small, "main")->function->type);
    const char *found = type_string(program_entry(reading.program, "main")->function->type);
    if (!string_equal(found, wanted))
        fail(NOWHERE, "in a large file, a model of type %s has the type %s", wanted, found);
}

void attempt_onnx(Input input) {
    static const char external[256] = "what tensors with external data can find";
    if (memmem(input.bytes, input.size, "location", strlen("location")))
        scratch_file(input, "weights.bin", external, sizeof external);
    Reading reading = {input, string_format("%s/model.onnx", input.folder), NULL};
    unlink(reading.path); // which a tensor may name too
    bool is_taken = is_accepted(read_from_memory, &reading);
    if (is_taken)
        try_running(reading.program);
    if (is_taken && input.size % ONE_COSTLY_IN == 1)
        require_reading_back(reading.program->parsed);
    if (input.size % ONE_COSTLY_IN == 0)
        try_large_file(reading, reading.program);
}
