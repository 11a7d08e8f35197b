// Seeded matrix products against the interpreter: at every vector width, through BLAS, and with
// shapes that change under one site. Two or three threads must give the bits of one.
#include "tests/support/native.h"
#include "tests/support/testing.h"
#include "tests/support/values.h"

typedef struct Writer {
    uint64_t state;
    DType dtype;
    Text text;
} Writer;

// One program, on one thread and on several.
typedef struct Pair {
    Native alone, shared;
} Pair;

static Pair pair_new(const Writer *writer, uint64_t seed, Target target) {
    const char *text = text_string(&writer->text);
    return (Pair){threaded_program(text, target, 1),
                  threaded_program(text, target, 2 + (int)(seed / TEST_TARGET_COUNT % 2))};
}

static size_t pair_check(const Pair *pair, const Value *arguments, double tolerance) {
    size_t calls = native_check(&pair->alone, arguments, tolerance);
    native_check_alike(&pair->alone, &pair->shared, arguments);
    return calls;
}

static void pair_close(const Pair *pair) {
    jit_close(pair->alone.jit);
    jit_close(pair->shared.jit);
}

// A way to call a product, with its operands' shapes as letters for batch, rows, columns and depth.
typedef struct Spelling {
    const char *text, *left, *right;
} Spelling;

static const Spelling PRODUCTS[] = {
    {"nn.dense(%a, %w)", "mk", "nk"},
    {"nn.relu(nn.dense(%a, transpose(%w)) + %w[:1])", "mk", "kn"},
    {"nn.dense(%a, %w) + %w[:, 0]", "bmk", "nk"},
    {"nn.dense(%a, %w) * %a[:, :, :1] + %a[:1, :, :1]", "bmk", "nk"},
    {"nn.dense(%a[0, 0], %w) + %w[:, 0]", "bmk", "nk"},
    {"nn.dense(%a[::-1, ::2], %w[:, ::2])", "mk", "nk"},
    {"nn.dense(transpose(%a)[:1], transpose(%w))", "km", "kn"},
    {"nn.batch_matmul(%a, %w)", "bmk", "bkn"},
    {"nn.batch_matmul(%a, %w, transpose_a=True, transpose_b=True)", "bkm", "1nk"},
};

static Value product_operand(Writer *writer, const char *letters, const int64_t *sizes) {
    static const char names[] = "bmnk1";
    int64_t shape[3];
    int rank = 0;
    for (; letters[rank]; rank++)
        shape[rank] = sizes[strchr(names, letters[rank]) - names];
    return random_tensor(&writer->state, writer->dtype, rank, shape);
}

static const char *unknown_sizes(const char *letters) {
    return strlen(letters) == 3 ? "(?, ?, ?)" : "(?, ?)";
}

static void check_product(uint64_t seed, bool uses_blas) {
    static const DType dtypes[] = {DTYPE_FLOAT32, DTYPE_FLOAT32, DTYPE_FLOAT64, DTYPE_INT32};
    static const int64_t rows[] = {1, 1, 2, 3, 5, 6, 13, 20, 55},
                         depths[] = {1, 3, 16, 67, 150, 531};
    static const int64_t columns[] = {1, 3, 16, 40, 64, 65, 128, 150, 200};
    Writer writer = {.state = seed};
    writer.dtype = RANDOM_ITEM(&writer.state, dtypes);
    const Spelling *spelling = &PRODUCTS[seed % COUNT_OF(PRODUCTS)];
    const char *name = dtype_name(writer.dtype);
    text_format(&writer.text, "def @main(%%a: Tensor[%s, %s], %%w: Tensor[%s, %s]) { %s }",
                unknown_sizes(spelling->left), name, unknown_sizes(spelling->right), name,
                spelling->text);
    Target target = test_target(seed);
    target.uses_blas = uses_blas;
    Pair pair = pair_new(&writer, seed, target);
    bool is_constant = random_below(&writer.state, 2);
    int64_t sizes[] = {2, RANDOM_ITEM(&writer.state, rows), RANDOM_ITEM(&writer.state, columns),
                       RANDOM_ITEM(&writer.state, depths), 1};
    if (uses_blas && seed % 3 == 0) // enough lines to be cut into pieces
        sizes[1 + seed % 2] += 512;
    for (int iteration = 0; iteration < 4; iteration++) {
        Value arguments[] = {product_operand(&writer, spelling->left, sizes),
                             product_operand(&writer, spelling->right, sizes)};
        if (is_constant)
            arguments[1].tensor = tensor_as_constant(arguments[1].tensor);
        assert_int_equal(pair_check(&pair, arguments, sizes[3] > 500 ? 1e-4 : 1e-5), 1);
        // A small change tends to keep the structure, and so to leave the size to run time.
        sizes[random_below(&writer.state, 4)] += 1 + random_below(&writer.state, 2);
    }
    pair_close(&pair);
}

static void products_match_the_interpreter(void) {
    for (uint64_t seed = 0; seed < seed_count(40); seed++)
        check_product(seed, false);
}

static void products_match_through_blas(void) {
    for (uint64_t seed = 0; seed < seed_count(40); seed++)
        check_product(seed, true);
}

// Several blocks of rows but one of depth, and a result that is large enough to be prefetched.
static void tall_products_match_the_interpreter(void) {
    for (uint64_t seed = 0; seed < TEST_TARGET_COUNT; seed++) {
        Writer writer = {.state = seed, .dtype = DTYPE_FLOAT32};
        text_format(&writer.text, "def @main(%%a: Tensor[(?, ?), float32], "
                                  "%%w: Tensor[(?, ?), float32]) { nn.dense(%%a, %%w) }");
        Target target = test_target(seed);
        target.cache_bytes = 256 << 10;
        Pair pair = pair_new(&writer, seed, target);
        int64_t sizes[] = {1, 200, 100, 128 + (int64_t)seed, 1};
        Value arguments[] = {product_operand(&writer, "mk", sizes),
                             product_operand(&writer, "nk", sizes)};
        assert_int_equal(pair_check(&pair, arguments, 1e-5), 1);
        pair_close(&pair);
    }
}

static Value filled(DType dtype, double value, int rank, const int64_t *shape) {
    Tensor *tensor = tensor_new(dtype, rank, shape);
    for (int64_t i = 0; i < tensor->count; i++)
        element_store(dtype, tensor->data, i, element_from_double(dtype, value));
    return value_tensor(tensor_as_constant(tensor));
}

// Equal terms make rounding errors pile up: one accumulator is off by 1e-4 or more here.
static void long_sums_do_not_drift(void) {
    enum { TERMS = 60000 };
    static const struct {
        const char *call;
        int64_t data[3], weight[3];
    } cases[] = {
        {"nn.dense(%a, %w[0])", {1, 1, TERMS}, {1, 17, TERMS}},
        {"nn.dense(%a, %w[0])", {1, 4, TERMS}, {1, 5, TERMS}},
        {"nn.batch_matmul(%a, %w, transpose_a=True)", {1, TERMS, 7}, {1, TERMS, 9}},
        {"nn.conv1d(%a, %w)", {1, TERMS / 100, 116}, {2, TERMS / 100, 100}},
        {"nn.conv1d(%a, %w)", {1, 2, TERMS / 2 + 16}, {2, 2, TERMS / 2}},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        DType dtype = i < COUNT_OF(cases) ? DTYPE_FLOAT32 : DTYPE_FLOAT64;
        size_t which = i % COUNT_OF(cases);
        const char *type = string_format("Tensor[(?, ?, ?), %s]", dtype_name(dtype));
        Target target = test_target(i + 1);
        target.cache_bytes = 1 << 20;
        Native native = native_program(
            string_format("def @main(%%a: %s, %%w: %s) { %s }", type, type, cases[which].call),
            JIT_ALWAYS, target);
        Value arguments[] = {filled(dtype, 0.1, 3, cases[which].data),
                             filled(dtype, 1, 3, cases[which].weight)};
        assert_int_equal(native_check(&native, arguments, dtype == DTYPE_FLOAT32 ? 1e-5 : 5e-14),
                         1);
        jit_close(native.jit);
    }
}

// Sizes on both sides of where it becomes one stage, and of that stage's blocks.
static void attention_matches_the_interpreter(void) {
    static const char *const BIASES[] = {"0f",
                                         "%bias",
                                         "%bias[:, :, :1]",
                                         "%bias[:1, :1]",
                                         "%bias[:, :, :, :1]",
                                         "where(%bias > 0f, 0f, -inff)",
                                         "where(%bias[:, :, :, :1] > 0f, %bias, -inff)"};
    for (uint64_t seed = 0; seed < 2 * COUNT_OF(BIASES); seed++) {
        Writer writer = {.state = seed};
        uint64_t *state = &writer.state;
#define ANY "Tensor[(?, ?, ?, ?), float32]"
        text_format(&writer.text,
                    "def @main(%%q: " ANY ", %%k: " ANY ", %%v: " ANY ", %%bias: " ANY
                    ", %%reach: int32) { nn.attend(%%q, %%k, %%v, 0.3f, %s%s) }",
                    BIASES[seed / 2], seed % 2 ? ", %reach" : "");
        Pair pair = pair_new(&writer, seed, test_target(2 * (seed / 2 % 2)));
        for (int round = 0; round < 3; round++) {
            int64_t batches = 1 + random_below(state, 2), heads = 1 + random_below(state, 2);
            int64_t all = heads * (1 + random_below(state, 2)), depth = 1 + random_below(state, 9);
            int64_t queries = round ? 70 + random_below(state, 60) : 1 + random_below(state, 30);
            int64_t keys = round ? 470 + random_below(state, 60) : 1 + random_below(state, 30);
            int64_t width = 1 + random_below(state, 20);
            if (round == 2) { // one step of a decoder with a long cache
                queries = 1;
                depth += 35;
            }
            Value arguments[] = {
                random_tensor(state, DTYPE_FLOAT32, SHAPE(batches, all, queries, depth)),
                random_tensor(state, DTYPE_FLOAT32, SHAPE(batches, heads, keys, depth)),
                random_tensor(state, DTYPE_FLOAT32, SHAPE(batches, heads, keys, width)),
                random_tensor(state, DTYPE_FLOAT32, SHAPE(batches, all, queries, keys)),
                value_int32((int32_t)(random_below(state, keys + queries) - queries))};
            assert_true(pair_check(&pair, arguments, 2e-5) > 0);
        }
        pair_close(&pair);
    }
}

RUN_TESTS(TEST(attention_matches_the_interpreter), TEST(long_sums_do_not_drift),
          TEST(products_match_the_interpreter), TEST(products_match_through_blas),
          TEST(tall_products_match_the_interpreter))
