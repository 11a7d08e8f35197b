// The vectoriser's client for loops: the items are the iterations of a block. It vectorises the
// steps that follow from the loop's counters and from invariant values alone, and leaves the loop
// reading their results. What no product needs of them is dead code.
//
// Each such step also gets a *sample*: a copy that computes it for the block's first iteration.
// Vectorised steps never fault. One that may fault is taken only if the first iteration is certain
// to reach it. Its sample is then kept, and faults in its place; and the block ends before any
// later iteration on which it would fault.
#include "passes/batch/lookahead.h"

#include "base/error.h"
#include "ops/lower.h"
#include "passes/batch/separate.h"
#include "passes/batch/vectorise.h"
#include "passes/tree/copy.h"
#include "passes/tree/effects.h"
#include "passes/tree/normalise.h"
#include "passes/tree/tails.h"
#include "passes/tree/uses.h"

enum {
    BLOCK_COUNT = 1 << 17,  // the elements of the widest value in a block
    STRIDE_LIMIT = 1 << 26, // of an index between iterations, so that their sums cannot overflow
    BRANCH_DEPTH_LIMIT = 4,
};

// A variable that holds, on each iteration, an item of an invariant list or a part of that item.
typedef struct Items {
    Expr *list, *first;
    int64_t stride;
    VECTOR(int64_t) path; // of fields, from the item to the part
} Items;

typedef struct Scout {
    Vectoriser vectoriser; // first, so that it leads back here
    Lookahead *ahead;
    Copier samples;       // from a Variable to its sample
    Map of_state;         // the variables that depend on the state, and so have no sample
    Map items;            // from a Variable to its Items
    Map strides;          // from an integer Variable to what each iteration adds to it
    const Expr *admitted; // the step that may fault, and whose sample will be kept
    Batch whole;
    Expr *position;    // of the iteration in the current batch
    Bindings counting; // finds `alike`, and comes before the rest of the block
    Expr *alike;       // for how many iterations the lists so far have items of one shape
    Expr *positions;   // from 0 up to that
    Exprs ends;        // iterations before which the block must end
    Exprs unsized;     // samples that bring in sizes that are not known
    bool is_before_entry;
    bool is_blocked; // an effect, a fault or a branch may come first, so no fault may be moved
} Scout;

static Maker into(const Scout *self, Bindings *out) {
    return (Maker){out, self->ahead->loop->location};
}

static bool varies(const Scout *self, const Expr *atom) {
    return batched_of(&self->vectoriser, atom)->kind != BATCHED_UNIFORM;
}

static int64_t stride_of(const Scout *self, const Expr *atom) {
    const int64_t *stride = entry_for(&self->strides, atom);
    return stride ? *stride : 0;
}

static Expr *sample_of(Scout *self, const Expr *expr) { return copy_expr(&self->samples, expr); }

// A stacked value for the whole block, even if only the iterations in one branch need it.
static Batched *of_whole_block(Scout *self, const Type *type, Expr *atom) {
    Batched *value = batched_stacked(&self->vectoriser, type, atom);
    value->batch = &self->whole;
    return value;
}

// ---- Lists

static Expr *read_items(Scout *self, Bindings *out, const char *name, const Type *type,
                        const Items *items, DType dtype, Expr *count) {
    return bind_value(
        out,
        operator_step(name, type, self->ahead->loop->location,
                      OPERANDS(items->list, items->first, count),
                      WITH(attribute_integers("path", (int)items->path.count, items->path.items),
                           attribute_integer("step", items->stride), attribute_dtype(dtype))));
}

// Stacks a list's items. The block ends at the first whose shape differs from the first item's.
static const Batched *stack_items(Scout *self, const Variable *variable, const Items *items,
                                  const Type *type) {
    map_set_address(&self->items, variable, items);
    if (type->kind != TYPE_TENSOR)
        return batched_opaque();
    DType dtype = type->tensor.dtype;
    self->alike = read_items(self, &self->counting, "block.alike", self->alike->type, items, dtype,
                             self->alike);
    const Type *stacked = stacked_tensor_type(type);
    return stacked ? of_whole_block(self, type,
                                    read_items(self, &self->ahead->block, "block.rows", stacked,
                                               items, dtype, self->whole.count))
                   : batched_opaque();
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

// The field that the step takes from its operand, or -1.
static int64_t field_taken(const Expr *step) {
    if (step->kind == EXPR_FIELD)
        return (int64_t)step->field;
    if (step->kind != EXPR_MATCH || !step->match.arms.count)
        return -1;
    EACH(field, step->match.arms.items[0].pattern->fields) {
        bool is_given = true;
        EACH(i, step->match.arms)
            is_given &= gives_field(step->match.arms.items[i], field);
        if (is_given)
            return (int64_t)field;
    }
    return -1;
}

// What the step gives, if that is an item of a list or a part of one; else NULL.
static const Items *items_of(Scout *self, const Expr *step) {
    Expr *const *operands = step->operands.items;
    if (is_operator(step, "list.nth"))
        return varies(self, operands[0]) || !stride_of(self, operands[1])
                   ? NULL
                   : NEW_WITH(Items, sample_of(self, operands[0]), sample_of(self, operands[1]),
                              .stride = stride_of(self, operands[1]));
    const Items *whole = step->operands.count ? entry_for(&self->items, operands[0]) : NULL;
    if (!whole || field_taken(step) < 0)
        return step->kind == EXPR_CHECK && step->type->kind == TYPE_TENSOR ? whole : NULL;
    Items *part = NEW_WITH(Items, whole->list, whole->first, .stride = whole->stride);
    PUSH_ALL(part->path, whole->path);
    PUSH(part->path, field_taken(step));
    return part;
}

// ---- Picks

static bool is_known_in_range(const Scout *self, const Expr *step, Linear *index) {
    Pick pick;
    return self->ahead->counted && picks_row(step, &pick) &&
           step->operands.items[0]->type->tensor.rank > 0 &&
           !varies(self, step->operands.items[0]) &&
           walks_rows(self->ahead->counted, step->operands.items[1], step->operands.items[0],
                      index);
}

// Rows that follow each other are a view.
static const Batched *slice_rows(Scout *self, const Expr *step) {
    Maker maker = {&self->ahead->block, step->location};
    Expr *begin = sample_of(self, step->operands.items[1]);
    Expr *count = make_cast(maker, self->whole.count, begin->type->tensor.dtype);
    Expr *end = make_scalar(maker, SCALAR_ADD, begin, count);
    return of_whole_block(
        self, step->type,
        make_rows_between(maker, sample_of(self, step->operands.items[0]), begin, end));
}

// Ends the block before the first iteration on which an index is out of range.
static void end_at_stray_index(Scout *self, const Expr *step, Pick pick) {
    Maker maker = into(self, &self->ahead->block);
    Expr *size = make_size(maker, sample_of(self, step->operands.items[0]), pick.axis);
    Expr *indices =
        make_cast(maker, batched_of(&self->vectoriser, step->operands.items[1])->atom, DTYPE_INT64);
    Expr *least =
        make_with_integer(maker, SCALAR_MULTIPLY, size, pick.range == PICK_FROM_END ? -1 : 0);
    Expr *is_below = make_scalar(maker, SCALAR_LESS, indices, least);
    Expr *is_stray = make_scalar(maker, SCALAR_OR, is_below,
                                 make_scalar(maker, SCALAR_GREATER_EQUAL, indices, size));
    Expr *positions = make_new_axes(maker, self->positions, 1, indices->type->tensor.rank - 1);
    Expr *end =
        make_least_element(maker, make_where(maker, is_stray, positions, self->whole.count));
    PUSH(self->ends, make_with_integer(maker, SCALAR_MAXIMUM, end, 1));
}

// The sample finds a fault of the shapes. A pick is done with indices that wrap, and so is safe on
// the iterations that the block will not reach.
static const Expr *admit_fault(Vectoriser *vectoriser, const Expr *step, bool is_uniform) {
    Scout *self = (Scout *)vectoriser;
    bool is_in_range = is_known_in_range(self, step, &(Linear){0});
    if (is_uniform || (step != self->admitted && !is_in_range))
        return NULL;
    if (operator_faults(step) != FAULTS_ON_VALUES)
        return step;
    Pick pick;
    if (!picks_along_axis(step, &pick) || varies(self, step->operands.items[0]))
        return NULL;
    const Type *index = step->operands.items[1]->type;
    if (!type_is_static(index) || !type_known_count(index) || !stacked_tensor_type(index) ||
        dtype_class(index->tensor.dtype) != CLASS_SIGNED)
        return NULL;
    Bindings wrapping = {0};
    if (!make_wrapping_pick((Maker){&wrapping, step->location}, step->operands.items[0],
                            step->operands.items[1], pick.axis))
        return NULL;
    if (!is_in_range)
        end_at_stray_index(self, step, pick);
    return LAST(wrapping).value;
}

// ---- Steps

void keep_value(Bindings *out, Expr *atom) {
    bind_value(out, operator_step("block.keep", type_tuple((Types){0}), atom->location,
                                  OPERANDS(atom), NO_ATTRIBUTES));
}

static Expr *take_sample(Scout *self, Binding binding) {
    Expr *step = sample_of(self, binding.value);
    Variable *sample = copy_variable(&self->samples, binding.variable);
    PUSH(self->ahead->samples, (Binding){sample, step});
    return expr_variable(sample, step->location);
}

static void note_stride(Scout *self, Binding binding) {
    const Expr *step = binding.value;
    ScalarOp op = scalar_op_of(step);
    if (!type_is_scalar(step->type) || (op != SCALAR_ADD && op != SCALAR_SUBTRACT))
        return;
    int64_t sum = 0;
    EACH(i, step->operands) {
        int64_t stride = stride_of(self, step->operands.items[i]);
        if (!stride && varies(self, step->operands.items[i]))
            return;
        sum += i && op == SCALAR_SUBTRACT ? -stride : stride;
    }
    if (sum > -STRIDE_LIMIT && sum < STRIDE_LIMIT)
        map_set_address(&self->strides, binding.variable, duplicate(&sum, sizeof sum));
}

// Whether the step's result has a size that is not known, and that no stacked operand has.
static bool brings_unknown_size(const Scout *self, Binding binding) {
    const Expr *step = binding.value;
    bool takes_tuple = step->kind == EXPR_OPERATOR && step->op.row->style == OPERANDS_TUPLE;
    Exprs atoms =
        (takes_tuple ? step_of(self->ahead->steps, step->operands.items[0]) : step)->operands;
    bool brings_size = map_get_address(&self->items, binding.variable);
    for (size_t i = 0; i < atoms.count && step->kind != EXPR_IF; i++)
        brings_size |= !varies(self, atoms.items[i]) && !type_is_static(atoms.items[i]->type);
    return brings_size && step->type->kind == TYPE_TENSOR && !type_is_static(step->type);
}

// Whether it broadcasts a product's result to more elements, which is cheaper inside the loop.
static bool widens_a_product(const Scout *self, const Expr *step) {
    for (size_t i = 0; i < step->operands.count && has_trait(step, TRAIT_ELEMENTWISE); i++)
        if (batched_of(&self->vectoriser, step->operands.items[i])->follows_product &&
            type_known_count(step->type) > type_known_count(step->operands.items[i]->type))
            return true;
    return false;
}

// A whole `if` is vectorised only if its steps' sizes are known, as they decide the block's length.
static const Batched *vectorise_or_undo(Scout *self, const Expr *step) {
    Vectoriser *vectoriser = &self->vectoriser, before = *vectoriser;
    size_t made = self->ahead->block.count, ends = self->ends.count;
    vectoriser->has_unknown_size = false;
    const Batched *value = vectorise_step(vectoriser, step);
    if (value && (step->kind != EXPR_IF || !vectoriser->has_unknown_size))
        return value;
    self->ahead->block.count = made;
    self->ends.count = ends;
    vectoriser->shares_a_factor = before.shares_a_factor;
    vectoriser->widest = before.widest;
    return NULL;
}

// Vectorises a step that does not depend on the loop's state, but varies between iterations.
static const Batched *vectorise_binding(Scout *self, Binding binding) {
    const Expr *step = binding.value;
    const Items *items = items_of(self, step);
    if (items)
        return stack_items(self, binding.variable, items, step->type);
    if (step->kind == EXPR_CHECK) // the sample is checked, and all iterations have its shape
        return step->type->kind == TYPE_TENSOR
                   ? batched_of(&self->vectoriser, step->operands.items[0])
                   : NULL;
    Linear index;
    if (is_known_in_range(self, step, &index) &&
        index.per_iteration == self->ahead->counted->direction)
        return slice_rows(self, step);
    self->admitted = step;
    return step->kind == EXPR_MATCH || widens_a_product(self, step) ? NULL
                                                                    : vectorise_or_undo(self, step);
}

// An expression for the value on this iteration.
static Expr *read_value(Scout *self, const Batched *value, const Type *type, Location location) {
    if (type->kind == TYPE_TUPLE) {
        Expr *tuple = expr_new(EXPR_TUPLE, location, type);
        EACH(i, type->parts)
            PUSH(tuple->operands, read_value(self, batched_field(&self->vectoriser, value, i),
                                             type->parts.items[i], location));
        return tuple;
    }
    if (value->kind == BATCHED_UNIFORM)
        return atom_at(value->atom, value->atom);
    Bindings read = {0};
    make_rows_at((Maker){&read, location}, value->atom,
                 value->batch == &self->whole ? self->ahead->position : self->position);
    LAST(read).value->type = type;
    return LAST(read).value;
}

// Whether the loop should read the step's value from the block, and not compute it again. Views are
// cheaper to make again, since each would be a copy of a whole block.
static bool is_worth_reading(const Scout *self, Binding binding, const Batched *value) {
    const Expr *step = binding.value;
    if (value->kind == BATCHED_OPAQUE || step->kind == EXPR_TUPLE)
        return false;
    if (step->kind == EXPR_CHECK || map_get_address(&self->items, binding.variable))
        return true;
    if (step->kind != EXPR_OPERATOR)
        return step->kind == EXPR_IF && value->follows_product;
    return !step->op.row->share && (value->follows_product || !operator_has_lowering(step));
}

static void scout_arms(Scout *self, Expr *branch, int depth);

// Returns what takes the step's place in the loop.
static Expr *scout_binding(Scout *self, Binding binding, int depth) {
    Expr *step = binding.value;
    Map *values = &self->vectoriser.values;
    bool is_branch = step->kind == EXPR_IF, is_invariant = !is_branch;
    bool has_samples =
        is_repeatable(step) || step->kind == EXPR_MATCH || (is_branch && !must_run(step));
    for (size_t i = 0; has_samples && i < (is_branch ? 1 : step->operands.count); i++) {
        has_samples = !entry_for(&self->of_state, step->operands.items[i]);
        is_invariant &= !varies(self, step->operands.items[i]);
    }
    bool is_risky =
        may_fault(step) && !(has_samples && is_known_in_range(self, step, &(Linear){0}));
    if (has_samples && is_invariant && !is_risky) {
        map_set_address(values, binding.variable, batched_uniform(take_sample(self, binding)));
        return step;
    }
    bool may_move = is_branch || !is_risky || !self->is_blocked;
    const Batched *value =
        has_samples && !is_invariant && may_move ? vectorise_binding(self, binding) : NULL;
    if (!value) {
        map_set_address(&self->of_state, binding.variable, step);
        map_set_address(values, binding.variable, batched_opaque());
        scout_arms(self, step, depth);
        self->is_blocked |= !self->is_before_entry && (is_risky || must_run(step));
        return step;
    }
    Expr *sample = take_sample(self, binding);
    if (is_risky && !is_branch)
        keep_value(&self->ahead->samples, sample);
    if (value->kind == BATCHED_STACKED && brings_unknown_size(self, binding))
        PUSH(self->unsized, sample);
    note_stride(self, binding);
    map_set_address(values, binding.variable, value);
    if (step->kind == EXPR_MATCH && step->type->kind == TYPE_TENSOR) // the sample has been matched
        step->match.is_partial = false;
    return is_worth_reading(self, binding, value)
               ? read_value(self, value, step->type, step->location)
               : step;
}

// Splits `dense(concatenate((%x, %h)), %w)` in two, so that the half on %x can be batched.
static Expr *separate_rows(Scout *self, Expr *step, Bindings *products) {
    for (size_t side = 0; side < 2; side++) {
        Exprs parts = joined_parts(self->ahead->steps, step, side);
        bool has_row = false, has_state = false;
        EACH(i, parts) {
            bool is_state = entry_for(&self->of_state, parts.items[i]);
            has_row |= !is_state && varies(self, parts.items[i]);
            has_state |= is_state;
        }
        if (has_row && has_state && !varies(self, step->operands.items[1 - side]))
            return separate_product(step, side, parts,
                                    sample_of(self, step->operands.items[1 - side]),
                                    &self->ahead->samples, products);
    }
    return step;
}

// Appends the body's bindings to `out`, as the loop is left with them.
static void scout_bindings(Scout *self, const Expr *body, Bindings *out, int depth) {
    Bindings bindings = body_bindings(body);
    EACH(i, bindings) {
        Bindings parts = {0};
        Expr *last = separate_rows(self, bindings.items[i].value, &parts);
        if (parts.count)
            last = POP(parts).value;
        PUSH(parts, (Binding){bindings.items[i].variable, last});
        EACH(j, parts)
            PUSH(*out,
                 (Binding){parts.items[j].variable, scout_binding(self, parts.items[j], depth)});
    }
}

// If the condition does not depend on the state, it is known ahead which iterations take which arm,
// and each arm's steps are vectorised for just those.
static void scout_arms(Scout *self, Expr *branch, int depth) {
    Vectoriser *vectoriser = &self->vectoriser;
    if (branch->kind != EXPR_IF || depth == BRANCH_DEPTH_LIMIT ||
        !type_is_scalar(branch->operands.items[0]->type))
        return;
    Expr *mask = stacked_atom(vectoriser, batched_of(vectoriser, branch->operands.items[0]));
    const Batch *outer = vectoriser->batch;
    Expr *position = self->position;
    bool was_blocked = self->is_blocked;
    for (size_t arm = 1; mask && arm <= 2; arm++) {
        Expr **body = &branch->operands.items[arm];
        Bindings named = {0}, out = {0};
        Expr *result = body_result(*body);
        if (result->kind == EXPR_OPERATOR)
            result = bind_value(&named, result);
        Maker maker = into(self, &self->ahead->block);
        vectoriser->batch = batch_under_mask(vectoriser, mask);
        self->position = make_rows_at(into(self, &out), make_member_places(maker, mask), position);
        self->is_blocked = true;
        scout_bindings(self, *body, &out, depth + 1);
        scout_bindings(self, expr_block(named, result), &out, depth + 1);
        scout_arms(self, result, depth + 1);
        *body = expr_block(out, result);
        vectoriser->batch = outer;
        mask = make_scalar(maker, SCALAR_NOT, mask, NULL);
    }
    self->position = position;
    self->is_blocked = was_blocked;
}

static void depend_on_state(Scout *self, const Expr *binder) {
    Variables variables = {0};
    expr_bound_variables(binder, &variables);
    EACH(i, variables) {
        map_set_address(&self->of_state, variables.items[i], binder);
        map_set_address(&self->vectoriser.values, variables.items[i], batched_opaque());
    }
}

// Goes through the steps that every iteration but the last does.
static void scout_loop(Scout *self) {
    for (Expr **body = &self->ahead->loop->loop.body; body;) {
        self->is_before_entry &= body != self->ahead->entry;
        Bindings out = {0};
        scout_bindings(self, *body, &out, 0);
        Expr *result = body_result(*body);
        *body = expr_block(out, result);
        depend_on_state(self, result);
        self->is_blocked |= !self->is_before_entry;
        body = working_arm(result);
        if (!body)
            scout_arms(self, result, 0);
    }
}

// ---- The block

static void stack_counters(Scout *self) {
    const Lookahead *ahead = self->ahead;
    Maker maker = self->vectoriser.maker;
    depend_on_state(self, ahead->loop);
    EACH(i, ahead->loop->loop.variables) {
        const Variable *variable = ahead->loop->loop.variables.items[i];
        int64_t stride = step_per_iteration(ahead->steps, ahead->loop, i);
        if (!stride)
            continue;
        Expr *positions = make_cast(maker, self->positions, variable->type->tensor.dtype);
        Expr *counts = make_scalar(maker, SCALAR_ADD, ahead->starts.items[i],
                                   make_with_integer(maker, SCALAR_MULTIPLY, positions, stride));
        map_set_address(&self->of_state, variable, NULL);
        map_set_address(&self->vectoriser.values, variable,
                        of_whole_block(self, variable->type, counts));
        map_set_address(&self->strides, variable, duplicate(&stride, sizeof stride));
        map_set_address(&self->samples.atoms, variable, ahead->starts.items[i]);
    }
}

static Expr *least_of(Maker maker, Expr *least, Exprs others) {
    EACH(i, others)
        least = make_scalar(maker, SCALAR_MINIMUM, least, others.items[i]);
    return least;
}

static Expr *divided(Maker maker, Expr *count, Expr *size) {
    return make_scalar(maker, SCALAR_DIVIDE, count,
                       make_with_integer(maker, SCALAR_MAXIMUM, size, 1));
}

// How many iterations keep the widest value within BLOCK_COUNT elements. A `?` on any axis but the
// last, such as a batch size, is taken to be in the widest value too: rows of (?, 128) give
// products of (?, 512). One on the last axis is summed away, and counts only in its own tensor.
static Expr *find_capacity(Scout *self) {
    Maker maker = into(self, &self->ahead->samples);
    int64_t known =
        self->vectoriser.widest < BLOCK_COUNT ? BLOCK_COUNT / self->vectoriser.widest : 1;
    if (!self->unsized.count)
        return integer_constant(DTYPE_INT32, known, maker.location);
    Expr *whole = integer_constant(DTYPE_INT64, BLOCK_COUNT, maker.location);
    Exprs capacities = {0};
    EACH(i, self->unsized) {
        Expr *sample = self->unsized.items[i],
             *capacity = integer_constant(DTYPE_INT64, known, maker.location);
        for (int axis = 0; axis + 1 < sample->type->tensor.rank; axis++)
            if (sample->type->tensor.dims[axis].size < 0)
                capacity = divided(maker, capacity, make_size(maker, sample, axis));
        PUSH(capacities, capacity);
        PUSH(capacities, divided(maker, whole, make_element_count(maker, sample)));
    }
    return make_cast(
        maker, make_with_integer(maker, SCALAR_MAXIMUM, least_of(maker, whole, capacities), 1),
        DTYPE_INT32);
}

bool look_ahead(Lookahead *ahead) {
    Maker maker = {&ahead->block, ahead->loop->location};
    Expr *count =
        expr_variable(variable_new("rows", maker.location, ahead->most->type), maker.location);
    Scout self = {.ahead = ahead,
                  .whole.count = count,
                  .position = ahead->position,
                  .alike = ahead->most,
                  .positions = make_range(maker, count),
                  .is_before_entry = true};
    self.vectoriser =
        (Vectoriser){maker, &self.whole, .fuel = (BRANCH_DEPTH_LIMIT + 2) * expr_size(ahead->loop),
                     .admit_fault = admit_fault, .widest = 1};
    stack_counters(&self);
    scout_loop(&self);
    if (!self.vectoriser.shares_a_factor)
        return false;
    ahead->capacity = find_capacity(&self);
    ahead->iterations = least_of(maker, self.alike, self.ends);
    PUSH(self.counting, (Binding){count->variable, atom_at(self.alike, self.alike)});
    PUSH_ALL(self.counting, ahead->block);
    ahead->block = self.counting;
    return true;
}
