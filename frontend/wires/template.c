// Fills in a converter's template, works out what is known of its value, and binds it.
#include "base/format.h"
#include "frontend/importer.h"
#include "lang/free.h"
#include "lang/parse/entry.h"
#include "ops/contents.h"
#include "typecheck/typecheck.h"

#include <ctype.h>
#include <stdlib.h>

// Larger constants are left to the optimiser, so that weights keep their names.
enum { FOLDED_FLOATS = 16, FOLDED_INTEGERS = 1024 };

// A part of a template, with what is known of it.
typedef struct Piece {
    Wire outline;
    Expr *expr;
    const Wire *wire;          // if it is just that
    const struct Piece *parts; // if it is a tuple that is written out
    bool knows_more;           // than the checker will, unless the type is written out
} Piece;

typedef struct Filling {
    Importer *importer;
    Map by_name, by_variable; // the template's own variables -> Wire
} Filling;

// Returns the end of the hole at `at`, and adds Relay text for it.
static const char *fill_hole(Conversion *node, const char *at, Text *out) {
    char *end;
    if (*at == '#') {
        size_t name_length = strspn(at + 1, "abcdefghijklmnopqrstuvwxyz_");
        bool is_attribute = at[1 + name_length] == '=';
        double value = strtod(at + 1 + (is_attribute ? name_length + 1 : 0), &end);
        if (is_attribute)
            value = real_attribute(node, string_copy(at + 1, name_length), value);
        text_format(out, "%%%s", real_hole(node, input(node, 0)->dtype, value) + 1);
        return end;
    }
    if (isdigit((unsigned char)at[1])) {
        text_format(out, "%%%s", input(node, strtoul(at + 1, &end, 10))->hole + 1);
        return end;
    }
    bool is_type = at[1] == 'T' && !isalnum((unsigned char)at[2]);
    text_add(out, is_type ? dtype_text(input(node, 0)->dtype) : "%");
    return at + 1 + is_type;
}

static Entry parse_template(Conversion *node, Text written) {
    Text out = {0};
    bool is_quoted = false;
    for (const char *at = text_string(&written); *at;) {
        is_quoted ^= *at == '"';
        if (!is_quoted && (*at == '$' || *at == '#'))
            at = fill_hole(node, at, &out);
        else
            text_add_bytes(&out, at++, 1);
    }
    return parse_entry(source_new("template", text_string(&out), out.length), 0,
                       &node->importer->holes);
}

static const Wire *wire_of(const Filling *filling, const Variable *variable) {
    const Wire *wire = map_get_address(&filling->by_variable, variable);
    if (!wire && variable->name)
        wire = map_get(&filling->by_name, variable->name);
    return wire || !variable->name ? wire : map_get(&filling->importer->holes, variable->name);
}

static void relocate(Expr *expr, Location place) {
    expr->location = place;
    if (expr->kind == EXPR_CALL)
        EACH(i, expr->attributes)
            expr->attributes.items[i].location = place;
    if (expr->kind == EXPR_CONSTANT)
        expr->type = type_of_value(expr->constant);
    Variables bound = {0};
    expr_bound_variables(expr, &bound);
    EACH(i, bound)
        bound.items[i]->location = place;
}

// The variables that the template binds inside are those that `relocate` has moved.
static void substitute(Expr **slot, void *context) {
    const Filling *filling = context;
    Expr *expr = *slot;
    Location place = filling->importer->place;
    if (expr->kind == EXPR_VARIABLE && expr->variable->location.source != place.source) {
        *slot = wire_expr(filling->importer, wire_of(filling, expr->variable));
        return;
    }
    relocate(expr, place);
    expr_each_child(expr, substitute, context);
}

static Piece wire_piece(const Filling *filling, const Wire *wire) {
    return (Piece){.outline = *wire, .expr = wire_expr(filling->importer, wire), .wire = wire};
}

static Piece constant_piece(const Filling *filling, const Tensor *tensor) {
    tensor = tensor_as_constant(tensor);
    return (Piece){.outline = outline_of_tensor(tensor),
                   .expr = expr_constant(value_tensor(tensor), filling->importer->place)};
}

// Whatever is more than operators and tuples is left to the checker.
static Piece checked_piece(Filling *filling, Expr *expr) {
    Importer *importer = filling->importer;
    Expr *function = expr_new(EXPR_FUNCTION, importer->place, NULL);
    Variables parameters = free_variables(expr);
    EACH(i, parameters) {
        Variable *parameter = parameters.items[i];
        parameter->type = outline_type(wire_of(filling, parameter), importer->place);
    }
    function->function = (Function){.parameters = parameters, .body = expr};
    Definition *definition = NEW_WITH(Definition, "template", importer->place, function);
    importer->is_fitting_shapes = true;
    const Module *checked =
        check_definitions(importer->scope, (Definitions){&definition, 1, 1}, NULL);
    importer->is_fitting_shapes = false;
    substitute(&expr, filling);
    const Type *type = function_type_result(checked->definitions.items[0]->function->type);
    return (Piece){.outline = outline_of_type(type), .expr = expr};
}

static Piece tuple_piece(const Filling *filling, const Piece *parts, size_t count) {
    Expr *tuple = expr_new(EXPR_TUPLE, filling->importer->place, NULL);
    Wires fields = {0};
    for (size_t i = 0; i < count; i++) {
        PUSH(tuple->operands, parts[i].expr);
        PUSH(fields, &parts[i].outline);
    }
    return (Piece){.outline = outline_of_tuple(fields), .expr = tuple, .parts = parts};
}

static const Tensor *described(const Wire *outline) {
    if (outline->is_tuple || outline->is_sequence || outline->is_optional)
        fail(NOWHERE, "a tensor is expected, not a sequence or an optional");
    return outline->constant
               ? outline->constant
               : NEW_WITH(Tensor, outline->dtype, outline->rank, .shape = outline->shape);
}

// One application of an operator.
typedef struct Use {
    const Operator *row;
    const void *settings;
    Wires operands;
    Inference inference;
    Value value;
} Use;

static bool is_foldable(const Use *use) {
    bool is_small = !(use->row->traits & TRAIT_EFFECT);
    EACH(i, use->operands)
        is_small &= use->operands.items[i]->constant != NULL;
    for (size_t i = 0; i < use->inference.result_count; i++) {
        const Tensor *result = &use->inference.results[i];
        is_small &=
            result->rank >= 0 &&
            result->count <= (dtype_is_float(result->dtype) ? FOLDED_FLOATS : FOLDED_INTEGERS);
        for (int axis = 0; axis < result->rank; axis++)
            is_small &= result->shape[axis] >= 0;
    }
    return is_small;
}

static void compute(void *context) {
    Use *use = context;
    Tuple *values = tuple_new(use->operands.count, NULL);
    EACH(i, use->operands)
        values->fields[i] = value_tensor(use->operands.items[i]->constant);
    use->value = use->row->style == OPERANDS_TUPLE
                     ? operator_apply(use->row, use->settings, (Value[]){value_tuple(values)}, 1)
                     : operator_apply(use->row, use->settings, values->fields, values->count);
}

static Piece folded_piece(const Filling *filling, Value value) {
    if (value_is_tensor(value))
        return constant_piece(filling, value_to_tensor(value));
    Piece *parts = NEW_ARRAY(Piece, value.tuple->count);
    for (size_t i = 0; i < value.tuple->count; i++)
        parts[i] = folded_piece(filling, value.tuple->fields[i]);
    return tuple_piece(filling, parts, value.tuple->count);
}

static Wire result_outline(const Inference *inference) {
    Wires fields = {0};
    for (size_t i = 0; i < inference->result_count; i++) {
        Wire outline = outline_of_tensor(&inference->results[i]);
        if (!inference->gives_tuple)
            return outline;
        PUSH(fields, duplicate(&outline, sizeof outline));
    }
    return outline_of_tuple(fields);
}

static bool allows_zero(const Expr *call) {
    EACH(i, call->attributes)
        if (string_equal(call->attributes.items[i].name, "allowzero"))
            return call->attributes.items[i].value.integer;
    return false;
}

// Whether `dyn.reshape` of the two can be a `reshape`; if so, this gives its `newshape`.
static bool static_newshape(const Wire *data, const Wire *sizes, bool allows_zero, Ints *newshape) {
    const Tensor *elements = sizes->sizes ? sizes->sizes : sizes->constant;
    if (!elements || elements->rank != 1 || elements->count > RANK_LIMIT ||
        !dtype_is_integer(elements->dtype))
        return false;
    int inferred = 0, zeros = 0, replaced = 0;
    for (int axis = 0; axis < elements->count; axis++) {
        Size size = tensor_element(elements, axis).integer;
        bool is_symbolic = sizes->sizes && size_is_symbolic(size);
        if ((is_symbolic ? size_least(size) < 0 : size < -1) || (size == 0 && allows_zero))
            return false;
        if (is_symbolic && axis < data->rank && size == data->shape[axis])
            size = 0;
        else if (is_symbolic)
            size = -1, replaced++;
        inferred += size == -1;
        zeros += size == 0;
        PUSH(*newshape, size);
    }
    // A size cannot be inferred beside one that may be zero.
    return inferred <= 1 && !(replaced && zeros);
}

static void make_reshape_static(Expr *call, Wires *operands) {
    Ints newshape = {0};
    if (!static_newshape(operands->items[0], operands->items[1], allows_zero(call), &newshape))
        return;
    AttributeValue list = {.kind = ATTRIBUTE_LIST};
    EACH(i, newshape)
        PUSH(list.list, (AttributeValue){.kind = ATTRIBUTE_INTEGER, .integer = newshape.items[i]});
    call->operands.items[0]->name = "reshape";
    call->operands.count--;
    operands->count--;
    call->attributes = (Attributes){0};
    PUSH(call->attributes, (Attribute){"newshape", call->location, list});
}

static void infer_again(void *context) {
    Use *use = context;
    operator_infer(use->row, use->settings, &use->inference);
}

// Exporters compute shapes as small integer tensors, whose contents this follows. The checker does
// not, so a size that only they reveal must be written out for it.
static void follow_contents(Use *use, Piece *piece) {
    if (use->inference.gives_tuple)
        return;
    const Tensor **contents = NEW_ARRAY(const Tensor *, use->operands.count + 1);
    bool has_contents = false;
    EACH(i, use->operands)
        has_contents |= (contents[i] = use->operands.items[i]->sizes) != NULL;
    use->inference.contents = contents;
    Wire *outline = &piece->outline;
    if (has_contents && outline->rank > 0 && !speculate(infer_again, use)) {
        for (int axis = 0; axis < outline->rank; axis++)
            piece->knows_more |=
                use->inference.results->shape[axis] >= 0 && outline->shape[axis] < 0;
        outline->shape = use->inference.results->shape;
    }
    const Tensor *sizes =
        infer_contents(use->row, use->settings, &use->inference, use->inference.results);
    // TensorFlow's exports pass every shape through int32, and rely on its symbols fitting there.
    for (int64_t i = 0; sizes && use->row->traits & TRAIT_CAST && i < sizes->count; i++)
        if (size_is_symbolic(contents_at(contents[0], i)))
            ((Size *)sizes->data)[i] = contents_at(contents[0], i);
    outline->constant = sizes ? contents_as_constant(sizes, outline->dtype) : outline->constant;
    outline->sizes = outline->constant ? NULL : sizes;
}

static Piece evaluate(Filling *filling, Expr *expr);

static const Wire *bind_piece(Filling *filling, const Piece *piece) {
    if (piece->wire)
        return piece->wire;
    if (!piece->parts)
        return bind_wire(filling->importer, piece->outline, piece->expr, piece->knows_more);
    Piece *parts = NEW_ARRAY(Piece, piece->outline.field_count);
    Wires fields = {0};
    for (size_t i = 0; i < piece->outline.field_count; i++) {
        PUSH(fields, bind_piece(filling, &piece->parts[i]));
        parts[i] = wire_piece(filling, LAST(fields));
    }
    Wire *tuple = (Wire *)bind_wire(filling->importer, outline_of_tuple((Wires){0}),
                                    tuple_piece(filling, parts, fields.count).expr, false);
    tuple->fields = fields.items;
    tuple->field_count = fields.count;
    return tuple;
}

static bool changes_nothing(const Use *use, const Wire *result) {
    return string_equal(use->row->name, "cast") && result->dtype == use->operands.items[0]->dtype;
}

static Piece operator_piece(Filling *filling, const Operator *row, Expr *call) {
    Use use = {.row = row};
    Piece *arguments = NEW_ARRAY(Piece, call->operands.count);
    relocate(call, filling->importer->place);
    call->operands.items[0]->location = call->location;
    for (size_t i = 1; i < call->operands.count; i++) {
        Piece *argument = &arguments[i - 1];
        *argument = evaluate(filling, call->operands.items[i]);
        call->operands.items[i] = argument->expr;
        if (row->style != OPERANDS_TUPLE)
            PUSH(use.operands, &argument->outline);
        for (size_t j = 0; row->style == OPERANDS_TUPLE && j < argument->outline.field_count; j++)
            PUSH(use.operands, argument->outline.fields[j]);
    }
    if (string_equal(row->name, "dyn.reshape") && use.operands.count == 2) {
        make_reshape_static(call, &use.operands);
        use.row = operator_find(call->operands.items[0]->name);
    }
    use.settings = operator_bind(use.row, call->attributes, call->location);
    const Tensor **operands = NEW_ARRAY(const Tensor *, use.operands.count);
    EACH(i, use.operands)
        operands[i] = described(use.operands.items[i]);
    use.inference = (Inference){.operands = operands, .operand_count = use.operands.count};
    filling->importer->is_fitting_shapes = true;
    operator_infer(use.row, use.settings, &use.inference);
    filling->importer->is_fitting_shapes = false;

    Piece piece = {.outline = result_outline(&use.inference), .expr = call};
    if (changes_nothing(&use, &piece.outline))
        return arguments[0];
    // A fault is left for the run, which may never come this way.
    if (is_foldable(&use) && !speculate(compute, &use))
        return folded_piece(filling, use.value);
    follow_contents(&use, &piece);
    if (piece.outline.constant)
        return constant_piece(filling, piece.outline.constant);
    if (use.row->scalar != SCALAR_NONE || string_equal(use.row->name, "where"))
        piece.outline.shape = broadcast_sizes(filling->importer, &piece.outline, use.operands);
    return piece.knows_more ? wire_piece(filling, bind_piece(filling, &piece)) : piece;
}

static Piece field_piece(Filling *filling, Expr *expr) {
    Piece tuple = evaluate(filling, expr->operands.items[0]);
    if (expr->field >= tuple.outline.field_count)
        UNREACHABLE();
    if (tuple.parts)
        return tuple.parts[expr->field];
    return wire_piece(filling, bind_piece(filling, &tuple)->fields[expr->field]);
}

static Piece evaluate(Filling *filling, Expr *expr) {
    guard_stack(filling->importer->place);
    if (expr->kind == EXPR_VARIABLE)
        return wire_piece(filling, wire_of(filling, expr->variable));
    if (expr->kind == EXPR_CONSTANT)
        return constant_piece(filling, value_to_tensor(expr->constant));
    if (expr->kind == EXPR_FIELD)
        return field_piece(filling, expr);
    if (expr->kind == EXPR_TUPLE) {
        Piece *parts = NEW_ARRAY(Piece, expr->operands.count);
        EACH(i, expr->operands)
            parts[i] = evaluate(filling, expr->operands.items[i]);
        return tuple_piece(filling, parts, expr->operands.count);
    }
    const Expr *callee = expr->kind == EXPR_CALL ? expr->operands.items[0] : NULL;
    const Operator *row = callee && callee->kind == EXPR_NAME ? operator_find(callee->name) : NULL;
    if (row && (row->style == OPERANDS_TENSORS || row->style == OPERANDS_TUPLE))
        return operator_piece(filling, row, expr);
    return checked_piece(filling, expr);
}

static const Wire *emit_entry(Conversion *node, Entry entry) {
    Filling filling = {.importer = node->importer};
    const Wire *wire = NULL;
    EACH(i, entry.items) {
        const Item *item = &entry.items.items[i];
        Piece piece = evaluate(&filling, item->binding.value);
        wire = bind_piece(&filling, &piece);
        const char *name = item->binding.variable->name;
        map_set_address(&filling.by_variable, item->binding.variable, wire);
        if (name && !item->is_expression) {
            map_set(&filling.by_name, name, wire);
            if (!wire->variable->name)
                wire->variable->name = name;
        }
    }
    if (!wire)
        UNREACHABLE();
    return wire;
}

const Wire *emit(Conversion *node, const char *format, ...) {
    Text written = {0};
    FORMAT_REST(written, format);
    return emit_entry(node, parse_template(node, written));
}

void give_template(Conversion *node, const char *format, ...) {
    Text written = {0};
    FORMAT_REST(written, format);
    give_wire(node, emit_entry(node, parse_template(node, written)));
}

Expr *expand(Conversion *node, const char *format, ...) {
    Text written = {0};
    FORMAT_REST(written, format);
    Expr *expr = parse_template(node, written).items.items[0].binding.value;
    substitute(&expr, &(Filling){.importer = node->importer});
    return expr;
}
