// Reverse-mode differentiation. A gradient becomes the steps of its function, and then the
// *backward* steps, which go through those from last to first and add up each variable's cotangent
// (ops/derivative.h).
//
//     grad(fn (%x) { sum(tanh(%x) * %w) })(%a)    =>    let %y = tanh(%a);
//                                                       let %d = broadcast_to(1f, shape=[4]) * %w;
//                                                       (sum(%y * %w), (%d * (1f - %y * %y),))
//
// The result is an ordinary program, which later passes optimise and another gradient may take
// again. A round of this pass does the gradients that have no others inside them.
#include "passes/grad/marks.h"
#include "passes/grad/reverser.h"
#include "passes/transforms.h"
#include "passes/tree/normalise.h"
#include "passes/tree/uses.h"

typedef struct Search {
    Reverser reverser;
    Map uses;
    Map fields; // from a Variable to the Bindings that take its fields
} Search;

// The leaves of a variable that something reads.
static const Leaves *used_leaves(const Search *self, const Variable *variable) {
    const Bindings *fields = map_get_address(&self->fields, variable);
    if (use_count(&self->uses, variable) > (fields ? fields->count : 0))
        return float_leaves(variable->type);
    const Leaves *used = NULL;
    for (size_t i = 0; fields && i < fields->count; i++)
        used = leaves_union(used, leaves_in_field(variable->type->parts.count,
                                                  fields->items[i].value->field,
                                                  used_leaves(self, fields->items[i].variable)));
    return used;
}

// `wanted` are the leaves of the parameter whose gradients something reads.
static Expr *expand(Reverser *self, const Expr *step, const Expr *literal, const Leaves *wanted) {
    Bindings out = {0}, forward = {0};
    self->maker = (Maker){&forward, step->location};
    self->activity = (Activity){0};
    Function *function = &prepared(self, literal, &(Copier){.blame = step->location})->function;
    Expr *parameter = expr_variable(function->parameters.items[0], step->location);
    PUSH(out, (Binding){parameter->variable, step->operands.items[1]});
    map_set_address(&self->activity.varied, parameter->variable, wanted);

    Bindings own = body_bindings(function->body);
    PUSH_ALL(forward, own);
    Exprs pair = emit_fields(self, body_result(function->body));
    const Leaves *seed = checked_cotangent(self, pair.items[1], pair.items[0]);
    redirect(self, &out);
    pull_back(self, expr_block(forward, pair.items[0]), seed);
    Expr *gradient = cotangent_atom(self, cotangent_of(self, parameter), parameter);
    return expr_block(out, tuple_step(OPERANDS(pair.items[0], gradient), step->location));
}

typedef struct Site {
    Expr **slot;
    const Variable *variable; // that it is bound to, or NULL
} Site;

typedef struct Sites {
    Search *search;
    VECTOR(Site) found;
} Sites;

static void survey(Expr **slot, void *context) {
    Sites *sites = context;
    Search *self = sites->search;
    Bindings bindings = body_bindings(*slot);
    EACH(i, bindings) {
        Binding *binding = &bindings.items[i];
        map_set_address(&self->reverser.steps, binding->variable, binding->value);
        survey(&binding->value, sites);
        if (sites->found.count && LAST(sites->found).slot == &binding->value)
            LAST(sites->found).variable = binding->variable;
        const void *tuple =
            binding->value->kind == EXPR_FIELD ? referent(binding->value->operands.items[0]) : NULL;
        if (tuple && !map_get_address(&self->fields, tuple))
            map_set_address(&self->fields, tuple, NEW(Bindings));
        if (tuple)
            PUSH(*(Bindings *)map_get_address(&self->fields, tuple), *binding);
    }
    if ((*slot)->kind == EXPR_BLOCK)
        survey(&(*slot)->block.result, sites);
    else
        expr_each_child(*slot, survey, sites);
    if (is_gradient(*slot) &&
        !find_reached(step_of(&self->reverser.steps, (*slot)->operands.items[0]), is_gradient))
        PUSH(sites->found, (Site){slot, NULL});
}

bool expand_gradients(Module *module) {
    Search self = {.reverser.module = module};
    Sites sites = {.search = &self};
    EACH(i, module->definitions) {
        tally_uses(&self.uses, module->definitions.items[i]->function);
        survey(&module->definitions.items[i]->function, &sites);
    }
    EACH(i, sites.found) {
        Site site = sites.found.items[i];
        const Expr *step = *site.slot;
        const Leaves *used =
            site.variable ? used_leaves(&self, site.variable) : float_leaves(step->type);
        *site.slot =
            expand(&self.reverser, step, step_of(&self.reverser.steps, step->operands.items[0]),
                   leaves_field(used, 1));
    }
    // The new code shares nodes, which a copy does not.
    EACH(i, module->definitions)
        module->definitions.items[i]->function =
            copy_expr(&(Copier){0}, module->definitions.items[i]->function);
    return sites.found.count;
}
