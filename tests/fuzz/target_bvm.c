// Compiled files. The size and the checksum are repaired, so that damage reaches the verifier.
#include "driver/compiled.h"
#include "lang/print/printer.h"
#include "migration/format.h"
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

void attempt_bvm(Input input) {
    if (input.size >= sizeof(Header)) {
        Header *header = (Header *)input.bytes;
        header->size = input.size;
        header->checksum = checksum_add(0, &header->size, input.size - offsetof(Header, size));
    }
    Reading reading = {input, NULL};
    if (!is_accepted(load, &reading))
        return;
    print_module_with_types(&(Text){0}, reading.program->compiled);
    is_accepted(check_text, &reading);
    try_running(reading.program);
}

// Most bytes of the tables are small numbers that refer to records, so a neighbouring number often
// makes a tree that is wrong but can be read.
static void nudge_bytes(uint8_t *tables, size_t size, uint64_t *state) {
    do {
        uint8_t *byte = &tables[random_below(state, (int64_t)size)];
        *byte = (uint8_t)(random_one_in(state, 2) ? *byte + random_between(state, -3, 3)
                                                  : random_below(state, *byte + 8));
    } while (random_one_in(state, 4));
}

// Changes the tables, and keeps the data behind them aligned.
bool mutate_bvm(Mutation *mutation) {
    Header header;
    if (mutation->other || mutation->size <= sizeof header)
        return false;
    memcpy(&header, mutation->bytes, sizeof header);
    if (header.data <= sizeof header || header.data > mutation->size)
        return false;
    uint8_t *tables = mutation->bytes + sizeof header;
    size_t size = header.data - sizeof header, data_bytes = mutation->size - header.data;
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
    header.data = sizeof header + size;
    memcpy(mutation->bytes, &header, sizeof header);
    memcpy(tables + size, data, data_bytes);
    mutation->size = header.data + data_bytes;
    return true;
}
