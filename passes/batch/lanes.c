// Takes apart the small tensors of a `vmap` whose rows each run a loop. Stacked, a state of two
// elements would be a matrix with a last axis of 2. As two scalars it becomes two vectors, with a
// lane for each row.
//
//     let %z = %y * %h;                     let %z0 = %y0 * %h;
//     max(%z)                        =>     let %z1 = %y1 * %h;
//                                           maximum(%z0, %z1)
//
// Each such tensor is still put together, for any step that needs it whole. Most are then unused.
#include "base/error.h"
#include "passes/batch/vmap.h"
#include "passes/transforms.h"
#include "passes/tree/copy.h"
#include "passes/tree/normalise.h"
#include "passes/tree/tails.h"

// Of the steps that it may make for one loop.
enum { STEP_LIMIT = 1500 };

// What is known of a value: a small tensor's elements, or a tuple's fields. Both are atoms.
typedef struct Splitter {
    Maker maker;
    Map parts; // from a Variable to its Exprs
    size_t made;
    bool has_split;
} Splitter;

static bool is_small(const Type *type) {
    return type_is_static(type) && type->tensor.dtype != DTYPE_FLOAT16 &&
           type_known_count(type) > 0 && type_known_count(type) <= SMALL_ROW;
}

static bool is_split(const Type *type) { return is_small(type) && type->tensor.rank > 0; }

static Tensor *tensor_of_type(const Type *type, DType dtype) {
    return tensor_new(dtype, type->tensor.rank, type_shape(type));
}

static Expr *part(Exprs parts, size_t index) {
    if (index >= parts.count)
        UNREACHABLE();
    return parts.items[index];
}

// Not kept for later, since the steps may be inside an arm.
static Exprs parts_of(Splitter *self, Expr *atom) {
    const Exprs *known = entry_for(&self->parts, atom);
    Exprs parts = {0};
    if (known)
        return *known;
    EACH(i, atom->type->parts)
        PUSH(parts, bind_value(self->maker.out, field_step(atom, i)));
    if (type_is_scalar(atom->type))
        PUSH(parts, atom);
    Expr *flat =
        is_split(atom->type) ? make_reshaped(self->maker, atom, 1, &(int64_t){CODE_INFER}) : NULL;
    for (int64_t i = 0; flat && i < type_known_count(atom->type); i++)
        PUSH(parts,
             make_rows_at(self->maker, flat, integer_constant(DTYPE_INT32, i, atom->location)));
    return parts;
}

static Expr *joined(Splitter *self, const Type *type, Exprs parts) {
    if (type_is_scalar(type))
        return part(parts, 0);
    Expr *whole =
        type->kind == TYPE_TUPLE
            ? bind_value(self->maker.out, tuple_step(parts, self->maker.location))
            : make_reshaped(self->maker, make_stack(self->maker, parts), type->tensor.rank,
                            tensor_of_type(type, type->tensor.dtype)->shape);
    map_set_address(&self->parts, whole->variable, duplicate(&parts, sizeof parts));
    return whole;
}

// ---- Values that pass through a branch or round a loop do so as tuples of their elements.

static const Type *exploded_type(const Type *type) {
    guard_stack(type->location);
    Types fields = {0};
    for (int64_t i = 0; is_split(type) && i < type_known_count(type); i++)
        PUSH(fields, type_tensor(type->tensor.dtype, 0, NULL));
    for (size_t i = 0; type->kind == TYPE_TUPLE && i < type->parts.count; i++)
        PUSH(fields, exploded_type(type->parts.items[i]));
    return fields.count ? type_tuple(fields) : type;
}

static Expr *explode(Splitter *self, Expr *atom, const Type *type) {
    if (!is_split(type) && (type->kind != TYPE_TUPLE || !type->parts.count))
        return atom_at(atom, atom);
    atom = atom_at(atom, atom);
    atom->type = is_split(type) ? type : atom->type;
    Exprs parts = parts_of(self, atom), fields = {0};
    EACH(i, parts)
        PUSH(fields,
             is_split(type) ? parts.items[i] : explode(self, parts.items[i], type->parts.items[i]));
    self->has_split |= is_split(type);
    return bind_value(self->maker.out, tuple_step(fields, self->maker.location));
}

static Expr *implode(Splitter *self, Expr *atom, const Type *type) {
    if (!is_split(type) && (type->kind != TYPE_TUPLE || !type->parts.count))
        return atom;
    Exprs parts = parts_of(self, atom);
    for (size_t i = 0; type->kind == TYPE_TUPLE && i < parts.count; i++)
        parts.items[i] = implode(self, parts.items[i], type->parts.items[i]);
    return joined(self, type, parts);
}

// ---- Operators. Applying one to made-up operands tells which elements go where.

typedef struct Probe {
    const Expr *step;
    Values operands; // the fields, if it takes a tuple
    Value result;
} Probe;

static void run_probe(void *context) {
    Probe *probe = context;
    const Operator *row = probe->step->op.row;
    Value tuple = value_tuple(tuple_new(probe->operands.count, probe->operands.items));
    probe->result = row->style == OPERANDS_TUPLE
                        ? operator_apply(row, probe->step->op.settings, &tuple, 1)
                        : operator_apply(row, probe->step->op.settings, probe->operands.items,
                                         probe->operands.count);
}

// Element i is `first + i * step`, but for the one at `odd`, which is 1 minus that.
static Value pattern(const Type *type, DType dtype, int64_t first, int64_t step, int64_t odd) {
    Tensor *tensor = tensor_of_type(type, dtype);
    for (int64_t i = 0; i < tensor->count; i++)
        element_store(dtype, tensor->data, i,
                      element_from_integer(dtype, i == odd ? 1 - first : first + i * step));
    return value_tensor(tensor);
}

static double probed(Value result, int64_t index) {
    const Tensor *tensor = value_to_tensor(result);
    return element_to_double(tensor->dtype, tensor_element(tensor, index));
}

static Expr *moved_to(Splitter *self, const Type *type, Value positions, Exprs elements) {
    Exprs parts = {0};
    EACH(i, type->parts)
        PUSH(parts, moved_to(self, type->parts.items[i], positions.tuple->fields[i], elements));
    for (int64_t i = 0; type->kind == TYPE_TENSOR && i < type_known_count(type); i++)
        PUSH(parts, elements.items[(size_t)probed(positions, i)]);
    return joined(self, type, parts);
}

// The data is the first operand or the whole tuple, and for a write also the last. A write that
// adds is tried on data of zeros.
static Expr *split_move(Splitter *self, const Expr *step, Exprs operands, bool adds) {
    Probe probe = {.step = step};
    Exprs elements = {0};
    EACH(i, operands) {
        Expr *operand = operands.items[i];
        bool is_data = !i || step->op.row->style == OPERANDS_TUPLE ||
                       (step->op.row->update && i + 1 == operands.count);
        if (!is_data && operand->kind != EXPR_CONSTANT)
            return NULL;
        PUSH(probe.operands,
             is_data ? pattern(operand->type, DTYPE_INT32, (int64_t)elements.count, i || !adds, -1)
                     : operand->constant);
        Exprs more = is_data ? parts_of(self, operand) : (Exprs){0};
        PUSH_ALL(elements, more);
    }
    if (speculate(run_probe, &probe))
        return NULL;
    if (!adds)
        return moved_to(self, step->type, probe.result, elements);
    Exprs sums = {0};
    for (int64_t i = 0; i < type_known_count(step->type); i++) {
        size_t added = (size_t)probed(probe.result, i);
        PUSH(sums,
             added ? make_scalar(self->maker, SCALAR_ADD, part(elements, i), part(elements, added))
                   : part(elements, i));
    }
    return joined(self, step->type, sums);
}

static Expr *split_elementwise(Splitter *self, const Expr *step, Exprs operands) {
    const Tensor *shape = tensor_of_type(step->type, DTYPE_BOOL);
    Exprs *elements = NEW_ARRAY(Exprs, operands.count), results = {0};
    EACH(i, operands)
        elements[i] = parts_of(self, operands.items[i]);
    for (int64_t at = 0; at < shape->count; at++) {
        Exprs scalars = {0};
        EACH(i, operands) {
            const Type *type = operands.items[i]->type;
            int64_t rest = at, stride = 1, index = 0;
            for (int back = 1; back <= type->tensor.rank;
                 rest /= shape->shape[shape->rank - back++]) {
                int64_t size = type->tensor.dims[type->tensor.rank - back].size;
                index += rest % size * stride;
                stride *= size;
            }
            PUSH(scalars, elements[i].items[index]);
        }
        PUSH(results, make_like(self->maker, step, scalars, NO_ATTRIBUTES));
    }
    return joined(self, step->type, results);
}

// A reduction, or a product, whose terms are then pairs.
static Expr *split_fold(Splitter *self, const Expr *step, Exprs operands, ScalarOp op) {
    Exprs left = parts_of(self, operands.items[0]), right = parts_of(self, LAST(operands));
    size_t count = (size_t)type_known_count(step->type),
           pairs = operands.count > 1 ? right.count : 1;
    Exprs results = {NEW_ARRAY(Expr *, count), count, count};
    int64_t neutral = op == SCALAR_MULTIPLY || op == SCALAR_MINIMUM;
    DType dtype = step->type->tensor.dtype;
    for (size_t term = 0; term < left.count * pairs; term++) {
        Probe probe = {.step = step};
        EACH(i, operands)
            PUSH(probe.operands, pattern(operands.items[i]->type, dtype, neutral, 0,
                                         (int64_t)(i ? term % pairs : term / pairs)));
        run_probe(&probe);
        for (size_t at = 0; at < count; at++) {
            if (probed(probe.result, (int64_t)at) == (double)neutral)
                continue;
            Expr *value = left.items[term / pairs];
            if (operands.count > 1)
                value = make_scalar(self->maker, SCALAR_MULTIPLY, value, right.items[term % pairs]);
            results.items[at] =
                results.items[at] ? make_scalar(self->maker, op, results.items[at], value) : value;
        }
    }
    EACH(i, results)
        if (!results.items[i])
            return NULL;
    return joined(self, step->type, results);
}

// NULL if the step must stay as it is.
static Expr *split_operator(Splitter *self, const Expr *step) {
    const Operator *row = step->op.row;
    if (row->style != OPERANDS_TENSORS && row->style != OPERANDS_TUPLE)
        return NULL;
    Exprs operands =
        row->style == OPERANDS_TUPLE ? parts_of(self, step->operands.items[0]) : step->operands;
    bool are_small = step->type->kind == TYPE_TUPLE || is_small(step->type),
         has_axes = is_split(step->type);
    EACH(i, step->type->parts)
        are_small &= is_small(step->type->parts.items[i]);
    EACH(i, operands) {
        are_small &= is_small(operands.items[i]->type);
        has_axes |= is_split(operands.items[i]->type);
    }
    Subscripts subscripts;
    if (!are_small || !has_axes || !operands.count || !operator_result_type(step))
        return NULL;
    if (has_trait(step, TRAIT_ELEMENTWISE))
        return split_elementwise(self, step, operands);
    if (has_trait(step,
                  TRAIT_RESHAPE | TRAIT_SELECTION | TRAIT_CONCATENATION | TRAIT_REARRANGEMENT))
        return split_move(self, step, operands, false);
    if (row->update && operator_subscripts(step, &subscripts) && !subscripts.has_points &&
        (subscripts.merge == SCALAR_NONE || subscripts.merge == SCALAR_ADD))
        return split_move(self, step, operands, subscripts.merge == SCALAR_ADD);
    ScalarOp fold = has_trait(step, TRAIT_PRODUCT) ? SCALAR_ADD : row->fold;
    DType dtype = step->type->kind == TYPE_TENSOR ? step->type->tensor.dtype : DTYPE_BOOL;
    return fold != SCALAR_NONE && dtype_is_float(dtype) &&
                   dtype == operands.items[0]->type->tensor.dtype
               ? split_fold(self, step, operands, fold)
               : NULL;
}

// ---- Bodies

static Expr *split_body(Splitter *self, Bindings first, Expr *body, const Type *type,
                        Variables carried);

// Makes it give its value exploded. `carried` are the variables of the loop around it, as they
// were.
static void split_control(Splitter *self, Expr *step, const Type *type, Variables carried) {
    Slots arms = arms_of(step);
    EACH(i, arms)
        *arms.items[i] = split_body(self, (Bindings){0}, *arms.items[i], type, carried);
    step->type = exploded_type(type);
    if (step->kind == EXPR_LOOP)
        carried = step->loop.variables;
    for (size_t i = 0; !arms.count && i < carried.count; i++)
        step->operands.items[i] = explode(self, step->operands.items[i], carried.items[i]->type);
    if (step->kind != EXPR_LOOP)
        return;
    Bindings first = {0}, *outer = self->maker.out;
    self->maker.out = &first;
    step->loop.variables = (Variables){0};
    EACH(i, carried) {
        Variable *old = carried.items[i];
        PUSH(step->loop.variables,
             variable_new(old->name, old->location, exploded_type(old->type)));
        Expr *whole =
            implode(self, expr_variable(LAST(step->loop.variables), old->location), old->type);
        PUSH(first, (Binding){old, whole});
        map_set_address(&self->parts, old, map_get_address(&self->parts, whole->variable));
    }
    self->maker.out = outer;
    step->loop.body = split_body(self, first, step->loop.body, type, carried);
}

static bool is_control(Expr *step) { return step->kind == EXPR_LOOP || arms_of(step).count; }

static void split_binding(Splitter *self, Binding binding) {
    Expr *step = binding.value, *value = NULL;
    size_t before = self->maker.out->count;
    self->maker.location = step->location;
    if (is_control(step)) {
        split_control(self, step, binding.variable->type, (Variables){0});
        value = implode(self, bind_value(self->maker.out, step), binding.variable->type);
    } else if (step->kind == EXPR_OPERATOR) {
        value = split_operator(self, step);
        self->made += self->maker.out->count - before;
    } else if (step->kind == EXPR_TUPLE) {
        value = joined(self, step->type, step->operands);
    } else if (step->kind == EXPR_FIELD) {
        value = part(parts_of(self, step->operands.items[0]), step->field);
    }
    PUSH(*self->maker.out, (Binding){binding.variable, value ? atom_at(value, step) : step});
    if (value && value->kind == EXPR_VARIABLE)
        map_set_address(&self->parts, binding.variable,
                        map_get_address(&self->parts, value->variable));
}

static Expr *split_body(Splitter *self, Bindings first, Expr *body, const Type *type,
                        Variables carried) {
    guard_stack(body->location);
    Bindings bindings = body_bindings(body), *outer = self->maker.out;
    self->maker.out = &first;
    EACH(i, bindings)
        split_binding(self, bindings.items[i]);
    Expr *last = body_result(body);
    if (is_control(last) || last->kind == EXPR_CONTINUE) {
        split_control(self, last, type, carried);
    } else {
        Binding named = {variable_new(NULL, last->location, type), last};
        if (!is_atom(last))
            split_binding(self, named);
        last = explode(self, is_atom(last) ? last : expr_variable(named.variable, last->location),
                       type);
    }
    self->maker.out = outer;
    return expr_block(first, last);
}

// Whether it has a loop, and no product of large operands, for which rows are better kept whole.
static bool has_small_state(const Expr *work) {
    Exprs nodes = expr_nodes(work);
    bool has_loop = false;
    EACH(i, nodes) {
        const Expr *node = nodes.items[i];
        has_loop |= node->kind == EXPR_LOOP;
        if (node->kind == EXPR_OPERATOR && node->op.row->terms && node->operands.count &&
            !(is_small(node->operands.items[0]->type) && is_small(LAST(node->operands)->type)))
            return false;
    }
    return has_loop;
}

typedef struct Search {
    const Map *steps;
    bool has_changed;
} Search;

static void visit(Expr **slot, void *context) {
    Search *search = context;
    CountedLoop counted;
    if (!recognise_map(search->steps, *slot, &counted) || !has_small_state(*counted.work)) {
        expr_each_child(*slot, visit, search);
        return;
    }
    Expr *work = copy_expr(&(Copier){0}, *counted.work);
    Bindings out = {0}, bindings = body_bindings(work);
    Splitter splitter = {.maker = {&out, work->location}};
    EACH(i, bindings)
        split_binding(&splitter, bindings.items[i]);
    if (!splitter.has_split || splitter.made > STEP_LIMIT)
        return;
    *counted.work = copy_expr(&(Copier){0}, expr_block(out, body_result(work)));
    search->has_changed = true;
}

bool split_lanes(Module *module) {
    Search search = {0};
    EACH(i, module->definitions) {
        search.steps = steps_within(module->definitions.items[i]->function);
        visit(&module->definitions.items[i]->function, &search);
    }
    return search.has_changed;
}
