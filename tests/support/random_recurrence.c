// A random cell, `%step(state, row) -> (state, output)`, in one of the loops that people write.
// These are what the passes hoist from and batch, and what is compiled whole.
#include "tests/support/random_call.h"
#include "tests/support/random_writer.h"

#define COUNTED(parameters, test, turn, result, first)                                             \
    "let %go = fn (%t: int32, %h: $H, " parameters ") {\n"                                         \
    "  if (" test ") {\n" turn "\n  } else { " result " } };\n"                                    \
    "%go(" first ")"
#define COLLECT(row, next) "let %s = %step(%h, " row ");\n%go(" next ", %s.0, Cons(%s.1, %ys))"
#define FORWARD(test, row) COUNTED("%ys", test, COLLECT(row, "%t + 1"), "(%h, %ys)", "0, %h0, Nil")

// %xs has %count rows, and %h0 is the first state. $H is the state's type, $X a row's,
// and $S the ending of the names for a tensor array of states.
static const char *const LOOPS[] = {
    "@scan(%step, %h0, %xs)",
    "@scan(%step, @scan(%step, %h0, %xs).0, reverse(%xs, axis=0))",
    FORWARD("%t < %count", "%xs[%t]"),
    FORWARD("%t != %n * 3", "take(%xs, %t * 2 - 1, axis=0, mode=\"wrap\")"),
    FORWARD("%t < %count && !all(%h > ones_like(%h) * take(%h0, 0))", "%xs[%count - 1 - %t]"),
    COUNTED("%ys", "%t >= 0", COLLECT("take(%xs, %t, axis=0)", "%t - 1"), "(%h, @stack(%ys))",
            "%count - 1, %h0, Nil"),
    COUNTED("%ys", "%t < %count",
            "let %s = %step(%h, %xs[%t]);\n%go(%t + 1, %s.0, @concat(%ys, Cons(%s.1, Nil)))",
            "(%h, %ys)", "0, %h0, Nil"),
    COUNTED("%ys", "%t < %count",
            "let %s = %step(%h, %xs[%t]).0;\n"
            "%go(%t + 1, %s, concatenate((%ys, expand_dims(%s, axis=0))))",
            "%ys", "0, %h0, expand_dims(%h0, axis=0)"),
    COUNTED("%ys", "%t < %count",
            "let %s = %step(%h, %xs[%t]).0;\n"
            "%go(%t + 1, %s, @tensor_array_write_$S(%ys, %t, tensor_constructor_$S(%s)))",
            "@tensor_array_stack_$S(%ys)", "0, %h0, @tensor_array_$S(%count)"),
    COUNTED("%older: $H", "%t < %count",
            "if (floor_mod(%t + %n, 3) == 0) { %go(%t + 1, %older, %h) }\n"
            "else { %go(%t + 1, %step(%h, %xs[%t]).0, %h) }",
            "(%h, %older)", "0, %h0, %h0"),
    "@foldl(fn (%h: $H, %x: $X) -> $H { %step(%h, %x).0 }, %h0, @unstack(%xs))",
    "@map_accumr(%step, %h0, @unstack(%xs))",
    "@map(fn (%x: $X) { %step(%h0, %x) }, @unstack(%xs))",
    "@iterate(fn (%h: $H) -> $H { @scan(%step, %h, %xs).0 }, floor_mod(%n, 3))(%h0)",
    "let %cell: Ref[$H] = ref(%h0);\n"
    "@map(fn (%x: $X) { let %s = %step(ref_read(%cell), %x); ref_write(%cell, %s.0); %s.1 }, "
    "@unstack(%xs))",
};

static const char *const RISKY_LOOPS[] = {
    FORWARD("%t < %count + %n - 2", "%xs[%t]"),
    FORWARD("%t < %count", "%xs[%t * %n - 3]"),
    "let %rows = @unstack(%xs);\n" FORWARD("%t < %n * 2", "@nth(%rows, %t)"),
};

static const char OVER_TREE[] =
    "let %grow = fn (%from: int32, %to: int32) -> Fan[$X] {\n"
    "  if (%from >= %to) { Tip } else {\n"
    "    let %cut = %from + floor_mod(%to * 7 + %n, %to - %from);\n"
    "    Pair(%grow(%from, %cut), %xs[%cut], %grow(%cut + 1, %to)) } };\n"
    "let %walk = fn (%tree: Fan[$X]) -> $H { match (%tree) {\n"
    "  Pair(%left, %x, %right) => %step(maximum(%walk(%left), %walk(%right)), %x).0,\n"
    "  Tip => %h0 } };\n"
    "%walk(%grow(0, %count))";

typedef struct Cell {
    Tensor row, state;
    const char *row_type, *state_type;
} Cell;

static const char *array_ending(const Tensor *form) {
    Text text = {0};
    text_format(&text, "%s%s", dtype_name(form->dtype), form->rank ? "" : "_scalar");
    for (int axis = 0; axis < form->rank; axis++)
        text_format(&text, "_%lld", (long long)form->shape[axis]);
    return text_string(&text);
}

static void write_loop(Writer *self, const Cell *cell, const char *text) {
    for (; *text; text++) {
        if (*text != '$')
            text_add_bytes(&self->out, text, 1);
        else
            text_add(&self->out, *++text == 'H' ? cell->state_type
                                 : *text == 'X' ? cell->row_type
                                                : array_ending(&cell->state));
    }
}

// Work on the row alone, mostly with a product; then the state joins in, and more work follows.
static void write_cell(Writer *self, Cell *cell) {
    static const char *const JOINS[] = {"add", "add", "multiply", "maximum"};
    uint64_t *state = &self->state;
    Pool pool = {0};
    PUSH(pool, (Named){"%x", cell->row});
    write_steps(self, &pool, random_below(state, 2));
    if (!random_one_in(state, 4))
        write_step(self, &pool, operator_find("nn.dense"));
    write_steps(self, &pool, random_below(state, 2));
    Named input = last_solid(&pool), joined = {new_name(self), input.form};
    cell->state = input.form;
    text_format(&self->out, "  let %s = %s(%s, %%h);\n", joined.name, RANDOM_ITEM(state, JOINS),
                input.name);
    PUSH(pool, (Named){"%h", cell->state});
    PUSH(pool, joined);
    write_steps(self, &pool, random_below(state, 3));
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
    Parameter rows = {"%xs", .form = {.dtype = row->dtype, .rank = row->rank + 1, .shape = shape}};
    rows.is_sequence = !random_one_in(&self->state, 4);
    Tensor written = rows.form;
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
        cell.row = random_form(state, self->is_large);
    while (cell.row.count == 0 || cell.row.count > (self->is_large ? 1000 : 100));
    if (random_one_in(state, 3))
        cell.row.dtype = DTYPE_FLOAT32;
    cell.row_type = vague_type(self, &cell.row);
    add_rows(self, &cell.row);
    write_cell(self, &cell);
    add_parameter(self, (Parameter){"%h0", cell.state_type, .form = cell.state});

    const char *body = text_string(&self->out);
    self->out = (Text){0};
    text_format(&self->out,
                "let %%count = take(shape_of(%%xs, dtype=\"int32\"), 0);\n"
                "let %%step = fn (%%h: %s, %%x: %s) {\n%s};\n",
                cell.state_type, cell.row_type, body);
    write_loop(self, &cell,
               random_one_in(state, 6)                       ? OVER_TREE
               : random_one_in(state, 2) && takes_risk(self) ? RANDOM_ITEM(state, RISKY_LOOPS)
                                                             : RANDOM_ITEM(state, LOOPS));
    return "type Fan[A] { Tip, Pair(Fan[A], A, Fan[A]) }\n";
}
