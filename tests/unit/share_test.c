// Which stages threads share, and along which axis.
#include "tests/support/native.h"
#include "tests/support/testing.h"
#include "tests/support/values.h"

static const Target AVX512 = {.vector_bytes = 64, .vector_registers = 32, .cache_bytes = 1 << 20};

static Share share_of_last_stage(Node *result, int threads) {
    Plan plan = {0};
    graph_result(result);
    plan_graph(&plan, result->graph);
    Threading threading = jit_for_target(JIT_NEVER, AVX512)->threading;
    threading.threads = threads;
    return share_stage(&plan, &LAST(plan.stages), &AVX512, threading);
}

static Share product(int64_t batches, int64_t rows, int64_t columns, int64_t depth, int threads) {
    Graph graph = {.target = AVX512};
    Node *left = graph_argument(&graph, DTYPE_FLOAT32, SHAPE(batches, rows, depth), false);
    Node *right = graph_argument(&graph, DTYPE_FLOAT32, SHAPE(batches, columns, depth), true);
    return share_of_last_stage(node_product(left, right), threads);
}

static void require_cut(Share share, int threads, ProductAxis axis) {
    assert_int_equal(share.threads, threads);
    assert_int_equal(share.axis, axis);
}

static void products_are_cut_by_their_shape(void) {
    require_cut(product(1, 1, 2048, 512, 4), 4, AXIS_COLUMN);
    require_cut(product(1, 32, 1024, 256, 4), 4, AXIS_COLUMN);
    require_cut(product(1, 5000, 256, 256, 4), 4, AXIS_ROW);
    require_cut(product(1, 48, 64, 4096, 4), 4, AXIS_ROW);
    require_cut(product(64, 32, 32, 64, 4), 4, AXIS_BATCH);
    require_cut(product(3, 128, 512, 256, 2), 2, AXIS_COLUMN);
}

static void small_products_take_few_threads(void) {
    assert_int_equal(product(1, 1, 512, 128, 64).threads, 1);
    assert_in_range(product(1, 1, 2048, 512, 64).threads, 2, 16);
}

static void only_what_takes_seconds_has_rounds(void) {
    assert_int_equal(product(1, 2048, 2048, 2048, 1).rounds, 1);
    for (int threads = 1; threads <= 2; threads++) {
        Share share = product(1, 16384, 16384, 16384, threads);
        require_cut(share, threads, AXIS_ROW);
        assert_in_range(share.rounds, 10, 200);
    }
}

static void a_bias_joins_a_product_of_any_rank(void) {
    Graph graph = {.target = AVX512};
    Node *left = graph_argument(&graph, DTYPE_FLOAT32, SHAPE(4, 1, 32, 256), false);
    Node *right = graph_argument(&graph, DTYPE_FLOAT32, SHAPE(1024, 256), true);
    Node *bias = graph_argument(&graph, DTYPE_FLOAT32, SHAPE(1024), true);
    Node *sum = node_apply(SCALAR_ADD, node_product(left, right), bias);
    require_cut(share_of_last_stage(sum, 2), 2, AXIS_COLUMN);
    assert_int_equal(graph.nests.count, 1);
}

// `axes` are those that a maximum folds.
static int threads_of_tanh(int64_t rows, int64_t columns, unsigned axes) {
    Graph graph = {.target = AVX512};
    Node *node = graph_argument(&graph, DTYPE_FLOAT32, SHAPE(rows, columns), false);
    node = node_apply(SCALAR_TANH, node, NULL);
    return share_of_last_stage(axes ? node_reduce(SCALAR_MAXIMUM, node, axes) : node, 4).threads;
}

static void loops_are_cut_along_an_axis_that_they_keep(void) {
    assert_int_equal(threads_of_tanh(1, 1000, 0), 1);
    assert_int_equal(threads_of_tanh(1, 1000000, 0), 4);
    assert_int_equal(threads_of_tanh(1000, 1000, 1), 4);
    assert_int_equal(threads_of_tanh(3, 1000000, 2), 3);
    assert_int_equal(threads_of_tanh(1000, 1000, 3), 1);
}

static void rounds_give_the_same_elements(void) {
    static const char *const bodies[] = {"tanh(%x) + %x", "nn.dense(%x, %x[:40])",
                                         "nn.dense(%x[:5], %x)", "sum(exp(%x), axis=[1])"};
    Tensor *x = tensor_new(DTYPE_FLOAT32, SHAPE(7001, 9));
    for (int64_t i = 0; i < x->count; i++)
        ((float *)x->data)[i] = (float)(i % 17) / 8;
    for (size_t i = 0; i < 2 * COUNT_OF(bodies); i++) {
        Native native = threaded_program(
            string_format("def @main(%%x: Tensor[(7001, 9), float32]) { %s }", bodies[i / 2]),
            test_target(0), i % 2 ? 3 : 1);
        native.jit->threading.round_nanoseconds = 5;
        assert_true(native_check(&native, (Value[]){value_tensor(x)}, 1e-5) > 0);
    }
}

static void a_fault_in_any_part_is_reported(void) {
    enum { LENGTH = 300 };
    Native native = threaded_program("def @main(%x: Tensor[(?), int32]) {\n  1 + 100 / %x }",
                                     test_target(0), 3);
    for (int64_t zero = 0; zero <= LENGTH; zero += 25) {
        Tensor *x = tensor_new(DTYPE_INT32, SHAPE(LENGTH));
        for (int64_t i = 0; i < LENGTH; i++)
            ((int32_t *)x->data)[i] = i != zero;
        assert_int_equal(native_check(&native, (Value[]){value_tensor(x)}, 0), 1);
    }
}

RUN_TESTS(TEST(products_are_cut_by_their_shape), TEST(small_products_take_few_threads),
          TEST(only_what_takes_seconds_has_rounds), TEST(a_bias_joins_a_product_of_any_rank),
          TEST(loops_are_cut_along_an_axis_that_they_keep), TEST(rounds_give_the_same_elements),
          TEST(a_fault_in_any_part_is_reported))
