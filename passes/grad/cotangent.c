// Zeros and sums of cotangents of any type. A list or a tree has a cotangent of the same structure.
#include "passes/grad/closures.h"
#include "passes/grad/reverser.h"
#include "passes/tree/normalise.h"
#include "passes/tree/tails.h"

// More come only from a data type whose fields have ever larger types.
enum { HELPER_LIMIT = 500 };

// The function that gives the zeros of a data type, or adds two of its values.
typedef struct Helper {
    const Type *type;
    bool adds;
    Definition *definition;
} Helper;

// Zeros like `a` if `b` is NULL; else the sum.
static Expr *combine(Reverser *self, Expr *a, Expr *b);

static Exprs combine_each(Reverser *self, Exprs a, const Exprs *b) {
    Exprs combined = {0};
    EACH(i, a)
        PUSH(combined, combine(self, a.items[i], b ? b->items[i] : NULL));
    return combined;
}

static bool has_static_shapes(const Type *type) {
    EACH(i, type->parts)
        if (!has_static_shapes(type->parts.items[i]))
            return false;
    return type->kind == TYPE_TUPLE || type_is_static(type);
}

static Expr *static_zeros(Reverser *self, const Type *type) {
    Exprs fields = {0};
    EACH(i, type->parts)
        PUSH(fields, static_zeros(self, type->parts.items[i]));
    return type->kind == TYPE_TUPLE ? emit_tuple(self, fields) : make_zeros(self->maker, type);
}

static Expr *combine_lists(Reverser *self, Expr *a, Expr *b) {
    const Type *item = a->type->parts.items[0];
    if (!b && has_static_shapes(item)) {
        Expr *length =
            emit_on_values(self, "list.length", type_tensor(DTYPE_INT32, 0, NULL), OPERANDS(a));
        return emit_on_values(self, "list.repeat", a->type,
                              OPERANDS(static_zeros(self, item), length));
    }
    Expr *nil = emit_nil(self, a->type);
    ListWalk *walk = walk_begin(self, a);
    Expr *done = walk_carry(walk, nil, NULL);
    Exprs other = b ? emit_uncons(self, walk_carry(walk, b, NULL)) : (Exprs){0}, next = {0};
    PUSH(next, emit_cons(self, combine(self, walk->item, b ? other.items[0] : NULL), done));
    if (b)
        PUSH(next, other.items[1]);
    return emit_on_values(self, "list.rev", a->type, OPERANDS(walk_end(self, walk, next).items[0]));
}

static Definition *define_helper(Reverser *self, const Type *type, bool adds) {
    Location location = self->maker.location;
    if (self->helpers.count == HELPER_LIMIT)
        fail(location, "cannot differentiate %s, whose fields have ever larger types",
             type->data.name);
    Expr *literal = expr_new(EXPR_FUNCTION, location, NULL);
    Function *function = &literal->function;
    for (int i = 0; i <= adds; i++)
        PUSH(function->parameters, variable_new(NULL, location, type));
    function->result = type;
    literal->type = type_of_function(function);
    Definition *definition =
        NEW_WITH(Definition, string_format(adds ? "%s.add" : "%s.zeros", type->data.name), location,
                 .function = literal);
    PUSH(self->helpers, NEW_WITH(Helper, type, adds, definition));
    PUSH(self->module->definitions, definition);
    Expr *match = function->body =
        expr_with(EXPR_MATCH, location, type, 1,
                  (Expr *[]){expr_variable(function->parameters.items[0], location)});
    EACH(i, type->data.declaration->constructors) {
        const Constructor *constructor = type->data.declaration->constructors.items[i];
        Bindings steps = {0}, *outer = redirect(self, &steps);
        Exprs a = add_arm(match, constructor);
        Exprs b = adds ? emit_destructure(self, expr_variable(LAST(function->parameters), location),
                                          constructor)
                       : a;
        Expr *result =
            emit_construct(self, type, constructor, combine_each(self, a, adds ? &b : NULL));
        LAST(match->match.arms).body = expr_block(steps, result);
        redirect(self, outer);
    }
    return definition;
}

static Expr *combine_data(Reverser *self, Expr *a, Expr *b) {
    Definition *definition = NULL;
    EACH(i, self->helpers)
        if (self->helpers.items[i]->adds == (b != NULL) &&
            type_equal(self->helpers.items[i]->type, a->type))
            definition = self->helpers.items[i]->definition;
    definition = definition ? definition : define_helper(self, a->type, b);
    Exprs operands =
        OPERANDS(expr_global(definition, definition->function->type, self->maker.location), a, b);
    operands.count -= !b;
    return emit_step(self, EXPR_CALL, a->type, operands);
}

static Expr *cast(Reverser *self, Expr *atom, const Type *type) {
    return atom ? bind_value(self->maker.out, closure_cast(atom_at(atom, atom), type)) : NULL;
}

static Expr *combine(Reverser *self, Expr *a, Expr *b) {
    const Type *type = a->type, *closure = self->module->closure;
    guard_stack(self->maker.location);
    if (b && !holds_floats(type))
        return a;
    if (type->kind == TYPE_TENSOR) {
        Expr *result =
            b ? make_scalar(self->maker, SCALAR_ADD, a, b) : make_zeros_like(self->maker, a);
        if (!result)
            fail(self->maker.location, "cannot differentiate this, since its shapes do not fit");
        return result;
    }
    if (type->kind == TYPE_TUPLE) {
        Exprs others = b ? emit_fields(self, b) : (Exprs){0};
        return emit_tuple(self, combine_each(self, emit_fields(self, a), b ? &others : NULL));
    }
    if (type->kind == TYPE_FUNCTION && closure)
        return cast(self, combine(self, cast(self, a, closure), cast(self, b, closure)), type);
    if (type->kind != TYPE_DATA || !type->data.declaration->constructors.count)
        return a;
    return type_is_list(type) ? combine_lists(self, a, b) : combine_data(self, a, b);
}

// ---- Trees of leaves

const Leaves *cotangent_from(Reverser *self, Expr *atom) {
    if (!atom || !holds_floats(atom->type))
        return NULL;
    if (atom->type->kind != TYPE_TUPLE)
        return NEW_WITH(Leaves, .atom = atom);
    Leaves *tuple = NEW(Leaves);
    EACH(i, atom->type->parts)
        PUSH(tuple->fields, cotangent_from(self, emit_field(self, atom, i)));
    return tuple;
}

const Leaves *cotangent_sum(Reverser *self, const Leaves *a, const Leaves *b) {
    if (!a || !b)
        return a ? a : b;
    Leaves *sum = NEW_WITH(Leaves, .atom = a->atom ? combine(self, a->atom, b->atom) : NULL);
    EACH(i, a->fields)
        PUSH(sum->fields, cotangent_sum(self, a->fields.items[i], b->fields.items[i]));
    return sum;
}

Expr *cotangent_atom(Reverser *self, const Leaves *cotangent, Expr *primal) {
    if (!cotangent || cotangent->atom)
        return cotangent ? cotangent->atom : combine(self, primal, NULL);
    Exprs fields = {0};
    EACH(i, cotangent->fields)
        PUSH(fields, cotangent_atom(self, cotangent->fields.items[i], emit_field(self, primal, i)));
    return emit_tuple(self, fields);
}

void flatten(Reverser *self, const Leaves *cotangent, const Leaves *which, Expr *primal,
             Exprs *atoms) {
    if (which && !which->fields.count)
        PUSH(*atoms, cotangent_atom(self, cotangent, primal));
    for (size_t i = 0; which && i < which->fields.count; i++)
        if (which->fields.items[i])
            flatten(self, leaves_field(cotangent, i), which->fields.items[i],
                    emit_field(self, primal, i), atoms);
}

const Leaves *unflatten(const Leaves *which, Expr ***cursor) {
    if (!which)
        return NULL;
    Leaves *leaves = NEW_WITH(Leaves, .atom = which->fields.count ? NULL : *(*cursor)++);
    EACH(i, which->fields)
        PUSH(leaves->fields, unflatten(which->fields.items[i], cursor));
    return leaves;
}

void add_leaf_variables(const Leaves *which, const Type *type, Location location, Exprs *atoms) {
    if (which && !which->fields.count)
        PUSH(*atoms, expr_variable(variable_new(NULL, location, type), location));
    for (size_t i = 0; which && i < which->fields.count; i++)
        add_leaf_variables(which->fields.items[i], type->parts.items[i], location, atoms);
}

const Leaves *cotangent_of(const Reverser *self, const Expr *atom) {
    return entry_for(&self->cotangents, atom);
}

void set_cotangent(Reverser *self, const Variable *variable, const Leaves *cotangent) {
    PUSH(self->trail, (Change){variable, map_get_address(&self->cotangents, variable)});
    map_set_address(&self->cotangents, variable, cotangent);
}

void accumulate(Reverser *self, const Expr *atom, const Leaves *cotangent) {
    if (atom->kind == EXPR_VARIABLE)
        cotangent = leaves_within(cotangent, active_leaves(&self->activity, atom->variable));
    if (atom->kind == EXPR_VARIABLE && cotangent)
        set_cotangent(self, atom->variable,
                      cotangent_sum(self, cotangent_of(self, atom), cotangent));
}

const Leaves *checked_cotangent(Reverser *self, Expr *given, Expr *primal) {
    if (!holds_floats(primal->type))
        return NULL;
    if (primal->type->kind == TYPE_TUPLE) {
        Leaves *tuple = NEW(Leaves);
        EACH(i, primal->type->parts)
            PUSH(tuple->fields,
                 checked_cotangent(self, emit_field(self, given, i), emit_field(self, primal, i)));
        return tuple;
    }
    bool is_sure = primal->type->kind != TYPE_TENSOR ||
                   (type_is_static(given->type) && type_equal(given->type, primal->type));
    return cotangent_from(
        self,
        is_sure ? given : emit_on_values(self, "cotangent", primal->type, OPERANDS(primal, given)));
}
