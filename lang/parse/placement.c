// Places graph nodes in one backward sweep over what the parser reported. Whatever uses or encloses
// a node ends later in the text, so it has its final place by the time that the node is reached.
#include "lang/parse/placement.h"

// Nodes sink no deeper than this, or a long chain of them would become as deep a nest.
enum { SINKING_DEPTH_LIMIT = 256 };

struct Scope {
    ScopeKind kind;
    Scope *parent; // as written, until the sweep reaches a node and moves it
    size_t depth;
    size_t entry;
    size_t next_effect; // the time of the earliest effect here that the sweep has passed
    bool has_effect, has_statements;
    VECTOR(Scope *) uses; // of a node
    Expr *expr;           // an EXPR_BLOCK if `has_statements`, and else the result itself
    Bindings bindings;
};

// The end of a scope, or an effect in it. An event's index is its time.
typedef struct Event {
    Scope *scope;
    bool is_effect;
} Event;

typedef struct Statement {
    Binding binding;
    Scope *written, *node;
} Statement;

size_t placement_time(const Placement *placement) { return placement->events.count; }

Scope *placement_open(Placement *placement, ScopeKind kind, size_t entry) {
    placement->current = NEW_WITH(Scope, .kind = kind, .parent = placement->current, .entry = entry,
                                  .next_effect = SIZE_MAX);
    return placement->current;
}

static Expr *empty_block(Expr *result) {
    Expr *block = expr_new(EXPR_BLOCK, result->location, NULL);
    block->block.result = result;
    return block;
}

Expr *placement_close(Placement *placement, Expr *result) {
    Scope *scope = placement->current;
    scope->expr = scope->has_statements ? empty_block(result) : result;
    if (scope->has_effect && scope->kind != SCOPE_FUNCTION)
        scope->parent->has_effect = true;
    placement->current = scope->parent;
    PUSH(placement->events, (Event){scope, false});
    return scope->expr;
}

void placement_bind(Placement *placement, Binding binding, Scope *node) {
    placement->current->has_statements = true;
    PUSH(placement->statements, (Statement){binding, placement->current, node});
}

void placement_use(Placement *placement, Scope *node) {
    if (!node->uses.count || LAST(node->uses) != placement->current)
        PUSH(node->uses, placement->current);
}

void placement_effect(Placement *placement) {
    placement->current->has_effect = true;
    PUSH(placement->events, (Event){placement->current, true});
}

static Scope *common_scope(Scope *a, Scope *b) {
    while (a != b) {
        if (a->depth > b->depth)
            a = a->parent;
        else
            b = b->parent;
    }
    return a;
}

static bool may_enter(const Scope *node, const Scope *scope) {
    return scope->kind != SCOPE_FUNCTION &&
           !(node->has_effect && scope->parent->next_effect < scope->entry);
}

static Scope *place_node(const Scope *node) {
    if (!node->uses.count)
        return node->parent;
    Scope *covering = node->uses.items[0];
    EACH(i, node->uses)
        covering = common_scope(covering, node->uses.items[i]);
    Scope *highest = common_scope(covering, node->parent), *arm = NULL;
    for (Scope *scope = covering; scope != highest; scope = scope->parent) {
        if (!may_enter(node, scope))
            arm = NULL;
        else if (!arm && scope->kind == SCOPE_ARM && scope->depth <= SINKING_DEPTH_LIMIT)
            arm = scope;
    }
    return arm ? arm : highest;
}

// To the scopes around it, an effect happens when the scope that holds it is entered.
static void pass_effect(Scope *scope, size_t time) {
    for (; time < scope->next_effect; scope = scope->parent) {
        scope->next_effect = time;
        if (scope->kind == SCOPE_FUNCTION)
            return;
        time = scope->entry;
    }
}

static void sweep(const Placement *placement) {
    for (size_t time = placement->events.count; time-- > 0;) {
        Scope *scope = placement->events.items[time].scope;
        if (placement->events.items[time].is_effect) {
            pass_effect(scope, time);
            continue;
        }
        if (scope->kind == SCOPE_NODE)
            scope->parent = place_node(scope);
        scope->depth = scope->parent ? scope->parent->depth + 1 : 0;
    }
}

// The tree already points at `scope->expr`, so that is rewritten in place.
static void build_block(const Scope *scope) {
    Expr *expr = scope->expr;
    if (scope->bindings.count) {
        if (!scope->has_statements)
            *expr = *empty_block(duplicate(expr, sizeof *expr));
        expr->block.bindings = scope->bindings;
    } else if (scope->has_statements) {
        *expr = *expr->block.result;
    }
}

void placement_finish(Placement *placement) {
    sweep(placement);
    // A statement ends after all that it needs, so this order is sound in whichever scope it lands.
    EACH(i, placement->statements) {
        const Statement *statement = &placement->statements.items[i];
        Scope *scope = statement->node ? statement->node->parent : statement->written;
        PUSH(scope->bindings, statement->binding);
    }
    EACH(i, placement->events)
        if (!placement->events.items[i].is_effect)
            build_block(placement->events.items[i].scope);
    *placement = (Placement){0};
}
