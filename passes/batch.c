// Takes a product that depends on the counter alone out of a counted loop, as one product over many
// rows, together with the row-wise work before and behind it.
//
//     loop (%t = 0, %h = %h0) {
//       if (%t < %n) { continue(%t + 1, tanh(nn.dense(%x[%t], %w) + %h)) } else { %h }
//     }
//  =>
//     loop (%first = 0, %h1 = %h0) {
//       if (%first < %n) {
//         let %last = minimum(%first + 511, %n - 1);
//         let %products = nn.dense(%x[%first:%last + 1], %w);
//         let %next = loop (%t = %first, %h = %h1) {
//           if (%t <= %last) { continue(%t + 1, tanh(%products[%t - %first] + %h)) }
//           else { (%t, %h) }
//         };
//         continue(%next.0, %next.1)
//       } else { %h1 }
//     }
//
// Working in blocks bounds the memory, keeps the products in the cache until they are used, and
// multiplies no row that the loop does not visit. If one block is known to do, there is no outer
// loop.
#include "base/error.h"
#include "lang/notation.h"
#include "passes/copy.h"
#include "passes/counted.h"
#include "passes/effects.h"
#include "passes/normalise.h"
#include "passes/operators.h"
#include "passes/precision.h"
#include "passes/rowwise.h"
#include "passes/separate.h"
#include "passes/tails.h"
#include "passes/transforms.h"

// The elements of the widest value in a block.
enum { BLOCK_COUNT = 1 << 18 };

// A tensor whose rows the loop takes.
typedef struct Origin {
    Expr *tensor, *index;
    Location location; // of the step that takes a row
    Expr *first_row;   // of the block
    bool is_used;      // by a product
} Origin;

// The values that a variable has over a block.
typedef struct Rows {
    Expr *stacked;
    Origin *origin;
    bool has_product;
} Rows;

typedef struct Batcher {
    CountedLoop counted;
    Variable *counter;
    Expr *first, *last; // the counter's values on those turns of a block
    Map inside;         // the variables that the loop binds
    Map rows;           // from a Variable to its Rows
    Bindings block;     // what runs before each block
    VECTOR(Origin *) origins;
    int64_t widest; // of the rows, in known elements
    bool has_product;
} Batcher;

static Expr *emit(Batcher *self, Bindings *out, const char *name, Expr *a, Expr *b) {
    return bind_value(
        out, operator_step(name, self->counted.loop->location, OPERANDS(a, b), NO_ATTRIBUTES));
}

static Expr *number(const Batcher *self, int64_t integer) {
    return integer_constant(self->counter->type->tensor.dtype, integer, self->counter->location);
}

static Expr *size_of(Batcher *self, Bindings *out, Expr *tensor, int axis) {
    Attribute dtype = attribute_string("dtype", dtype_name(self->counter->type->tensor.dtype));
    Expr *shape = operator_step("shape_of", tensor->location, OPERANDS(tensor), ATTRIBUTES(dtype));
    return emit(self, out, "take", bind_value(out, shape), number(self, axis));
}

static bool is_inside(const Batcher *self, const Expr *atom) {
    return atom->kind == EXPR_VARIABLE && map_get_address(&self->inside, atom->variable);
}

static bool takes_row(const Batcher *self, const Expr *step) {
    bool is_take = is_operator(step, "take") && integer_attribute(step, "axis", -1) == 0;
    bool is_index = is_operator(step, INDEX_OPERATOR) &&
                    string_equal(attribute_of(step, INDEX_ATTRIBUTE)->string, "_");
    if (!is_take && !is_index)
        return false;
    const Expr *tensor = step->operands.items[0];
    return type_is_scalar(step->operands.items[1]->type) && !is_inside(self, tensor) &&
           tensor->type->tensor.rank >= 1 && type_known_count(step->type) > 0 &&
           step->type->tensor.rank == tensor->type->tensor.rank - 1;
}

static bool clips(const Expr *step) {
    const AttributeValue *mode = attribute_of(step, "mode");
    return is_operator(step, "take") && (!mode || string_equal(mode->string, "clip"));
}

// The index on the turn when the counter is `count`.
static Expr *index_at(Batcher *self, Linear index, Expr *count) {
    Bindings *out = &self->block;
    Expr *sum = index.per_turn > 0 ? count : emit(self, out, "subtract", number(self, 0), count);
    if (index.per_size)
        sum = emit(self, out, "add", sum,
                   emit(self, out, "multiply", index.size, number(self, index.per_size)));
    return emit(self, out, "add", sum, number(self, index.constant));
}

// Where the counter may leave the tensor, the block keeps the nearest row, and so clips alike.
static Rows *slice_rows(Batcher *self, const Expr *step) {
    Expr *tensor = step->operands.items[0], *index = step->operands.items[1];
    Linear form;
    bool is_within = walks_rows(&self->counted, index, tensor, &form);
    if (!is_within && !(clips(step) && referent(index) == self->counter))
        return NULL;
    // The size is read again, since the loop may be the one that reads it.
    Bindings *out = &self->block;
    Expr *rows = form.size = size_of(self, out, tensor, 0), *one = number(self, 1);
    bool rises = form.per_turn * self->counted.direction > 0;
    Expr *begin = index_at(self, form, rises ? self->first : self->last);
    Expr *end = emit(self, out, "add", index_at(self, form, rises ? self->last : self->first), one);
    if (!is_within) {
        begin = emit(self, out, "minimum", begin, emit(self, out, "subtract", rows, one));
        begin = emit(self, out, "maximum", begin, number(self, 0));
        end = emit(self, out, "maximum", end, emit(self, out, "add", begin, one));
    }
    Expr *slice = operator_step(INDEX_OPERATOR, step->location, OPERANDS(tensor, begin, end),
                                ATTRIBUTES(attribute_string(INDEX_ATTRIBUTE, "_:_")));
    PUSH(self->origins, NEW_WITH(Origin, tensor, index, step->location, .first_row = begin));
    return NEW_WITH(Rows, bind_value(out, slice), .origin = LAST(self->origins));
}

static const Rows *rows_of(const Batcher *self, const Expr *atom) {
    return atom->kind == EXPR_VARIABLE ? map_get_address(&self->rows, atom->variable) : NULL;
}

// All of the step's other operands must have known sizes, so that a block's size follows from those
// of its origin. Behind a product, what makes the rows wider is cheaper inside the loop.
static Rows *lift_step(Batcher *self, const Expr *step) {
    RowOperands operands = {0};
    Rows lifted = {.has_product = is_operator(step, "nn.dense")};
    EACH(i, step->operands) {
        const Expr *atom = step->operands.items[i];
        const Rows *rows = rows_of(self, atom);
        if (!rows && (is_inside(self, atom) || !type_is_static(atom->type)))
            return NULL;
        PUSH(operands, (RowOperand){rows ? rows->stacked : step->operands.items[i], rows != NULL});
        if (!rows)
            continue;
        bool widens = step->op.row->scalar != SCALAR_NONE &&
                      type_known_count(step->type) > type_known_count(atom->type);
        if ((lifted.origin && lifted.origin != rows->origin) || (rows->has_product && widens))
            return NULL;
        lifted.origin = rows->origin;
        lifted.has_product |= rows->has_product;
    }
    Expr *all = lifted.origin && !may_fault(step) ? step_on_all_rows(step, operands, &self->block) : NULL;
    if (!all || !all->type)
        return NULL;
    lifted.stacked = bind_value(&self->block, all);
    return duplicate(&lifted, sizeof lifted);
}

// Appends a binding of the loop's work to `out`. If its step can be done to all rows, that goes
// into `block`, where it is dead code unless a product needs it; behind a product, the loop reads
// the result.
static void lift_binding(Batcher *self, Binding binding, Bindings *out) {
    const Expr *step = binding.value;
    map_set_address(&self->inside, binding.variable, step);
    bool gives_tensor = step->kind == EXPR_OPERATOR && step->type->kind == TYPE_TENSOR;
    Rows *rows = gives_tensor ? lift_step(self, step) : NULL;
    if (!rows && takes_row(self, step))
        rows = slice_rows(self, step);
    if (rows) {
        map_set_address(&self->rows, binding.variable, rows);
        if (type_known_count(step->type) > self->widest)
            self->widest = type_known_count(step->type);
    }
    if (rows && rows->has_product) {
        Origin *origin = rows->origin;
        origin->is_used = self->has_product = true;
        Expr *row = emit(self, out, "subtract", origin->index, origin->first_row);
        binding.value = operator_step("take", origin->location, OPERANDS(rows->stacked, row),
                                      ATTRIBUTES(attribute_integer("axis", 0)));
    }
    PUSH(*out, binding);
}

// A product of a row that is joined to the state becomes two, of which one can be lifted.
static Expr *separate_rows(Batcher *self, Expr *step, Bindings *out) {
    Exprs parts = joined_parts(self->counted.steps, step);
    bool has_row = false;
    EACH(i, parts)
        has_row |= rows_of(self, parts.items[i]) != NULL;
    if (!has_row || is_inside(self, step->operands.items[1]))
        return step;
    Bindings products = {0};
    Expr *sum = separate_product(step, parts, &self->block, &products);
    EACH(i, products)
        lift_binding(self, products.items[i], out);
    return sum;
}

// The loop's work, once its products are lifted.
static Expr *lift_work(Batcher *self) {
    Bindings bindings = body_bindings(*self->counted.work), out = {0};
    EACH(i, bindings) {
        Binding binding = bindings.items[i];
        binding.value = separate_rows(self, binding.value, &out);
        lift_binding(self, binding, &out);
    }
    return expr_block(out, body_result(*self->counted.work));
}

static Expr *rows_per_block(Batcher *self, Bindings *out) {
    Expr *count = number(self, BLOCK_COUNT / self->widest), *one = number(self, 1);
    EACH(i, self->origins) {
        Expr *tensor = self->origins.items[i]->tensor;
        for (int axis = 1; self->origins.items[i]->is_used && axis < tensor->type->tensor.rank;
             axis++) {
            if (tensor->type->tensor.dims[axis].size >= 0)
                continue;
            Expr *size = emit(self, out, "maximum", size_of(self, out, tensor, axis), one);
            count = emit(self, out, "divide", count, size);
        }
    }
    return out->count ? emit(self, out, "maximum", count, one)
                      : (self->widest > BLOCK_COUNT ? one : count);
}

static bool fits_one_block(const Batcher *self, const Expr *rows_per_block) {
    int64_t first, bound, rows, distance;
    if (!is_integer_constant(self->counted.loop->operands.items[self->counted.counter], &first) ||
        !is_integer_constant(self->counted.bound, &bound) ||
        !is_integer_constant(rows_per_block, &rows) ||
        __builtin_sub_overflow(bound, first, &distance) ||
        __builtin_mul_overflow(distance, self->counted.direction, &distance))
        return false;
    return distance > 0 && distance <= rows - self->counted.is_inclusive;
}

static void set_result_type(Expr *body, const Type *type) {
    guard_stack(body->location);
    body->type = body_result(body)->type = type;
    Slots arms = arms_of(body_result(body));
    EACH(i, arms)
        set_result_type(*arms.items[i], type);
}

// The loop over one block, which takes over the variables and the work of the counted loop, and
// gives the tuple of those variables.
static Expr *inner_loop(Batcher *self, Expr *work, Variables outer) {
    Variables variables = self->counted.loop->loop.variables;
    Location location = self->counted.loop->location;
    Expr *loop = expr_new(EXPR_LOOP, location, NULL), *exit = expr_new(EXPR_TUPLE, location, NULL);
    Types types = {0};
    EACH(i, variables) {
        PUSH(loop->operands, expr_variable(outer.items[i], location));
        PUSH(exit->operands, expr_variable(variables.items[i], location));
        PUSH(types, variables.items[i]->type);
    }
    loop->type = type_tuple(types);
    Bindings header = body_bindings(self->counted.loop->loop.body); // the work may use the old test
    Expr *test = emit(self, &header, self->counted.direction > 0 ? "less_equal" : "greater_equal",
                      expr_variable(self->counter, location), self->last);
    loop->loop.variables = variables;
    loop->loop.body =
        expr_block(header, expr_with(EXPR_IF, location, NULL, 3, (Expr *[]){test, work, exit}));
    set_result_type(loop->loop.body, loop->type);
    return loop;
}

// The counter on the last turn of all, given that there is a turn.
static Expr *last_count(Batcher *self, Bindings *out) {
    int overshoot = self->counted.is_inclusive ? 0 : self->counted.direction;
    return emit(self, out, "subtract", self->counted.bound, number(self, overshoot));
}

// The counter on the last turn of a block, worked out so that it cannot wrap.
static Expr *last_of_block(Batcher *self, Bindings *out, Expr *rows) {
    bool rises = self->counted.direction > 0;
    int64_t highest = self->counter->type->tensor.dtype == DTYPE_INT64 ? INT64_MAX : INT32_MAX;
    const char *earlier = rises ? "minimum" : "maximum";
    Expr *span = emit(self, out, "subtract", rows, number(self, 1));
    Expr *edge = number(self, rises ? highest : -highest - 1);
    Expr *start = emit(self, out, rises ? "subtract" : "add", edge, span);
    start = emit(self, out, earlier, self->first, start);
    Expr *last = emit(self, out, rises ? "add" : "subtract", start, span);
    return emit(self, out, earlier, last, last_count(self, out));
}

// A copy of the counted loop keeps its test and its exit, and works through a block on each turn.
static Expr *outer_loop(Batcher *self, Expr *rows) {
    Expr *work = *self->counted.work;
    Expr *next = expr_new(EXPR_CONTINUE, work->location, self->counted.loop->type);
    *self->counted.work = next;
    Expr *loop = copy_expr(&(Copier){0}, self->counted.loop);
    Bindings bindings = {0};
    Variable *counter = loop->loop.variables.items[self->counted.counter];
    PUSH(bindings, (Binding){self->first->variable, expr_variable(counter, counter->location)});
    PUSH(bindings, (Binding){self->last->variable, last_of_block(self, &bindings, rows)});
    Expr *state = expr_block(self->block, inner_loop(self, work, loop->loop.variables));
    state = bind_value(&bindings, state);
    EACH(i, loop->loop.variables)
        PUSH(next->operands, field_step(state, i));
    Slots arms = arms_of(body_result(loop->loop.body));
    *arms.items[(*arms.items[0])->kind != EXPR_CONTINUE] = expr_block(bindings, next);
    return loop;
}

static Expr *new_counter(const Variable *counter, const char *name) {
    return expr_variable(variable_new(name, counter->location, counter->type), counter->location);
}

static Expr *batch_loop(const Map *steps, Expr *loop) {
    Batcher self = {.widest = 1};
    if (!recognise_counted(steps, loop, &self.counted))
        return loop;
    self.counter = loop->loop.variables.items[self.counted.counter];
    self.first = new_counter(self.counter, "first");
    self.last = new_counter(self.counter, "last");
    EACH(i, loop->loop.variables)
        map_set_address(&self.inside, loop->loop.variables.items[i], loop);
    map_set_address(&self.inside, body_bindings(loop->loop.body).items[0].variable, loop);
    Expr *work = lift_work(&self);
    if (!self.has_product)
        return loop;
    *self.counted.work = work;
    Bindings before = {0};
    Expr *rows = rows_per_block(&self, &before);
    if (!fits_one_block(&self, rows))
        return expr_block(before, outer_loop(&self, rows));
    Expr *first = loop->operands.items[self.counted.counter];
    PUSH(before, (Binding){self.first->variable, atom_at(first, first)});
    PUSH(before, (Binding){self.last->variable, last_count(&self, &before)});
    return expr_block(before, expr_block(self.block, loop));
}

typedef struct Search {
    Map steps;
    bool has_changed;
} Search;

static void visit(Expr **slot, void *context) {
    Search *search = context;
    Expr *expr = *slot;
    Bindings bindings = body_bindings(expr);
    EACH(i, bindings)
        map_set_address(&search->steps, bindings.items[i].variable, bindings.items[i].value);
    expr_each_child(expr, visit, search);
    if (expr->kind == EXPR_LOOP)
        *slot = batch_loop(&search->steps, expr);
    search->has_changed |= *slot != expr;
}

void batch_products(Module *module) {
    Search search = {0};
    EACH(i, module->definitions)
        visit(&module->definitions.items[i]->function, &search);
    if (search.has_changed) {
        tidy_module(module);
        fold_weights(module);
    }
}
