// What libFuzzer calls. `--target=NAME` picks the target.
#include "base/collector.h"
#include "base/report.h"
#include "base/safepoint.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/random.h"

#include <stdio.h>
#include <stdlib.h>

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
int LLVMFuzzerInitialize(const int *count, char ***words);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *bytes, size_t size, const uint8_t *other,
                                 size_t other_size, uint8_t *out, size_t capacity, unsigned seed);
void *__real_collector_block(size_t bytes, BlockKind kind);
void *__wrap_collector_block(size_t bytes, BlockKind kind);
size_t __wrap_collector_bytes_in_use(void);

static const FuzzTarget *target;
static const char *folder;

// ---- Memory. The sanitizers' build never frees, so the linker sends each allocation this way.

static struct {
    void **items;
    size_t count, capacity, bytes;
} blocks;

// With this, `memory_limit` bounds all that an input allocates.
size_t __wrap_collector_bytes_in_use(void) { return blocks.bytes; }

void *__wrap_collector_block(size_t bytes, BlockKind kind) {
    void *block = __real_collector_block(bytes, kind);
    if (kind == BLOCK_ROOT)
        return block;
    if (blocks.count == blocks.capacity) {
        blocks.capacity = 2 * blocks.capacity + 1;
        blocks.items = reallocarray(blocks.items, blocks.capacity, sizeof *blocks.items);
    }
    if (!blocks.items)
        abort();
    blocks.bytes += bytes;
    return blocks.items[blocks.count++] = block;
}

// The library keeps nothing from one input to the next.
static void drop_blocks(void) {
    while (blocks.count)
        free(POP(blocks));
    blocks.bytes = 0;
}

// ---- Trying

static void leave_folder(void) { fuzz_leave_folder(folder); }

int LLVMFuzzerInitialize(const int *count, char ***words) {
    memory_start();
    for (int i = 1; i < *count; i++) {
        const char *name = string_after((*words)[i], "--target=");
        for (size_t k = 0; name && k < fuzz_target_count(); k++)
            if (string_equal(name, fuzz_target_at(k)->name))
                target = fuzz_target_at(k);
    }
    if (!target) {
        fprintf(stderr, "give --target=NAME, with a name from tests/fuzz/attempt.c\n");
        exit(2);
    }
    folder = fuzz_make_folder();
    atexit(leave_folder);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    const Error *finding = fuzz_attempt(target, folder, bytes, size);
    if (finding) {
        Text report = {0};
        report_errors_as(&report, finding, REPORT_TEXT);
        fprintf(stderr, "finding: %s", text_string(&report));
        leave_folder();
        abort();
    }
    drop_blocks();
    return 0;
}

// ---- Mutating

typedef struct Mutating {
    Mutation mutation;
    bool is_done;
} Mutating;

static void run_mutator(void *context) {
    Mutating *mutating = context;
    mutating->is_done = target->mutate(&mutating->mutation);
}

// The new size, or 0. A mutator may fail on bytes that lack its structure.
static size_t mutate_by_structure(Mutation mutation) {
    Mutating mutating = {mutation, false};
    if (target->mutate)
        protect(run_mutator, &mutating);
    drop_blocks();
    return mutating.is_done ? mutating.mutation.size : 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed) {
    enum { ONE_BY_BYTES_IN = 6 };
    Mutation mutation = {bytes, size, capacity, .state = seed, .mutate_bytes = LLVMFuzzerMutate};
    size_t result = size > capacity || random_one_in(&mutation.state, ONE_BY_BYTES_IN)
                        ? 0
                        : mutate_by_structure(mutation);
    return result ? result : LLVMFuzzerMutate(bytes, size, capacity);
}

// A custom mutator turns libFuzzer's crossing off, so this splices bytes that have no structure.
size_t LLVMFuzzerCustomCrossOver(const uint8_t *bytes, size_t size, const uint8_t *other,
                                 size_t other_size, uint8_t *out, size_t capacity, unsigned seed) {
    enum { ONE_CROSSED_IN = 3 };
    uint64_t state = seed;
    if (size > capacity || !size || !other_size || !random_one_in(&state, ONE_CROSSED_IN))
        return 0;
    memcpy(out, bytes, size);
    if (target->mutate)
        return mutate_by_structure(
            (Mutation){out, size, capacity, other, other_size, state, LLVMFuzzerMutate});
    size_t kept = random_below(&state, (int64_t)size);
    size_t start = random_below(&state, (int64_t)other_size), length = other_size - start;
    length = length < capacity - kept ? length : capacity - kept;
    memcpy(out + kept, other + start, length);
    return kept + length;
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
