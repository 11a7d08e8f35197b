// Collects the values of a variable while a program runs. It is done on the checked tree, before
// any pass, so every executor obeys it:
//
//     let %z = tanh(%x);    =>    let %z = tanh(%x); ref_write(log, Cons(%z, ref_read(log)));
#include "lang/print/printer.h"
#include "repl/stack.h"
#include "repl/workspace/parts.h"

typedef struct Probe {
    const Watch *watch;
    const DataType *list;
    Location binder;        // where the variable is bound in the text
    Value log;              // a reference to the values so far, latest first
    const Type *type;       // of the variable
    bool has_several_types; // in different copies of the function
    bool is_placed;         // in the definition at hand
} Probe;

static const Definition *written_definition(Workspace *workspace, const char *name) {
    const Defined *defined = map_get(&workspace->members[MEMBER_DEFINITION], name);
    return defined ? defined->written : scope_definition(workspace->scope, name, NOWHERE);
}

// The last of that name in the text, or NULL.
static const Variable *find_variable(const Definition *definition, Suggestion *suggestion) {
    Variables variables = {0};
    Exprs nodes = expr_nodes(definition->function);
    EACH(i, nodes)
        expr_bound_variables(nodes.items[i], &variables);
    const Variable *found = NULL;
    EACH(i, variables) {
        const Variable *variable = variables.items[i];
        if (!variable->name)
            continue;
        suggestion_offer(suggestion, variable->name);
        if (string_equal(variable->name, suggestion->written) &&
            (!found || variable->location.offset > found->location.offset))
            found = variable;
    }
    return found;
}

static void push_watch(Workspace *workspace, Watch watch) {
    watch.next = workspace->watches;
    workspace->watches = duplicate(&watch, sizeof watch);
}

// Returns them, the earliest first.
static const Watch *take_watches(Workspace *workspace) {
    JOURNAL_SAVE(&workspace->journal, workspace->watches);
    const Watch *reversed = NULL;
    for (const Watch *watch = workspace->watches; watch; watch = watch->next)
        reversed = NEW_WITH(Watch, watch->function, watch->variable, watch->target, reversed);
    workspace->watches = NULL;
    return reversed;
}

void workspace_watch(Workspace *workspace, const char *function, const char *variable,
                     const char *target) {
    const Definition *definition = written_definition(workspace, function);
    Suggestion suggestion = {.written = definition ? variable : function};
    if (!definition) {
        scope_suggest(workspace->scope, PRELUDE_FUNCTION, &suggestion);
        fail(NOWHERE, "unknown function %s%s", name_string('@', function),
             suggestion_text(&suggestion, "@"));
    }
    if (!find_variable(definition, &suggestion))
        fail(NOWHERE, "%s binds no variable %s%s", name_string('@', function),
             name_string('%', variable), suggestion_text(&suggestion, "%"));
    for (const Watch *watch = take_watches(workspace); watch; watch = watch->next)
        if (!string_equal(watch->target, target))
            push_watch(workspace, *watch);
    push_watch(workspace, (Watch){function, variable, target, NULL});
}

static bool same_place(Location a, Location b) {
    return a.source == b.source && a.offset == b.offset;
}

static const Type *type_around(Type outer, const Type *part) {
    PUSH(outer.parts, part);
    return duplicate(&outer, sizeof outer);
}

static const Type *list_of(const Probe *probe, const Type *item) {
    return type_around((Type){.kind = TYPE_DATA, .data = {probe->list->name, probe->list}}, item);
}

static Expr *log_constant(const Probe *probe, const Type *list) {
    Expr *log = expr_constant(probe->log, probe->binder);
    log->type = type_around((Type){.kind = TYPE_REF}, list);
    return log;
}

// Appends the statement that logs the variable, if it is the watched one.
static void add_logging(Probe *probe, Variable *variable, Bindings *bindings) {
    if (probe->is_placed || !variable->name || !same_place(variable->location, probe->binder))
        return;
    if (type_holds_functions(variable->type))
        fail(probe->binder, "%s holds a function, which cannot be watched",
             name_string('%', variable->name));
    probe->is_placed = true;
    probe->has_several_types |= probe->type && !type_equal(probe->type, variable->type);
    probe->type = variable->type;
    Location at = probe->binder;
    const Type *list = list_of(probe, variable->type), *unit = type_tuple((Types){0});
    Expr *earlier = expr_with(EXPR_REF_READ, at, list, 1, (Expr *[]){log_constant(probe, list)});
    Expr *longer =
        expr_with(EXPR_CONSTRUCT, at, list, 2, (Expr *[]){expr_variable(variable, at), earlier});
    longer->constructor = probe->list->constructors.items[0];
    Expr *write =
        expr_with(EXPR_REF_WRITE, at, unit, 2, (Expr *[]){log_constant(probe, list), longer});
    PUSH(*bindings, (Binding){variable_new(NULL, at, unit), write});
}

static void log_on_entry(Probe *probe, Variables variables, Expr **body) {
    Bindings logging = {0};
    EACH(i, variables)
        add_logging(probe, variables.items[i], &logging);
    *body = expr_block(logging, *body);
}

static void place_probe(Expr **slot, void *probe) {
    Expr *expr = *slot;
    expr_each_child(expr, place_probe, probe);
    if (expr->kind == EXPR_FUNCTION)
        log_on_entry(probe, expr->function.parameters, &expr->function.body);
    for (size_t i = 0; expr->kind == EXPR_MATCH && i < expr->match.arms.count; i++) {
        Variables variables = {0};
        pattern_variables(expr->match.arms.items[i].pattern, &variables);
        log_on_entry(probe, variables, &expr->match.arms.items[i].body);
    }
    if (expr->kind != EXPR_BLOCK)
        return;
    Bindings bindings = {0};
    EACH(i, expr->block.bindings) {
        PUSH(bindings, expr->block.bindings.items[i]);
        add_logging(probe, expr->block.bindings.items[i].variable, &bindings);
    }
    expr->block.bindings = bindings;
}

Probes place_probes(Workspace *workspace, Module *program) {
    Probes probes = {0};
    for (const Watch *watch = take_watches(workspace); watch; watch = watch->next) {
        const Definition *written = written_definition(workspace, watch->function);
        const Variable *variable =
            find_variable(written, &(Suggestion){.written = watch->variable});
        if (!variable)
            continue; // the function has been redefined without it
        Probe probe = {watch, scope_data_type(workspace->scope, "List", NOWHERE),
                       variable->location, .log = value_new_ref(value_list(NULL))};
        EACH(i, program->definitions) {
            probe.is_placed = false;
            if (same_place(program->definitions.items[i]->location, written->location))
                place_probe(&program->definitions.items[i]->function, &probe);
        }
        if (probe.type)
            PUSH(probes, probe);
        else
            push_watch(workspace, *watch);
    }
    return probes;
}

// Widens `*common` to cover `other` too. Returns false if no type does.
static bool widen(const Type **common, const Type *other) {
    const Type *old = *common;
    if (!other || old->kind != other->kind || old->parts.count != other->parts.count ||
        (old->kind == TYPE_TENSOR && old->tensor.dtype != other->tensor.dtype))
        return false;
    if (type_equal(old, other))
        return true;
    Type *wider = duplicate(old, sizeof *old);
    *common = wider;
    if (old->kind == TYPE_TENSOR)
        wider->tensor.rank = RANK_UNKNOWN;
    wider->parts.items = duplicate(old->parts.items, old->parts.count * sizeof(Type *));
    EACH(i, wider->parts)
        if (!widen(&wider->parts.items[i], other->parts.items[i]))
            return false;
    return true;
}

static bool is_generic(const Type *type) {
    guard_stack(type->location);
    EACH(i, type->parts)
        if (is_generic(type->parts.items[i]))
            return true;
    return type->kind == TYPE_PARAMETER;
}

// In a generic function only the values can tell their type. NULL if they do not.
static const Type *item_type(const Probe *probe, const List *items) {
    if (!probe->has_several_types && !is_generic(probe->type))
        return without_parameters(probe->type);
    const Type *common = items ? type_of_value(list_head(items)) : NULL;
    for (; common && items; items = list_tail(items))
        if (!widen(&common, type_of_value(list_head(items))))
            return NULL;
    return common;
}

void read_probes(Workspace *workspace, Probes probes, Reply *reply) {
    EACH(i, probes) {
        const Probe *probe = &probes.items[i];
        const char *target = probe->watch->target;
        const List *items = list_reverse(probe->log.ref->list);
        const Tensor *stacked = stack_if_alike(items);
        const Type *type = stacked ? NULL : item_type(probe, items);
        if (stacked)
            workspace_bind(workspace, target, value_tensor(stacked), reply);
        else if (type)
            bind_typed_value(workspace, target, value_list(items), list_of(probe, type), reply);
        else
            PUSH(reply->remarks,
                 string_format("%s is not bound: the values of %s have no one type",
                               name_string('%', target), name_string('%', probe->watch->variable)));
    }
}
