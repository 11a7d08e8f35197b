// LSTM, GRU and RNN, as a plain loop over time for each direction.
#include "frontend/converters/flow.h"

#include <strings.h>

enum { X, W, R, B, LENGTHS, INITIAL_H, INITIAL_C, PEEPHOLES };
enum { MOST_ACTIVATIONS = 3 };

typedef struct Activation {
    const char *name;
    const char *text; // of $x, $alpha and $beta
    double alpha, beta;
} Activation;

static const Activation activations[] = {
    {"Sigmoid", "sigmoid($x)"},
    {"Tanh", "tanh($x)"},
    {"Relu", "nn.relu($x)"},
    {"Affine", "$alpha * $x + $beta", 1, 0},
    {"LeakyRelu", "where($x < #0, $alpha * $x, $x)", 0.01},
    {"ThresholdedRelu", "where($x > $alpha, $x, #0)", 1},
    {"ScaledTanh", "$alpha * tanh($beta * $x)", 1, 1},
    {"HardSigmoid", "maximum(minimum($alpha * $x + $beta, #1), #0)", 0.2, 0.5},
    {"Elu", "where($x < #0, $alpha * expm1($x), $x)", 1},
    {"Softsign", "$x / (#1 + abs($x))"},
    {"Softplus", "softplus($x)"},
};

typedef struct Direction Direction;

typedef struct Cell {
    int gates, states;
    const char *activations[MOST_ACTIVATIONS]; // the defaults
    // Replaces the states, of which the first is the output.
    void (*step)(Conversion *node, const Direction *self, const Wire *row, const Wire **states);
} Cell;

struct Direction {
    const Cell *cell;
    long long hidden;
    bool is_reversed;
    Activation activations[MOST_ACTIVATIONS];
    const Wire *rows, *steps; // the input with time first, and its length
    const Wire *w, *r;
    const Wire *w_bias, *r_bias, *peepholes; // each may be NULL
};

static const Wire *activate(Conversion *node, const Activation *activation, const Wire *x) {
    return emit(node, "let $x = %s; let $alpha = #%.17g; let $beta = #%.17g; %s", x->hole,
                activation->alpha, activation->beta, activation->text);
}

static const Wire *gate(Conversion *node, const Direction *self, int activation, const char *name,
                        const Wire *x) {
    if (has_attribute(node, "clip")) {
        double bound = real_attribute(node, "clip", 0);
        x = emit(node, "maximum(minimum(%s, #%.17g), #%.17g)", x->hole, bound, -bound);
    }
    return emit(node, "let $%s = %s; $%s", name,
                activate(node, &self->activations[activation], x)->hole, name);
}

static const char *plus(const Wire *bias) { return bias ? string_format(" + %s", bias->hole) : ""; }

// The sum of both products and both biases, for cells that need them no other way.
static const Wire *all_gates(Conversion *node, const Direction *self, const Wire *row,
                             const Wire *h) {
    const char *bias =
        self->w_bias ? string_format(" + (%s + %s)", self->w_bias->hole, self->r_bias->hole) : "";
    return emit(node, "let $gates = nn.dense(%s, %s)%s + nn.dense(%s, %s); $gates", row->hole,
                self->w->hole, bias, h->hole, self->r->hole);
}

static const Wire *const *parts_of(Conversion *node, const Wire *gates, int count) {
    return emit(node, "split(%s, indices_or_sections=%d, axis=1)", gates->hole, count)->fields;
}

// Some gates' rows of weights or biases.
static const Wire *rows_of(Conversion *node, const Direction *self, const Wire *wire, int first,
                           int end) {
    return wire ? emit(node, "strided_slice(%s, begin=[%lld], end=[%lld])", wire->hole,
                       first * self->hidden, end * self->hidden)
                : NULL;
}

static void step_rnn(Conversion *node, const Direction *self, const Wire *row,
                     const Wire **states) {
    states[0] = gate(node, self, 0, "hidden", all_gates(node, self, row, states[0]));
}

static const Wire *peeping(Conversion *node, const Direction *self, const Wire *const *gates,
                           int index, const Wire *memory) {
    if (!self->peepholes)
        return gates[index];
    return emit(node, "%s + %s * %s", gates[index]->hole,
                rows_of(node, self, self->peepholes, index, index + 1)->hole, memory->hole);
}

static void step_lstm(Conversion *node, const Direction *self, const Wire *row,
                      const Wire **states) {
    enum { INPUT, OUTPUT, FORGET, CANDIDATE };
    const Wire *const *gates = parts_of(node, all_gates(node, self, row, states[0]), 4);
    const Wire *in = gate(node, self, 0, "input", peeping(node, self, gates, INPUT, states[1]));
    const Wire *forget =
        int_attribute(node, "input_forget", 0)
            ? emit(node, "#1 - %s", in->hole)
            : gate(node, self, 0, "forget", peeping(node, self, gates, FORGET, states[1]));
    const Wire *candidate = gate(node, self, 1, "candidate", gates[CANDIDATE]);
    states[1] = emit(node, "let $memory = %s * %s + %s * %s; $memory", forget->hole,
                     states[1]->hole, in->hole, candidate->hole);
    const Wire *out = gate(node, self, 0, "output", peeping(node, self, gates, OUTPUT, states[1]));
    states[0] = emit(node, "let $hidden = %s * %s; $hidden", out->hole,
                     activate(node, &self->activations[2], states[1])->hole);
}

// The product of `h` with the recurrent weights of some gates.
static const Wire *recurrent(Conversion *node, const Direction *self, const Wire *h, int first,
                             int end) {
    bool is_all = end - first == self->cell->gates;
    const Wire *r = is_all ? self->r : rows_of(node, self, self->r, first, end);
    const Wire *bias = is_all ? self->r_bias : rows_of(node, self, self->r_bias, first, end);
    return emit(node, "nn.dense(%s, %s)%s", h->hole, r->hole, plus(bias));
}

static void step_gru(Conversion *node, const Direction *self, const Wire *row,
                     const Wire **states) {
    const Wire *h = states[0];
    int early = int_attribute(node, "linear_before_reset", 0) ? 3 : 2;
    const Wire *const *fresh = parts_of(
        node, emit(node, "nn.dense(%s, %s)%s", row->hole, self->w->hole, plus(self->w_bias)), 3);
    const Wire *const *kept = parts_of(node, recurrent(node, self, h, 0, early), early);
    const Wire *update =
        gate(node, self, 0, "update", emit(node, "%s + %s", fresh[0]->hole, kept[0]->hole));
    const Wire *reset =
        gate(node, self, 0, "reset", emit(node, "%s + %s", fresh[1]->hole, kept[1]->hole));
    const Wire *past = emit(node, "%s * %s", reset->hole, (early == 3 ? kept[2] : h)->hole);
    if (early == 2)
        past = recurrent(node, self, past, 2, 3);
    const Wire *candidate =
        gate(node, self, 1, "candidate", emit(node, "%s + %s", fresh[2]->hole, past->hole));
    states[0] = emit(node, "let $hidden = (#1 - %s) * %s + %s * %s; $hidden", update->hole,
                     candidate->hole, update->hole, h->hole);
}

enum { CELL_RNN, CELL_GRU, CELL_LSTM };

static const Cell cells[] = {
    [CELL_RNN] = {1, 1, {"Tanh"}, step_rnn},
    [CELL_GRU] = {3, 1, {"Sigmoid", "Tanh"}, step_gru},
    [CELL_LSTM] = {4, 2, {"Sigmoid", "Tanh", "Tanh"}, step_lstm},
};

// A column that says which sequences of the batch reach this time.
static const char *reaching(Conversion *node, const char *time) {
    return emit(node, "expand_dims(%s < cast($%d, dtype=\"int64\"), axis=1)", time, LENGTHS)->hole;
}

// Beyond a sequence's length its states stand still and its outputs are zero.
static void write_step(Conversion *node, Iteration *iteration, const void *context) {
    const Direction *self = context;
    const Wire *time = self->is_reversed
                           ? emit(node, "%s - 1i64 - %s", self->steps->hole, iteration->index->hole)
                           : iteration->index;
    const Wire **states = iteration->states.items;
    const Wire **before = duplicate(states, iteration->states.count * sizeof *states);
    self->cell->step(node, self, emit(node, "%s[%s]", self->rows->hole, time->hole), states);
    const Wire *output = states[0];
    if (optional_input(node, LENGTHS)) {
        const char *is_live = reaching(node, time->hole);
        output = emit(node, "where(%s, %s, #0)", is_live, output->hole);
        EACH(i, iteration->states)
            states[i] = emit(node, "where(%s, %s, %s)", is_live, states[i]->hole, before[i]->hole);
    }
    if (wants_output(node, 0))
        PUSH(iteration->outputs, output);
}

// The last states, and then the outputs in the order of time if they are wanted.
static Wires run_direction(Conversion *node, const Direction *self, Wires states) {
    if (self->rows->shape[0] == 1) {
        Iteration iteration = {.index = emit(node, "0i64"), .states = states};
        write_step(node, &iteration, self);
        EACH(i, iteration.outputs)
            PUSH(iteration.states,
                 emit(node, "expand_dims(%s, axis=0)", iteration.outputs.items[i]->hole));
        return iteration.states;
    }
    Wires results = write_loop(node, (Loop){.count = self->steps,
                                            .states = states,
                                            .write_iteration = write_step,
                                            .context = self,
                                            .stacks = true,
                                            .is_reversed = INTS(self->is_reversed)});
    if (wants_output(node, 0) && self->rows->shape[0] > 0) // a list's length is not in its type
        LAST(results) = emit(node, "reshape(%s, newshape=[%lld, -2])", LAST(results)->hole,
                             (long long)self->rows->shape[0]);
    return results;
}

static double next_parameter(Reals *values, double fallback) {
    if (!values->count)
        return fallback;
    values->count--;
    return *values->items++;
}

// The lists of parameters have an item only for each activation that takes one.
static Activation find_activation(const Conversion *node, const char *name, Reals *alphas,
                                  Reals *betas) {
    for (size_t i = 0; i < COUNT_OF(activations); i++) {
        Activation found = activations[i];
        if (strcasecmp(found.name, name) != 0)
            continue;
        if (strstr(found.text, "$alpha"))
            found.alpha = next_parameter(alphas, found.alpha);
        if (strstr(found.text, "$beta"))
            found.beta = next_parameter(betas, found.beta);
        return found;
    }
    refuse(node, "activation %s is not supported", name);
}

static void choose_activations(const Conversion *node, Direction *directions, int count) {
    Strings names = strings_attribute(node, "activations");
    Reals alphas = reals_attribute(node, "activation_alpha");
    Reals betas = reals_attribute(node, "activation_beta");
    size_t next = 0;
    for (Direction *self = directions; self < directions + count; self++) {
        for (int i = 0; i < MOST_ACTIVATIONS && self->cell->activations[i]; i++, next++) {
            if (names.count && next >= names.count)
                refuse(node, "there are too few activations");
            const char *name = names.count ? names.items[next] : self->cell->activations[i];
            self->activations[i] = find_activation(node, name, &alphas, &betas);
        }
    }
}

static const Wire *shaped_input(Conversion *node, size_t index, int rank, const int64_t *shape) {
    return optional_input(node, index) ? with_shape(node, input(node, index), rank, shape) : NULL;
}

static const Wire *row_of(Conversion *node, const Wire *wire, int row) {
    return wire ? emit(node, "%s[%d]", wire->hole, row) : NULL;
}

static void take_weights(Conversion *node, Direction *self, int index, int count) {
    int gates = self->cell->gates;
    int64_t hidden = self->hidden, all = gates * hidden;
    self->w = row_of(node, shaped_input(node, W, 3, (int64_t[]){count, all, -1}), index);
    self->r = row_of(node, shaped_input(node, R, 3, (int64_t[]){count, all, hidden}), index);
    const Wire *bias = row_of(node, shaped_input(node, B, 2, (int64_t[]){count, 2 * all}), index);
    self->w_bias = rows_of(node, self, bias, 0, gates);
    self->r_bias = rows_of(node, self, bias, gates, 2 * gates);
    if (self->cell == &cells[CELL_LSTM])
        self->peepholes =
            row_of(node, shaped_input(node, PEEPHOLES, 2, (int64_t[]){count, 3 * hidden}), index);
}

static Wires first_states(Conversion *node, const Direction *self, int index, int count) {
    bool is_batch_first = int_attribute(node, "layout", 0);
    int64_t shape[] = {self->rows->shape[1], self->rows->shape[1], self->hidden};
    shape[is_batch_first] = count;
    Wires states = {0};
    for (int i = INITIAL_H; i <= (self->cell->states == 2 ? INITIAL_C : INITIAL_H); i++) {
        const Wire *given = shaped_input(node, i, 3, shape);
        PUSH(states, given ? emit(node, "%s[%s%d]", given->hole, is_batch_first ? ":, " : "", index)
                           : emit(node, "dyn.zeros([%s, %lldi64], dtype=$T)",
                                  size_hole(node, self->rows, 1), self->hidden));
    }
    return states;
}

static int64_t hidden_size(Conversion *node) {
    const Wire *r = input(node, R);
    int64_t hidden = int_attribute(node, "hidden_size", r->rank == 3 ? r->shape[2] : -1);
    if (hidden < 1 || hidden > INT32_MAX)
        refuse(node, "hidden_size is missing or out of range");
    return hidden;
}

// One of the results of every direction, side by side along a new axis.
static const Wire *side_by_side(Conversion *node, const Wires *results, int count, int field,
                                int axis) {
    if (count == 1)
        return emit(node, "expand_dims(%s, axis=%d)", results[0].items[field]->hole, axis);
    return emit(node, "stack((%s, %s), axis=%d)", results[0].items[field]->hole,
                results[1].items[field]->hole, axis);
}

static void give_results(Conversion *node, const Cell *cell, Wires *results, int count) {
    bool is_batch_first = int_attribute(node, "layout", 0);
    const Wire *outputs =
        wants_output(node, 0) ? side_by_side(node, results, count, cell->states, 1) : NULL;
    give_wire(node, outputs && is_batch_first ? move_axis(node, outputs, 2, 0) : outputs);
    for (int field = 0; field < cell->states; field++) {
        // A sequence of no steps ends in zeros, whatever its first state was.
        for (int i = 0; i < count && optional_input(node, LENGTHS); i++)
            results[i].items[field] = emit(node, "where(%s, %s, #0)", reaching(node, "0i64"),
                                           results[i].items[field]->hole);
        give_wire(node, side_by_side(node, results, count, field, is_batch_first));
    }
}

static void convert_recurrent(Conversion *node) {
    enum { FORWARD, REVERSE, BOTH };
    int way = choice_attribute(node, "direction", CHOICES("forward", "reverse", "bidirectional"));
    int count = way == BOTH ? 2 : 1;
    Direction first = {.cell = &cells[node->row->variant],
                       .hidden = hidden_size(node),
                       .is_reversed = way == REVERSE,
                       .rows = move_axis(node, with_rank(node, input(node, X), 3),
                                         int_attribute(node, "layout", 0) != 0, 0)};
    first.steps = emit(node, "%s", size_hole(node, first.rows, 0));
    if (optional_input(node, LENGTHS))
        emit(node,
             "let $lengths = cast(%s, dtype=\"int64\");"
             "assert(all($lengths >= 0i64 && $lengths <= %s),"
             "       message=\"sequence_lens is negative or longer than the input\")",
             shaped_input(node, LENGTHS, 1, &first.rows->shape[1])->hole, first.steps->hole);
    Direction directions[] = {first, first};
    directions[1].is_reversed = true;
    choose_activations(node, directions, count);
    Wires results[2];
    for (int i = 0; i < count; i++) {
        take_weights(node, &directions[i], i, count);
        results[i] = run_direction(node, &directions[i], first_states(node, &first, i, count));
    }
    give_results(node, first.cell, results, count);
}

static const Converter rows[] = {
    {"GRU", 3, .convert = convert_recurrent, .variant = CELL_GRU, .rounds = "0"},
    {"LSTM", 3, .convert = convert_recurrent, .variant = CELL_LSTM, .rounds = "0"},
    {"RNN", 3, .convert = convert_recurrent, .variant = CELL_RNN, .rounds = "0"},
};

CONVERTER_FAMILY(recurrent, rows);
