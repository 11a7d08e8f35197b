// Finds the steps of a loop that follow from its counters and from fixed values alone, and does
// them for a whole block of turns.
//
// Each such step gets a sample, which is its value on the block's first turn, and its rows, which
// are its values on all turns. What no product needs of those is dead code.
//
// Rows never fault. A step that may fault is lifted only if the first turn is certain to reach it.
// Its sample is then kept, and so faults in its place; the block ends before any later turn on
// which it would.
#include "passes/lift.h"

#include "base/error.h"
#include "lang/text/notation.h"
#include "passes/copy.h"
#include "passes/effects.h"
#include "passes/normalise.h"
#include "passes/operators.h"
#include "passes/precision.h"
#include "passes/rowwise.h"
#include "passes/separate.h"
#include "passes/tails.h"

enum {
    BLOCK_COUNT = 1 << 17, // the elements of the widest value in a block
    STEP_LIMIT = 1 << 26,  // of an index from turn to turn, so that sums of steps cannot overflow
};

// Items of a fixed list, or a part of each.
typedef struct Items {
    Expr *list, *first;
    int64_t step;
    VECTOR(int64_t) path; // of fields
} Items;

// The values that a variable has over a block.
typedef struct Rows {
    Expr *stacked;      // NULL for items that are no tensors of known rank
    const Items *items; // NULL unless they come straight from a list
    int64_t step;       // what each turn adds to an integer scalar; 0 if that is not known
    bool has_product;
} Rows;

typedef struct Lifter {
    Lookahead *ahead;
    Location location;
    Copier samples;    // from a Variable to its sample
    Map unknown;       // the variables that have no sample
    Map rows;          // from a Variable to its Rows; any other with a sample is fixed
    Bindings counting; // finds `alike`, and comes before the rest of the block
    Expr *alike;       // for how many turns the lists so far have items that are alike
    Expr *count;       // of the rows: a variable that is bound to the last `alike`
    Expr *positions;   // from 0 up to that
    Exprs ends;        // turns before which the block must end
    Exprs unsized;     // samples that bring in sizes that are not known
    int64_t widest;    // of the rows, in known elements
    bool is_before_entry, is_blocked, has_product;
} Lifter;

static Expr *emit(const Lifter *self, Bindings *out, const char *name, Exprs operands) {
    return bind_value(out, operator_step(name, self->location, operands, NO_ATTRIBUTES));
}

static Expr *emit_as(const Lifter *self, Bindings *out, const char *name, Exprs operands,
                     DType dtype) {
    Attributes attributes = ATTRIBUTES(attribute_string("dtype", dtype_name(dtype)));
    return bind_value(out, operator_step(name, self->location, operands, attributes));
}

static Expr *number(const Lifter *self, DType dtype, int64_t integer) {
    return integer_constant(dtype, integer, self->location);
}

static Expr *size_of(const Lifter *self, Bindings *out, Expr *tensor, int axis) {
    Expr *shape = emit_as(self, out, "shape_of", OPERANDS(tensor), DTYPE_INT64);
    return emit(self, out, "take", OPERANDS(shape, number(self, DTYPE_INT32, axis)));
}

static const Rows *rows_of(const Lifter *self, const Expr *atom) {
    return atom->kind == EXPR_VARIABLE ? map_get_address(&self->rows, atom->variable) : NULL;
}

static bool is_unknown(const Lifter *self, const Expr *atom) {
    return atom->kind == EXPR_VARIABLE && map_get_address(&self->unknown, atom->variable);
}

static Expr *sample_of(Lifter *self, const Expr *expr) { return copy_expr(&self->samples, expr); }

// ---- Lists

static Expr *items_step(const Lifter *self, const char *name, const Type *type, const Items *items,
                        DType dtype, Expr *count) {
    return typed_step(
        name, type, self->location, OPERANDS(items->list, items->first, count),
        ATTRIBUTES(attribute_integers("path", (int)items->path.count, items->path.items),
                   attribute_integer("step", items->step),
                   attribute_string("dtype", dtype_name(dtype))));
}

static Rows *stack_items(Lifter *self, const Items *items, const Type *type) {
    Rows *rows = NEW_WITH(Rows, .items = items);
    const Type *stacked = type->kind == TYPE_TENSOR ? type_of_rows(type) : NULL;
    if (stacked)
        rows->stacked =
            bind_value(&self->ahead->block, items_step(self, "block.rows", stacked, items,
                                                       type->tensor.dtype, self->count));
    return rows;
}

// The block ends where the items stop being alike, so what holds of the first holds of all.
static Rows *rows_of_items(Lifter *self, const Items *items, const Type *type) {
    if (type->kind == TYPE_TENSOR)
        self->alike =
            bind_value(&self->counting, items_step(self, "block.alike", self->count->type, items,
                                                   type->tensor.dtype, self->alike));
    return stack_items(self, items, type);
}

static Rows *lift_nth(Lifter *self, const Expr *step) {
    Expr *list = step->operands.items[0], *index = step->operands.items[1];
    const Rows *indices = rows_of(self, index);
    if (rows_of(self, list) || !indices || !indices->step)
        return NULL;
    Items *items =
        NEW_WITH(Items, sample_of(self, list), sample_of(self, index), .step = indices->step);
    return rows_of_items(self, items, step->type);
}

static Rows *lift_part(Lifter *self, const Items *whole, size_t field, const Type *type) {
    Items *items = NEW_WITH(Items, whole->list, whole->first, .step = whole->step);
    EACH(i, whole->path)
        PUSH(items->path, whole->path.items[i]);
    PUSH(items->path, (int64_t)field);
    return rows_of_items(self, items, type);
}

// Whether the arm gives that field of a constructor, and looks at nothing else.
static bool gives_field(Arm arm, size_t field) {
    const Pattern *pattern = arm.pattern;
    if (pattern->kind != PATTERN_CONSTRUCTOR || pattern->constructor->owner->is_list ||
        field >= pattern->fields.count)
        return false;
    EACH(i, pattern->fields)
        if (pattern->fields.items[i]->kind != PATTERN_WILDCARD &&
            pattern->fields.items[i]->kind != PATTERN_VARIABLE)
            return false;
    return referent(arm.body) && referent(arm.body) == pattern->fields.items[field]->variable;
}

static Rows *lift_unwrapping(Lifter *self, const Items *items, const Expr *match) {
    if (!match->match.arms.count)
        return NULL;
    EACH(field, match->match.arms.items[0].pattern->fields) {
        bool is_given = true;
        EACH(i, match->match.arms)
            is_given &= gives_field(match->match.arms.items[i], field);
        if (is_given)
            return lift_part(self, items, field, match->type);
    }
    return NULL;
}

// ---- Tensors

static bool is_known_within(const Lifter *self, const Expr *step, Linear *form) {
    int axis;
    return self->ahead->counted && step->kind == EXPR_OPERATOR && picks_along(step, &axis) &&
           axis == 0 && !rows_of(self, step->operands.items[0]) &&
           walks_rows(self->ahead->counted, step->operands.items[1], step->operands.items[0], form);
}

// Rows that follow each other are a view.
static Expr *slice_rows(Lifter *self, const Expr *step) {
    Bindings *out = &self->ahead->block;
    Expr *tensor = sample_of(self, step->operands.items[0]);
    Expr *begin = sample_of(self, step->operands.items[1]);
    Expr *count = emit_as(self, out, "cast", OPERANDS(self->count), begin->type->tensor.dtype);
    Expr *end = emit(self, out, "add", OPERANDS(begin, count));
    return operator_step(INDEX_OPERATOR, step->location, OPERANDS(tensor, begin, end),
                         ATTRIBUTES(attribute_string(INDEX_ATTRIBUTE, "_:_")));
}

// Ends the block before the first turn on which an index is out of range.
static void end_at_stray(Lifter *self, const Expr *step, RowOperands operands, int axis) {
    Bindings *out = &self->ahead->block;
    Expr *size = size_of(self, out, operands.items[0].atom, axis);
    Expr *indices = emit_as(self, out, "cast", OPERANDS(operands.items[1].atom), DTYPE_INT64);
    Expr *least = is_operator(step, "take") ? number(self, DTYPE_INT64, 0)
                                            : emit(self, out, "negative", OPERANDS(size));
    Expr *is_stray = emit(self, out, "less", OPERANDS(indices, least));
    Expr *is_past = emit(self, out, "greater_equal", OPERANDS(indices, size));
    is_stray = emit(self, out, "logical_or", OPERANDS(is_stray, is_past));
    Attributes spread =
        ATTRIBUTES(attribute_integer("axis", 1),
                   attribute_integer("num_newaxis", indices->type->tensor.rank - 1));
    Expr *turns = bind_value(
        out, operator_step("expand_dims", self->location, OPERANDS(self->positions), spread));
    Expr *ends = emit(self, out, "where", OPERANDS(is_stray, turns, self->count));
    Expr *end = emit(self, out, "min", OPERANDS(ends));
    PUSH(self->ends, emit(self, out, "maximum", OPERANDS(end, number(self, DTYPE_INT32, 1))));
}

// A pick that faults on a stray index is done with indices that wrap.
static Expr *pick_rows(Lifter *self, const Expr *step, RowOperands operands, bool is_within) {
    int axis;
    if (operands.count != 2 || !picks_along(step, &axis) || operands.items[0].is_stacked)
        return NULL;
    const Type *index = step->operands.items[1]->type;
    if (!type_is_static(index) || !type_known_count(index) ||
        dtype_class(index->tensor.dtype) != CLASS_SIGNED)
        return NULL;
    Expr *wrapping = operator_step(
        "take", step->location, step->operands,
        ATTRIBUTES(attribute_integer("axis", axis), attribute_string("mode", "wrap")));
    Expr *lifted =
        wrapping->type ? step_on_all_rows(wrapping, operands, &self->ahead->block) : NULL;
    if (lifted && !is_within)
        end_at_stray(self, step, operands, axis);
    return lifted;
}

static int64_t step_of_sum(const Lifter *self, const Expr *step) {
    bool subtracts = is_operator(step, "subtract");
    if (!type_is_scalar(step->type) || !(subtracts || is_operator(step, "add")))
        return 0;
    int64_t sum = 0;
    EACH(i, step->operands) {
        const Rows *rows = rows_of(self, step->operands.items[i]);
        if (rows && !rows->step)
            return 0;
        sum += !rows ? 0 : i && subtracts ? -rows->step : rows->step;
    }
    return sum > -STEP_LIMIT && sum < STEP_LIMIT ? sum : 0;
}

// Behind a product, what makes the rows wider is cheaper inside the loop.
static bool widens(const Expr *step, const Expr *operand) {
    return step->op.row->scalar != SCALAR_NONE &&
           type_known_count(step->type) > type_known_count(operand->type);
}

static Rows *lift_operator(Lifter *self, const Expr *step) {
    Exprs atoms = tensor_operands(self->ahead->steps, step);
    Rows lifted = {.step = step_of_sum(self, step), .has_product = is_operator(step, "nn.dense")};
    RowOperands operands = {0};
    EACH(i, atoms) {
        const Rows *rows = rows_of(self, atoms.items[i]);
        if (rows && (!rows->stacked || (rows->has_product && widens(step, atoms.items[i]))))
            return NULL;
        PUSH(operands,
             (RowOperand){rows ? rows->stacked : sample_of(self, atoms.items[i]), rows != NULL});
        lifted.has_product |= rows && rows->has_product;
    }
    Linear form;
    bool is_within = is_known_within(self, step, &form);
    Expr *all =
        is_within && form.per_turn == self->ahead->counted->direction ? slice_rows(self, step)
        : faults_only_on_shapes(step) ? step_on_all_rows(step, operands, &self->ahead->block)
                                      : pick_rows(self, step, operands, is_within);
    if (!all || !all->type)
        return NULL;
    lifted.stacked = bind_value(&self->ahead->block, all);
    return duplicate(&lifted, sizeof lifted);
}

// ---- Steps

// Of a step whose first operand has rows.
static Rows *lift_selection(Lifter *self, const Expr *step, const Rows *whole) {
    if (step->kind == EXPR_MATCH)
        return whole->items ? lift_unwrapping(self, whole->items, step) : NULL;
    if (step->kind == EXPR_FIELD && whole->items)
        return lift_part(self, whole->items, step->field, step->type);
    if (step->kind == EXPR_FIELD)
        return NEW_WITH(Rows,
                        bind_value(&self->ahead->block, field_step(whole->stacked, step->field)),
                        .has_product = whole->has_product);
    if (step->kind != EXPR_CHECK || step->type->kind != TYPE_TENSOR)
        return NULL;
    if (whole->items)
        return stack_items(self, whole->items, step->type);
    return duplicate(whole, sizeof *whole);
}

static Exprs atoms_of(const Lifter *self, const Expr *step) {
    return step->kind == EXPR_OPERATOR ? tensor_operands(self->ahead->steps, step) : step->operands;
}

static Rows *lift_step(Lifter *self, const Expr *step) {
    if (is_operator(step, "list.nth"))
        return lift_nth(self, step);
    if (step->kind == EXPR_OPERATOR)
        return lift_operator(self, step);
    const Rows *whole = rows_of(self, step->operands.items[0]);
    return whole ? lift_selection(self, step, whole) : NULL;
}

void keep_value(Bindings *out, Expr *atom) {
    bind_value(out, typed_step("block.keep", type_tuple((Types){0}), atom->location, OPERANDS(atom),
                               NO_ATTRIBUTES));
}

static Expr *take_sample(Lifter *self, Binding binding) {
    Expr *step = sample_of(self, binding.value);
    Variable *sample = copy_variable(&self->samples, binding.variable);
    PUSH(self->ahead->survey, (Binding){sample, step});
    return expr_variable(sample, step->location);
}

static void note_size(Lifter *self, const Expr *step, const Rows *rows, Expr *sample) {
    if (step->type->kind != TYPE_TENSOR || !rows->stacked)
        return;
    if (type_known_count(step->type) > self->widest)
        self->widest = type_known_count(step->type);
    bool brings_sizes = rows->items != NULL;
    Exprs atoms = atoms_of(self, step);
    EACH(i, atoms)
        brings_sizes |= !rows_of(self, atoms.items[i]) && !type_is_static(atoms.items[i]->type);
    if (brings_sizes && !type_is_static(step->type))
        PUSH(self->unsized, sample);
}

// The step that the loop is left with. It makes views for itself, since each of them would be a
// copy of a block. Checks and matches have been done on the sample.
static Expr *step_in_loop(const Lifter *self, Expr *step, const Rows *rows) {
    if (step->type->kind != TYPE_TENSOR)
        return step;
    if (step->kind == EXPR_MATCH)
        step->match.is_partial = false;
    bool is_view = step->kind == EXPR_FIELD || (step->kind == EXPR_OPERATOR && step->op.row->share);
    bool is_read = rows->items || step->kind == EXPR_CHECK || (rows->has_product && !is_view);
    if (!is_read || !rows->stacked)
        return step;
    return typed_step("take", step->type, step->location,
                      OPERANDS(rows->stacked, self->ahead->position),
                      ATTRIBUTES(attribute_integer("axis", 0)));
}

static Expr *lift_value(Lifter *self, Binding binding) {
    Expr *step = binding.value;
    Exprs atoms = atoms_of(self, step);
    bool is_known = is_repeatable(step) || step->kind == EXPR_MATCH, varies = false;
    for (size_t i = 0; is_known && i < atoms.count; i++) {
        is_known = !is_unknown(self, atoms.items[i]);
        varies |= rows_of(self, atoms.items[i]) != NULL;
    }
    bool is_risky = may_fault(step) && !(is_known && is_known_within(self, step, &(Linear){0}));
    if (is_known && (step->kind == EXPR_TUPLE || (!varies && !is_risky))) {
        take_sample(self, binding);
        if (varies) // only an operator that takes it apart can use it
            map_set_address(&self->unknown, binding.variable, step);
        return step;
    }
    Rows *rows =
        is_known && varies && !(is_risky && self->is_blocked) ? lift_step(self, step) : NULL;
    if (!rows) {
        map_set_address(&self->unknown, binding.variable, step);
        self->is_blocked |= !self->is_before_entry && (is_risky || must_run(step));
        return step;
    }
    Expr *sample = take_sample(self, binding);
    if (is_risky)
        keep_value(&self->ahead->survey, sample);
    note_size(self, step, rows, sample);
    map_set_address(&self->rows, binding.variable, rows);
    self->has_product |= rows->has_product;
    return step_in_loop(self, step, rows);
}

// A product of a row that is joined to the state becomes two, of which one can be lifted.
static Expr *separate_rows(Lifter *self, Expr *step, Bindings *out) {
    Exprs parts = joined_parts(self->ahead->steps, step);
    bool has_row = false, has_state = false;
    EACH(i, parts) {
        has_row |= rows_of(self, parts.items[i]) != NULL;
        has_state |= is_unknown(self, parts.items[i]);
    }
    Expr **weight = has_row && has_state ? &step->operands.items[1] : NULL;
    if (!weight || is_unknown(self, *weight) || rows_of(self, *weight))
        return step;
    *weight = sample_of(self, *weight);
    Bindings products = {0};
    Expr *sum = separate_product(step, parts, &self->ahead->survey, &products);
    EACH(i, products)
        PUSH(*out, (Binding){products.items[i].variable, lift_value(self, products.items[i])});
    return sum;
}

static void mark_unknown(Lifter *self, const Expr *binder) {
    Variables variables = {0};
    expr_bound_variables(binder, &variables);
    EACH(i, variables)
        map_set_address(&self->unknown, variables.items[i], binder);
}

// Goes through the steps that every turn but the last does.
static void lift_body(Lifter *self) {
    for (Expr **body = &self->ahead->loop->loop.body; body;) {
        self->is_before_entry &= body != self->ahead->entry;
        Bindings bindings = body_bindings(*body), out = {0};
        EACH(i, bindings) {
            Binding binding = bindings.items[i];
            binding.value = separate_rows(self, binding.value, &out);
            PUSH(out, (Binding){binding.variable, lift_value(self, binding)});
        }
        Expr *result = body_result(*body);
        *body = expr_block(out, result);
        mark_unknown(self, result);
        self->is_blocked |= !self->is_before_entry;
        body = working_arm(result);
    }
}

// ---- The block

static void lift_counters(Lifter *self) {
    const Lookahead *ahead = self->ahead;
    Bindings *out = &self->ahead->block;
    EACH(i, ahead->loop->loop.variables) {
        const Variable *variable = ahead->loop->loop.variables.items[i];
        int64_t step = step_per_turn(ahead->steps, ahead->loop, i);
        if (!step) {
            map_set_address(&self->unknown, variable, ahead->loop);
            continue;
        }
        DType dtype = variable->type->tensor.dtype;
        Expr *turns = emit_as(self, out, "cast", OPERANDS(self->positions), dtype);
        Expr *added = emit(self, out, "multiply", OPERANDS(turns, number(self, dtype, step)));
        Expr *counts = emit(self, out, "add", OPERANDS(ahead->starts.items[i], added));
        map_set_address(&self->rows, variable, NEW_WITH(Rows, counts, .step = step));
        map_set_address(&self->samples.atoms, variable, ahead->starts.items[i]);
    }
}

static Expr *least_of(const Lifter *self, Bindings *out, Expr *least, Exprs others) {
    EACH(i, others)
        least = emit(self, out, "minimum", OPERANDS(least, others.items[i]));
    return least;
}

static Expr *divided(const Lifter *self, Bindings *out, Expr *count, Expr *size) {
    size = emit(self, out, "maximum", OPERANDS(size, number(self, DTYPE_INT64, 1)));
    return emit(self, out, "divide", OPERANDS(count, size));
}

// A size that is not known goes on to the widest value, unless it is that of the features.
static Expr *find_room(const Lifter *self) {
    int64_t known = self->widest < BLOCK_COUNT ? BLOCK_COUNT / self->widest : 1;
    if (!self->unsized.count)
        return number(self, DTYPE_INT32, known);
    Bindings *out = &self->ahead->survey;
    Expr *whole = number(self, DTYPE_INT64, BLOCK_COUNT);
    Exprs rooms = {0};
    EACH(i, self->unsized) {
        Expr *sample = self->unsized.items[i], *room = number(self, DTYPE_INT64, known);
        for (int axis = 0; axis + 1 < sample->type->tensor.rank; axis++)
            if (sample->type->tensor.dims[axis].size < 0)
                room = divided(self, out, room, size_of(self, out, sample, axis));
        PUSH(rooms, room);
        Expr *size = emit_as(self, out, "ndarray_size", OPERANDS(sample), DTYPE_INT64);
        PUSH(rooms, divided(self, out, whole, size));
    }
    Expr *room = least_of(self, out, whole, rooms);
    room = emit(self, out, "maximum", OPERANDS(room, number(self, DTYPE_INT64, 1)));
    return emit_as(self, out, "cast", OPERANDS(room), DTYPE_INT32);
}

bool lift_products(Lookahead *ahead) {
    Lifter self = {ahead, ahead->loop->location, .alike = ahead->most, .widest = 1,
                   .is_before_entry = true};
    self.count =
        expr_variable(variable_new("rows", self.location, ahead->most->type), self.location);
    Exprs range =
        OPERANDS(number(&self, DTYPE_INT32, 0), self.count, number(&self, DTYPE_INT32, 1));
    self.positions = emit_as(&self, &ahead->block, "arange", range, DTYPE_INT32);
    lift_counters(&self);
    lift_body(&self);
    if (!self.has_product)
        return false;
    ahead->room = find_room(&self);
    ahead->turns = least_of(&self, &ahead->block, self.alike, self.ends);
    PUSH(self.counting, (Binding){self.count->variable, atom_at(self.alike, self.alike)});
    EACH(i, ahead->block)
        PUSH(self.counting, ahead->block.items[i]);
    ahead->block = self.counting;
    return true;
}
