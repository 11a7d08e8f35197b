// Wires as variables, and the blocks that bind them.
#include "frontend/importer.h"
#include "ops/operator.h"

// A constant with no more elements is written where it is used.
enum { INLINE_ELEMENTS = 8 };

// Gives each unknown size a number of its own, by which it is recognised later.
static const int64_t *numbered_shape(Importer *importer, const Wire *outline) {
    if (outline->rank <= 0 || outline->is_sequence || outline->is_optional)
        return outline->shape;
    int64_t *shape = duplicate(outline->shape, outline->rank * sizeof *shape);
    for (int axis = 0; axis < outline->rank; axis++)
        if (shape[axis] == SIZE_UNKNOWN)
            shape[axis] = new_size(importer);
    return shape;
}

static Wire *wire_new(Importer *importer, Wire outline) {
    Wire *wire = duplicate(&outline, sizeof outline);
    wire->shape = numbered_shape(importer, &outline);
    if (!wire->is_sequence && !wire->is_optional)
        note_sizes(importer, wire);
    wire->variable = variable_new(NULL, importer->place, NULL);
    wire->hole = string_format("$_%zu", importer->holes.count);
    map_set(&importer->holes, wire->hole + 1, wire);
    return wire;
}

Wire *parameter_wire(Importer *importer, Wire outline, const char *name) {
    Wire *wire = wire_new(importer, outline);
    wire->variable->type = outline_type(wire, importer->place);
    wire->variable->name = name;
    return wire;
}

const Wire *bind_wire(Importer *importer, Wire outline, Expr *value, bool is_annotated) {
    Wire *wire = wire_new(importer, outline);
    if (is_annotated)
        wire->variable->type = outline_type(wire, importer->place);
    PUSH(importer->bindings, (Binding){wire->variable, value});
    Wires fields = {0};
    for (size_t i = 0; i < outline.field_count; i++) {
        Expr *field =
            expr_with(EXPR_FIELD, importer->place, NULL, 1, (Expr *[]){wire_expr(importer, wire)});
        field->field = i;
        PUSH(fields, bind_wire(importer, *outline.fields[i], field, false));
    }
    wire->fields = fields.items;
    return wire;
}

const Wire *bind_constant(Importer *importer, const Tensor *tensor) {
    tensor = tensor_as_constant(tensor);
    return bind_wire(importer, outline_of_tensor(tensor),
                     expr_constant(value_tensor(tensor), importer->place), false);
}

void name_wire(Importer *importer, const Wire *wire, const char *name) {
    if (strlen(name) <= WIRE_NAME_LIMIT && map_add_address(&importer->named, wire->variable))
        wire->variable->name = string_copy(name, strlen(name));
}

Expr *wire_expr(const Importer *importer, const Wire *wire) {
    if (wire->constant && wire->constant->count <= INLINE_ELEMENTS)
        return expr_constant(value_tensor(wire->constant), importer->place);
    Expr *expr = expr_new(EXPR_VARIABLE, importer->place, NULL);
    expr->variable = wire->variable;
    return expr;
}

Bindings open_block(Importer *importer) {
    Bindings outer = importer->bindings;
    importer->bindings = (Bindings){0};
    return outer;
}

Expr *close_block(Importer *importer, Bindings outer, Expr *result) {
    Expr *block = expr_block(importer->bindings, result);
    importer->bindings = outer;
    return block;
}

static bool is_effect(const Expr *value) {
    const Expr *callee = value->kind == EXPR_CALL ? value->operands.items[0] : NULL;
    const Operator *row = callee && callee->kind == EXPR_NAME ? operator_find(callee->name) : NULL;
    return row && row->traits & TRAIT_EFFECT;
}

// Goes through a block from its end, so that a binding's uses are all seen before it.
static void keep_used(Expr **slot, void *used) {
    Expr *expr = *slot;
    if (expr->kind == EXPR_VARIABLE)
        map_set_address(used, expr->variable, expr);
    if (expr->kind != EXPR_BLOCK) {
        expr_each_child(expr, keep_used, used);
        return;
    }
    keep_used(&expr->block.result, used);
    Bindings kept = {0}, in_order = {0};
    while (expr->block.bindings.count) {
        Binding binding = POP(expr->block.bindings);
        if (map_get_address(used, binding.variable) || is_effect(binding.value)) {
            keep_used(&binding.value, used);
            PUSH(kept, binding);
        }
    }
    while (kept.count)
        PUSH(in_order, POP(kept));
    *slot = expr_block(in_order, expr->block.result);
}

void drop_unused(Expr *function) { keep_used(&function->function.body, &(Map){0}); }
