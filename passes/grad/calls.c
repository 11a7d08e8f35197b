// The gradient of a call. The callee gets a forward copy, which also gives a tape, and a backward
// one, which takes it. The tapes of a recursion make a tree like that of its calls.
//
//     def @f(%x) { %x * @g(%x) }   =>   def @f.forward(%x) {
//                                         let (%y, %inner) = @g.forward(%x); (%x * %y, (%x, %y,
//                                         %inner))
//                                       }
//                                       def @f.backward(%tape, %d) {
//                                         %d * %tape.1 + @g.backward(%tape.2, %d * %tape.0)
//                                       }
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

// A type that holds itself needs a name. Its one field is filled in once the record is known.
static const Type *recursive_tape(Location location) {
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

static void differentiate(Reverser *self, Variant *variant, const Definition *original) {
    Expr *literal = prepared(self, original->function, &(Copier){0}),
         *body = literal->function.body;
    Variables parameters = literal->function.parameters;
    Location location = literal->location;
    EACH(i, parameters)
        map_set_address(&self->activity.varied, parameters.items[i],
                        leaves_field(variant->varied, i));
    find_activity(&self->activity, body, variant->useful);

    Exprs given = {0}, atoms = {0};
    add_leaf_variables(variant->useful, literal->function.result, location, &given);
    size_t mark = self->trail.count;
    Bindings steps = {0}, restored = {0}, *outer = redirect(self, &steps);
    reverse_body(self, body,
                 (Seeds){.result = unflatten(variant->useful, &(Expr **){given.items})});
    EACH(i, parameters)
        flatten(self, map_get_address(&self->cotangents, parameters.items[i]),
                leaves_field(variant->varied, i), expr_variable(parameters.items[i], location),
                &atoms);
    self->trail.count = mark;
    prune(&steps, atoms);
    Expr *backward = expr_block(steps, tuple_step(atoms, location));

    Map frame = frame_variables(self, body, parameters);
    Ending ending = {variant, needed_variables(&frame, backward)};
    if (variant->tape)
        PUSH(((Constructor *)tape_constructor(variant))->fields, record_type(self, ending.saved));
    else
        variant->tape = record_type(self, ending.saved);
    const Type *both = pair_type(literal->function.result, variant->tape);
    Expr *other = duplicate(literal, sizeof *literal);
    define(self, variant->forward, literal,
           record_body(self, body, parameters, ending.saved, both, finish_function, &ending));

    redirect(self, &restored);
    Expr *tape = expr_variable(variable_new("tape", location, variant->tape), location);
    Expr *record = tape_constructor(variant)
                       ? emit_destructure(self, tape, tape_constructor(variant)).items[0]
                       : tape;
    Expr *result =
        tuple_step(emit_restored(self, &frame, (Map){0}, ending.saved, record, backward), location);
    redirect(self, outer);
    other->function.parameters = (Variables){0};
    PUSH(other->function.parameters, tape->variable);
    EACH(i, given)
        PUSH(other->function.parameters, given.items[i]->variable);
    define(self, variant->backward, other, expr_block(restored, result));
}

static const Variant *variant_for(Reverser *self, const Definition *original, const Leaves *varied,
                                  const Leaves *useful) {
    Variant *latest = map_get_address(&self->variants, original), *variant = latest;
    while (variant && !(have_same_leaves(variant->varied, varied) &&
                        have_same_leaves(variant->useful, useful)))
        variant = variant->next;
    if (variant && !variant->tape)
        variant->tape = recursive_tape(original->location);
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
        fail(call->location, "cannot differentiate a function that another entry has computed, "
                             "or in one that gives a function as its result");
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
    Expr *backward = call_of(variant->backward, given, tuple_step(results, call->location)->type,
                             call->location);
    Expr **cursor = emit_fields(self, bind_value(self->maker.out, backward)).items;
    EACH(i, arguments)
        accumulate(self, arguments.items[i], unflatten(varied->fields.items[i], &cursor));
}
