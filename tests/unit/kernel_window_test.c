// Seeded random convolutions, pools and pads: their kernels against the interpreter, at every
// vector width and on two threads.
#include "tests/support/native.h"
#include "tests/support/testing.h"
#include "tests/support/values.h"

#include <math.h>

enum { SPATIAL_LIMIT = 3, RANKS = 2 + SPATIAL_LIMIT };

typedef struct Trial {
    uint64_t seed, state;
    DType dtype;
    int spatial;
    // Batch, channel, then the spatial axes.
    int64_t data[RANKS], weight[RANKS];
    bool channels_last, is_constant;
    Text call;
} Trial;

static int64_t between(Trial *trial, int64_t low, int64_t high) {
    return random_between(&trial->state, low, high);
}

static Trial trial_new(uint64_t seed) {
    static const DType dtypes[] = {DTYPE_FLOAT32, DTYPE_FLOAT32, DTYPE_FLOAT64, DTYPE_INT32};
    static const int64_t longest[] = {90, 12, 5};
    Trial trial = {.seed = seed, .state = seed, .spatial = 1 + (int)(seed % SPATIAL_LIMIT)};
    trial.dtype = dtypes[between(&trial, 0, COUNT_OF(dtypes) - 1)];
    trial.channels_last = between(&trial, 0, 3) == 0;
    trial.is_constant = between(&trial, 0, 1);
    for (int axis = 0; axis < RANKS; axis++) {
        trial.data[axis] = between(&trial, 1, axis < 2 ? 2 : longest[trial.spatial - 1]);
        trial.weight[axis] = between(&trial, 1, 3);
    }
    return trial;
}

static void add_list(Trial *trial, const char *name, const int64_t *entries, int count) {
    text_format(&trial->call, ", %s=[", name);
    for (int i = 0; i < count; i++)
        text_format(&trial->call, "%s%lld", i ? ", " : "", (long long)entries[i]);
    text_add(&trial->call, "]");
}

// Adds the attributes of the window, and lengthens the data until that fits.
static void add_window(Trial *trial, const char *layout, bool is_transposed) {
    static const char *const letters[] = {"W", "HW", "DHW"};
    int64_t strides[SPATIAL_LIMIT] = {0}, dilation[SPATIAL_LIMIT] = {0},
            padding[2 * SPATIAL_LIMIT] = {0};
    int count = trial->spatial;
    bool has_strides = between(trial, 0, 2);
    for (int i = 0; i < count; i++) {
        strides[i] = !has_strides || (is_transposed && i == 2) ? 1 : between(trial, 1, 3);
        dilation[i] = is_transposed && strides[i] > 1 ? 1 : between(trial, 1, 2);
        padding[i] = between(trial, 0, 2);
        padding[count + i] = between(trial, 0, 2);
        int64_t both = padding[i] + padding[count + i];
        int64_t missing = (trial->weight[2 + i] - 1) * dilation[i] - both;
        if (trial->data[2 + i] <= (is_transposed ? both : missing))
            trial->data[2 + i] = 1 + (is_transposed ? both : missing);
    }
    add_list(trial, "strides", strides, count);
    add_list(trial, "dilation", dilation, count);
    add_list(trial, "padding", padding, 2 * count);
    if (trial->channels_last)
        text_format(&trial->call, ", %s=\"N%sC\"", layout, letters[count - 1]);
}

static Value random_data(Trial *trial) {
    int rank = 2 + trial->spatial;
    int64_t shape[RANKS] = {trial->data[0]};
    for (int axis = 1; axis < rank; axis++)
        shape[axis] = trial->data[trial->channels_last ? axis % (rank - 1) + 1 : axis];
    return random_tensor(&trial->state, trial->dtype, rank, shape);
}

// A copy in which one element is infinite.
static Value with_infinity(Trial *trial, const Tensor *tensor) {
    Tensor *copy = tensor_new(tensor->dtype, tensor->rank, tensor->shape);
    memcpy(copy->data, tensor->data, tensor_bytes(copy));
    element_store(copy->dtype, copy->data, between(trial, 0, copy->count - 1),
                  element_from_double(copy->dtype, INFINITY));
    return value_tensor(tensor->derived ? tensor_as_constant(copy) : copy);
}

static void check(Trial *trial) {
    static const char *const shapes[] = {"(?, ?, ?)", "(?, ?, ?, ?)", "(?, ?, ?, ?, ?)"};
    const char *type =
        string_format("Tensor[%s, %s]", shapes[trial->spatial - 1], dtype_name(trial->dtype));
    const char *text =
        string_format("def @main(%%x: %s, %%w: %s) { %s) }", type, type, text_string(&trial->call));
    Native native = threaded_program(text, test_target(trial->seed),
                                     1 + (int)(trial->seed / TEST_TARGET_COUNT % 2));
    for (int operand = 0; operand < 2; operand++, trial->data[1 + trial->spatial]++) {
        Value arguments[] = {random_data(trial), value_unit()};
        arguments[1] =
            random_tensor(&trial->state, trial->dtype, 2 + trial->spatial, trial->weight);
        if (trial->is_constant)
            arguments[1].tensor = tensor_as_constant(arguments[1].tensor);
        if (native_check(&native, arguments, 1e-5) != 1)
            fail(NOWHERE, "no kernel ran for %s", text);
        // Padding must not turn it into NaN.
        arguments[operand] = with_infinity(trial, arguments[operand].tensor);
        native_check(&native, arguments, 1e-5);
    }
    jit_close(native.jit);
}

static void write_convolution(Trial *trial, bool is_transposed) {
    static const int64_t channels[] = {1, 1, 2, 5, 19};
    int64_t groups = between(trial, 1, 3), inputs = channels[between(trial, 0, 3)];
    int64_t outputs = channels[between(trial, 0, 4)];
    trial->data[1] = groups * inputs;
    trial->weight[0] = groups * (is_transposed ? inputs : outputs);
    trial->weight[1] = is_transposed ? outputs : inputs;
    text_format(&trial->call, "nn.conv%dd%s(-%%x, %%w, groups=%lld", trial->spatial,
                is_transposed ? "_transpose" : "", (long long)groups);
    add_window(trial, "data_layout", is_transposed);
}

static void write_plain(Trial *trial) { write_convolution(trial, false); }

static void write_transposed(Trial *trial) {
    write_convolution(trial, true);
    add_list(trial, "output_padding", (int64_t[]){between(trial, 0, 2)}, 1);
}

static void write_pool(Trial *trial) {
    bool is_mean = dtype_is_float(trial->dtype) && between(trial, 0, 2);
    text_format(&trial->call, "nn.%s_pool%dd(%%x", is_mean ? "avg" : "max", trial->spatial);
    add_list(trial, "pool_size", &trial->weight[2], trial->spatial);
    add_window(trial, "layout", false);
    if (between(trial, 0, 1))
        text_add(&trial->call, ", ceil_mode=True");
    if (is_mean && between(trial, 0, 1))
        text_add(&trial->call, ", count_include_pad=True");
}

static void write_pad(Trial *trial) {
    static const char *const modes[] = {"constant", "edge", "reflect", "wrap"};
    trial->channels_last = false;
    text_format(&trial->call, "nn.pad(-%%x, 7, pad_mode=\"%s\", pad_width=[",
                modes[trial->seed % COUNT_OF(modes)]);
    for (int axis = 0; axis < 2 + trial->spatial; axis++) {
        trial->data[axis] += 2;
        int64_t before = between(trial, -1, 2), after = between(trial, -1, 2);
        text_format(&trial->call, "%s[%lld, %lld]", axis ? ", " : "", (long long)before,
                    (long long)after);
    }
    text_add(&trial->call, "]");
}

static void check_trials(void (*write)(Trial *trial), uint64_t usual) {
    for (uint64_t seed = 0; seed < seed_count(usual); seed++) {
        Trial trial = trial_new(seed);
        write(&trial);
        check(&trial);
    }
}

static void convolutions_match_the_interpreter(void) { check_trials(write_plain, 24); }
static void transposed_convolutions_match_the_interpreter(void) {
    check_trials(write_transposed, 15);
}
static void pools_match_the_interpreter(void) { check_trials(write_pool, 12); }
static void pads_match_the_interpreter(void) { check_trials(write_pad, 9); }

// These have enough windows to be computed by phases. In the last two the stride does not divide
// the window.
static void large_strided_convolutions_match_the_interpreter(void) {
    static const struct {
        const char *call;
        int spatial;
        int64_t data[RANKS], weight[RANKS];
    } cases[] = {
        {"nn.conv1d(%x, %w, strides=[2], padding=[3, 1]", 1, {2, 4, 30001}, {3, 4, 10}},
        {"nn.conv1d(%x, %w, strides=[160]", 1, {1, 1, 360000}, {2, 1, 480}},
        {"nn.conv1d(%x, %w, strides=[4], dilation=[6], groups=2", 1, {1, 6, 130000}, {2, 3, 6}},
        {"nn.conv2d(%x, %w, strides=[2, 3], padding=[1, 2]", 2, {1, 3, 301, 302}, {2, 3, 4, 6}},
        {"nn.conv2d(%x, %w, strides=[9, 2]", 2, {1, 3, 8, 30000}, {2, 3, 8, 4}},
        {"nn.conv3d(%x, %w, strides=[1, 2, 2]", 3, {1, 2, 20, 70, 70}, {1, 2, 3, 4, 2}},
        {"nn.conv1d(%x, %w, strides=[2], padding=[5]", 1, {1, 2, 170000}, {1, 2, 101}},
        {"nn.conv2d(%x, %w, strides=[2, 2]", 2, {1, 2, 400, 400}, {1, 2, 15, 17}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Trial trial = {i, i, DTYPE_FLOAT64, cases[i].spatial, .is_constant = i % 2};
        memcpy(trial.data, cases[i].data, sizeof trial.data);
        memcpy(trial.weight, cases[i].weight, sizeof trial.weight);
        text_add(&trial.call, cases[i].call);
        check(&trial);
    }
}

static void vast_padding_takes_no_memory(void) {
    static const char *const calls[] = {
        "nn.max_pool1d(%x, pool_size=[2000000000], padding=[1000000000])",
        "nn.conv1d_transpose(%x[:, :, :1], %x, strides=[2000000000])",
    };
    Value x = random_tensor(&(uint64_t){0}, DTYPE_FLOAT32, SHAPE(1, 1, 2));
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        const char *text =
            string_format("def @main(%%x: Tensor[(1, 1, ?), float32]) { %s }", calls[i]);
        Native native = native_program(text, JIT_ALWAYS, test_target(0));
        assert_int_equal(native_check(&native, &x, 0), 0);
    }
}

RUN_TESTS(TEST(large_strided_convolutions_match_the_interpreter),
          TEST(vast_padding_takes_no_memory), TEST(convolutions_match_the_interpreter),
          TEST(transposed_convolutions_match_the_interpreter), TEST(pools_match_the_interpreter),
          TEST(pads_match_the_interpreter))
