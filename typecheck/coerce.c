// Inserts a run-time check wherever a value's solved type says less than its use requires.
//
// A check moves into the arms of an `if` or `match` and into the body of a function literal, so it
// lands only on the values that need it. A named dimension has no value of its own at run time: the
// value is checked in a tuple behind a parameter that has the name, its *witness*.
#include "typecheck/checker.h"

#include "typecheck/guard.h"

typedef struct Demand {
    const Map *witnesses; // TypeParameter -> Variable
    Location blame;
    const char *subject;
} Demand;

// A mention in a sum counts twice, since it needs a check even if it is the only one.
static size_t count_mentions(const Type *type, const TypeParameter *name) {
    size_t count = 0;
    for (int axis = 0; type->kind == TYPE_TENSOR && axis < type->tensor.rank; axis++) {
        const TypeParameter *written = type->tensor.dims[axis].name;
        count += written == name ? 1 : 2 * dimension_mentions(written, name);
    }
    if (type->kind == TYPE_TUPLE || type->kind == TYPE_DATA)
        EACH(i, type->parts)
            count += count_mentions(type->parts.items[i], name);
    return count;
}

static const Type *without_names(const Type *type) {
    if (type->kind == TYPE_FUNCTION || type->kind == TYPE_REF)
        return type;
    Type *copy = duplicate(type, sizeof *type);
    copy->parts = (Types){0};
    EACH(i, type->parts)
        PUSH(copy->parts, without_names(type->parts.items[i]));
    if (type->kind == TYPE_TENSOR && type->tensor.rank > 0) {
        Dim *dims = duplicate(type->tensor.dims, type->tensor.rank * sizeof(Dim));
        for (int axis = 0; axis < type->tensor.rank; axis++)
            dims[axis].name = NULL;
        copy->tensor.dims = dims;
    }
    return copy;
}

// The witnesses of the names that `to` has where `from` does not.
static void find_witnesses(const Type *from, const Type *to, const Demand *demand,
                           Variables *found) {
    if (from == to || from->kind != to->kind)
        return;
    for (int axis = 0; to->kind == TYPE_TENSOR && axis < to->tensor.rank; axis++) {
        const TypeParameter *name = to->tensor.dims[axis].name;
        if (!name || (from->tensor.rank == to->tensor.rank &&
                      same_dimension(from->tensor.dims[axis].name, name)))
            continue;
        SizeSum sum = sum_of_name(name);
        EACH(term, sum.terms) {
            Variable *witness = map_get_address(demand->witnesses, sum.terms.items[term].name);
            EACH(i, *found)
                if (found->items[i] == witness)
                    witness = NULL;
            if (witness)
                PUSH(*found, witness);
        }
    }
    if (to->kind == TYPE_TUPLE || to->kind == TYPE_DATA)
        EACH(i, to->parts)
            find_witnesses(from->parts.items[i], to->parts.items[i], demand, found);
}

static Expr *check_node(Expr *value, const Type *to, const Demand *demand) {
    Expr *check = expr_with(EXPR_CHECK, demand->blame, to, 1, &value);
    check->guard = guard_new(value->type, to, demand->blame, demand->subject);
    return check;
}

static Expr *checked(Expr *value, const Type *to, const Demand *demand) {
    Variables witnesses = {0};
    find_witnesses(value->type, to, demand, &witnesses);
    if (!witnesses.count)
        return check_node(value, to, demand);
    Expr *tuple = expr_new(EXPR_TUPLE, value->location, NULL);
    Types given = {0}, wanted = {0};
    EACH(i, witnesses) {
        PUSH(tuple->operands, expr_variable(witnesses.items[i], value->location));
        PUSH(given, without_names(witnesses.items[i]->type));
        PUSH(wanted, witnesses.items[i]->type);
    }
    PUSH(tuple->operands, value);
    PUSH(given, value->type);
    PUSH(wanted, to);
    tuple->type = type_tuple(given);
    Expr *field = expr_with(EXPR_FIELD, value->location, to, 1,
                            (Expr *[]){check_node(tuple, type_tuple(wanted), demand)});
    field->field = witnesses.count;
    return field;
}

static void coerce(Expr *expr, const Type *from, const Type *to, const Demand *demand);

static void coerce_part(Expr *part, const Type *to, const Demand *demand) {
    coerce(part, part->type, to, demand);
}

static void coerce_literal(Expr *literal, const Type *from, const Type *to, const Demand *demand) {
    Function *function = &literal->function;
    Demand part = {demand->witnesses, demand->blame,
                   string_format("the result of %s", demand->subject)};
    coerce(function->body, function_type_result(from), function_type_result(to), &part);
    Bindings entry = {0};
    EACH(i, function->parameters) {
        Variable *inner = function->parameters.items[i];
        if (!guard_new(to->parts.items[i], from->parts.items[i], NOWHERE, ""))
            continue;
        function->parameters.items[i] =
            variable_new(inner->name, inner->location, to->parts.items[i]);
        PUSH(entry,
             (Binding){inner, expr_variable(function->parameters.items[i], inner->location)});
        part.subject = string_format("argument %zu given to %s", i + 1, demand->subject);
        coerce_part(LAST(entry).value, from->parts.items[i], &part);
    }
    function->body = expr_block(entry, function->body);
    if (!function->generics.count)
        function->result = function_type_result(to);
}

static void coerce(Expr *expr, const Type *from, const Type *to, const Demand *demand) {
    if (!guard_new(from, to, demand->blame, demand->subject))
        return;
    if (expr->kind == EXPR_BLOCK) {
        coerce_part(expr->block.result, to, demand);
    } else if (expr->kind == EXPR_IF) {
        coerce_part(expr->operands.items[1], to, demand);
        coerce_part(expr->operands.items[2], to, demand);
    } else if (expr->kind == EXPR_MATCH) {
        EACH(i, expr->match.arms)
            coerce_part(expr->match.arms.items[i].body, to, demand);
    } else if (expr->kind == EXPR_FUNCTION) {
        coerce_literal(expr, from, to, demand);
        if (expr->function.generics.count)
            return;
    } else {
        Expr *value = duplicate(expr, sizeof *expr);
        value->type = from;
        *expr = *checked(value, to, demand);
    }
    expr->type = to;
}

// Whether the name is a size of the type by itself, or else is the only name in one.
static bool has_size(const Type *type, const TypeParameter *name, bool by_itself) {
    for (int axis = 0; type->kind == TYPE_TENSOR && axis < type->tensor.rank; axis++) {
        const TypeParameter *written = type->tensor.dims[axis].name;
        if (written == name ||
            (!by_itself && dimension_mentions(written, name) && written->sum.terms.count == 1))
            return true;
    }
    if (type->kind == TYPE_TUPLE || type->kind == TYPE_DATA)
        EACH(i, type->parts)
            if (has_size(type->parts.items[i], name, by_itself))
                return true;
    return false;
}

// A tensor makes the best witness and data the worst, as a list may be empty. Between equals, a
// size `n` is better than a sum such as `2 * n`.
static void choose_witnesses(const Function *function, Map *witnesses) {
    EACH(i, function->generics) {
        const TypeParameter *name = function->generics.items[i];
        int best = 0;
        EACH(j, function->parameters) {
            Variable *parameter = function->parameters.items[j];
            int merit = has_size(parameter->type, name, false) *
                        (1 + has_size(parameter->type, name, true) +
                         2 * (parameter->type->kind == TYPE_TENSOR) +
                         2 * (parameter->type->kind != TYPE_DATA));
            if (merit > best)
                map_set_address(witnesses, name, parameter);
            best = merit > best ? merit : best;
        }
    }
}

// A caller that passes `?` for a name cannot know that its arguments agree, so the function checks.
// The checks have no place, which blames the call.
static void check_arguments_agree(SizedFunction sized, const Map *witnesses) {
    Function *function = sized.function;
    Bindings entry = {0};
    EACH(i, function->parameters) {
        Variable *parameter = function->parameters.items[i];
        bool must_agree = false;
        EACH(j, function->generics) {
            const TypeParameter *name = function->generics.items[j];
            must_agree |= count_mentions(parameter->type, name) >
                          (map_get_address(witnesses, name) == parameter);
        }
        if (!must_agree)
            continue;
        Demand demand = {witnesses, NOWHERE,
                         string_format("argument %zu of %s", i + 1, sized.name)};
        Expr *value = expr_variable(parameter, parameter->location);
        coerce(value, without_names(parameter->type), parameter->type, &demand);
        PUSH(entry, (Binding){variable_new(NULL, parameter->location, parameter->type), value});
    }
    function->body = expr_block(entry, function->body);
}

void insert_checks(Checker *checker) {
    Map witnesses = {0};
    EACH(i, checker->sized_functions)
        choose_witnesses(checker->sized_functions.items[i].function, &witnesses);
    EACH(i, checker->sized_functions)
        check_arguments_agree(checker->sized_functions.items[i], &witnesses);
    EACH(i, checker->coercions) {
        const Site *site = checker->coercions.items[i].site;
        const Type *from = term_to_type(&checker->solver, site->from, site->location);
        const Type *to = term_to_type(&checker->solver, site->to, site->location);
        coerce(checker->coercions.items[i].expr, from, to,
               &(Demand){&witnesses, site->location, site->subject});
    }
}
