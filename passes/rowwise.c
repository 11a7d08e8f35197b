// Doing an operator to many rows at once.
#include "passes/rowwise.h"

#include "lang/text/notation.h"
#include "passes/normalise.h"
#include "passes/operators.h"
#include "passes/precision.h"

static int rank_of(const Expr *expr) { return expr->type->tensor.rank; }
static int row_rank(RowOperand operand) { return rank_of(operand.atom) - operand.is_stacked; }

Exprs tensor_operands(const Map *steps, const Expr *step) {
    if (step->op.row->style != OPERANDS_TUPLE)
        return step->operands;
    return step_of(steps, step->operands.items[0])->operands;
}

const Type *type_of_rows(const Type *row) {
    if (row->kind == TYPE_TUPLE) {
        Types parts = {0};
        EACH(i, row->parts) {
            const Type *part = row->parts.items[i];
            PUSH(parts, part->kind == TYPE_TENSOR ? type_of_rows(part) : NULL);
            if (!LAST(parts))
                return NULL;
        }
        return type_tuple(parts);
    }
    if (row->kind != TYPE_TENSOR || row->tensor.rank == RANK_UNKNOWN ||
        row->tensor.rank >= RANK_LIMIT)
        return NULL;
    int64_t shape[RANK_LIMIT] = {SIZE_UNKNOWN};
    for (int axis = 0; axis < row->tensor.rank; axis++)
        shape[1 + axis] = row->tensor.dims[axis].size;
    return type_tensor(row->tensor.dtype, 1 + row->tensor.rank, shape);
}

bool picks_along(const Expr *step, int *axis) {
    if (is_operator(step, "take")) {
        int rank = rank_of(step->operands.items[0]);
        int64_t given = integer_attribute(step, "axis", 0);
        *axis = (int)(given < 0 ? given + rank : given);
        return (attribute_of(step, "axis") || rank == 1) && given >= -rank && given < rank &&
               !integer_attribute(step, "batch_dims", 0);
    }
    if (!is_operator(step, INDEX_OPERATOR))
        return false;
    const char *rest = attribute_of(step, INDEX_ATTRIBUTE)->string;
    for (*axis = 0; !strncmp(rest, ":,", 2); rest += 2)
        ++*axis;
    if (*rest++ != '_')
        return false;
    while (!strncmp(rest, ",:", 2))
        rest += 2;
    return !*rest && *axis < rank_of(step->operands.items[0]);
}

// One step that is being lifted.
typedef struct Lift {
    const Expr *step;
    RowOperands operands;
    Exprs atoms; // of the new step
    Bindings *out;
} Lift;

static bool only_stacks(const Lift *self, size_t operand) {
    EACH(i, self->operands)
        if (self->operands.items[i].is_stacked != (i == operand))
            return false;
    return true;
}

static Expr *apply_to(const Lift *self, const char *name, Exprs atoms, Attributes attributes) {
    return operator_step(name, self->step->location, atoms, attributes);
}

static Expr *emit(const Lift *self, const char *name, Exprs atoms, Attributes attributes) {
    return bind_value(self->out, apply_to(self, name, atoms, attributes));
}

// The same operator on the new atoms, with `changed` in the place of attributes of those names.
static Expr *apply(const Lift *self, Attributes changed) {
    Attributes attributes = {0};
    EACH(i, changed)
        PUSH(attributes, changed.items[i]);
    EACH(i, self->step->op.attributes) {
        Attribute old = self->step->op.attributes.items[i];
        bool is_kept = true;
        EACH(j, changed)
            is_kept &= !string_equal(old.name, changed.items[j].name);
        if (is_kept)
            PUSH(attributes, old);
    }
    Exprs atoms = self->atoms;
    if (self->step->op.row->style != OPERANDS_TUPLE)
        return apply_to(self, self->step->op.name, atoms, attributes);
    Expr *tuple = bind_value(self->out, tuple_step(atoms, self->step->location));
    return apply_to(self, self->step->op.name, OPERANDS(tuple), attributes);
}

// ---- Axes

typedef struct Axes {
    int count;
    int64_t items[RANK_LIMIT];
} Axes;

// An axis that is counted from the end is not moved by a new first one.
static int64_t shifted(int64_t axis) { return axis < 0 ? axis : axis + 1; }

// The axes that an attribute lists, as those of the stacked tensor and counted from the front.
static Axes listed_axes(const Lift *self, const char *name) {
    const AttributeValue *value = attribute_of(self->step, name);
    bool is_list = value && value->kind == ATTRIBUTE_LIST;
    Axes axes = {.count = is_list ? (int)value->list.count : value != NULL};
    for (int i = 0; i < axes.count; i++) {
        int64_t axis = is_list ? value->list.items[i].integer : value->integer;
        axes.items[i] = axis < 0 ? axis + rank_of(self->atoms.items[0]) : axis + 1;
    }
    return axes;
}

static Attribute attribute_axes(const char *name, Axes axes) {
    return attribute_integers(name, axes.count, axes.items);
}

// Moves one axis of a step's result to another place.
static Expr *move_axis(const Lift *self, Expr *step, int from, int to) {
    if (!step->type || from == to)
        return step;
    Axes axes = {.count = rank_of(step)};
    for (int axis = 0, other = 0; axis < axes.count; axis++) {
        other += other == from;
        axes.items[axis] = axis == to ? from : other++;
    }
    return apply_to(self, "transpose", OPERANDS(bind_value(self->out, step)),
                    ATTRIBUTES(attribute_axes("axes", axes)));
}

// ---- The forms

// The new axis must come first in the broadcast, which it does when each row has the result's rank.
static Expr *lift_elementwise(Lift *self) {
    EACH(i, self->operands) {
        int missing = rank_of(self->step) - row_rank(self->operands.items[i]);
        if (self->operands.items[i].is_stacked && missing > 0)
            self->atoms.items[i] = emit(self, "expand_dims", OPERANDS(self->atoms.items[i]),
                                        ATTRIBUTES(attribute_integer("axis", 1),
                                                   attribute_integer("num_newaxis", missing)));
    }
    return apply(self, NO_ATTRIBUTES);
}

static Expr *lift_along(Lift *self, int64_t default_axis) {
    int64_t axis = shifted(integer_attribute(self->step, "axis", default_axis));
    return apply(self, ATTRIBUTES(attribute_integer("axis", axis)));
}

static Expr *lift_along_first(Lift *self) {
    return only_stacks(self, 0) ? lift_along(self, 0) : NULL;
}

static Expr *lift_along_channels(Lift *self) {
    return only_stacks(self, 0) ? lift_along(self, 1) : NULL;
}

static Expr *lift_along_last(Lift *self) {
    return only_stacks(self, 0) ? lift_along(self, -1) : NULL;
}

// As many copies of `fixed` as `stacked` has rows.
static Expr *repeat_for_rows(const Lift *self, Expr *fixed, Expr *stacked) {
    Expr *zero = integer_constant(DTYPE_INT32, 0, self->step->location);
    Attribute first_axis = attribute_integer("axis", 0), dtype = attribute_string("dtype", "int32");
    Expr *shape = emit(self, "shape_of", OPERANDS(stacked), ATTRIBUTES(dtype));
    Expr *rows = emit(self, "take", OPERANDS(shape, zero), NO_ATTRIBUTES);
    Expr *one = integer_constant(DTYPE_INT32, 1, self->step->location);
    Expr *clipped = emit(self, "arange", OPERANDS(zero, rows, one), ATTRIBUTES(dtype));
    Expr *row = emit(self, "expand_dims", OPERANDS(fixed), ATTRIBUTES(first_axis));
    return emit(self, "take", OPERANDS(row, clipped), ATTRIBUTES(first_axis));
}

static Expr *lift_join(Lift *self) {
    size_t stacked = 0;
    while (!self->operands.items[stacked].is_stacked)
        stacked++;
    EACH(i, self->operands)
        if (!self->operands.items[i].is_stacked)
            self->atoms.items[i] =
                repeat_for_rows(self, self->atoms.items[i], self->atoms.items[stacked]);
    return lift_along(self, 0);
}

static Expr *lift_reshape(Lift *self) {
    const Type *row = self->step->type;
    if (!only_stacks(self, 0) || !type_is_static(row) || !type_known_count(row))
        return NULL;
    Axes shape = {1, {-1}};
    for (int axis = 0; axis < row->tensor.rank; axis++)
        shape.items[shape.count++] = row->tensor.dims[axis].size;
    return apply_to(self, "reshape", OPERANDS(self->atoms.items[0]),
                    ATTRIBUTES(attribute_axes("newshape", shape)));
}

static Expr *lift_squeeze(Lift *self) {
    Axes axes = listed_axes(self, "axis");
    return axes.count ? apply(self, ATTRIBUTES(attribute_axes("axis", axes))) : lift_reshape(self);
}

static Expr *lift_transpose(Lift *self) {
    Axes listed = listed_axes(self, "axes"), axes = {.count = rank_of(self->atoms.items[0])};
    for (int axis = 1; axis < axes.count; axis++)
        axes.items[axis] = listed.count ? listed.items[axis - 1] : axes.count - axis;
    return apply(self, ATTRIBUTES(attribute_axes("axes", axes)));
}

static Expr *lift_slice(Lift *self) {
    Axes axes = listed_axes(self, "axes");
    const AttributeValue *begin = attribute_of(self->step, "begin");
    if (!axes.count)
        for (; axes.count < (begin->kind == ATTRIBUTE_LIST ? (int)begin->list.count : 1);
             axes.count++)
            axes.items[axes.count] = axes.count + 1;
    return apply(self, ATTRIBUTES(attribute_axes("axes", axes)));
}

static Expr *lift_reduction(Lift *self) {
    EACH(i, self->operands)
        if (!self->operands.items[i].is_stacked ||
            rank_of(self->atoms.items[i]) != rank_of(self->atoms.items[0]))
            return NULL;
    const AttributeValue *exclude = attribute_of(self->step, "exclude");
    Axes axes = listed_axes(self, "axis");
    if (!axes.count) {
        for (int axis = 1; axis < rank_of(self->atoms.items[0]); axis++)
            axes.items[axes.count++] = axis;
        exclude = NULL;
    }
    if (exclude && exclude->integer)
        axes.items[axes.count++] = 0;
    Attribute excludes = {"exclude", .value = exclude ? *exclude : (AttributeValue){0}};
    return axes.count ? apply(self, ATTRIBUTES(attribute_axes("axis", axes), excludes)) : NULL;
}

static Expr *lift_pick(Lift *self) {
    int axis;
    if (picks_along(self->step, &axis) && only_stacks(self, 1))
        return move_axis(self, apply(self, NO_ATTRIBUTES), axis, 0);
    if (is_operator(self->step, "take"))
        return picks_along(self->step, &axis) ? lift_along_first(self) : NULL;
    for (size_t i = 1; i < self->operands.count; i++)
        if (rank_of(self->atoms.items[i]) != 0)
            return NULL;
    const char *subscripts = attribute_of(self->step, INDEX_ATTRIBUTE)->string;
    return apply(self,
                 ATTRIBUTES(attribute_string(INDEX_ATTRIBUTE, string_format(":,%s", subscripts))));
}

// With the rows on the right, the product is the transpose of that with the sides swapped.
static Expr *lift_dense(Lift *self) {
    if (only_stacks(self, 0))
        return apply(self, NO_ATTRIBUTES);
    if (!only_stacks(self, 1) || rank_of(self->atoms.items[0]) != 2)
        return NULL;
    self->atoms = OPERANDS(self->atoms.items[1], self->atoms.items[0]);
    return move_axis(self, apply(self, ATTRIBUTES((Attribute){.name = "units"})), 2, 1);
}

typedef Expr *Form(Lift *self);

static Form *form_of(const Expr *step) {
    static const struct {
        Form *form;
        const char *names[12];
    } FORMS[] = {
        {lift_elementwise, {"cast", "clip", "copy", "where", "nn.relu", "nn.leaky_relu"}},
        {lift_along_first, {"split", "expand_dims"}},
        {lift_along_channels, {"nn.bias_add"}},
        {lift_along_last, {"nn.layer_norm", "nn.softmax", "nn.log_softmax"}},
        {lift_join, {"concatenate", "stack"}},
        {lift_reshape, {"reshape", "nn.batch_flatten"}},
        {lift_squeeze, {"squeeze"}},
        {lift_transpose, {"transpose"}},
        {lift_slice, {"strided_slice"}},
        {lift_reduction, {"sum", "prod", "mean", "variance", "max", "min", "argmax", "argmin"}},
        {lift_pick, {"take", INDEX_OPERATOR}},
        {lift_dense, {"nn.dense"}},
    };
    for (size_t i = 0; i < COUNT_OF(FORMS); i++)
        if (is_any_operator(step, FORMS[i].names))
            return FORMS[i].form;
    return step->op.row->scalar != SCALAR_NONE ? lift_elementwise : NULL;
}

Expr *step_on_all_rows(const Expr *step, RowOperands operands, Bindings *out) {
    Form *form = form_of(step);
    const Type *type = form ? type_of_rows(step->type) : NULL;
    // The forms rely on attributes that the shape rule accepts for operands of these ranks.
    if (!type || !operator_result_type(step))
        return NULL;
    Lift self = {step, operands, .out = out};
    EACH(i, operands) {
        if (!operands.items[i].is_stacked && !type_of_rows(operands.items[i].atom->type))
            return NULL;
        PUSH(self.atoms, operands.items[i].atom);
    }
    Expr *lifted = form(&self);
    if (!lifted || !lifted->type)
        return NULL;
    lifted->type = type;
    return lifted;
}
