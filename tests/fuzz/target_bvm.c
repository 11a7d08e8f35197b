// Compiled files. The size and the checksum are repaired, so that damage reaches the checks behind
// them.
#include "driver/bvm/bvm.h"
#include "driver/compiled.h"
#include "lang/print/printer.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/random.h"

typedef struct Reading {
    Input input;
    const Program *program;
} Reading;

static void load(void *context) {
    Reading *reading = context;
    reading->program = compiled_load("model.bvm", reading->input.bytes, reading->input.size);
}

static void check_text(void *context) { program_original(((Reading *)context)->program); }

static void save_stripped(void *context) {
    const Program *program = ((Reading *)context)->program;
    Contents contents = {program, .is_stripped = true};
    EACH(i, program->checked->definitions)
        PUSH(contents.exports, (Export){.entry = program->checked->definitions.items[i]});
    compiled_bytes(&contents, &(size_t){0});
}

void attempt_bvm(Input input) {
    if (input.size >= sizeof(BvmHeader)) {
        BvmHeader *header = (BvmHeader *)input.bytes;
        header->size = input.size;
        header->checksum =
            bvm_checksum(0, (ByteRange){&header->size, input.size - offsetof(BvmHeader, size)});
    }
    Reading reading = {input, NULL};
    if (!is_accepted(load, &reading))
        return;
    print_module_with_types(&(Text){0}, program_base(reading.program)->checked);
    is_accepted(check_text, &reading);
    is_accepted(save_stripped, &reading);
    try_running(reading.program);
}

// Most bytes of the index, and of the tables of version 1, are small numbers that refer to records,
// so a neighbouring number often makes a tree that is wrong but can be read.
static void nudge_bytes(uint8_t *tables, size_t size, uint64_t *state) {
    do {
        uint8_t *byte = &tables[random_below(state, (int64_t)size)];
        *byte = (uint8_t)(random_one_in(state, 2) ? *byte + random_between(state, -3, 3)
                                                  : random_below(state, *byte + 8));
    } while (random_one_in(state, 4));
}

// Changes the index; or the tables of version 1, and keeps the data behind them aligned.
bool mutate_bvm(Mutation *mutation) {
    BvmHeader header;
    if (mutation->other || mutation->size <= sizeof header)
        return false;
    memcpy(&header, mutation->bytes, sizeof header);
    if (header.version != 1 && header.boundary < mutation->size) {
        nudge_bytes(mutation->bytes + header.boundary, mutation->size - header.boundary,
                    &mutation->state);
        return true;
    }
    if (header.boundary <= sizeof header || header.boundary > mutation->size)
        return false;
    uint8_t *tables = mutation->bytes + sizeof header;
    size_t size = header.boundary - sizeof header, data_bytes = mutation->size - header.boundary;
    if (!random_one_in(&mutation->state, 4) ||
        mutation->capacity - mutation->size < TENSOR_ALIGNMENT) {
        nudge_bytes(tables, size, &mutation->state);
        return true;
    }
    const void *data = duplicate(tables + size, data_bytes);
    size_t room = mutation->capacity - sizeof header - data_bytes - TENSOR_ALIGNMENT;
    size = mutation->mutate_bytes(tables, size, room);
    while (size && !tables[size - 1])
        size--;
    do
        tables[size++] = 0;
    while ((sizeof header + size) % TENSOR_ALIGNMENT);
    header.boundary = sizeof header + size;
    memcpy(mutation->bytes, &header, sizeof header);
    memcpy(tables + size, data, data_bytes);
    mutation->size = header.boundary + data_bytes;
    return true;
}
