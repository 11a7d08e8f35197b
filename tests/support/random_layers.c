// Products and picks whose weights have few bits: encoded ones, and plain bytes.
#include "tests/support/random.h"
#include "tests/support/random_writer.h"

// %x is (rows, depth), %w (count, depth), %v (depth, count), and %u and %s (depth, depth).
static const char *const PRODUCTS[] = {
    "nn.relu(nn.dense(%x, %w) + %v[0])",
    "nn.dense(expand_dims(%x, axis=0)[:, ::-1], %w) * 2f",
    "nn.matmul(%x, %v)",
    "nn.matmul(transpose(%x), %w, transpose_a=True, transpose_b=True)",
    "(nn.matmul(%w, take(%x, 0, axis=0)), nn.matmul(take(%x, 0, axis=0), %v))",
    "nn.matmul(%w, %x, transpose_b=True)",
    "nn.matmul(%x, expand_dims(%v, axis=0, num_newaxis=2))",
    "(nn.dense(%x, transpose(%v)), nn.dense(%x, %w[1:]), nn.dense(%x, %w * 2f))",
    "nn.batch_matmul(stack((%x, %x)), stack((%u, %s)))",
    "(take(%w, [0, %n, -7, 300], axis=0, mode=\"wrap\"), %w[%n], nn.dense(%x, %w))",
    "(nn.dense(%x, %w), sum(%w), %v)",
    ("@scan(fn (%h, %r) { let %g = tanh(nn.dense(%r, %s) + nn.dense(%h, %u)); (%g, %g) }, %u[0], "
     "%x)"),
    "@for(0, %n, %x, fn (%i, %h) { nn.dense(%h, %u) })",
    "@foldl(fn (%h, %l) { nn.dense(%h, %l.0) + %l.1 }, %x, Cons((%u, 1f), Cons((%s, -1f), Nil)))",
    "@map(fn (%layer) { nn.dense(%x, %layer) }, Cons(%u, Cons(%s, Nil)))",
};

static const char *const WINDOWS[] = {"", ", padding=1", ", strides=2, padding=2",
                                      ", dilation=2, padding=2", ", auto_pad=\"same_upper\""};

static void add_tensor(Writer *self, const char *name, Tensor header, Parameter traits) {
    int64_t *open = duplicate(header.shape, (size_t)header.rank * sizeof *open);
    header.shape = duplicate(header.shape, (size_t)header.rank * sizeof *open);
    header.count = shape_count(header.dtype, header.rank, header.shape);
    traits.is_sequence = !traits.is_weight && self->vagueness;
    open[0] = traits.is_sequence ? -1 : open[0];
    traits.name = name;
    traits.type =
        string_format("Tensor[%s, %s]", shape_string(header.rank, open), dtype_name(header.dtype));
    traits.header = header;
    traits.least_rows = 1;
    PUSH(self->parameters, traits);
}

static Encoding random_encoding(uint64_t *state) {
    static const int64_t BLOCKS[] = {0, 32, 128};
    Encoding encoding = usual_encoding((Codes)random_between(state, CODES_INT4, CODES_BFLOAT16));
    if (codes_are_integers(encoding.codes) && random_one_in(state, 2)) {
        encoding.block = RANDOM_ITEM(state, BLOCKS);
        encoding.levels = random_one_in(state, 3) ? INT8_MAX : 0;
        encoding.block = !encoding.levels && random_one_in(state, 4) ? 16 : encoding.block;
    }
    return encoding;
}

#define HEADER(dtype, ...)                                                                         \
    ((Tensor){dtype, COUNT_OF(((int64_t[]){__VA_ARGS__})), .shape = (int64_t[]){__VA_ARGS__}})

static const int64_t ROWS[] = {1, 1, 2, 5, 9}, DEPTHS[] = {2, 7, 32, 64, 70},
                     COUNTS[] = {2, 16, 21, 48, 70};

static void write_products(Writer *self) {
    uint64_t *state = &self->state;
    int64_t rows = RANDOM_ITEM(state, ROWS), depth = RANDOM_ITEM(state, DEPTHS);
    int64_t count = RANDOM_ITEM(state, COUNTS);
    Parameter weight = {.is_weight = true, .encoding = random_encoding(state), .depth_axis = 1};
    add_tensor(self, "%x", HEADER(DTYPE_FLOAT32, rows, depth),
               (Parameter){.has_edges = self->has_edges});
    add_tensor(self, "%w", HEADER(DTYPE_FLOAT32, count, depth), weight);
    add_tensor(self, "%u", HEADER(DTYPE_FLOAT32, depth, depth), weight);
    add_tensor(self, "%s", HEADER(DTYPE_FLOAT32, depth, depth), weight);
    weight.depth_axis = random_one_in(state, 4); // which is then the wrong one
    add_tensor(self, "%v", HEADER(DTYPE_FLOAT32, depth, count), weight);
    text_add(&self->out, RANDOM_ITEM(state, PRODUCTS));
}

static void write_convolution(Writer *self, DType data_type, Tensor weight, Parameter traits) {
    uint64_t *state = &self->state;
    int rank = (int)random_between(state, 1, 3), groups = random_one_in(state, 4) ? 2 : 1;
    int64_t inputs = random_between(state, 1, 8), sizes[] = {2, inputs * groups, 3, 3, 3};
    int64_t taps[] = {traits.encoding.codes ? 64 : 6, inputs, 1, 1, 1};
    sizes[1 + rank] = random_between(state, 3, rank == 1 ? 40 : 7);
    for (int axis = 0; axis < rank; axis++)
        taps[2 + axis] = random_between(state, 1, rank == 1 ? 3 : 2);
    add_tensor(self, "%x", (Tensor){data_type, 2 + rank, .shape = sizes},
               (Parameter){.magnitude = traits.magnitude ? UINT8_MAX : 0});
    traits.depth_axis = -1;
    add_tensor(self, "%w", (Tensor){weight.dtype, 2 + rank, .shape = taps}, traits);
    text_format(&self->out, "nn.conv%dd(%%x, %%w, groups=%d%s%s)", rank, groups,
                RANDOM_ITEM(state, WINDOWS), traits.magnitude ? ", out_dtype=\"int32\"" : "");
}

// Weights of 7 bits take other instructions than those of 8.
static void write_bytes(Writer *self) {
    static const char *const TEXTS[] = {
        "nn.dense(%x, %w, out_dtype=\"int32\") - 3",
        "nn.matmul(%x, transpose(%w), out_dtype=\"int32\")",
        "nn.dense(%w, %x, out_dtype=\"int32\")",
        "nn.batch_matmul(stack((%x, %x)), stack((%w, %w)), transpose_b=True, out_dtype=\"int32\")",
    };
    uint64_t *state = &self->state;
    DType left = random_one_in(state, 2) ? DTYPE_INT8 : DTYPE_UINT8;
    DType right = random_one_in(state, 2) ? DTYPE_INT8 : DTYPE_UINT8;
    Parameter weight = {.is_weight = !random_one_in(state, 4)};
    weight.magnitude = random_one_in(state, 2) ? 128 : UINT8_MAX;
    if (random_one_in(state, 2)) {
        write_convolution(self, left, (Tensor){.dtype = right}, weight);
        return;
    }
    int64_t rows = RANDOM_ITEM(state, ROWS), depth = RANDOM_ITEM(state, DEPTHS);
    add_tensor(self, "%x", HEADER(left, rows, depth), (Parameter){.magnitude = UINT8_MAX});
    add_tensor(self, "%w", HEADER(right, RANDOM_ITEM(state, COUNTS), depth), weight);
    text_add(&self->out, RANDOM_ITEM(state, TEXTS));
}

const char *write_layers(Writer *self) {
    int64_t kind = random_below(&self->state, 8);
    if (kind < 5)
        write_products(self);
    else if (kind < 6)
        write_convolution(
            self, DTYPE_FLOAT32, (Tensor){.dtype = DTYPE_FLOAT32},
            (Parameter){.is_weight = true, .encoding = random_encoding(&self->state)});
    else
        write_bytes(self);
    return "";
}
