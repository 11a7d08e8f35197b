// LSTM, GRU and RNN, as a call of the prelude's @nn.recurrent for each direction.
#include "frontend/converters/activation.h"
#include "frontend/converters/flow.h"

enum { X, W, R, B, LENGTHS, INITIAL_H, INITIAL_C, PEEPHOLES };
enum { RNN = 1, GRU = 3, LSTM = 4 }; // a row's variant is its number of gates

// What the directions share.
typedef struct Layer {
    int gates, directions;
    int64_t hidden;
    bool is_batch_first;
    const Wire *rows;    // the input, with time first
    const Wire *lengths; // int64, or NULL
    // The attributes' items that no direction has taken yet.
    Strings names;
    Reals alphas, betas;
} Layer;

// The text of the next activation, as a function.
static const char *next_activation(const Conversion *node, Layer *layer, const char *fallback,
                                   bool is_clipped) {
    if (!layer->names.count && layer->names.items)
        refuse(node, "there are too few activations");
    const char *name = TAKE_FIRST(layer->names, fallback);
    bool clips = is_clipped && has_attribute(node, "clip");
    return string_format("fn ($x) { %s %s }",
                         clips ? "let $x = maximum(minimum($x, #clip=0), -#clip=0);" : "",
                         activation_text(node, name, &layer->alphas, &layer->betas));
}

// An input's slice for one direction, or `fallback` if the input is left out.
static const char *direction_of(Conversion *node, size_t index, Ints shape, int direction,
                                const char *fallback) {
    if (!optional_input(node, index))
        return fallback;
    const Wire *all = with_shape(node, input(node, index), (int)shape.count, shape.items);
    return emit(node, "%s[%d]", all->hole, direction)->hole;
}

static const char *weights_text(Conversion *node, const Layer *layer, int direction) {
    int64_t count = layer->directions, all = layer->gates * layer->hidden;
    const char *w = direction_of(node, W, INTS(count, all, layer->rows->shape[2]), direction, NULL);
    const char *r = direction_of(node, R, INTS(count, all, layer->hidden), direction, NULL);
    const char *bias = direction_of(node, B, INTS(count, 2 * all), direction, "[#0, #0]");
    const Wire *const *halves = emit(node, "split(%s, indices_or_sections=2)", bias)->fields;
    return string_format("(%s, %s, %s, %s)", w, r, halves[0]->hole, halves[1]->hole);
}

// The text of the next (h, c), from a row of the input and the state.
static const char *cell_text(Conversion *node, Layer *layer, int direction, const char *row,
                             const char *h, const char *c) {
    const char *weights = weights_text(node, layer, direction);
    const char *f = next_activation(node, layer, layer->gates == RNN ? "Tanh" : "Sigmoid", true);
    if (layer->gates == RNN)
        return string_format("(@nn.rnn_cell(%s, %s, %s, %s), %s)", row, h, weights, f, c);
    const char *g = next_activation(node, layer, "Tanh", true);
    if (layer->gates == GRU)
        return string_format("(@nn.gru_cell(%s, %s, %s, %s, %s, True, %s), %s)", row, h, weights, f,
                             g, flag_text(!int_attribute(node, "linear_before_reset", 0)), c);
    const char *peepholes =
        direction_of(node, PEEPHOLES, INTS(layer->directions, 3 * layer->hidden), direction, NULL);
    return string_format("@nn.lstm_cell(%s, %s, %s, %s, %s, %s, %s, True, %s, %s)", row, h, c,
                         weights, f, g, next_activation(node, layer, "Tanh", false),
                         flag_text(int_attribute(node, "input_forget", 0)),
                         peepholes
                             ? string_format("True, split(%s, indices_or_sections=3)", peepholes)
                             : "False, ()");
}

static const char *first_state(Conversion *node, const Layer *layer, size_t index, int direction) {
    if (!optional_input(node, index))
        return emit(node, "dyn.zeros([%s, %s], dtype=$T)", size_hole(node, layer->rows, 1),
                    number(node, layer->hidden))
            ->hole;
    int64_t shape[] = {layer->rows->shape[1], layer->rows->shape[1], layer->hidden};
    shape[layer->is_batch_first] = layer->directions;
    const Wire *all = with_shape(node, input(node, index), COUNT_OF(shape), shape);
    return subscript_axis(node, all, layer->is_batch_first, string_format("%d", direction))->hole;
}

// Every h, the last h and the last c. A streaming model takes a single step, which needs no loop.
static const Wire *run_direction(Conversion *node, Layer *layer, int direction, bool is_reversed) {
    const Wire *rows = layer->rows;
    const char *h = first_state(node, layer, INITIAL_H, direction);
    const char *c = layer->gates == LSTM ? first_state(node, layer, INITIAL_C, direction) : h;
    const char *mask = "False, ()";
    if (layer->lengths)
        mask = string_format("True, expand_dims(%s, axis=1) < %s",
                             positions_below(node, size_hole(node, rows, 0)), layer->lengths->hole);
    Expr *call =
        rows->shape[0] == 1 && !layer->lengths
            ? expand(node, "(let $next = %s; (expand_dims($next.0, axis=0), $next.0, $next.1))",
                     cell_text(node, layer, direction, string_format("%s[0]", rows->hole), h, c))
            : expand(node, "@nn.recurrent(fn ($row, $h, $c) { %s }, %s, %s, %s, %s, %s)",
                     cell_text(node, layer, direction, "$row", "$h", "$c"), rows->hole, h, c,
                     flag_text(is_reversed), mask);
    int64_t shape[] = {rows->shape[0], rows->shape[1], layer->hidden};
    Wire outputs = {.dtype = rows->dtype, .rank = 3, .shape = shape};
    Wire state = {.dtype = rows->dtype, .rank = 2, .shape = shape + 1};
    const Wire *fields[] = {&outputs, &state, &state};
    return bind_wire(node->importer, outline_of_tuple((Wires){fields, 3}), call, true);
}

static const Wire *checked_lengths(Conversion *node, const Wire *rows) {
    if (!optional_input(node, LENGTHS))
        return NULL;
    return emit(node,
                "let $lengths = cast(%s, dtype=\"int64\");"
                "assert(all($lengths >= 0i64 && $lengths <= %s),"
                "       message=\"sequence_lens is negative or longer than the input\"); $lengths",
                with_shape(node, input(node, LENGTHS), 1, &rows->shape[1])->hole,
                size_hole(node, rows, 0));
}

// Gives one of the results of every direction, side by side along a new axis.
static void give_field(Conversion *node, const Layer *layer, Wires results, int field) {
    Wires parts = {0};
    EACH(i, results) {
        PUSH(parts, results.items[i]->fields[field]);
        // A sequence of no steps ends in zeros, whatever its first state was.
        if (field && layer->lengths)
            LAST(parts) = emit(node, "where(expand_dims(%s > 0i64, axis=1), %s, #0)",
                               layer->lengths->hole, LAST(parts)->hole);
    }
    int axis = !field || layer->is_batch_first;
    const Wire *all = parts.count == 1
                          ? emit(node, "expand_dims(%s, axis=%d)", parts.items[0]->hole, axis)
                          : emit(node, "stack(%s, axis=%d)", tuple_text(parts), axis);
    give_wire(node, !field && layer->is_batch_first ? move_axis(node, all, 2, 0) : all);
}

static void convert_recurrent(Conversion *node) {
    enum { FORWARD, REVERSE, BOTH };
    int way = choice_attribute(node, "direction", CHOICES("forward", "reverse", "bidirectional"));
    const Wire *r = input(node, R);
    Layer layer = {.gates = node->row->variant,
                   .directions = way == BOTH ? 2 : 1,
                   .hidden = int_attribute(node, "hidden_size", r->rank == 3 ? r->shape[2] : -1),
                   .is_batch_first = int_attribute(node, "layout", 0),
                   .names = strings_attribute(node, "activations"),
                   .alphas = reals_attribute(node, "activation_alpha"),
                   .betas = reals_attribute(node, "activation_beta")};
    if (layer.hidden < 1 || layer.hidden > INT32_MAX)
        refuse(node, "hidden_size is missing or out of range");
    layer.rows = move_axis(node, with_rank(node, input(node, X), 3), layer.is_batch_first, 0);
    layer.lengths = checked_lengths(node, layer.rows);
    Wires results = {0};
    for (int direction = 0; direction < layer.directions; direction++)
        PUSH(results, run_direction(node, &layer, direction, direction || way == REVERSE));
    for (int field = 0; field < (layer.gates == LSTM ? 3 : 2); field++)
        give_field(node, &layer, results, field);
}

static const Converter rows[] = {
    {"GRU", 3, .convert = convert_recurrent, .variant = GRU, .rounds = "0"},
    {"LSTM", 3, .convert = convert_recurrent, .variant = LSTM, .rounds = "0"},
    {"RNN", 3, .convert = convert_recurrent, .variant = RNN, .rounds = "0"},
};

CONVERTER_FAMILY(recurrent, rows);
