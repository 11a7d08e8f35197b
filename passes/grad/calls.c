// The gradient of a call. The callee gets a forward copy, which also gives a tape, and a backward
// one, which takes it. The tapes of a recursion make a tree like that of its calls.
//
//     def @f(%x) { %x * @g(%x) }
//     def @f.forward(%x) { let (%y, %inner) = @g.forward(%x); (%x * %y, (%x, %y, %inner)) }
//     def @f.backward(%tape, %d) { %d * %tape.1 + @g.backward(%tape.2, %d * %tape.0) }
//
// A recursion that only passes its weights on, as one over a tree does, is undone by a loop over a
// worklist of its calls instead. The order does not matter then, and the loop has one sum for each
// weight, where a recursion would make one for each call.
#include "passes/grad/reverser.h"
#include "passes/tree/normalise.h"

typedef struct Variant {
    const Leaves *varied, *useful; // of the tuple of the arguments, and of the result
    Definition *forward, *backward;
    const Type *tape; // NULL until it is done, or has met a call of itself
    struct Variant *next;
} Variant;

static bool have_same_leaves(const Leaves *a, const Leaves *b) {
    return leaves_union(a, b) == a && leaves_union(b, a) == b;
}

// A tape holds those of its calls, so its type, written out, could double with each level of them.
enum { MOST_NESTED_TAPES = 4 };

static int tuple_depth(const Type *type) {
    int deepest = 0;
    for (size_t i = 0; type->kind == TYPE_TUPLE && i < type->parts.count; i++) {
        int depth = 1 + tuple_depth(type->parts.items[i]);
        deepest = depth > deepest ? depth : deepest;
    }
    return deepest;
}

// For a tape that holds itself, or nests deeply. Its one field is filled in once the record is
// known.
static const Type *named_tape(Location location) {
    DataType *declaration = NEW_WITH(DataType, "Tape", .location = location);
    PUSH(declaration->constructors,
         NEW_WITH(Constructor, {"Tape", 0, 1}, location, .owner = declaration));
    return NEW_WITH(Type, TYPE_DATA, location, .data = {declaration->name, declaration});
}

static const Constructor *tape_constructor(const Variant *variant) {
    return variant->tape->kind == TYPE_DATA ? variant->tape->data.declaration->constructors.items[0]
                                            : NULL;
}

typedef struct Ending {
    const Variant *variant;
    Variables saved;
} Ending;

static Expr *finish_function(Recorder *recorder, Reverser *self, Expr *tail, void *context) {
    const Ending *ending = context;
    Expr *tape = emit_record(recorder, ending->saved);
    if (tape_constructor(ending->variant))
        tape = emit_construct(self, ending->variant->tape, tape_constructor(ending->variant),
                              OPERANDS(tape));
    return tuple_step(OPERANDS(tail, tape), tail->location);
}

static void define(Reverser *self, Definition *definition, Expr *literal, Expr *body) {
    literal->function.body = body;
    literal->function.result = body_result(body)->type;
    literal->type = type_of_function(&literal->function);
    definition->function = literal;
    PUSH(self->module->definitions, definition);
}

// Whether the call's varied arguments are the caller's own parameters.
static bool passes_on(const Variant *variant, Variables parameters, const Expr *call) {
    EACH(i, parameters)
        if (leaves_field(variant->varied, i) &&
            referent(call->operands.items[i + 1]) != parameters.items[i])
            return false;
    return true;
}

// NULL unless the function calls itself in that way.
static const Worklist *worklist_for(Reverser *self, Variant *variant, const Definition *original,
                                    const Expr *literal, Exprs given) {
    Exprs nodes = expr_nodes(literal->function.body);
    bool is_found = false;
    EACH(i, nodes) {
        const Expr *call = nodes.items[i];
        is_found |= call->kind == EXPR_CALL && call->operands.items[0]->kind == EXPR_GLOBAL &&
                    call->operands.items[0]->global.definition == original &&
                    passes_on(variant, literal->function.parameters, call);
    }
    if (!is_found)
        return NULL;
    variant->tape = named_tape(original->location);
    const Type *item = pair_type(variant->tape, tuple_step(given, literal->location)->type);
    Variable *calls = variable_new("calls", literal->location, list_type(self, item));
    map_set_address(&self->activity.active, calls, NEW(Leaves));
    return NEW_WITH(Worklist, variant, literal->function.parameters, calls);
}

static Expr *pending_calls(const Reverser *self) {
    return cotangent_of(self, expr_variable(self->worklist->calls, NOWHERE))->atom;
}

// The tuple of `atoms` and the varied parameters' cotangents, after the steps that it needs.
static Expr *with_sums(Reverser *self, const Variant *variant, Variables parameters, Exprs atoms) {
    Location location = self->maker.location;
    EACH(i, parameters)
        flatten(self, map_get_address(&self->cotangents, parameters.items[i]),
                leaves_field(variant->varied, i), expr_variable(parameters.items[i], location),
                &atoms);
    prune(self->maker.out, atoms);
    return expr_block(*self->maker.out, tuple_step(atoms, location));
}

// What the backward function is made of.
typedef struct Backward {
    Exprs given;   // variables for the result's cotangent
    Expr *steps;   // that undo one call; with a worklist, they give the new list and then the sums
    Expr *zeros;   // with a worklist: the steps that give the first sums
    Exprs running; // and variables for the list and the sums before the call
    Map frame;
    Variables saved;
} Backward;

static void begin_sums(Reverser *self, Backward *backward) {
    const Worklist *worklist = self->worklist;
    Bindings steps = {0}, *outer = redirect(self, &steps);
    backward->zeros = with_sums(self, worklist->variant, worklist->parameters, (Exprs){0});
    redirect(self, outer);
    Variables own = {0};
    PUSH(own, worklist->calls);
    PUSH_ALL(own, worklist->parameters);
    EACH(i, own) {
        const Leaves *which = i ? leaves_field(worklist->variant->varied, i - 1) : NEW(Leaves);
        size_t first = backward->running.count;
        add_leaf_variables(which, own.items[i]->type, self->maker.location, &backward->running);
        set_cotangent(self, own.items[i],
                      unflatten(which, &(Expr **){backward->running.items + first}));
    }
}

static Exprs emit_undone(Reverser *self, const Variant *variant, const Backward *backward,
                         Expr *tape, Expr *steps) {
    Expr *record = tape_constructor(variant)
                       ? emit_destructure(self, tape, tape_constructor(variant)).items[0]
                       : tape;
    return emit_restored(self, &backward->frame, (Map){0}, backward->saved, record, steps);
}

static Exprs emit_worklist_loop(Reverser *self, const Backward *backward, Expr *tape, Exprs given) {
    const Variant *variant = self->worklist->variant;
    Exprs zeros = emit_undone(self, variant, backward, tape, backward->zeros);
    Expr *first = emit_tuple(self, OPERANDS(tape, emit_tuple(self, given)));
    ListWalk *walk =
        walk_begin(self, emit_cons(self, first, emit_nil(self, self->worklist->calls->type)));
    EACH(i, zeros)
        walk_carry(walk, zeros.items[i], backward->running.items[i + 1]->variable);
    PUSH(walk->body, (Binding){backward->running.items[0]->variable, walk->rest});
    Expr *seeds = emit_field(self, walk->item, 1);
    EACH(i, given)
        PUSH(walk->body, (Binding){backward->given.items[i]->variable, field_step(seeds, i)});
    Exprs next =
        emit_undone(self, variant, backward, emit_field(self, walk->item, 0), backward->steps);
    walk->rest = next.items[0];
    return walk_end_deferring(self, walk, (Exprs){next.items + 1, zeros.count, 0});
}

static void define_backward(Reverser *self, const Variant *variant, const Backward *backward,
                            Expr *literal) {
    Location location = literal->location;
    Bindings steps = {0}, *outer = redirect(self, &steps);
    Expr *tape = expr_variable(variable_new("tape", location, variant->tape), location);
    Exprs given = self->worklist ? (Exprs){0} : backward->given;
    if (self->worklist)
        add_leaf_variables(variant->useful, literal->function.result, location, &given);
    Exprs results = self->worklist ? emit_worklist_loop(self, backward, tape, given)
                                   : emit_undone(self, variant, backward, tape, backward->steps);
    redirect(self, outer);
    literal->function.parameters = (Variables){0};
    PUSH(literal->function.parameters, tape->variable);
    EACH(i, given)
        PUSH(literal->function.parameters, given.items[i]->variable);
    define(self, variant->backward, literal, expr_block(steps, tuple_step(results, location)));
}

static void differentiate(Reverser *self, Variant *variant, const Definition *original) {
    Expr *literal = prepared(self, original->function, &(Copier){0}),
         *body = literal->function.body;
    Variables parameters = literal->function.parameters;
    Location location = literal->location;
    EACH(i, parameters)
        map_set_address(&self->activity.varied, parameters.items[i],
                        leaves_field(variant->varied, i));
    find_activity(&self->activity, body, variant->useful);

    Backward backward = {0};
    add_leaf_variables(variant->useful, literal->function.result, location, &backward.given);
    const Worklist *outer_worklist = self->worklist;
    self->worklist = worklist_for(self, variant, original, literal, backward.given);
    size_t mark = self->trail.count;
    Bindings steps = {0}, *outer = redirect(self, &steps);
    if (self->worklist)
        begin_sums(self, &backward);
    reverse_body(self, body,
                 (Seeds){.result = unflatten(variant->useful, &(Expr **){backward.given.items})});
    Exprs calls = {0};
    if (self->worklist)
        PUSH(calls, pending_calls(self));
    backward.steps = with_sums(self, variant, parameters, calls);
    self->trail.count = mark;
    redirect(self, outer);

    backward.frame = frame_variables(self, body, parameters);
    backward.saved = needed_variables(
        &backward.frame, backward.zeros
                             ? tuple_step(OPERANDS(backward.steps, backward.zeros), location)
                             : backward.steps);
    share_fields(self, body, backward.saved);
    const Type *record = record_type(self, backward.saved);
    if (!variant->tape && tuple_depth(record) > MOST_NESTED_TAPES)
        variant->tape = named_tape(original->location);
    if (variant->tape)
        PUSH(((Constructor *)tape_constructor(variant))->fields, record);
    else
        variant->tape = record;
    const Type *both = pair_type(literal->function.result, variant->tape);
    Expr *other = duplicate(literal, sizeof *literal);
    define(self, variant->forward, literal,
           record_body(self, body, parameters, backward.saved, both, finish_function,
                       &(Ending){variant, backward.saved}));
    define_backward(self, variant, &backward, other);
    self->worklist = outer_worklist;
}

static const Variant *variant_for(Reverser *self, const Definition *original, const Leaves *varied,
                                  const Leaves *useful) {
    Variant *latest = map_get_address(&self->variants, original), *variant = latest;
    while (variant && !(have_same_leaves(variant->varied, varied) &&
                        have_same_leaves(variant->useful, useful)))
        variant = variant->next;
    if (variant && !variant->tape)
        variant->tape = named_tape(original->location);
    if (variant)
        return variant;
    variant = NEW_WITH(Variant, varied, useful,
                       NEW_WITH(Definition, string_format("%s.forward", original->name),
                                .location = original->location),
                       NEW_WITH(Definition, string_format("%s.backward", original->name),
                                .location = original->location),
                       .next = latest);
    map_set_address(&self->variants, original, variant);
    differentiate(self, variant, original);
    return variant;
}

static Expr *call_of(Definition *definition, Exprs arguments, const Type *result,
                     Location location) {
    Types types = {0};
    EACH(i, arguments)
        PUSH(types, arguments.items[i]->type);
    Expr *callee = expr_global(definition, type_function(types, result), location);
    Expr *call = expr_with(EXPR_CALL, location, result, 1, &callee);
    EACH(i, arguments)
        PUSH(call->operands, atom_at(arguments.items[i], call));
    return call;
}

void reverse_call(Reverser *self, Binding binding, const Leaves *cotangent) {
    const Expr *call = binding.value, *callee = call->operands.items[0];
    if (callee->kind != EXPR_GLOBAL)
        fail(call->location,
             "cannot differentiate this call, whose function may come from or go to another "
             "entry; compute the function in the entry that takes the gradient");
    Exprs arguments = {call->operands.items + 1, call->operands.count - 1, 0}, given = {0},
          results = {0};
    Leaves *varied = NEW(Leaves);
    EACH(i, arguments) {
        PUSH(varied->fields, varied_leaves(&self->activity, arguments.items[i]));
        add_leaf_variables(LAST(varied->fields), arguments.items[i]->type, call->location,
                           &results);
    }
    const Leaves *useful = active_leaves(&self->activity, binding.variable);
    const Variant *variant = variant_for(self, callee->global.definition, varied, useful);
    Taped *taped = map_get_address(&self->taped, binding.variable);
    if (!taped) {
        const Type *both = pair_type(call->type, variant->tape);
        taped = NEW_WITH(Taped, call_of(variant->forward, arguments, both, call->location),
                         .tape = variable_new("tape", call->location, variant->tape));
        map_set_address(&self->taped, binding.variable, taped);
    }
    PUSH(given, expr_variable(taped->tape, call->location));
    flatten(self, cotangent, useful, expr_variable(binding.variable, call->location), &given);
    const Worklist *worklist = self->worklist;
    if (worklist && worklist->variant == variant &&
        passes_on(variant, worklist->parameters, call)) {
        Expr *seeds = emit_tuple(self, (Exprs){given.items + 1, given.count - 1, 0});
        Expr *item = emit_tuple(self, OPERANDS(given.items[0], seeds));
        set_cotangent(self, worklist->calls,
                      NEW_WITH(Leaves, .atom = emit_cons(self, item, pending_calls(self))));
        return;
    }
    Expr *backward = call_of(variant->backward, given, tuple_step(results, call->location)->type,
                             call->location);
    Expr **cursor = emit_fields(self, bind_value(self->maker.out, backward)).items;
    EACH(i, arguments)
        accumulate(self, arguments.items[i], unflatten(varied->fields.items[i], &cursor));
}
