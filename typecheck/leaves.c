// `tuple.map` and `tuple.reduce`, with which the prelude works on the *leaves* of nested tuples:
// the parts that are no tuples. They wait until they know the structure, and then become plain
// code:
//
//     tuple.map(fn (%y, %ys) { Cons(%y, %ys) }, %a, %b)   =>   (Cons(%a.0, %b.0), Cons(%a.1, %b.1))
//     tuple.reduce(fn (%x, %y) { %x + %y }, %a)           =>   %a.0 + %a.1
//
// So the passes see no difference from a program that was written for that structure. The first
// operand decides it; without operands, the use of the result does. With `tensors="the input"` its
// leaves must be tensors, and with `sequences="the input"` also have an axis.
#include "typecheck/checker.h"

typedef struct Walk {
    Checker *checker;
    const Expr *parsed; // the call
    bool is_reduction;
    Unit *unit;
    const Context *context;
} Walk;

// One part of the structure.
typedef struct Part {
    Relation relation; // its `expr` is a block that binds the operands, and waits for its result
    const Walk *walk;
    Variables operands;
    bool is_expanded;
} Part;

static Typed visit(const Walk *walk, const Typed *operands, size_t count);

bool is_leaf_walk(const Expr *callee) {
    return callee->kind == EXPR_NAME && !location_is_users(callee->location) &&
           (string_equal(callee->name, "tuple.map") || string_equal(callee->name, "tuple.reduce"));
}

// A fresh copy of the function's body, behind bindings of its parameters.
static Typed apply_function(const Walk *walk, const Typed *arguments) {
    Checker *checker = walk->checker;
    Unit *unit = checker->unit = duplicate(walk->unit, sizeof *unit);
    unit->locals = map_copy(&unit->locals);
    const Function *function = &walk->parsed->operands.items[1]->function;
    Bindings bindings = {0};
    EACH(i, function->parameters) {
        Local *local = bind_variable(checker, function->parameters.items[i], arguments[i].term);
        PUSH(bindings, (Binding){local->variable, arguments[i].expr});
    }
    Typed body = infer(checker, function->body);
    return typed(checker, expr_block(bindings, body.expr), body.term);
}

static Typed operand_of(const Part *part, size_t index) {
    return typed(part->walk->checker,
                 expr_variable(part->operands.items[index], part->walk->parsed->location),
                 part->relation.arguments.items[index]);
}

static Typed visit_field(const Part *part, const Term *tuple, size_t field) {
    Checker *checker = part->walk->checker;
    Typed *fields = NEW_ARRAY(Typed, part->operands.count);
    EACH(i, part->operands) {
        Typed operand = operand_of(part, i);
        if (!require_kind(checker, operand.term, tuple) ||
            operand.term->parts.count != tuple->parts.count)
            return stand_in_at(operand.expr->location); // the flow that made it so is reported
        Expr *expr = expr_with(EXPR_FIELD, operand.expr->location, NULL, 1, &operand.expr);
        expr->field = field;
        fields[i] = typed(checker, expr, operand.term->parts.items[field]);
    }
    return visit(part->walk, fields, part->operands.count);
}

static Typed expand(const Part *part, const Term *model) {
    const Walk *walk = part->walk;
    if (model->head.kind != TYPE_TUPLE) {
        Typed *leaves = NEW_ARRAY(Typed, part->operands.count);
        EACH(i, part->operands)
            leaves[i] = operand_of(part, i);
        return walk->is_reduction ? leaves[0] : apply_function(walk, leaves);
    }
    if (walk->is_reduction) {
        Typed reduced = visit_field(part, model, 0);
        for (size_t i = 1; i < model->parts.count; i++)
            reduced = apply_function(walk, (Typed[]){reduced, visit_field(part, model, i)});
        return reduced;
    }
    Expr *tuple = expr_new(EXPR_TUPLE, walk->parsed->location, NULL);
    Terms terms = {0};
    EACH(i, model->parts) {
        Typed field = visit_field(part, model, i);
        PUSH(tuple->operands, field.expr);
        PUSH(terms, field.term);
    }
    return typed(walk->checker, tuple, term_compound(TYPE_TUPLE, terms));
}

static bool is_allowed(const Walk *walk, const Term *model) {
    if (model->head.kind == TYPE_TUPLE)
        return model->parts.count || !walk->is_reduction;
    if (!walk->parsed->attributes.count)
        return true;
    bool needs_axis = string_equal(walk->parsed->attributes.items[0].name, "sequences");
    return model->shape && !(needs_axis && model->shape->is_reached && model->shape->rank == 0);
}

static void run_part(Solver *solver, Task *task) {
    Part *part = (Part *)task;
    Relation *relation = &part->relation;
    const Walk *walk = part->walk;
    Term *model = part->operands.count ? relation->arguments.items[0] : relation->result;
    if (term_is_unknown(model)) {
        PUSH(model->waiting, task);
        return;
    }
    relation->error = NULL;
    if (!is_allowed(walk, model)) {
        const Attribute *need = walk->parsed->attributes.items;
        relation->error =
            error_new(NOWHERE, "%s must be a tensor%s, or a tuple of them", need->value.string,
                      string_equal(need->name, "sequences") ? " with a first axis" : "");
    }
    if (model->shape && !relation->is_reading)
        PUSH(model->shape->readers, task);
    relation->is_reading = true;
    if (part->is_expanded || (relation->error && !model->shape))
        return;
    part->is_expanded = true;

    Whereabouts before =
        checker_move(walk->checker, (Whereabouts){walk->unit, walk->context, false});
    Typed expansion = expand(part, model);
    checker_move(walk->checker, before);
    ((Expr *)relation->expr)->block.result = expansion.expr;
    relation_deliver(solver, relation, expansion.term);
}

static Typed visit(const Walk *walk, const Typed *operands, size_t count) {
    Checker *checker = walk->checker;
    Location location = walk->parsed->location;
    Expr *block = expr_new(EXPR_BLOCK, location, NULL);
    block->block.result = stand_in_at(location).expr;
    Site *site = site_new(checker, location, "its result");
    solver_spend(&checker->solver, site->location);
    Part *part = NEW_WITH(Part, {{run_part, false}, site, block, .result = NULL}, .walk = walk);
    for (size_t i = 0; i < count; i++) {
        PUSH(part->operands, variable_new(NULL, location, NULL));
        PUSH(checker->pending_types,
             (PendingType){&LAST(part->operands)->type, operands[i].term, location});
        PUSH(block->block.bindings, (Binding){LAST(part->operands), operands[i].expr});
        PUSH(part->relation.arguments, operands[i].term);
    }
    PUSH(walk->unit->outermost->relations, relation_start(&checker->solver, &part->relation));
    return typed(checker, block, part->relation.result);
}

Typed infer_leaf_walk(Checker *checker, const Expr *parsed) {
    size_t count = parsed->operands.count - 2;
    Typed *operands = NEW_ARRAY(Typed, count);
    for (size_t i = 0; i < count; i++)
        operands[i] = infer(checker, parsed->operands.items[i + 2]);
    bool is_reduction = string_equal(parsed->operands.items[0]->name, "tuple.reduce");
    return visit(NEW_WITH(Walk, checker, parsed, is_reduction, checker->unit, checker->context),
                 operands, count);
}
