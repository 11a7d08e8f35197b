// Lets a write reuse its operand's memory where nothing reads the old value afterwards.
//
//     loop (%i = 0, %a = %x) {                      loop (%i = 0, %a = own(%x)) {
//       if (%i < %n) {                                if (%i < %n) {
//         let %old = %a[%i];                            let %old = own(%a[%i]);
//         let %b = %a with [%i] = %v;         =>        let %b = %a with [%i] = %v;  // in place
//         continue(%i + 1, %b with [0] += %old)         continue(%i + 1, %b with [0] += %old)
//       } else { %a }                                 } else { %a }
//     }                                             }
//
// `own` copies a tensor. A loop that writes to a variable copies it once, on entry, unless it can
// take over a tensor that nothing else needs. A part of a tensor that is still needed after a write
// is copied too, as it would be a view of the old value.
//
// The pass follows which *allocations* each variable may show. An allocation may be written if it
// was made in the current loop or function, and if it is dead: no variable that shows it is used
// later, and it has not *escaped* to a place that is not followed, such as a list or a call.
#include "base/error.h"
#include "passes/transforms.h"
#include "passes/tree/effects.h"
#include "passes/tree/normalise.h"
#include "passes/tree/tails.h"
#include "passes/tree/uses.h"

// Past these, values are not followed, which keeps the pass linear.
enum { ALIAS_LIMIT = 16, CLAIM_LIMIT = 1024, WHOLE = -1 };

// Steps are numbered in the order of the text, a step before those inside it.
typedef struct Span {
    size_t first, end;
} Span;

typedef struct Use {
    size_t position;
    int64_t field; // the one that it takes from a tuple, or WHOLE
    Location location;
} Use;

typedef VECTOR(Use) Uses;

// A step that gives a part of a tensor as a view, and that could copy it instead.
typedef struct View {
    Expr **step;
    bool is_copied;
} View;

// What keeps an allocation alive: a variable or one of its fields, or else an escape.
typedef struct Claim {
    const Variable *variable;
    Use use; // of a variable, only its `field`
    View *view;
} Claim;

typedef struct Allocation {
    size_t position;
    bool is_shared;   // others may hold it, in ways that are not known
    bool is_consumed; // something relies on being its only holder
    VECTOR(Claim) claims;
} Allocation;

typedef struct Alias {
    Allocation *allocation;
    View *view; // through which it is shown, or NULL
} Alias;

// What a value shows. NULL is a value whose memory is not ours.
typedef struct Holding {
    VECTOR(Alias) aliases;           // of a tensor
    VECTOR(struct Holding *) fields; // of a tuple
    bool may_be_foreign;             // it may also show memory that is not ours
} Holding;

// An EXPR_CONTINUE, or a loop's entry, and the arms that it excludes.
typedef VECTOR(Span) Spans;
typedef struct Transfer {
    Expr *step;
    size_t position;
    Spans excluded;
} Transfer;

typedef VECTOR(Transfer) Transfers;

typedef struct Owning {
    Map spans;              // by step
    Map uses;               // from a Variable to its Uses
    Map holdings;           // by Variable
    size_t position, scope; // of the step at hand, and of the loop or function around it
    Spans excluded;         // the arms that do not run if that step does
    Transfers *continues;   // of the innermost loop
} Owning;

// ---- Positions and uses

static void note_use(Owning *self, const Expr *atom, int64_t field, Location location) {
    if (atom->kind != EXPR_VARIABLE)
        return;
    Uses *uses = map_get_address(&self->uses, atom->variable);
    if (!uses)
        map_set_address(&self->uses, atom->variable, uses = NEW(Uses));
    PUSH(*uses, (Use){self->position, field, location});
}

static void number_steps(Expr **slot, void *context) {
    Owning *self = context;
    Expr *step = *slot;
    Span *span = NEW_WITH(Span, .first = ++self->position);
    map_set_address(&self->spans, step, span);
    note_use(self, step, WHOLE, step->location);
    bool has_atoms =
        step->kind == EXPR_OPERATOR || step->kind == EXPR_FIELD || step->kind == EXPR_CONTINUE;
    size_t direct = has_atoms || step->kind == EXPR_LOOP ? step->operands.count : 0;
    for (size_t i = 0; i < direct && !has_trait(step, TRAIT_SHAPE_ONLY); i++)
        note_use(self, step->operands.items[i],
                 step->kind == EXPR_FIELD ? (int64_t)step->field : WHOLE, step->location);
    if (step->kind == EXPR_LOOP)
        number_steps(&step->loop.body, self);
    else if (!has_atoms)
        expr_each_child(step, number_steps, self);
    span->end = self->position + 1;
}

static Span span_of(const Owning *self, const Expr *step) {
    return *(const Span *)map_get_address(&self->spans, step);
}

static bool is_excluded(const Owning *self, size_t position) {
    EACH(i, self->excluded)
        if (position >= self->excluded.items[i].first && position < self->excluded.items[i].end)
            return true;
    return false;
}

// What keeps the claim alive after the step at hand, or NULL.
static const Use *later_use(const Owning *self, const Claim *claim) {
    if (!claim->variable)
        return is_excluded(self, claim->use.position) ? NULL : &claim->use;
    const Uses *uses = map_get_address(&self->uses, claim->variable);
    for (size_t i = uses ? uses->count : 0; i-- > 0 && uses->items[i].position > self->position;) {
        const Use *use = &uses->items[i];
        if (!is_excluded(self, use->position) &&
            (use->field == WHOLE || claim->use.field == WHOLE || use->field == claim->use.field))
            return use;
    }
    return NULL;
}

// ---- Holdings

static Holding *holding_of(const Owning *self, const Expr *atom) {
    return entry_for(&self->holdings, atom);
}

static Holding *fresh(const Owning *self, const Type *type) {
    Holding *holding = NEW(Holding);
    EACH(i, type->parts)
        PUSH(holding->fields,
             type->parts.items[i]->kind == TYPE_TENSOR ? fresh(self, type->parts.items[i]) : NULL);
    if (type->kind == TYPE_TENSOR && !type_is_scalar(type))
        PUSH(holding->aliases, (Alias){NEW_WITH(Allocation, .position = self->position), NULL});
    return holding;
}

static void add_claim(const Holding *holding, Claim claim) {
    guard_stack(claim.use.location);
    for (size_t i = 0; holding && i < holding->aliases.count; i++) {
        Allocation *allocation = holding->aliases.items[i].allocation;
        claim.view = holding->aliases.items[i].view;
        allocation->is_shared |= allocation->claims.count == CLAIM_LIMIT;
        if (!allocation->is_shared)
            PUSH(allocation->claims, claim);
    }
    for (size_t i = 0; holding && i < holding->fields.count; i++)
        add_claim(holding->fields.items[i], claim);
}

static void escape(const Owning *self, const Holding *holding, Location location) {
    add_claim(holding, (Claim){.use = {self->position, WHOLE, location}});
}

static void bind(Owning *self, const Variable *variable, Holding *holding) {
    map_set_address(&self->holdings, variable, holding);
    for (size_t i = 0; holding && i < holding->fields.count; i++)
        add_claim(holding->fields.items[i], (Claim){variable, .use.field = (int64_t)i});
    if (holding && !holding->fields.count)
        add_claim(holding, (Claim){variable, .use.field = WHOLE});
}

// The two ways of a branch.
static Holding *join(const Owning *self, const Holding *a, const Holding *b, Location location) {
    Holding *joined =
        NEW_WITH(Holding, .may_be_foreign = !a || !b || a->may_be_foreign || b->may_be_foreign);
    const Holding *sides[] = {a, b};
    for (size_t side = 0; side < 2; side++)
        for (size_t i = 0; sides[side] && i < sides[side]->aliases.count; i++)
            PUSH(joined->aliases, sides[side]->aliases.items[i]);
    for (size_t i = 0; (a && i < a->fields.count) || (b && i < b->fields.count); i++)
        PUSH(joined->fields, join(self, a && i < a->fields.count ? a->fields.items[i] : NULL,
                                  b && i < b->fields.count ? b->fields.items[i] : NULL, location));
    if (joined->aliases.count <= ALIAS_LIMIT)
        return joined;
    escape(self, joined, location);
    return NULL;
}

static size_t holding_size(const Holding *holding) {
    size_t size = 1;
    for (size_t i = 0; holding && i < holding->fields.count; i++)
        size += holding_size(holding->fields.items[i]);
    return size;
}

// ---- Taking a tensor over

static Expr *owned_copy(Expr *step) {
    Expr *copy = operator_step("own", step->type, step->location, (Exprs){0}, NO_ATTRIBUTES);
    PUSH(copy->operands, step);
    return copy;
}

typedef struct Takeover {
    VECTOR(View *) views; // that must be copied first
    bool is_refused;
    Location reader; // of the old value, if that is why
} Takeover;

static void clear_claim(Takeover *takeover, const Alias *taken, View *view, Location reader) {
    if (view && view->is_copied)
        return;
    if (view && view != taken->view) {
        PUSH(takeover->views, view);
    } else if (!takeover->is_refused) {
        takeover->is_refused = true;
        takeover->reader = reader;
    }
}

static void clear_operand(Takeover *takeover, const Alias *taken, const Holding *other,
                          Location location) {
    for (size_t i = 0; other && i < other->aliases.count; i++)
        if (other->aliases.items[i].allocation == taken->allocation)
            clear_claim(takeover, taken, other->aliases.items[i].view, location);
    for (size_t i = 0; other && i < other->fields.count; i++)
        clear_operand(takeover, taken, other->fields.items[i], location);
}

// Makes the step at hand the only holder of its operand's memory, if it can.
static Takeover take_over(Owning *self, const Expr *step, size_t operand) {
    const Holding *holding = holding_of(self, step->operands.items[operand]);
    Takeover takeover = {.is_refused = !holding || holding->may_be_foreign};
    for (size_t i = 0; !takeover.is_refused && i < holding->aliases.count; i++) {
        const Alias *alias = &holding->aliases.items[i];
        const Allocation *allocation = alias->allocation;
        takeover.is_refused = allocation->is_shared || allocation->position < self->scope ||
                              (alias->view && alias->view->is_copied);
        EACH(k, allocation->claims) {
            const Use *use = later_use(self, &allocation->claims.items[k]);
            if (use)
                clear_claim(&takeover, alias, allocation->claims.items[k].view, use->location);
        }
        EACH(k, step->operands)
            if (k != operand)
                clear_operand(&takeover, alias, holding_of(self, step->operands.items[k]),
                              step->location);
    }
    if (takeover.is_refused)
        return takeover;
    EACH(i, holding->aliases)
        holding->aliases.items[i].allocation->is_consumed = true;
    EACH(i, takeover.views) {
        View *view = takeover.views.items[i];
        if (!view->is_copied)
            *view->step = owned_copy(*view->step);
        view->is_copied = true;
    }
    return takeover;
}

// ---- Steps

static Holding *follow(Owning *self, Expr **slot);

static Holding *follow_operator(Owning *self, Expr **slot) {
    Expr *step = *slot;
    const Operator *row = step->op.row;
    if (row->style == OPERANDS_LIST || row->style == OPERANDS_VALUES) {
        EACH(i, step->operands)
            escape(self, holding_of(self, step->operands.items[i]), step->location);
        return NULL;
    }
    if (row->update) {
        Takeover takeover = take_over(self, step, 0);
        step->op.row = takeover.is_refused ? row : operator_in_place(row);
        step->op.reader =
            takeover.is_refused ? duplicate(&takeover.reader, sizeof(Location)) : NULL;
    }
    const Expr *first = row->share && !type_is_scalar(step->type) ? step->operands.items[0] : NULL;
    if (!first ||
        (has_trait(step, TRAIT_CAST) && first->type->tensor.dtype != step->type->tensor.dtype))
        return fresh(self, step->type);
    const Holding *source = holding_of(self, first);
    if (source && row->style == OPERANDS_TUPLE)
        source = source->fields.count ? source->fields.items[0] : NULL;
    if (!source)
        return NULL;
    Holding *shown = join(self, source, NEW(Holding), step->location);
    if (!shown)
        return NULL;
    View *view = has_trait(step, TRAIT_SELECTION) ? NEW_WITH(View, .step = slot) : NULL;
    EACH(i, shown->aliases)
        if (!shown->aliases.items[i].view)
            shown->aliases.items[i].view = view;
    if (step->type->kind != TYPE_TUPLE)
        return shown;
    Holding *pieces = NEW(Holding);
    EACH(i, step->type->parts)
        PUSH(pieces->fields, shown);
    return pieces;
}

static Holding *follow_branch(Owning *self, Expr *step) {
    if (step->kind == EXPR_MATCH)
        escape(self, holding_of(self, step->operands.items[0]), step->location);
    Slots arms = arms_of(step);
    Span all = {arms.count ? span_of(self, *arms.items[0]).first : 0, span_of(self, step).end};
    Holding *joined = NEW(Holding);
    bool is_first = true;
    EACH(i, arms) {
        Span own = span_of(self, *arms.items[i]);
        PUSH(self->excluded, (Span){all.first, own.first});
        PUSH(self->excluded, (Span){own.end, all.end});
        bool has_result = continues_of(*arms.items[i]).count < tails_of(arms.items[i]).count;
        Holding *result = follow(self, arms.items[i]);
        self->excluded.count -= 2;
        if (has_result)
            joined = is_first ? result : join(self, joined, result, step->location);
        is_first &= !has_result;
    }
    return joined;
}

// Gives the variable a tensor of its own at that entry or EXPR_CONTINUE.
static void hand_over(Owning *self, Transfer transfer, size_t variable, Expr **copy) {
    self->position = transfer.position;
    self->excluded = transfer.excluded;
    if (take_over(self, transfer.step, variable).is_refused)
        *copy = owned_copy(transfer.step->operands.items[variable]);
}

static Transfer transfer_at(const Owning *self, Expr *step) {
    size_t count = self->excluded.count;
    return (Transfer){step,
                      self->position,
                      {duplicate(self->excluded.items, count * sizeof(Span)), count, count}};
}

// Each variable is first taken to be an allocation of its own. That is then made true for those on
// which something has relied, which may in turn rely on others.
static Holding *follow_loop(Owning *self, Expr *loop) {
    Variables variables = loop->loop.variables;
    Transfers transfers = {0}, *outer_continues = self->continues;
    size_t outer_scope = self->scope, count = variables.count;
    Transfer entry = transfer_at(self, loop);
    self->continues = &transfers;
    self->scope = self->position;
    EACH(i, variables)
        bind(self, variables.items[i],
             variables.items[i]->type->kind == TYPE_TENSOR ? fresh(self, variables.items[i]->type)
                                                           : NULL);
    Holding *result = follow(self, &loop->loop.body);
    PUSH(transfers, entry);
    Expr **copies = NEW_ARRAY(Expr *, transfers.count * count);
    Allocation **allocations = NEW_ARRAY(Allocation *, count);
    EACH(i, variables) {
        const Holding *own = map_get_address(&self->holdings, variables.items[i]);
        allocations[i] = own && own->aliases.count ? own->aliases.items[0].allocation : NULL;
    }
    for (size_t i = 0; i < count; i++) {
        if (!allocations[i] || !allocations[i]->is_consumed || variables.items[i]->is_owned)
            continue;
        variables.items[i]->is_owned = true;
        EACH(k, transfers) {
            self->scope = k + 1 == transfers.count ? outer_scope : entry.position;
            hand_over(self, transfers.items[k], i, &copies[k * count + i]);
        }
        i = SIZE_MAX; // from the first again
    }
    EACH(k, transfers) {
        self->position = transfers.items[k].position;
        EACH(i, variables) {
            Expr **operand = &transfers.items[k].step->operands.items[i];
            if (!variables.items[i]->is_owned)
                escape(self, holding_of(self, *operand), (*operand)->location);
            *operand = copies[k * count + i] ? copies[k * count + i] : *operand;
        }
    }
    EACH(i, variables)
        if (allocations[i] && !variables.items[i]->is_owned)
            allocations[i]->is_shared = true;
    self->excluded = entry.excluded;
    self->continues = outer_continues;
    self->scope = outer_scope;
    return result;
}

static void escape_all(Expr **slot, void *context) {
    Owning *self = context;
    if ((*slot)->kind == EXPR_VARIABLE)
        escape(self, holding_of(self, *slot), (*slot)->location);
    expr_each_child(*slot, escape_all, self);
}

// A closure may run at any time, so all that it captures escapes.
static void follow_function(Owning *self, Expr *function) {
    escape_all(&function->function.body, self);
    size_t outer_scope = self->scope;
    self->scope = self->position;
    follow(self, &function->function.body);
    self->scope = outer_scope;
}

static Holding *follow(Owning *self, Expr **slot) {
    Expr *step = *slot;
    guard_stack(step->location);
    self->position = span_of(self, step).first;
    Holding *holding = NULL;
    switch (step->kind) {
    case EXPR_VARIABLE: return holding_of(self, step);
    case EXPR_OPERATOR: return follow_operator(self, slot);
    case EXPR_IF:
    case EXPR_MATCH: return follow_branch(self, step);
    case EXPR_LOOP: return follow_loop(self, step);
    case EXPR_CONTINUE: PUSH(*self->continues, transfer_at(self, step)); return NULL;
    case EXPR_FUNCTION: follow_function(self, step); return NULL;
    case EXPR_BLOCK:
        EACH(i, step->block.bindings) {
            Binding *binding = &step->block.bindings.items[i];
            bind(self, binding->variable, follow(self, &binding->value));
        }
        return follow(self, &step->block.result);
    case EXPR_FIELD:
        holding = holding_of(self, step->operands.items[0]);
        return holding && step->field < holding->fields.count ? holding->fields.items[step->field]
                                                              : NULL;
    case EXPR_TUPLE:
        holding = NEW(Holding);
        EACH(i, step->operands)
            PUSH(holding->fields, holding_of(self, step->operands.items[i]));
        if (holding_size(holding) <= 4 * ALIAS_LIMIT)
            return holding;
        break;
    case EXPR_CHECK:
        if (is_atom(step->operands.items[0]))
            return holding_of(self, step->operands.items[0]);
        break;
    case EXPR_CONSTANT:
    case EXPR_GLOBAL:
    case EXPR_NAME:
    case EXPR_CALL:
    case EXPR_CONSTRUCT:
    case EXPR_REF_NEW:
    case EXPR_REF_READ:
    case EXPR_REF_WRITE: break;
    }
    expr_each_child(step, escape_all, self);
    return NULL;
}

bool write_in_place(Module *module) {
    bool has_changed = false;
    EACH(i, module->definitions) {
        Expr **function = &module->definitions.items[i]->function;
        if (!expr_has(*function, is_write))
            continue;
        Owning self = {0};
        number_steps(function, &self);
        follow(&self, function);
        has_changed = true;
    }
    return has_changed;
}
