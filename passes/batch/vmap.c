// The vectoriser's client for `vmap`. That is a loop over rows, marked with `vmap.row()`, which
// gives leave to do its iterations side by side. Where that pays, each iteration does a block of
// rows.
//
//     loop (%t = 0, %ys = Nil) {                   loop (%t = 0, %ys = Nil) {
//       if (%t < %n) {                               if (%t < %n) {
//         vmap.row();                                  let %k = minimum(%n - %t, 256);
//         let %y = nn.dense(%x[%t], %w);       =>      let %y = nn.dense(%x[%t:%t + %k], %w);
//         continue(%t + 1, Cons(%y, %ys))              continue(%t + %k, the rows of %y, on %ys)
//       } else { %ys }                               } else { %ys }
//     }                                            }
//
// It pays if rows share one side of a product, or are so small that one alone would not fill a
// vector.
#include "passes/batch/vmap.h"

#include "base/arithmetic.h"
#include "passes/batch/vectorise.h"
#include "passes/grad/marks.h"
#include "passes/transforms.h"
#include "passes/tree/copy.h"
#include "passes/tree/normalise.h"
#include "passes/tree/tails.h"
#include "passes/tree/uses.h"
#include "typecheck/guard.h"

enum {
    BLOCK_COUNT = 1 << 17, // the elements of the widest value in a block
    LEAST_ROWS = 32,       // for a product to be worth its weights
    MOST_ROWS = 4096,
    // A loop on scalars takes this many rows. They fill some vectors, so that one's arithmetic
    // hides the others' latency, and few rows wait long for the last to end.
    LANES = 16,
};

bool recognise_map(const Map *steps, Expr *loop, CountedLoop *counted) {
    if (loop->kind != EXPR_LOOP || !recognise_counted(steps, loop, counted) || counted->may_leave ||
        counted->direction != 1 || counted->is_inclusive || !counted->is_met ||
        body_bindings(loop->loop.body).count > 1)
        return false;
    Bindings bindings = body_bindings(*counted->work);
    const Expr *next = body_result(*counted->work);
    bool is_map = false;
    EACH(i, bindings)
        is_map |= mark_of(bindings.items[i].value) == MARK_ROW && next->kind == EXPR_CONTINUE;
    Map uses = {0};
    if (is_map)
        tally_uses(&uses, *counted->work);
    for (size_t i = 0; is_map && i < next->operands.count; i++) {
        const Expr *cons = step_of(steps, next->operands.items[i]);
        const Variable *list = loop->loop.variables.items[i];
        is_map =
            i == counted->counter ||
            (cons && cons->kind == EXPR_CONSTRUCT && type_is_list(cons->type) &&
             cons->operands.count && referent(cons->operands.items[1]) == list &&
             use_count(&uses, list) == 1 && cons->operands.items[0]->type->kind == TYPE_TENSOR);
    }
    return is_map;
}

typedef struct Mapper {
    Vectoriser vectoriser; // first, so that it leads back here
    const CountedLoop *counted;
    Expr *first, *end; // the block's rows; NULL if it may repeat its last row
    const Expr *mark;
    bool has_loop;
} Mapper;

// Rows that fault are not told apart, so the message may be about another than the first of them.
static const Expr *admit_fault(Vectoriser *self, const Expr *step, bool is_uniform) {
    (void)self, (void)is_uniform;
    return step;
}

static const Batched *keep_mark(Vectoriser *self, const Expr *step) {
    Expr *copy = duplicate(step, sizeof *step);
    const Batched *operand =
        step->operands.count ? batched_of(self, step->operands.items[0]) : NULL;
    bool is_stacked = operand && operand->kind != BATCHED_UNIFORM;
    Expr *atom = !operand ? NULL : is_stacked ? stacked_atom(self, operand) : operand->atom;
    if (operand && !atom)
        return NULL;
    copy->operands = (Exprs){0};
    if (atom) {
        PUSH(copy->operands, atom_at(atom, step));
        copy->type = atom->type;
    }
    atom = bind_value(self->maker.out, copy);
    return is_stacked ? batched_stacked(self, step->type, atom) : batched_uniform(atom);
}

// All rows have one shape, so the first stands for them.
static const Batched *check_first_row(Vectoriser *self, const Expr *step) {
    const Batched *value = batched_of(self, step->operands.items[0]);
    bool is_uniform = value->kind == BATCHED_UNIFORM;
    Expr *atom = is_uniform                        ? value->atom
                 : step->type->kind == TYPE_TENSOR ? stacked_atom(self, value)
                                                   : NULL;
    if (!atom || (!is_uniform && !stacked_type(self, step->type)))
        return NULL;
    Expr *sample = is_uniform ? atom_at(atom, step)
                              : make_rows_at(self->maker, atom,
                                             integer_constant(DTYPE_INT32, 0, step->location));
    Expr *check = expr_with(EXPR_CHECK, step->location, step->type, 1, &sample);
    check->guard = step->guard;
    Expr *checked = bind_value(self->maker.out, check);
    if (is_uniform)
        return batched_uniform(checked);
    if (atom->type->tensor.rank != 1 + step->type->tensor.rank)
        return NULL;
    Expr *known = atom_at(atom, step);
    known->type = stacked_type(self, step->type);
    return batched_stacked(self, step->type, bind_value(self->maker.out, known));
}

static bool intercept(Vectoriser *vectoriser, const Expr *step, const Batched **result) {
    Mapper *self = (Mapper *)vectoriser;
    Linear index;
    self->has_loop |= step->kind == EXPR_LOOP;
    if (step == self->mark) {
        *result = batched_opaque();
    } else if (mark_of(step) == MARK_ROW || mark_of(step) == MARK_STOP) {
        *result = keep_mark(vectoriser, step);
    } else if (step->kind == EXPR_CHECK) {
        *result = check_first_row(vectoriser, step);
    } else if (self->first && !vectoriser->batch->parent && picks_row(step, &(Pick){0}) &&
               batched_of(vectoriser, step->operands.items[0])->kind == BATCHED_UNIFORM &&
               step->operands.items[0]->type->tensor.rank > 0 &&
               walks_rows(self->counted, step->operands.items[1], step->operands.items[0],
                          &index) &&
               index.per_iteration == 1 && !index.offset) {
        Expr *rows = make_rows_between(vectoriser->maker,
                                       batched_of(vectoriser, step->operands.items[0])->atom,
                                       self->first, self->end);
        *result = batched_stacked(vectoriser, step->type, rows);
    } else {
        return false;
    }
    return true;
}

static Expr *on_list(Maker maker, const char *name, const Expr *list, Exprs operands) {
    return bind_value(maker.out,
                      operator_step(name, list->type, maker.location, operands, NO_ATTRIBUTES));
}

// The working arm for blocks of up to `rows` rows; NULL if it cannot be vectorised. A block that
// `is_padded` always has that many, and repeats its last row for that.
static Expr *block_of_rows(Mapper *self, const CountedLoop *counted, int64_t rows, bool is_padded) {
    const Expr *loop = counted->loop, *work = *counted->work, *next = body_result((Expr *)work);
    Bindings out = {0}, bindings = body_bindings(work);
    Maker maker = {&out, loop->location};
    Expr *first = expr_variable(loop->loop.variables.items[counted->counter], loop->location);
    Expr *left = make_scalar(maker, SCALAR_SUBTRACT, counted->bound, first);
    Expr *count = make_with_integer(maker, SCALAR_MINIMUM, left, rows);
    Expr *end = make_scalar(maker, SCALAR_ADD, first, count);
    Batch *batch = NEW_WITH(
        Batch, .count = is_padded ? integer_constant(DTYPE_INT32, rows, loop->location) : count);
    Expr *indices =
        make_scalar(maker, SCALAR_MINIMUM,
                    make_scalar(maker, SCALAR_ADD, first, make_range(maker, batch->count)),
                    make_with_integer(maker, SCALAR_SUBTRACT, end, 1));
    *self = (Mapper){{maker, batch, .fuel = 64 * expr_size(work), .admit_fault = admit_fault,
                      .intercept = intercept, .is_independent = true, .widest = 1},
                     counted,
                     .first = is_padded ? NULL : first,
                     .end = end};
    Vectoriser *vectoriser = &self->vectoriser;
    map_set_address(&vectoriser->values, first->variable,
                    batched_stacked(vectoriser, first->type, indices));
    Map conses = {0};
    EACH(i, next->operands)
        if (i != counted->counter)
            map_add_address(&conses, referent(next->operands.items[i]));
    EACH(i, bindings) {
        if (!self->mark && mark_of(bindings.items[i].value) == MARK_ROW)
            self->mark = bindings.items[i].value;
        if (map_get_address(&conses, bindings.items[i].variable))
            continue;
        const Batched *value = vectorise_step(vectoriser, bindings.items[i].value);
        if (!value)
            return NULL;
        map_set_address(&vectoriser->values, bindings.items[i].variable, value);
    }
    Expr *resume = expr_new(EXPR_CONTINUE, next->location, next->type);
    EACH(i, next->operands) {
        if (i == counted->counter) {
            PUSH(resume->operands, end);
            continue;
        }
        Expr *const *cons = step_of(counted->steps, next->operands.items[i])->operands.items;
        Expr *stacked = stacked_atom(vectoriser, batched_of(vectoriser, cons[0]));
        if (stacked && is_padded)
            stacked = make_rows_between(maker, stacked,
                                        integer_constant(DTYPE_INT32, 0, loop->location), count);
        if (!stacked)
            return NULL;
        Expr *items = on_list(maker, "list.rev", cons[1],
                              OPERANDS(on_list(maker, "list.unstack", cons[1], OPERANDS(stacked))));
        PUSH(resume->operands, on_list(maker, "list.concat", cons[1], OPERANDS(items, cons[1])));
    }
    return copy_expr(&(Copier){0}, expr_block(out, resume));
}

// A first try tells what the rows are like, and so how many a block should have.
static bool vectorise_map(const CountedLoop *counted) {
    Mapper trial;
    if (!block_of_rows(&trial, counted, LANES, false))
        return false;
    const Vectoriser *found = &trial.vectoriser;
    bool is_small = found->widest <= SMALL_ROW && !found->repeats_work &&
                    (trial.has_loop || !found->has_unknown_size);
    if (!found->shares_a_factor && !is_small)
        return false;
    bool has_lanes = !found->shares_a_factor && trial.has_loop;
    int64_t rows = has_lanes ? LANES
                   : found->has_unknown_size
                       ? 2 * LEAST_ROWS
                       : larger(smaller(BLOCK_COUNT / found->widest, MOST_ROWS), LEAST_ROWS);
    Expr *work = block_of_rows(&trial, counted, rows, has_lanes);
    if (work)
        *counted->work = work;
    return work;
}

typedef struct Search {
    const Map *steps;
    bool is_last; // nothing else is marked, so a loop that is left now will stay as it is
    bool has_changed;
} Search;

// The outermost goes first, and takes those inside it along as plain loops.
static void visit(Expr **slot, void *context) {
    Search *search = context;
    CountedLoop counted;
    if (recognise_map(search->steps, *slot, &counted) && vectorise_map(&counted)) {
        search->has_changed = true;
    } else if (search->is_last && mark_of(*slot) == MARK_ROW) {
        *slot = expr_new(EXPR_TUPLE, (*slot)->location, (*slot)->type);
        search->has_changed = true;
    } else {
        expr_each_child(*slot, visit, search);
    }
}

bool vectorise_maps(Module *module) {
    Search search = {.is_last = !module_has_marks(module)};
    EACH(i, module->definitions) {
        search.steps = steps_within(module->definitions.items[i]->function);
        visit(&module->definitions.items[i]->function, &search);
    }
    return search.has_changed;
}
