// Takes a product that does not depend on a loop's state out of the loop, as one product over many
// rows, together with the row-wise work before and behind it.
//
//     loop (%t = 0, %h = %h0) {
//       if (%t < %n) { continue(%t + 1, tanh(nn.dense(%x[%t], %w) + %h)) } else { %h }
//     }
//  =>
//     loop (%first = 0, %h1 = %h0) {
//       if (%first < %n) {
//         let %iterations = minimum(%n - %first, 512);
//         let %products = nn.dense(%x[%first:%first + %iterations], %w);
//         let %next = loop (%t = %first, %h = %h1, %i = 0) {
//           if (%i < %iterations) { continue(%t + 1, tanh(%products[%i] + %h), %i + 1) }
//           else { (%t, %h) }
//         };
//         continue(%next.0, %next.1)
//       } else { %h1 }
//     }
//
// Working in blocks bounds the memory and keeps the products in the cache until they are used. If
// one block is known to do, there is no outer loop. If the loop may leave early, its blocks start
// small and double, so that the rows multiplied in vain are in proportion to the others.
#include "base/error.h"
#include "passes/batch/lookahead.h"
#include "passes/batch/recount.h"
#include "passes/transforms.h"
#include "passes/tree/copy.h"
#include "passes/tree/effects.h"
#include "passes/tree/normalise.h"
#include "passes/tree/tails.h"
#include "passes/tree/uses.h"

enum {
    FIRST_BLOCK = 12,       // of a loop that may leave early, in iterations
    TAIL_LIMIT = 64,        // of the paths through the body, each of which is visited many times
    TEST_SIZE_LIMIT = 2000, // of nodes, in the tests and exits that the outer loop repeats
};

typedef struct Batcher {
    Expr *loop;
    Lookahead ahead;
    CountedLoop counted;
    bool may_leave; // before the bound, or without one
} Batcher;

static Expr *number(const Batcher *self, int64_t integer) {
    return integer_constant(DTYPE_INT32, integer, self->loop->location);
}

static Expr *new_atom(const Batcher *self, const char *name, const Type *type) {
    return expr_variable(variable_new(name, self->loop->location, type), self->loop->location);
}

static Expr *new_count(const Batcher *self, const char *name) {
    return new_atom(self, name, type_tensor(DTYPE_INT32, 0, NULL));
}

static void define(Bindings *out, const Expr *variable, const Expr *atom) {
    PUSH(*out, (Binding){variable->variable, atom_at(atom, atom)});
}

// ---- Which loops

static bool has_product(Bindings bindings) {
    EACH(i, bindings)
        if (has_trait(bindings.items[i].value, TRAIT_PRODUCT))
            return true;
    return false;
}

// Those in an inner loop or function do not count.
static void find_product(Expr **slot, void *is_found) {
    if ((*slot)->kind != EXPR_LOOP && (*slot)->kind != EXPR_FUNCTION)
        expr_each_child(*slot, find_product, is_found);
    *(bool *)is_found |= has_trait(*slot, TRAIT_PRODUCT);
}

// The loop's *entry*: its body past the exit tests that are cheap and safe to repeat per block.
static Expr **find_entry(Expr *loop) {
    size_t size = expr_size(loop);
    for (Expr **body = &loop->loop.body;;) {
        Bindings bindings = body_bindings(*body);
        Expr **arm = working_arm(body_result(*body));
        bool is_test = arm && !has_product(bindings) && size - expr_size(*arm) <= TEST_SIZE_LIMIT;
        EACH(i, bindings)
            is_test &= is_repeatable(bindings.items[i].value);
        if (!is_test)
            return body;
        body = arm;
    }
}

// An inner loop would keep a call in which the loop ends from being a tail call.
static bool may_end_in_call(Expr **body) {
    Slots tails = tails_of(body);
    EACH(i, tails) {
        const Expr *tail = *tails.items[i];
        while (tail->kind == EXPR_CHECK)
            tail = tail->operands.items[0];
        if (tail->kind == EXPR_CALL || tail->kind == EXPR_LOOP)
            return true;
    }
    return false;
}

// ---- The inner loop

static void count_positions(const Batcher *self) {
    Expr *position = self->ahead.position;
    Exprs continues = continues_of(self->loop->loop.body);
    EACH(i, continues) {
        Bindings step = {0};
        make_with_integer((Maker){&step, position->location}, SCALAR_ADD, position, 1);
        PUSH(continues.items[i]->operands, LAST(step).value);
    }
    PUSH(self->loop->loop.variables, position->variable);
    PUSH(self->loop->operands, number(self, 0));
}

// The type `Block { Paused(state), Ended(result) }`.
enum { PAUSED, ENDED };

static const Type *block_type(const Type *state, const Type *result, Location location) {
    DataType *declaration = NEW_WITH(DataType, .name = "Block", .location = location);
    for (size_t index = PAUSED; index <= ENDED; index++) {
        DataTag tag = {index == PAUSED ? "Paused" : "Ended", index, 1};
        PUSH(declaration->constructors, NEW_WITH(Constructor, tag, location, .owner = declaration));
        PUSH(LAST(declaration->constructors)->fields, index == PAUSED ? state : result);
    }
    return NEW_WITH(Type, TYPE_DATA, location, .data = {declaration->name, declaration});
}

static Expr *construct(const Type *type, size_t index, Expr *field) {
    Expr *step = expr_with(EXPR_CONSTRUCT, field->location, type, 1, &field);
    step->constructor = type->data.declaration->constructors.items[index];
    return step;
}

// The loop over one block. It gives the tuple of its variables, or a Block if it may leave early.
static Expr *inner_loop(const Batcher *self) {
    Expr *loop = self->loop, *work = loop->loop.body;
    Location location = loop->location;
    Exprs variables = {0};
    EACH(i, loop->loop.variables) {
        PUSH(variables, expr_variable(loop->loop.variables.items[i], location));
        loop->operands.items[i] = atom_at(self->ahead.starts.items[i], loop);
    }
    Expr *pause = tuple_step(variables, location);
    if (self->may_leave) {
        pause = construct(block_type(pause->type, loop->type, location), PAUSED, pause);
        Slots tails = tails_of(&work);
        EACH(i, tails)
            if ((*tails.items[i])->kind != EXPR_CONTINUE)
                *tails.items[i] = construct(pause->type, ENDED, *tails.items[i]);
    } else {
        work = expr_block(body_bindings(work), *self->counted.work); // it may use the old test
    }
    Bindings header = {0};
    Expr *test = make_scalar((Maker){&header, location}, SCALAR_LESS, self->ahead.position,
                             self->ahead.iterations);
    loop->loop.body = expr_block(
        header, expr_with(EXPR_IF, location, pause->type, 3, (Expr *[]){test, work, pause}));
    set_result_type(loop, pause->type);
    count_positions(self);
    return loop;
}

// ---- The outer loop

// The lesser of `most` and the iterations left. At least one is left, so a distance to the bound
// that is not positive has overflowed.
static Expr *hold_to_bound(const Batcher *self, Bindings *out, Expr *most) {
    const CountedLoop *counted = &self->counted;
    Expr *first = self->ahead.starts.items[counted->counter];
    DType dtype = first->type->tensor.dtype;
    Maker maker = {out, self->loop->location};
    Expr *left = counted->direction > 0
                     ? make_scalar(maker, SCALAR_SUBTRACT, counted->bound, first)
                     : make_scalar(maker, SCALAR_SUBTRACT, first, counted->bound);
    left = make_with_integer(maker, SCALAR_ADD, left, counted->is_inclusive);
    Expr *fewer = make_scalar(maker, SCALAR_MINIMUM, left, make_cast(maker, most, dtype));
    Expr *is_near = make_with_integer(maker, SCALAR_GREATER, left, 0);
    return expr_with(
        EXPR_IF, first->location, most->type, 3,
        (Expr *[]){is_near, make_cast(maker, fewer, DTYPE_INT32), atom_at(most, most)});
}

static Expr *resume(const Expr *state, const Type *result) {
    Expr *next = expr_new(EXPR_CONTINUE, state->location, result);
    EACH(i, state->type->parts)
        PUSH(next->operands, field_step(state, i));
    return next;
}

// After a block, continues or gives the result. `growing` is the block length that doubles.
static Expr *resume_or_end(const Batcher *self, Expr *block, const Type *result, Expr *growing) {
    Expr *match = expr_with(EXPR_MATCH, block->location, result, 1, &block);
    Bindings bindings = {0};
    Constructor *const *constructors = block->type->data.declaration->constructors.items;
    Expr *next = resume(add_arm(match, constructors[PAUSED]).items[0], result);
    Maker maker = {&bindings, block->location};
    Expr *size = make_scalar(maker, SCALAR_MINIMUM, growing, self->ahead.capacity);
    PUSH(next->operands, make_scalar(maker, SCALAR_ADD, size, size));
    LAST(match->match.arms).body = expr_block(bindings, next);
    Expr *ended = add_arm(match, constructors[ENDED]).items[0];
    LAST(match->match.arms).body = ended;
    return match;
}

// A copy of the loop, with a bare EXPR_CONTINUE in the place of all that is behind its tests.
static Expr *copy_tests(Expr *loop, Expr **entry) {
    Expr *work = *entry;
    *entry = expr_new(EXPR_CONTINUE, work->location, loop->type);
    Expr *copy = copy_expr(&(Copier){0}, loop);
    *entry = work;
    return copy;
}

// Returns the slot of that EXPR_CONTINUE. Steps before it that may fault are kept even if unused,
// because their faults come before any of the block's.
static Expr **keep_faults(Expr *outer, Bindings *out) {
    Expr **body = &outer->loop.body;
    for (; (*body)->kind != EXPR_CONTINUE; body = working_arm(body_result(*body))) {
        Bindings bindings = body_bindings(*body);
        EACH(i, bindings)
            if (may_fault(bindings.items[i].value))
                keep_value(out, expr_variable(bindings.items[i].variable, outer->location));
    }
    return body;
}

// Completes the copy from `copy_tests` as the outer loop, which runs one block per iteration.
static Expr *outer_loop(Batcher *self, Expr *outer) {
    Lookahead *ahead = &self->ahead;
    Bindings bindings = {0};
    Expr **entry = keep_faults(outer, &bindings);
    EACH(i, ahead->starts)
        define(&bindings, ahead->starts.items[i],
               expr_variable(outer->loop.variables.items[i], outer->location));
    PUSH_ALL(bindings, ahead->samples);
    Expr *most = ahead->capacity, *growing = new_count(self, "growing");
    if (self->may_leave) {
        PUSH(outer->loop.variables, growing->variable);
        PUSH(outer->operands, number(self, FIRST_BLOCK));
        most = make_scalar((Maker){&bindings, outer->location}, SCALAR_MINIMUM, most, growing);
    }
    if (ahead->counted)
        most = bind_value(&bindings, hold_to_bound(self, &bindings, most));
    define(&bindings, ahead->most, most);
    Expr *block = bind_value(&bindings, expr_block(ahead->block, inner_loop(self)));
    *entry = expr_block(bindings, self->may_leave ? resume_or_end(self, block, outer->type, growing)
                                                  : resume(block, outer->type));
    return outer;
}

// The trip count, if it is known to fit one block; else 0. The body may hold nothing but its test
// before the branch, since that code runs once more than the block has rows.
static int64_t only_block(const Batcher *self) {
    const CountedLoop *counted = &self->counted;
    int64_t first, bound, capacity, distance;
    if (self->may_leave || self->ahead.iterations != self->ahead.most ||
        !is_integer_constant(self->loop->operands.items[counted->counter], &first) ||
        !is_integer_constant(counted->bound, &bound) ||
        !is_integer_constant(self->ahead.capacity, &capacity) ||
        __builtin_sub_overflow(bound, first, &distance) ||
        __builtin_mul_overflow(distance, counted->direction, &distance) || distance <= 0 ||
        distance > capacity - counted->is_inclusive ||
        body_bindings(self->loop->loop.body).count > 1)
        return 0;
    return distance + counted->is_inclusive;
}

static Expr *single_loop(const Batcher *self, int64_t iterations) {
    Bindings bindings = {0};
    EACH(i, self->ahead.starts)
        define(&bindings, self->ahead.starts.items[i], self->loop->operands.items[i]);
    define(&bindings, self->ahead.most, number(self, iterations));
    count_positions(self);
    return expr_block(bindings,
                      expr_block(self->ahead.samples, expr_block(self->ahead.block, self->loop)));
}

// ---- The pass

// Takes the loop apart. Returns NULL if it has no product to batch.
static Expr *batch_loop(const Map *steps, Expr *loop) {
    Batcher self = {loop, .ahead = {steps, loop, .entry = find_entry(loop)}};
    Lookahead *ahead = &self.ahead;
    if (ahead->entry != &loop->loop.body && recognise_counted(steps, loop, &self.counted))
        ahead->counted = &self.counted;
    self.may_leave = !ahead->counted || self.counted.may_leave;
    if (self.may_leave && may_end_in_call(&loop->loop.body))
        return NULL;
    EACH(i, loop->loop.variables)
        PUSH(ahead->starts, new_atom(&self, NULL, loop->loop.variables.items[i]->type));
    ahead->position = new_count(&self, "position");
    ahead->most = new_count(&self, "most");

    Expr *outer = copy_tests(loop, ahead->entry);
    if (!look_ahead(ahead))
        return NULL;
    int64_t iterations = only_block(&self);
    return iterations ? single_loop(&self, iterations) : outer_loop(&self, outer);
}

typedef struct Search {
    Map steps;
    bool has_changed;
} Search;

static void visit(Expr **slot, void *context) {
    Search *search = context;
    expr_each_child(*slot, visit, search);
    bool multiplies = false;
    if ((*slot)->kind == EXPR_LOOP)
        find_product(&(*slot)->loop.body, &multiplies);
    if (!multiplies || tails_of(&(*slot)->loop.body).count > TAIL_LIMIT)
        return;
    Expr *copy = copy_expr(&(Copier){0}, *slot);
    Bindings before = recount_loop(copy);
    note_steps(&search->steps, copy);
    Expr *batched = batch_loop(&search->steps, copy);
    if (batched) {
        *slot = expr_block(before, batched);
        search->has_changed = true;
    }
}

bool batch_products(Module *module) {
    Search search = {0};
    EACH(i, module->definitions) {
        note_steps(&search.steps, module->definitions.items[i]->function);
        visit(&module->definitions.items[i]->function, &search);
    }
    return search.has_changed;
}
