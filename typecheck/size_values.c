// Named dimensions as values. A name has no value of its own at run time, so it is measured on a
// parameter that has it. In `def @f[n](%x: Tensor[(3, n), float32])`:
//
//     n                      =>   take(shape_of(%x), 1)
//     zeros(shape=[4 * n])   =>   dyn.zeros([4 * n]), whose type is Tensor[(4 * n), float32]
//
// These are rewritings of the parsed tree, which is then checked like any other.
#include "typecheck/checker.h"

#include "lang/dimension.h"
#include "ops/make.h"

static Expr *call_of(const char *name, Location location, Exprs operands, Attributes attributes) {
    Expr *callee = expr_new(EXPR_NAME, location, NULL);
    callee->name = name;
    Expr *call = expr_with(EXPR_CALL, location, NULL, 1, &callee);
    PUSH_ALL(call->operands, operands);
    PUSH_ALL(call->attributes, attributes);
    return call;
}

typedef struct Measure {
    const TypeParameter *name;
    DType dtype;
    Location location;
} Measure;

// `name(value, integer)`, unless that integer changes nothing.
static Expr *with_integer(Measure how, const char *name, Expr *value, int64_t integer,
                          int64_t neutral) {
    Expr *constant = integer_constant(how.dtype, integer, how.location);
    return integer == neutral
               ? value
               : call_of(name, how.location, OPERANDS(value, constant), NO_ATTRIBUTES);
}

// From a size of `value` that has the name and no other. NULL if it has none.
static Expr *measure_on(Measure how, Expr *value, const Term *term) {
    const Shape *shape = term->shape;
    for (int axis = 0; shape && shape->is_fixed && shape->is_reached && axis < shape->rank;
         axis++) {
        SizeSum sum = sum_of_dim(shape->dims[axis]);
        if (sum.terms.count != 1 || sum.terms.items[0].name != how.name)
            continue;
        Expr *sizes =
            call_of("shape_of", how.location, OPERANDS(value), WITH(attribute_dtype(how.dtype)));
        Expr *size = call_of("take", how.location,
                             OPERANDS(sizes, integer_constant(DTYPE_INT32, axis, how.location)),
                             NO_ATTRIBUTES);
        return with_integer(how, "divide", with_integer(how, "subtract", size, sum.constant, 0),
                            sum.terms.items[0].factor, 1);
    }
    for (size_t i = 0; term->head.kind == TYPE_TUPLE && i < term->parts.count; i++) {
        Expr *field = expr_with(EXPR_FIELD, how.location, NULL, 1, &value);
        field->field = i;
        Expr *size = measure_on(how, field, term->parts.items[i]);
        if (size)
            return size;
    }
    return NULL;
}

// An error is recorded if no parameter has the name.
static Expr *measure(Checker *checker, Measure how) {
    for (const Enclosing *outer = checker->unit->enclosing; outer; outer = outer->outer) {
        bool declares = false;
        EACH(i, outer->parsed->generics)
            declares |= outer->parsed->generics.items[i] == how.name;
        for (size_t i = 0; declares && i < outer->parsed->parameters.count; i++) {
            Variable *parameter = outer->parsed->parameters.items[i];
            const Local *local = map_get_address(&checker->unit->locals, parameter);
            Expr *size = parameter->type
                             ? measure_on(how, expr_variable(parameter, how.location), local->term)
                             : NULL;
            if (size)
                return size;
        }
    }
    refuse(checker, how.location, "%s has no value, as it is the size of no tensor parameter",
           how.name->name);
    Expr *faulty = expr_new(EXPR_NAME, how.location, NULL);
    faulty->name = FAULTY_NAME;
    return faulty;
}

const Expr *size_named(Checker *checker, const Expr *name) {
    for (const Enclosing *outer = checker->unit->enclosing; outer; outer = outer->outer)
        EACH(i, outer->parsed->generics) {
            const TypeParameter *parameter = outer->parsed->generics.items[i];
            if (string_equal(parameter->name, name->name))
                return measure(checker, (Measure){parameter, DTYPE_INT32, name->location});
        }
    return NULL;
}

// ---- In attributes

static Expr *sum_value(Checker *checker, SizeSum sum, Location location) {
    Expr *total = integer_constant(DTYPE_INT64, sum.constant, location);
    EACH(i, sum.terms) {
        Measure how = {sum.terms.items[i].name, DTYPE_INT64, location};
        Expr *term =
            with_integer(how, "multiply", measure(checker, how), sum.terms.items[i].factor, 1);
        total = call_of("add", location, OPERANDS(term, total), NO_ATTRIBUTES);
    }
    return total;
}

// The attributes that the operator's dyn. variant takes as its last operand.
static const struct {
    const char *name, *attribute;
} SIZED[] = {
    {"zeros", "shape"},      {"ones", "shape"}, {"full", "shape"},    {"broadcast_to", "shape"},
    {"reshape", "newshape"}, {"tile", "reps"},  {"one_hot", "depth"},
};

static bool takes_sizes(const Operator *row, const Attribute *attribute) {
    for (size_t i = 0; i < COUNT_OF(SIZED); i++)
        if (string_equal(SIZED[i].name, row->name))
            return string_equal(SIZED[i].attribute, attribute->name);
    return false;
}

static bool may_be_negative(SizeSum sum) {
    EACH(i, sum.terms)
        if (sum.terms.items[i].factor < 0)
            return true;
    return sum.terms.count && sum.constant < 0;
}

// The attribute's value as an operand, or NULL if it has something other than sizes.
static Expr *sizes_operand(Checker *checker, const Operator *row, const Attribute *attribute,
                           SizeSums *sizes) {
    const AttributeValue *value = &attribute->value;
    bool is_list = value->kind == ATTRIBUTE_LIST;
    Expr *tuple = expr_new(EXPR_TUPLE, attribute->location, NULL);
    for (size_t i = 0; i < (is_list ? value->list.count : 1); i++) {
        const AttributeValue *item = is_list ? &value->list.items[i] : value;
        if (item->kind != ATTRIBUTE_SIZE && item->kind != ATTRIBUTE_INTEGER)
            return NULL;
        SizeSum sum = item->kind == ATTRIBUTE_SIZE ? sum_of_name(item->size)
                                                   : (SizeSum){.constant = item->integer};
        PUSH(tuple->operands, sum_value(checker, sum, attribute->location));
        // To `reshape`, -1 is no size.
        sum.is_unknown = operator_attribute(row, "allowzero") && may_be_negative(sum);
        PUSH(*sizes, sum);
    }
    if (operator_attribute(row, attribute->name)->kind == SETTING_INTEGER)
        return is_list ? NULL : tuple->operands.items[0];
    return call_of("stack", attribute->location, OPERANDS(tuple), NO_ATTRIBUTES);
}

const Expr *with_sizes_as_operand(Checker *checker, const Operator *row, const Expr *call,
                                  SizeSums *sizes) {
    const Attribute *sized = NULL;
    EACH(i, call->attributes)
        if (takes_sizes(row, &call->attributes.items[i]) &&
            attribute_names_size(&call->attributes.items[i].value))
            sized = &call->attributes.items[i];
    Expr *operand = sized && call->operands.count - 1 == (size_t)row->least_arguments
                        ? sizes_operand(checker, row, sized, sizes)
                        : NULL;
    if (!operand)
        return NULL;
    Expr *dynamic =
        call_of(string_format("dyn.%s", row->name), call->location,
                (Exprs){call->operands.items + 1, call->operands.count - 1, 0}, NO_ATTRIBUTES);
    PUSH(dynamic->operands, operand);
    // A named size that is 0 means 0, and not the code that keeps an axis.
    bool allows_zero = operator_attribute(row, "allowzero") != NULL;
    EACH(i, *sizes)
        allows_zero &= sizes->items[i].terms.count || sizes->items[i].constant;
    EACH(i, call->attributes) {
        const Attribute *attribute = &call->attributes.items[i];
        allows_zero &= !string_equal(attribute->name, "allowzero");
        if (attribute != sized)
            PUSH(dynamic->attributes, *attribute);
    }
    if (allows_zero)
        PUSH(dynamic->attributes, attribute_integer("allowzero", true));
    return dynamic;
}
