// Seeded random groups of operators, and matrix products, against the interpreter: at every vector
// width, and with shapes that change under one site. BATON_SEEDS sets how many there are.
#include "kernel/generate.h"
#include "ops/lower.h"
#include "passes/passes.h"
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

static void random_groups_match_the_interpreter(void) {
    static const DType dtypes[] = {DTYPE_FLOAT32, DTYPE_FLOAT32, DTYPE_FLOAT32, DTYPE_FLOAT64,
                                   DTYPE_INT32,   DTYPE_INT64,   DTYPE_UINT8,   DTYPE_INT16};
    static const int64_t sizes[] = {1, 2, 3, 4, 7, 16, 17, 33, 64, 131};
    for (uint64_t seed = 0; seed < seed_count(24); seed++) {
        Writer writer = {.state = seed};
        writer.dtype = PICK(&writer, dtypes);
        write_group(&writer);
        Native native = native_program(text_string(&writer.text), JIT_ALWAYS, test_target(seed));
        for (int turn = 0; turn < 4; turn++) {
            int64_t size[SIZE_COUNT] = {PICK(&writer, sizes), PICK(&writer, sizes), 1};
            Value arguments[1 + COUNT_OF(PARAMETERS)] = {value_int32(turn % 2)};
            for (size_t i = 0; i < COUNT_OF(PARAMETERS); i++)
                arguments[1 + i] =
                    random_tensor(&writer.state, writer.dtype,
                                  SHAPE(size[PARAMETERS[i].rows], size[PARAMETERS[i].columns]));
            assert_true(native_check(&native, arguments, 2e-4) > 0);
        }
        jit_close(native.jit);
    }
}

// A way to call a product, with its operands' shapes as letters for batch, rows, columns and depth.
typedef struct Spelling {
    const char *text, *left, *right;
} Spelling;

static const Spelling PRODUCTS[] = {
    {"nn.dense(%a, %w)", "mk", "nk"},
    {"nn.relu(nn.dense(%a, transpose(%w)) + %w[:1])", "mk", "kn"},
    {"nn.dense(%a, %w)", "bmk", "nk"},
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

static void check_product(uint64_t seed) {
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
    Native native = native_program(text_string(&writer.text), JIT_ALWAYS, test_target(seed));
    bool is_constant = random_below(&writer.state, 2);
    int64_t sizes[] = {2, PICK(&writer, rows), PICK(&writer, columns), PICK(&writer, depths), 1};
    for (int turn = 0; turn < 4; turn++) {
        Value arguments[] = {product_operand(&writer, spelling->left, sizes),
                             product_operand(&writer, spelling->right, sizes)};
        if (is_constant)
            arguments[1].tensor = tensor_as_constant(arguments[1].tensor);
        assert_int_equal(native_check(&native, arguments, 1e-5), 1);
        // A small change tends to keep the structure, and so to leave the size to run time.
        sizes[random_below(&writer.state, 4)] += 1 + random_below(&writer.state, 2);
    }
    jit_close(native.jit);
}

static void products_match_the_interpreter(void) {
    for (uint64_t seed = 0; seed < seed_count(40); seed++)
        check_product(seed);
}

static void find_group(Expr **slot, void *found) {
    if ((*slot)->kind == EXPR_FUNCTION && (*slot)->function.is_fused)
        *(const Function **)found = &(*slot)->function;
    expr_each_child(*slot, find_group, found);
}

// Runs each stage as three calls, the last part first.
static Value run_in_parts(const Native *native, const Tensor *x, const Tensor *w) {
    const Function *group = NULL;
    find_group(&optimise(native->entry, NULL)->definitions.items[0]->function, &group);
    Jit *jit = native->jit;
    Plan plan = {0};
    const Node *node =
        *lower_function(lowering_new(group), (const Tensor *[]){x, w}, &jit->graph, &plan);
    Tensor *result = tensor_zeros(node->dtype, node->rank, node->shape);
    void *scratch = memset(jit_scratch(jit, plan.scratch_bytes), 0, (size_t)plan.scratch_bytes);
    void *buffers[] = {x->data, w->data, result->data, scratch,
                       packed_weights(w, &plan.packings.items[0].layout)};
    EACH(stage, plan.stages) {
        KernelEntry entry =
            jit_compile(jit, generate_shared_stage(&plan, NULL, &jit->graph.target, stage));
        for (int part = 3; part-- > 0;)
            assert_int_equal(entry(buffers, plan.numbers.items, 1, part, 3), KERNEL_DONE);
    }
    return value_tensor(result);
}

static void shared_stages_give_the_same_bits(void) {
    static const int64_t sizes[][2] = {{1, 301}, {20, 13}, {15, 150}, {9, 8}};
    for (uint64_t seed = 0; seed < COUNT_OF(sizes); seed++) {
        Native native = native_program(
            "def @main(%x: Tensor[(?, 300), float32], %w: Tensor[(?, 300), float32]) {"
            "  let %y = nn.softmax(nn.dense(%x, %w)); %y / max(%y) }",
            JIT_ALWAYS, test_target(seed + 1));
        uint64_t state = seed;
        const Tensor *x = random_tensor(&state, DTYPE_FLOAT32, SHAPE(sizes[seed][0], 300)).tensor;
        const Tensor *w = random_tensor(&state, DTYPE_FLOAT32, SHAPE(sizes[seed][1], 300)).tensor;
        w = tensor_as_constant(w);
        const Tensor *whole =
            native_run(&native, (Value[]){value_tensor(x), value_tensor(w)}).tensor;
        assert_memory_equal(run_in_parts(&native, x, w).tensor->data, whole->data,
                            tensor_bytes(whole));
    }
}

RUN_TESTS(TEST(random_groups_match_the_interpreter), TEST(shared_stages_give_the_same_bits),
          TEST(products_match_the_interpreter))
