// The fuzz targets. Each gives bytes to one reader and uses what comes of them. Refusing the bytes
// is no finding; a crash, a hang, an internal error or a broken promise is.
#pragma once

#include "driver/program.h"

// On the collected heap, aligned as a tensor's data is. A target may change the bytes.
typedef struct Input {
    char *bytes;
    size_t size;
    const char *folder; // for the target's files, and all that the input can name
} Input;

typedef struct Mutation {
    uint8_t *bytes;
    size_t size, capacity;
    const uint8_t *other; // another input to borrow from, or NULL
    size_t other_size;
    uint64_t state;                                                       // tests/support/random.h
    size_t (*mutate_bytes)(uint8_t *bytes, size_t size, size_t capacity); // gives the new size
} Mutation;

typedef struct FuzzTarget {
    const char *name;
    size_t memory_bytes;                // more than reading any small input should take
    void (*attempt)(Input input);       // fails with a finding
    bool (*mutate)(Mutation *mutation); // by the format's structure; false or NULL if it does not
} FuzzTarget;

size_t fuzz_target_count(void);
const FuzzTarget *fuzz_target_at(size_t index);

// A new folder, which `fuzz_leave_folder` removes.
const char *fuzz_make_folder(void);
void fuzz_leave_folder(const char *folder);

// NULL, or the finding. After too much processor time it aborts.
const Error *fuzz_attempt(const FuzzTarget *target, const char *folder, const void *bytes,
                          size_t size);

// ---- For the targets

// Whether `read` took its input. It has memory enough for any small input, so it must not run out.
bool is_accepted(void (*read)(void *context), void *context);

// Runs `body` with little memory, and lets it fail. Soon after it starts, `brief_stop` has a
// reason. Gives the error, unless those limits may have caused it.
const Error *run_briefly(void (*body)(void *context), void *context);
struct Stop *brief_stop(void);

// Writes a file in the input's folder, and gives its path.
const char *scratch_file(Input input, const char *name, const void *bytes, size_t size);

// A sound program must print as text that reads back, checks, and prints alike again.
void require_reading_back(const Module *parsed);

// Runs some of its definitions on made-up arguments, in the interpreter and on the VM.
void try_running(const Program *program);

void attempt_relay(Input input);
void attempt_metadata(Input input);
void attempt_arrays(Input input);
void attempt_safetensors(Input input);
void attempt_onnx(Input input);
void attempt_bvm(Input input);

bool mutate_relay(Mutation *mutation);
bool mutate_onnx(Mutation *mutation);
bool mutate_bvm(Mutation *mutation);

// A small number, or one at the edge of a type or a limit.
int64_t telling_number(uint64_t *state);
