// Operators that make one function of another, such as `grad`. They wait until they know how many
// parameters their operand has, and then become a function around the row's `definition`:
//
//     checkpoint(%g)   =>   fn (%p0, %p1) {
//                             let %xs = (%p0, %p1);
//                             let %f = fn (%x) { %g(%x.0, %x.1) };
//                             checkpoint.at(fn (%x) { %f(%x) }, %xs)
//                           }
#include "lang/parse/parser.h"
#include "typecheck/checker.h"

typedef struct Transform {
    Relation relation; // its `expr` is a block that binds the operand, and waits for its result
    Checker *checker;
    const Operator *row;
    Unit *unit;
    const Context *context;
} Transform;

// A function whose one parameter stands for the operand.
static const Function *parse_expansion(const Operator *row, size_t arity) {
    Text parameters = {0}, fields = {0};
    for (size_t i = 0; i < arity; i++) {
        text_format(&parameters, "%%p%zu, ", i);
        text_format(&fields, "%%x.%zu, ", i);
    }
    const char *text = string_format(
        "fn (%%g) { fn (%s%s) { let %%xs = (%s); let %%f = fn (%%x) { %%g(%s) }; %s } }",
        text_string(&parameters), row->takes_cotangent ? "%d" : "", text_string(&parameters),
        text_string(&fields), row->definition);
    Source *source = NEW_WITH(Source, "<prelude>", text, strlen(text), .is_prelude = true);
    return &parse_module(source)->definitions.items[0]->function->function;
}

static Typed expand(const Transform *self, Term *operand) {
    Checker *checker = self->checker;
    Expr *block = (Expr *)self->relation.expr;
    const Function *parsed = parse_expansion(self->row, operand->parts.count - 1);
    const Unit *outer = self->unit;
    checker->unit =
        NEW_WITH(Unit, outer->global,
                 .template_name = outer->template_name ? outer->template_name : self->row->name,
                 .mention = outer->template_name ? outer->mention : block->location,
                 .outermost = outer->outermost, .depth = outer->depth);
    block->block.bindings.items[0].variable =
        bind_variable(checker, parsed->parameters.items[0], operand)->variable;
    Typed expansion = infer(checker, parsed->body);
    // What a pass cannot do with it is reported at the user's line.
    Exprs nodes = expr_nodes(expansion.expr);
    EACH(i, nodes)
        if (nodes.items[i]->kind == EXPR_OPERATOR && nodes.items[i]->op.row->mark)
            nodes.items[i]->location = block->location;
    return expansion;
}

static void run_transform(Solver *solver, Task *task) {
    Transform *self = (Transform *)task;
    Relation *relation = &self->relation;
    Term *operand = relation->arguments.items[0];
    if (term_is_unknown(operand)) {
        PUSH(operand->waiting, task);
        return;
    }
    if (operand->head.kind != TYPE_FUNCTION || operand->parts.count < 2)
        relation->error =
            error_new(NOWHERE, "%s takes a function with parameters, as in %s(%%f)(%%x)",
                      self->row->name, self->row->name);
    if (relation->error || relation->is_reading)
        return;
    relation->is_reading = true;
    Whereabouts before =
        checker_move(self->checker, (Whereabouts){self->unit, self->context, false});
    Typed expansion = expand(self, operand);
    checker_move(self->checker, before);
    ((Expr *)relation->expr)->block.result = expansion.expr;
    relation_deliver(solver, relation, expansion.term);
}

Typed infer_transform(Checker *checker, const Operator *row, Typed operand, Location location) {
    location.context = checker->context;
    Expr *block = expr_new(EXPR_BLOCK, location, NULL);
    PUSH(block->block.bindings, (Binding){variable_new(NULL, location, NULL), operand.expr});
    block->block.result = stand_in_at(location).expr;
    Site *site = site_new(checker, location, string_format("the result of %s", row->name));
    Transform *self = NEW_WITH(Transform, {{run_transform, false}, site, block, .result = NULL},
                               checker, row, checker->unit, checker->context);
    PUSH(self->relation.arguments, operand.term);
    PUSH(checker->unit->outermost->relations, relation_start(&checker->solver, &self->relation));
    return typed(checker, block, self->relation.result);
}
