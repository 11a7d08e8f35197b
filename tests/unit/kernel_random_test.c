// Seeded random groups of operators, and matrix products, against the interpreter: at every vector
// width, through BLAS, and with shapes that change under one site. Two or three threads must give
// the bits of one. BATON_SEEDS sets how many there are.
#include "tests/support/native.h"
#include "tests/support/testing.h"
#include "tests/support/values.h"

#include <stdlib.h>

// Every variable of a random group is a matrix whose sizes are among m, n and 1.
typedef enum Size { SIZE_M, SIZE_N, SIZE_ONE, SIZE_COUNT } Size;

typedef struct Matrix {
    Size rows, columns;
} Matrix;

typedef struct Writer {
    uint64_t state;
    DType dtype;
    Text text;
    VECTOR(Matrix) variables;
} Writer;

#define PICK(writer, array) ((array)[random_below(&(writer)->state, COUNT_OF(array))])

static void define(Writer *writer, Matrix matrix, const char *value) {
    text_format(&writer->text, "  let %%v%zu = %s;\n", writer->variables.count, value);
    PUSH(writer->variables, matrix);
}

// In a template, A and B are the operands and T their type.
static const char *fill(const Writer *writer, const char *template, size_t a, size_t b) {
    Text text = {0};
    for (const char *c = template; *c; c++) {
        if (*c == 'A' || *c == 'B')
            text_format(&text, "%%v%zu", *c == 'A' ? a : b);
        else if (*c == 'T' && c[1] != 'r')
            text_format(&text, "\"%s\"", dtype_name(writer->dtype));
        else
            text_add_bytes(&text, c, 1);
    }
    return text_string(&text);
}

// Floats get only smooth functions of bounded values, so that rounding decides nothing.
static const char *const SMOOTH[] = {
    "tanh(A + B)",
    "sigmoid(A * B)",
    "exp(-abs(A)) - tanh(B)",
    "nn.softmax(A + B, axis=0)",
    "nn.softmax(A - B)",
    "tanh(nn.log_softmax(maximum(A, B)))",
    "nn.leaky_relu(A * tanh(B), alpha=0.1)",
    "variance(A, mean(A, axis=[1], keepdims=True), axis=[0], keepdims=True) * zeros_like(A) + B",
    "tanh(A) - mean(B, axis=[0, 1]) * ones_like(B)",
    "nn.relu(tanh(A) + B)",
};
static const char *const EXACT[] = {
    "A + B",
    "A * B",
    "where(A < B, A, A - B)",
    "minimum(A, B)",
    "floor_mod(A, bitwise_or(B, ones_like(B)))",
    "A + cast(argmax(B, axis=[1], keepdims=True), dtype=T) + B",
    "A + cast(argmin(B, axis=[0], keepdims=True, select_last_index=True), dtype=T) - B",
    "A + B + cast(argmax(A), dtype=T)",
    "bitwise_xor(A, B) + cast(any(A == B, axis=[0], keepdims=True), dtype=T)",
    "B + take(A, cast(reshape(max(A, axis=[1]), newshape=[-1]), dtype=\"int8\"), axis=0)",
    "B + take(A, cast(sum(A, axis=[0]), dtype=\"int16\"), axis=1, mode=\"wrap\")",
    "take(A, cast(A + B, dtype=\"int32\"))",
};
// These keep the shape of A.
static const char *const MOVES[] = {
    "A[::-1]",
    "A[:, ::-1]",
    "split(concatenate((A, -A), axis=1), indices_or_sections=2, axis=1).1",
    "stack((-A, A), axis=2)[:, :, %i]",
    "sum(stack((A, A, -A), axis=1), axis=[1])",
    "reshape_like(transpose(A), A)",
    "take(stack((A, -A)), %i, axis=0, mode=\"fast\")",
    "full_like(A, A[%i * 0, -1])",
    "clip(A, a_min=0.25, a_max=3.0)",
};

static bool broadcasts(Size a, Size b) { return a == b || a == SIZE_ONE || b == SIZE_ONE; }
static Size joined(Size a, Size b) { return a == SIZE_ONE ? b : a; }

static void add_reduction(Writer *writer, size_t a) {
    static const char *const names[] = {"max", "min", "sum"};
    Matrix matrix = writer->variables.items[a];
    int axis = (int)random_below(&writer->state, 2);
    *(axis ? &matrix.columns : &matrix.rows) = SIZE_ONE;
    define(writer, matrix,
           string_format("%s(%s(%%v%zu, axis=[%d], keepdims=True))",
                         dtype_is_float(writer->dtype) ? "tanh" : "copy", PICK(writer, names), a,
                         axis));
}

static void add_variable(Writer *writer) {
    int64_t count = (int64_t)writer->variables.count;
    size_t a = (size_t)(count - 1 - random_below(&writer->state, 3));
    size_t b = (size_t)random_below(&writer->state, count);
    Matrix left = writer->variables.items[a], right = writer->variables.items[b];
    bool is_real = dtype_is_float(writer->dtype);
    int64_t choice = random_below(&writer->state, 10);
    if (choice < 2 && left.columns == right.columns)
        define(writer, (Matrix){left.rows, right.rows},
               fill(writer, is_real ? "tanh(nn.dense(A, B))" : "nn.dense(A, B)", a, b));
    else if (choice < 7 && broadcasts(left.rows, right.rows) &&
             broadcasts(left.columns, right.columns))
        define(writer, (Matrix){joined(left.rows, right.rows), joined(left.columns, right.columns)},
               fill(writer, is_real ? PICK(writer, SMOOTH) : PICK(writer, EXACT), a, b));
    else if (choice % 3 == 0)
        add_reduction(writer, a);
    else if (choice % 3 == 1)
        define(writer, left, fill(writer, PICK(writer, MOVES), a, b));
    else
        define(writer, (Matrix){left.columns, left.rows}, fill(writer, "transpose(A)", a, b));
}

static const Matrix PARAMETERS[] = {{SIZE_ONE, SIZE_N}, {SIZE_N, SIZE_M}, {SIZE_M, SIZE_N}};

static void write_group(Writer *writer) {
    enum { VARIABLES = 9 };
    text_add(&writer->text, "def @main(%i: int32");
    for (size_t i = 0; i < COUNT_OF(PARAMETERS); i++) {
        text_format(&writer->text, ", %%v%zu: Tensor[(?, ?), %s]", i, dtype_name(writer->dtype));
        PUSH(writer->variables, PARAMETERS[i]);
    }
    text_add(&writer->text, ") {\n");
    while (writer->variables.count < VARIABLES)
        add_variable(writer);
    text_format(&writer->text, "  (%%v%d, -%%v%d, %%v%d)\n}", VARIABLES - 1, VARIABLES - 2,
                (int)random_below(&writer->state, VARIABLES));
}

static uint64_t seed_count(uint64_t usual) {
    const char *setting = getenv("BATON_SEEDS");
    return setting ? strtoull(setting, NULL, 10) : usual;
}

// One program, on one thread and on several.
typedef struct Pair {
    Native alone, shared;
} Pair;

static Pair pair_new(const Writer *writer, uint64_t seed, bool uses_blas) {
    Target target = test_target(seed);
    target.uses_blas = uses_blas;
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

static void check_groups(uint64_t count, bool uses_blas) {
    static const DType dtypes[] = {DTYPE_FLOAT32, DTYPE_FLOAT32, DTYPE_FLOAT32, DTYPE_FLOAT64,
                                   DTYPE_INT32,   DTYPE_INT64,   DTYPE_UINT8,   DTYPE_INT16};
    static const int64_t sizes[] = {1, 2, 3, 4, 7, 16, 17, 33, 64, 131};
    for (uint64_t seed = 0; seed < count; seed++) {
        Writer writer = {.state = seed};
        writer.dtype = PICK(&writer, dtypes);
        write_group(&writer);
        Pair pair = pair_new(&writer, seed, uses_blas);
        for (int turn = 0; turn < 4; turn++) {
            int64_t size[SIZE_COUNT] = {PICK(&writer, sizes), PICK(&writer, sizes), 1};
            Value arguments[1 + COUNT_OF(PARAMETERS)] = {value_int32(turn % 2)};
            for (size_t i = 0; i < COUNT_OF(PARAMETERS); i++)
                arguments[1 + i] =
                    random_tensor(&writer.state, writer.dtype,
                                  SHAPE(size[PARAMETERS[i].rows], size[PARAMETERS[i].columns]));
            assert_true(pair_check(&pair, arguments, 2e-4) > 0);
        }
        pair_close(&pair);
    }
}

static void random_groups_match_the_interpreter(void) { check_groups(seed_count(24), false); }
static void random_groups_match_through_blas(void) { check_groups(seed_count(8), true); }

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
    static const int64_t rows[] = {1, 1, 2, 3, 5, 6, 13, 20, 55}, depths[] = {1, 3, 16, 67, 150};
    static const int64_t columns[] = {1, 3, 16, 40, 64, 65, 128, 150, 200};
    Writer writer = {.state = seed};
    writer.dtype = PICK(&writer, dtypes);
    const Spelling *spelling = &PRODUCTS[seed % COUNT_OF(PRODUCTS)];
    const char *name = dtype_name(writer.dtype);
    text_format(&writer.text, "def @main(%%a: Tensor[%s, %s], %%w: Tensor[%s, %s]) { %s }",
                unknown_sizes(spelling->left), name, unknown_sizes(spelling->right), name,
                spelling->text);
    Pair pair = pair_new(&writer, seed, uses_blas);
    bool is_constant = random_below(&writer.state, 2);
    int64_t sizes[] = {2, PICK(&writer, rows), PICK(&writer, columns), PICK(&writer, depths), 1};
    if (uses_blas && seed % 3 == 0) // enough lines to be cut into pieces
        sizes[1 + seed % 2] += 512;
    for (int turn = 0; turn < 4; turn++) {
        Value arguments[] = {product_operand(&writer, spelling->left, sizes),
                             product_operand(&writer, spelling->right, sizes)};
        if (is_constant)
            arguments[1].tensor = tensor_as_constant(arguments[1].tensor);
        assert_int_equal(pair_check(&pair, arguments, 1e-5), 1);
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

RUN_TESTS(TEST(random_groups_match_the_interpreter), TEST(random_groups_match_through_blas),
          TEST(products_match_the_interpreter), TEST(products_match_through_blas))
