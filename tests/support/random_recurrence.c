// A random cell, `%step(state, row) -> (state, output)`, in one of the loops that people write.
// These are what the passes hoist from and batch, and what is compiled whole.
#include "tests/support/random_call.h"
#include "tests/support/random_writer.h"

// In these texts %xs has %count rows, %items is a list of them, and %h0 is the first state.
//   $H $X   the types of the state and of a row      $S   the ending of a tensor array of states
//   $?      a test that holds for some first iterations   $R   a row that iteration %t may read
static const char *const TESTS[] = {
    "%t < %count",
    "%t < %count",
    "%t != %count",
    "!(%t >= %count)",
    "%count - 1 >= %t && %t * %t < 40 * %n",
    "!(%t == %count || %t > %n * 4)",
    "cast(%t, dtype=\"int64\") < cast(%count, dtype=\"int64\")",
    "%t + 2147483640 < %count + 2147483640 && %t < %count",
    "%t < %count && !all(%h > ones_like(%h) * take(%h0, 0))",
};

static const char *const ROWS[] = {
    "%xs[%t]",
    "%xs[%t]",
    "%xs[-1 - %t]",
    "%xs[%t / 2]",
    "take(%xs, %t + %n - 2, axis=0)",
    "take(%xs, %t * 2 - 1, axis=0, mode=\"wrap\")",
    "take(%xs, cast(%t, dtype=\"int8\") * 50i8, axis=0)",
    "@nth(%items, %t)",
    "@nth(%items, %count - 1 - %t)",
};

static const char *const RISKY_ROWS[] = {
    "%xs[%t + %n - 2]",
    "%xs[%t * %n - 3]",
    "%xs[%n / (%t - 3)]",
    "take(%xs, %count - %t - %n, axis=0, mode=\"fast\")",
    "@nth(%items, %t + %n / 3)",
    "@nth(%items, %count - %n - %t)",
    "(assert(%t < %n + 4); %xs[%t + 1])",
};

#define COUNTED(parameters, body, result, first)                                                   \
    "let %go = fn (%t: int32, %h: $H, " parameters ") {\n"                                         \
    "  if ($?) {\n"                                                                                \
    "let %s = %step(%h, $R);\n" body "\n  } else { " result " } };\n"                              \
    "%go(0, %h0, " first ")"

#define OVER_TREE(result, pair, tip)                                                               \
    "let %grow = fn (%from: int32, %to: int32) -> Fan[$X] {\n"                                     \
    "  if (%from >= %to) { Tip } else {\n"                                                         \
    "    let %cut = %from + floor_mod(%to * 7 + %n, %to - %from);\n"                               \
    "    Pair(%grow(%from, %cut), %xs[%cut], %grow(%cut + 1, %to)) } };\n"                         \
    "let %walk = fn (%tree: Fan[$X]) -> " result " { match (%tree) {\n"                            \
    "  Pair(%left, %x, %right) => { let %a = %walk(%left); let %b = %walk(%right);\n"              \
    "    " pair " },\n"                                                                            \
    "  Tip => " tip " } };\n"                                                                      \
    "%walk(%grow(0, %count))"

static const char *const LOOPS[] = {
    "@scan(%step, %h0, %xs)",
    "@scan(%step, @scan(%step, %h0, %xs).0, reverse(%xs, axis=0))",
    COUNTED("%ys", "%go(%t + 1, %s.0, Cons(%s.1, %ys))", "(%h, %ys)", "Nil"),
    COUNTED("%ys", "%go(%t + 1, %s.0, Cons(%s.1, %ys))", "(%t, @stack(%ys))", "Nil"),
    COUNTED("%ys", "%go(%t + 1, %s.0, @concat(%ys, Cons(Some(%s), Nil)))", "%ys", "Nil"),
    COUNTED("%ys", "%go(%t + 1, %s.0, concatenate((%ys, expand_dims(%s.0, axis=0))))", "%ys",
            "expand_dims(%h0, axis=0)"),
    COUNTED("%ys", "%go(%t + 1, max(%ys, axis=[0]), concatenate((%ys, stack((%s.0, %h)))))", "%ys",
            "expand_dims(%h0, axis=0)"),
    COUNTED("%ys",
            "%go(%t + 1, %s.0, @tensor_array_write_$S(%ys, %t, tensor_constructor_$S(%s.0)))",
            "%ys", "@tensor_array_$S(%count)"),
    COUNTED("%older: $H",
            "if (floor_mod(%t + %n, 3) == 0) { %go(%t + 1, %older, %s.0) }\n"
            "else { %go(%t + 1, %s.0, %h) }",
            "(%h, %older)", "%h0"),
    COUNTED("%last: Option[$H]",
            "match (%last) { Some(%g) => %go(%t + 1, maximum(%g, %s.0), None),\n"
            "None => %go(%t + 1, %h, Some(%s.0)) }",
            "(%h, %last)", "None"),
    COUNTED("%k: int64", "if (%k > 20i64) { (%s.0, %k) } else { %go(%t + 1, %s.0, %k + 3i64) }",
            "(%h, %k)", "cast(%n, dtype=\"int64\")"),
    "@scan(fn (%h: $H, %x: $X) -> ($H, $H) {\n"
    "  let %next: $H = if (any(%x > take(%xs, %n, axis=0))) { %step(%h, %x).0 } else { %h };\n"
    "  (%next, %h) }, %h0, %xs).0",
    "let %go = fn (%t: int32, %h: $H) -> $H { if ($?) { let %x = $R;\n"
    "  if (floor_mod(%t + %n, 3) == 0) { %go(%t + 1, %h) }\n"
    "  else { %go(%t + 1, %step(%h, if (%t > 4) { %x } else { take(%xs, 0, axis=0) }).0) } } else "
    "{ %h } };\n"
    "%go(0, %h0)",
    "let %grow = fn (%at: int32) -> Tree[$X] { Rose(%xs[%at], @map(fn (%i: int32) { %grow(%i) },\n"
    "  @filter(fn (%i: int32) { %i < %count && floor_mod(%i * %i + %n, 5) > 0 },\n"
    "          Cons(%at * 3 + 1, Cons(%at * 3 + 2, Cons(%at * 3 + 3, Nil)))))) };\n"
    "let %walk = fn (%tree: Tree[$X]) -> $H { match (%tree) { Rose(%x, %children) =>\n"
    "  %step(@foldl(fn (%h: $H, %child: Tree[$X]) -> $H { maximum(%h, %walk(%child)) }, %h0, "
    "%children), %x).0 } };\n"
    "%walk(%grow(0))",
    OVER_TREE("$H", "if (all(%a >= %b)) { %step(%a, %x).0 } else { %b }", "%h0"),
    "let %go = fn (%t: int32, %h: $H) -> $H {\n"
    "  if (%t < 0) { %h } else { %go(%t - 1, %step(%h, $R).0) } };\n"
    "%go(%count - 1, %h0)",
    "let %go = fn (%t: int32, %h: $H) -> $H {\n"
    "  if ($?) { %step(%go(%t + 1, %h), $R).0 } else { %h } };\n"
    "%go(0, %h0)",
    "@foldl(fn (%h: $H, %x: $X) -> $H { %step(%h, %x).0 }, %h0, %items)",
    "@foldl(fn (%h: $H, %item) -> $H { match (%item) { Some((_, %x)) => %step(%h, %x).0,\n"
    "  None => %h } }, %h0, @concat(@map(fn (%x: $X) { Some((%n, %x)) }, %items), Cons(None, "
    "Nil)))",
    "@map_accumr(%step, %h0, %items)",
    "@map(fn (%x: $X) { %step(%h0, %x) }, %items)",
    "@iterate(fn (%h: $H) -> $H { @scan(%step, %h, %xs).0 }, floor_mod(%n, 3))(%h0)",
    "let %cell: Ref[$H] = ref(%h0);\n"
    "@map(fn (%x: $X) { let %s = %step(ref_read(%cell), %x); ref_write(%cell, %s.0); %s.1 }, "
    "%items)",
    OVER_TREE("$H", "%step(maximum(%a, %b), %x).0", "%h0"),
    OVER_TREE("$H", "%step(%b, %x).0", "%h0"),
    OVER_TREE("($H, (int32, $X))",
              "(%step(%a.0, minimum(%x, %b.1.1)).0, (%a.1.0 * 3 + %b.1.0, %x))",
              "(%h0, (%n, take(%xs, 0, axis=0)))"),
};

typedef struct Cell {
    Tensor row, state;
    const char *row_type, *state_type;
} Cell;

static const char *array_ending(const Tensor *header) {
    Text text = {0};
    text_format(&text, "%s%s", dtype_name(header->dtype), header->rank ? "" : "_scalar");
    for (int axis = 0; axis < header->rank; axis++)
        text_format(&text, "_%lld", (long long)header->shape[axis]);
    return text_string(&text);
}

static const char *code_text(Writer *self, const Cell *cell, char code) {
    uint64_t *state = &self->state;
    switch (code) {
    case 'H': return cell->state_type;
    case 'X': return cell->row_type;
    case 'S': return array_ending(&cell->state);
    case '?': return RANDOM_ITEM(state, TESTS);
    default: return takes_risk(self) ? RANDOM_ITEM(state, RISKY_ROWS) : RANDOM_ITEM(state, ROWS);
    }
}

static const char *random_loop(Writer *self, const Cell *cell) {
    Text out = {0};
    for (const char *text = RANDOM_ITEM(&self->state, LOOPS); *text; text++) {
        if (*text == '$')
            text_add(&out, code_text(self, cell, *++text));
        else
            text_add_bytes(&out, text, 1);
    }
    return text_string(&out);
}

// Work that is the same on every iteration, and is joined to the pool's last tensor.
static void write_invariant(Writer *self, Pool *pool) {
    Named input = last_solid(pool), joined = {new_name(self), input.header};
    Pool fixed = {0};
    PUSH(fixed, add_parameter(self, (Parameter){.header = input.header}));
    write_steps(self, &fixed, 1);
    text_format(&self->out, "  let %s = %s + %s;\n", joined.name, input.name,
                fitted(last_solid(&fixed), &input.header));
    PUSH(*pool, joined);
}

// Work on the row alone, mostly with a product; then the state joins in, and more work follows.
static void write_cell(Writer *self, Cell *cell) {
    static const char *const JOINS[] = {"add", "add", "multiply", "maximum"};
    uint64_t *state = &self->state;
    Pool pool = {0};
    PUSH(pool, (Named){"%x", cell->row});
    write_steps(self, &pool, random_below(state, 2));
    static const char *const PRODUCTS[] = {"nn.dense",        "nn.dense",  "nn.matmul",
                                           "nn.batch_matmul", "nn.conv1d", "nn.conv2d_transpose"};
    if (!random_one_in(state, 4))
        write_step(self, &pool, operator_find(RANDOM_ITEM(state, PRODUCTS)));
    write_steps(self, &pool, random_below(state, 3));
    if (random_one_in(state, 4))
        write_invariant(self, &pool);
    Named input = last_solid(&pool), joined = {new_name(self), input.header};
    cell->state = input.header;
    text_format(&self->out, "  let %s = %s(%s, %%h);\n", joined.name, RANDOM_ITEM(state, JOINS),
                input.name);
    PUSH(pool, (Named){"%h", cell->state});
    PUSH(pool, joined);
    write_steps(self, &pool, random_below(state, 2));
    Named next = random_one_in(state, 2) ? joined : last_solid(&pool);
    text_format(&self->out, "  let %%next: %s = %s(%s);\n  (%%next, %s)\n",
                cell->state_type = vague_type(self, &cell->state),
                dtype_is_float(cell->state.dtype) ? "tanh" : "copy", fitted(next, &cell->state),
                last_solid(&pool).name);
}

static void add_rows(Writer *self, const Tensor *row) {
    int64_t *shape = NEW_ARRAY(int64_t, row->rank + 1);
    // A long one outgrows the first blocks of a batch, the windows of a tree and the first tables.
    bool is_long = row->count <= 16 && !self->is_large && random_one_in(&self->state, 10);
    shape[0] = random_between(&self->state, 1, is_long ? 100 : 14);
    for (int axis = 0; axis < row->rank; axis++)
        shape[axis + 1] = row->shape[axis];
    Parameter rows = {"%xs",
                      .header = {.dtype = row->dtype, .rank = row->rank + 1, .shape = shape}};
    rows.is_sequence = !random_one_in(&self->state, 4);
    Tensor written = rows.header;
    int64_t *sizes = duplicate(shape, written.rank * sizeof *shape);
    sizes[0] = rows.is_sequence ? SIZE_UNKNOWN : shape[0];
    written.shape = sizes;
    rows.type = vague_type(self, &written);
    add_parameter(self, rows);
}

const char *write_recurrence(Writer *self) {
    uint64_t *state = &self->state;
    Cell cell;
    do
        cell.row = random_header(state, self->is_large);
    while (cell.row.count == 0 || cell.row.count > (self->is_large ? 1000 : 100));
    if (random_one_in(state, 3))
        cell.row.dtype = DTYPE_FLOAT32;
    cell.row_type = vague_type(self, &cell.row);
    add_rows(self, &cell.row);
    write_cell(self, &cell);
    add_parameter(self, (Parameter){"%h0", cell.state_type, .header = cell.state});

    const char *body = text_string(&self->out);
    self->out = (Text){0};
    text_format(&self->out,
                "let %%count = take(shape_of(%%xs, dtype=\"int32\"), 0);\n"
                "let %%step = fn (%%h: %s, %%x: %s) {\n%s};\n",
                cell.state_type, cell.row_type, body);
    const char *loop = random_loop(self, &cell);
    text_format(&self->out, "%s%s", strstr(loop, "%items") ? "let %items = @unstack(%xs);\n" : "",
                loop);
    return "type Fan[A] { Tip, Pair(Fan[A], A, Fan[A]) }\n";
}
