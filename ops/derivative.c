#include "ops/derivative.h"

#include "base/format.h"
#include "lang/parse/entry.h"
#include "ops/family.h"

// ---- Steps like another

static Size size_of(const Expr *atom, int axis) { return atom->type->tensor.dims[axis].size; }

static bool are_one_size(Size a, Size b) { return a == b && a != SIZE_UNKNOWN; }

static bool have_one_shape(const Expr *a, const Expr *b) {
    int rank = a->type->tensor.rank;
    bool is_same = rank != RANK_UNKNOWN && rank == b->type->tensor.rank;
    for (int axis = 0; is_same && axis < rank; axis++)
        is_same = are_one_size(size_of(a, axis), size_of(b, axis));
    return is_same;
}

// Stores the sizes, with -1 for each `?`, and returns how many of those there are.
static int read_shape(const Expr *atom, int64_t *shape) {
    int unknowns = atom->type->tensor.rank == RANK_UNKNOWN ? RANK_LIMIT : 0;
    for (int axis = 0; axis < atom->type->tensor.rank; axis++) {
        shape[axis] = size_of(atom, axis) < 0 ? CODE_INFER : size_of(atom, axis);
        unknowns += shape[axis] < 0;
    }
    return unknowns;
}

// The step that `atom` names, if that is the last one made; else NULL.
static Expr *step_just_made(Maker maker, const Expr *atom) {
    return atom && atom->kind == EXPR_VARIABLE && maker.out->count &&
                   LAST(*maker.out).variable == atom->variable
               ? LAST(*maker.out).value
               : NULL;
}

// The step that made `atom` gives a tensor of that shape, though its shape rule may not tell.
static Expr *known_like(Maker maker, Expr *atom, const Expr *like) {
    Expr *step = step_just_made(maker, atom);
    if (!step)
        return atom;
    Type *type = duplicate(like->type, sizeof *type);
    type->tensor.dtype = atom->type->tensor.dtype;
    atom->type = atom->variable->type = step->type = type;
    return atom;
}

Expr *make_zeros_like(Maker maker, Expr *like) {
    return type_is_static(like->type)
               ? make_zeros(maker, like->type)
               : make_operator(maker, "zeros_like", OPERANDS(like), NO_ATTRIBUTES);
}

Expr *make_reshaped_like(Maker maker, Expr *data, Expr *like) {
    int64_t shape[RANK_LIMIT];
    if (!data || have_one_shape(data, like))
        return data;
    return known_like(
        maker,
        read_shape(like, shape) <= 1 && type_known_count(like->type)
            ? make_reshaped(maker, data, like->type->tensor.rank, shape)
            : make_operator(maker, "reshape_like", OPERANDS(data, like), NO_ATTRIBUTES),
        like);
}

Expr *make_broadcast_like(Maker maker, Expr *data, Expr *like) {
    int64_t shape[RANK_LIMIT];
    if (!data || have_one_shape(data, like))
        return data;
    return read_shape(like, shape)
               ? make_operator(maker, "broadcast_to_like", OPERANDS(data, like), NO_ATTRIBUTES)
               : make_operator(maker, "broadcast_to", OPERANDS(data),
                               WITH(attribute_integers("shape", like->type->tensor.rank, shape)));
}

Expr *make_collapsed_like(Maker maker, Expr *data, Expr *like) {
    if (!data)
        return NULL;
    int rank = data->type->tensor.rank, added = rank - like->type->tensor.rank, count = 0;
    bool is_evident = rank != RANK_UNKNOWN && like->type->tensor.rank != RANK_UNKNOWN;
    int64_t axes[RANK_LIMIT];
    for (int axis = 0; is_evident && axis < rank; axis++) {
        Size size = axis < added ? 1 : size_of(like, axis - added);
        if (size == 1 && size_of(data, axis) != 1)
            axes[count++] = axis;
        is_evident = size >= 0 || are_one_size(size, size_of(data, axis));
    }
    if (!is_evident)
        return make_operator(maker, "collapse_sum_like", OPERANDS(data, like), NO_ATTRIBUTES);
    if (count)
        data = make_operator(maker, "sum", OPERANDS(data),
                             WITH(attribute_integers("axis", count, axes)));
    return make_reshaped_like(maker, data, like);
}

// ---- Texts

_Noreturn void refuse_derivative(const Derivation *self, const char *reason) {
    fail(self->maker.location, "cannot differentiate %s: %s", self->use->op.name, reason);
}

static Expr *operand_at_hand(const Derivation *self) { return self->operands.items[self->operand]; }

Expr *derivation_sum(Derivation *self) {
    self->has_added = true;
    return self->sum ? self->sum : make_zeros_like(self->maker, operand_at_hand(self));
}

void derivation_name(Derivation *self, const char *name, Expr *atom) {
    map_set(&self->names, name, atom);
}

static Expr *named(Derivation *self, const Variable *variable) {
    if (string_equal(variable->name, "sum"))
        return derivation_sum(self);
    return map_get(&self->names, variable->name);
}

static Expr *literal(const Derivation *self, Value value) {
    DType dtype = operand_at_hand(self)->type->tensor.dtype;
    if (value.kind == VALUE_SCALAR && dtype_is_float(value.dtype))
        value = value_scalar(dtype, element_convert(value.scalar, value.dtype, dtype));
    return expr_constant(value, self->maker.location);
}

static Expr *evaluate(Derivation *self, const Expr *expr);

static Expr *apply(Derivation *self, const Expr *call) {
    static const struct {
        const char *name;
        Expr *(*make)(Maker maker, Expr *data, Expr *like);
    } LIKES[] = {{"reshape_like", make_reshaped_like},
                 {"broadcast_to_like", make_broadcast_like},
                 {"collapse_sum_like", make_collapsed_like}};
    const char *name = call->operands.items[0]->name;
    const Operator *row = string_equal(name, "self") ? self->use->op.row : operator_find_any(name);
    Exprs written = {call->operands.items + 1, call->operands.count - 1, 0}, operands = {0};
    if (row->style == OPERANDS_TUPLE)
        written = written.items[0]->operands;
    EACH(i, written)
        PUSH(operands, evaluate(self, written.items[i]));
    if (string_equal(name, "self"))
        return make_like(self->maker, self->use, operands, call->attributes);
    if (string_equal(name, "zeros_like") && operands.count == 1)
        return make_zeros_like(self->maker, operands.items[0]);
    if (string_equal(name, "cast_like") && operands.count == 2)
        return operands.items[0]->type->tensor.dtype == operands.items[1]->type->tensor.dtype
                   ? operands.items[0]
                   : make_cast(self->maker, operands.items[0],
                               operands.items[1]->type->tensor.dtype);
    for (size_t i = 0; i < COUNT_OF(LIKES) && !call->attributes.count && operands.count == 2; i++)
        if (string_equal(name, LIKES[i].name))
            return LIKES[i].make(self->maker, operands.items[0], operands.items[1]);
    return make_operator(self->maker, name, operands, call->attributes);
}

static Expr *required(const Derivation *self, Expr *atom) {
    if (!atom)
        refuse_derivative(self, "the shapes of its operands do not fit");
    return atom;
}

// Sizes that the types know become constants at once, so that no tensor is kept for its shape.
static Expr *folded(const Derivation *self, Expr *atom) {
    const Expr *step = step_just_made(self->maker, atom);
    if (!step || step->kind != EXPR_OPERATOR || step->op.row->style != OPERANDS_TENSORS)
        return atom;
    const Tensor *contents = atom->variable->contents = operator_contents(step, step->operands);
    const Tensor *constant =
        contents ? contents_as_constant(contents, step->type->tensor.dtype) : NULL;
    return constant ? expr_constant(value_tensor(constant), atom->location) : atom;
}

static Expr *evaluate(Derivation *self, const Expr *expr) {
    switch (expr->kind) {
    case EXPR_VARIABLE: return required(self, named(self, expr->variable));
    case EXPR_CONSTANT: return literal(self, expr->constant);
    case EXPR_CALL: return folded(self, required(self, apply(self, expr)));
    case EXPR_FIELD:
        return bind_value(self->maker.out,
                          field_step(evaluate(self, expr->operands.items[0]), expr->field));
    default: UNREACHABLE();
    }
}

static Entry parse_text(const char *text, const Map *names) {
    return parse_entry(NEW_WITH(Source, "<derivative>", text, strlen(text), .is_prelude = true), 0,
                       names);
}

// The expression for that operand, or NULL.
static const Expr *choose(const Expr *written, size_t operand) {
    if (written->kind != EXPR_TUPLE)
        return written;
    return operand < written->operands.count ? choose(written->operands.items[operand], 0) : NULL;
}

Expr *derive(Derivation *self, const char *format, ...) {
    Text text = {0};
    FORMAT_REST(text, format);
    Entry entry = parse_text(text_string(&text), &self->names);
    Expr *atom = NULL;
    EACH(i, entry.items) {
        Item item = entry.items.items[i];
        const Expr *chosen = choose(item.binding.value, self->operand);
        atom = chosen ? evaluate(self, chosen) : NULL;
        if (!item.is_expression)
            derivation_name(self, item.binding.variable->name, atom);
    }
    return atom;
}

static void name_parts(Derivation *self) {
    static const char *const OPERAND_NAMES[] = {"a", "b", "c"};
    for (size_t i = 0; i < COUNT_OF(OPERAND_NAMES) && i < self->operands.count; i++)
        derivation_name(self, OPERAND_NAMES[i], self->operands.items[i]);
    derivation_name(self, "x", operand_at_hand(self));
    derivation_name(self, "y", self->result);
    derivation_name(self, "d", self->cotangent);
    map_add(&self->names, "sum");
}

bool derivative_reaches(const Operator *row, size_t operand) {
    static const char *const names[] = {"a", "b", "c", "x", "y", "d", "sum"};
    if (row->traits & TRAIT_RESHAPE)
        return operand == 0;
    if (!row->derivative || !strstr(row->derivative, NO_DERIVATIVE))
        return !(row->traits & TRAIT_SHAPE_ONLY);
    Map known = {0};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        map_add(&known, names[i]);
    return choose(LAST(parse_text(row->derivative, &known).items).binding.value, operand);
}

Expr *derive_operator(Derivation *self) {
    const Operator *row = self->use->op.row;
    Expr *operand = operand_at_hand(self), *term;
    name_parts(self);
    if (row->derivative)
        term = derive(self, "%s", row->derivative);
    else if (row->derive)
        term = row->derive(self);
    else if (row->traits & TRAIT_RESHAPE)
        term = derive(self, "reshape_like(%%d, %%x)");
    else
        refuse_derivative(self, "it has no derivative for such operands");
    if (!term)
        return self->sum;
    if (row->traits & TRAIT_ELEMENTWISE && self->operands.count > 1)
        term = required(self, make_collapsed_like(self->maker, term, operand));
    if (term->type->tensor.dtype != operand->type->tensor.dtype)
        term = make_cast(self->maker, term, operand->type->tensor.dtype);
    if (self->sum && !self->has_added)
        term = required(self, make_scalar(self->maker, SCALAR_ADD, self->sum, term));
    return known_like(self->maker, term, operand);
}

Expr *compose_operator(Derivation *self) {
    name_parts(self);
    return self->use->op.row->compose(self);
}

Call *derivation_call(const Derivation *self) {
    const Tensor **operands = NEW_ARRAY(const Tensor *, self->operands.count);
    EACH(i, self->operands) {
        const Expr *atom = self->operands.items[i];
        int64_t *shape = NEW_ARRAY(int64_t, RANK_LIMIT);
        if (atom->type->tensor.rank == RANK_UNKNOWN)
            refuse_derivative(self, "the rank of an operand is not known; annotate it");
        read_shape(atom, shape);
        operands[i] = atom->kind == EXPR_CONSTANT
                          ? value_to_tensor(atom->constant)
                          : NEW_WITH(Tensor, atom->type->tensor.dtype, atom->type->tensor.rank,
                                     .shape = shape);
    }
    if (!operator_result_type(self->use))
        required(self, NULL);
    return NEW_WITH(Call, self->use->op.row, self->use->op.settings, operands,
                    .operand_count = self->operands.count);
}

// Positions count from 1. What comes from elsewhere has position 0, and is added to a spare
// element.
Expr *derive_moved(Derivation *self) {
    DType dtype = operand_at_hand(self)->type->tensor.dtype;
    Exprs operands = {0};
    Expr *positions = derive(self, "let %%n = ndarray_size(%%x, dtype=\"int64\") + 1i64;"
                                   "reshape_like(arange(1i64, %%n, 1i64, dtype=\"int64\"), %%x)");
    EACH(i, self->operands) {
        Expr *operand = self->operands.items[i];
        if (dtype_is_float(operand->type->tensor.dtype))
            operand =
                i == self->operand
                    ? positions
                    : make_cast(self->maker, make_zeros_like(self->maker, operand), DTYPE_INT64);
        PUSH(operands, operand);
    }
    Expr *moved = required(self, make_like(self->maker, self->use, operands, NO_ATTRIBUTES));
    derivation_name(self, "p", moved);
    derive(self, "let %%all = dyn.zeros([%%n], dtype=\"%s\");", dtype_name(dtype));
    if (moved->type->kind != TYPE_TUPLE)
        derive(self, "let %%all = %%all with [%%p] += %%d;");
    EACH(i, moved->type->parts)
        if (self->result->type->parts.items[i]->tensor.dtype == dtype)
            derive(self, "let %%all = %%all with [%%p.%zu] += %%d.%zu;", i, i);
    return derive(self, "reshape_like(%%all[1:], %%x)");
}

const char *integers_text(int count, const int64_t *integers) {
    Text text = {0};
    for (int i = 0; i < count; i++)
        text_format(&text, "%s%lld", i ? ", " : "", (long long)integers[i]);
    return string_format("[%s]", text_string(&text));
}

const char *whole_axes_text(int count) {
    return count > 0 ? string_format(":,%s", whole_axes_text(count - 1)) : "";
}
