// Making terms, copying them, and turning them back into types.
#include "typecheck/solver.h"

static Term *term_new(Type head, Terms parts) {
    head.parts = (Types){0};
    return NEW_WITH(Term, .head = head, .parts = parts);
}

Term *term_unknown(void) { return term_compound(TYPE_HOLE, (Terms){0}); }
Term *term_compound(TypeKind kind, Terms parts) { return term_new((Type){.kind = kind}, parts); }

Term *term_data(const DataType *declaration, Terms arguments) {
    return term_new((Type){.kind = TYPE_DATA, .data = {declaration->name, declaration}}, arguments);
}

Term *term_tensor(DType dtype, Shape *shape) {
    return NEW_WITH(Term, .head = {.kind = TYPE_TENSOR, .tensor.dtype = dtype}, .shape = shape);
}

Terms unknown_terms(size_t count) {
    Terms terms = {0};
    while (terms.count < count)
        PUSH(terms, term_unknown());
    return terms;
}

Term *term_from_type(Solver *solver, const Type *type) {
    if (type->kind == TYPE_TENSOR) {
        Shape *shape = shape_fixed(solver, type->tensor.rank, type->tensor.dims);
        shape->rank_origin = type->location;
        return term_tensor(type->tensor.dtype, shape);
    }
    guard_stack(type->location);
    Terms parts = {0};
    EACH(i, type->parts)
        PUSH(parts, term_from_type(solver, type->parts.items[i]));
    return term_new(*type, parts);
}

typedef struct Substitution {
    TypeParameters parameters;
    Terms arguments;
    DimVariables dimensions;
    Location use;
} Substitution;

static bool mentions_dimension(const Shape *shape, DimVariables dimensions) {
    for (int axis = 0; shape->is_reached && axis < shape->rank; axis++)
        EACH(i, dimensions)
            if (dimension_mentions(shape->dims[axis].name, dimensions.items[i]->name))
                return true;
    return false;
}

// Shares whatever the substitution does not touch, so an inferred shape stays one shape for all
// uses.
static Term *substitute(Solver *solver, Term *term, const Substitution *substitution) {
    solver_spend(solver, substitution->use);
    if (term->head.kind == TYPE_PARAMETER)
        EACH(i, substitution->parameters)
            if (substitution->parameters.items[i] == term->head.parameter)
                return substitution->arguments.items[i];
    if (term->shape && mentions_dimension(term->shape, substitution->dimensions)) {
        term->shape->is_fixed = true; // the copy could not follow it if it widened
        return term_tensor(term->head.tensor.dtype,
                           shape_from_pattern(solver, term->shape, substitution->dimensions));
    }
    Terms parts = {0};
    bool is_changed = false;
    EACH(i, term->parts) {
        PUSH(parts, substitute(solver, term->parts.items[i], substitution));
        is_changed |= LAST(parts) != term->parts.items[i];
    }
    return is_changed ? term_new(term->head, parts) : term;
}

Term *term_substitute(Solver *solver, Term *term, TypeParameters parameters, Terms arguments) {
    return substitute(solver, term,
                      &(Substitution){.parameters = parameters, .arguments = arguments});
}

Term *term_instantiate(Solver *solver, Term *function, Location use) {
    if (function->head.kind != TYPE_FUNCTION || !function->head.generics.count)
        return function;
    TypeParameters generics = function->head.generics;
    Substitution substitution = {generics, unknown_terms(generics.count), .use = use};
    EACH(i, generics)
        if (generics.items[i]->is_dimension)
            PUSH(substitution.dimensions, NEW_WITH(DimVariable, .name = generics.items[i]));
    return term_compound(TYPE_FUNCTION, substitute(solver, function, &substitution)->parts);
}

Term *term_placed_at(Solver *solver, Term *term, Location use) {
    solver_spend(solver, use);
    const Shape *written = term->shape;
    if (written && written->is_fixed && written->is_reached && !written->pattern && written->rank) {
        Shape *shape = shape_fixed(solver, written->rank, written->dims);
        shape->rank_origin = location_is_users(written->rank_origin) ? written->rank_origin : use;
        for (int axis = 0; axis < shape->rank; axis++)
            if (!location_is_users(shape->dims[axis].origin))
                shape->dims[axis].origin = use;
        return term_tensor(term->head.tensor.dtype, shape);
    }
    Terms parts = {0};
    bool is_changed = false;
    EACH(i, term->parts) {
        PUSH(parts, term_placed_at(solver, term->parts.items[i], use));
        is_changed |= LAST(parts) != term->parts.items[i];
    }
    return is_changed ? term_new(term->head, parts) : term;
}

static void set_shape(Type *type, const Shape *shape) {
    type->tensor.rank = shape->is_reached && shape->rank >= 0 ? shape->rank : RANK_UNKNOWN;
    type->location = shape->rank_origin;
    if (type->tensor.rank <= 0)
        return;
    Dim *dims = duplicate(shape->dims, shape->rank * sizeof(Dim));
    for (int axis = 0; axis < shape->rank; axis++)
        if (dims[axis].size == SIZE_CLASH)
            dims[axis].size = SIZE_UNKNOWN;
    type->tensor.dims = dims;
}

const Type *term_to_type(Solver *solver, Term *term, Location location) {
    if (term->solved)
        return term->solved;
    guard_stack(location);
    Type *type = duplicate(&term->head, sizeof(Type));
    if (term_is_unknown(term) && solver->is_solved)
        type->kind = TYPE_TUPLE;
    if (term->shape)
        set_shape(type, term->shape);
    // Terms share their parts, so a short program can have a type that is too large to write down.
    term->solved_size = 1;
    EACH(i, term->parts) {
        PUSH(type->parts, term_to_type(solver, term->parts.items[i], location));
        term->solved_size += term->parts.items[i]->solved_size;
    }
    if (term->solved_size > TYPE_SIZE_LIMIT)
        fail(location, "this type is past the limit of %d parts", TYPE_SIZE_LIMIT);
    return term->solved = type;
}
