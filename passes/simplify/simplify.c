// Does at compile time what does not depend on the inputs, and removes what is left unused.
//
//     let %pair = (%x, 2);                       // %x: Tensor[(4), float32]
//     let %y: Tensor[(?), float32] = %pair.0;
//     let %n = take(shape_of(%y), 0);            =>     let %0 = exp(%x);
//     if (%n > %pair.1) {                               add(%0, %0)
//       exp(%y) + exp(%x)
//     } else { %y }
//
// It builds a new tree and leaves the old one as it was, so that it can go through a loop again.
//
// Each `?` in the type of a new variable is a symbolic size (lang/size.h): what follows from the
// operands, or else a new symbol. That symbol is the size in the latest run of that one binding. No
// older value can be seen with it: a loop's variables, a function's parameters and results, and
// whatever comes out of a list or a reference all get symbols of their own.
#include "base/error.h"
#include "passes/simplify/common.h"
#include "passes/simplify/fold.h"
#include "passes/simplify/rules.h"
#include "passes/transforms.h"
#include "passes/tree/copy.h"
#include "passes/tree/normalise.h"
#include "passes/tree/precision.h"
#include "passes/tree/tails.h"
#include "passes/tree/uses.h"
#include "runtime/list.h"

// How often guesses about one loop's variables may fail, and how many loops may guess at a time.
enum { GUESS_LIMIT = 5, GUESSING_DEPTH_LIMIT = 6 };

typedef struct Simplifier {
    Copier copier; // from the old variables to the new atoms
    Folder folder;
    Symbols symbols;
    const Expr *entry; // the entry's function, unless it is recursive and so may become a loop
    Map seen;
    const Scope *scope;
    Map guesses; // from an old EXPR_LOOP to its Guess
    int loop_depth;
} Simplifier;

static Expr *simplify_step(Simplifier *self, const Expr *old, Bindings *out);

// Makes the old variable stand for the new step.
static void bind(Simplifier *self, const Variable *old, Expr *step, Bindings *out) {
    if (!is_atom(step)) {
        const Type *type = type_narrow(old->type, step->type);
        if (step->kind == EXPR_CHECK)
            type = type_narrow(type, step->operands.items[0]->type);
        Variable *variable =
            variable_new(old->name, old->location, type_with_symbols(type, &self->symbols));
        variable->contents = map_get_address(&self->folder.contents, step);
        Variable *common =
            find_common(&self->seen, &self->folder.steps, self->scope, step, variable);
        if (common == variable) {
            PUSH(*out, (Binding){variable, step});
            map_set_address(&self->folder.steps, variable, step);
        }
        step = expr_variable(common, step->location);
    }
    map_set_address(&self->copier.atoms, old, step);
}

// Appends the body's bindings to `out`, and returns the step that it ends in.
static Expr *splice_body(Simplifier *self, const Expr *body, Bindings *out) {
    Bindings bindings = body_bindings(body);
    EACH(i, bindings) {
        Binding old = bindings.items[i];
        if (old.value->kind == EXPR_FUNCTION) {
            Variable *variable = copy_variable(&self->copier, old.variable);
            PUSH(*out, (Binding){variable, simplify_step(self, old.value, out)});
        } else {
            bind(self, old.variable, simplify_step(self, old.value, out), out);
        }
    }
    return simplify_step(self, body_result((Expr *)body), out);
}

static Expr *simplify_body(Simplifier *self, const Expr *body, bool may_repeat) {
    const Scope *outer = self->scope;
    Scope *scope = NEW_WITH(Scope, .may_repeat = may_repeat || (outer && outer->may_repeat));
    self->scope = scope;
    Bindings bindings = {0};
    Expr *result = splice_body(self, body, &bindings);
    scope->is_closed = true;
    self->scope = outer;
    return expr_block(bindings, result);
}

static Expr *simplify_atom(Simplifier *self, const Expr *old) {
    Expr *atom = copy_expr(&self->copier, old);
    if (atom->kind == EXPR_CONSTANT && atom->constant.kind == VALUE_TENSOR)
        atom->constant.tensor = tensor_as_constant(atom->constant.tensor);
    if (atom->kind == EXPR_CONSTANT)
        atom->type = type_narrow(atom->type, type_of_value(atom->constant));
    return atom;
}

// Gives symbols to the copies that have been made of these variables.
static void give_symbols(Simplifier *self, Variables old) {
    EACH(i, old) {
        Expr *atom = map_get_address(&self->copier.atoms, old.items[i]);
        atom->type = atom->variable->type = type_with_symbols(atom->type, &self->symbols);
    }
}

// Gives one symbol to the sizes of the entry's tensors that have one name. Its body starts by
// checking that they agree, and outside a loop no pass moves a step ahead of that.
static void share_symbols(Simplifier *self, Variables old) {
    Map named = {0};
    EACH(i, old) {
        Expr *atom = map_get_address(&self->copier.atoms, old.items[i]);
        for (int axis = 0; atom->type->kind == TYPE_TENSOR && axis < atom->type->tensor.rank;
             axis++) {
            Dim *dim = (Dim *)&atom->type->tensor.dims[axis]; // `give_symbols` has just made it
            const Dim *first = dim->name ? map_get_address(&named, dim->name) : NULL;
            if (first)
                dim->size = first->size;
            else if (dim->name)
                map_set_address(&named, dim->name, dim);
        }
    }
}

static void simplify_function(Simplifier *self, Function *function, const Expr *old) {
    Variables declared = function->parameters;
    function->parameters = (Variables){0};
    EACH(i, declared)
        PUSH(function->parameters, copy_variable(&self->copier, declared.items[i]));
    give_symbols(self, declared);
    if (old == self->entry)
        share_symbols(self, declared);
    function->body = simplify_body(self, function->body, old != self->entry);
}

// Narrows the type of a step to what all of `bodies` give.
static void join_results(Expr *step, Slots bodies) {
    const Type *joined = NULL;
    EACH(i, bodies) {
        Expr *result = body_result(*bodies.items[i]);
        if (result->kind != EXPR_CONTINUE)
            joined = type_narrow_to_both(step->type, joined ? joined : result->type, result->type);
    }
    if (joined)
        step->type = joined;
}

static Expr *simplify_if(Simplifier *self, Expr *step, const Expr *old, Bindings *out) {
    const Expr *condition = step->operands.items[0];
    if (condition->kind == EXPR_CONSTANT && condition->constant.kind == VALUE_SCALAR)
        return splice_body(self, old->operands.items[condition->constant.scalar.integer ? 1 : 2],
                           out);
    step->operands.items[1] = simplify_body(self, old->operands.items[1], false);
    step->operands.items[2] = simplify_body(self, old->operands.items[2], false);
    join_results(step, arms_of(step));
    return step;
}

static Expr *simplify_field(Simplifier *self, Expr *step) {
    const Expr *tuple = step->operands.items[0];
    const Expr *known = step_of(&self->folder.steps, tuple);
    if (known && known->kind == EXPR_TUPLE)
        return atom_at(known->operands.items[step->field], step);
    step->type = type_narrow(step->type, tuple->type->parts.items[step->field]);
    if (tuple->kind != EXPR_CONSTANT)
        return step;
    Expr *field = expr_new(EXPR_CONSTANT, step->location, step->type);
    field->constant = tuple->constant.tuple->fields[step->field];
    field->type = type_narrow(field->type, type_of_value(field->constant));
    return field;
}

typedef enum Fit { FIT_NEVER, FIT_PERHAPS, FIT_ALWAYS } Fit;

// The step that makes the atom's tuple or data value, if that is known. A constant's is made up.
static const Expr *construction_of(const Simplifier *self, const Expr *atom) {
    if (atom->kind != EXPR_CONSTANT) {
        const Expr *known = step_of(&self->folder.steps, atom);
        return known && (known->kind == EXPR_CONSTRUCT || known->kind == EXPR_TUPLE) ? known : NULL;
    }
    Value value = atom->constant;
    const Type *type = atom->type;
    if (type->kind != TYPE_DATA && type->kind != TYPE_TUPLE)
        return NULL;
    Expr *step =
        expr_new(type->kind == TYPE_DATA ? EXPR_CONSTRUCT : EXPR_TUPLE, atom->location, type);
    bool is_list = value.kind == VALUE_LIST;
    if (type->kind == TYPE_DATA)
        step->constructor = type->data.declaration->constructors
                                .items[is_list ? !value.list : value.data->tag->index];
    for (size_t i = 0; i < (!is_list ? value_field_count(value) : value.list ? 2 : 0); i++) {
        PUSH(step->operands,
             expr_new(EXPR_CONSTANT, atom->location,
                      type->kind == TYPE_DATA ? type_of_field(type, step->constructor, i)
                                              : type->parts.items[i]));
        Expr *field = LAST(step->operands);
        field->constant = !is_list ? value_fields(value)[i]
                          : i      ? value_list(list_drop(value.list, 1))
                                   : list_head(value.list);
        field->type = type_narrow(field->type, type_of_value(field->constant));
    }
    return step;
}

// How a pattern fits an atom, or a value about which nothing is known if that is NULL.
static Fit fit(const Simplifier *self, const Pattern *pattern, const Expr *atom) {
    guard_stack(pattern->location);
    bool is_nested = pattern->kind == PATTERN_CONSTRUCTOR || pattern->kind == PATTERN_TUPLE;
    const Expr *known = atom && is_nested ? construction_of(self, atom) : NULL;
    if (pattern->kind == PATTERN_CONSTRUCTOR && !known)
        return FIT_PERHAPS;
    if (pattern->kind == PATTERN_CONSTRUCTOR && known->constructor != pattern->constructor)
        return FIT_NEVER;
    Fit worst = FIT_ALWAYS;
    EACH(i, pattern->fields) {
        Fit field = fit(self, pattern->fields.items[i], known ? known->operands.items[i] : NULL);
        worst = field < worst ? field : worst;
    }
    return worst;
}

// Binds the variables of a pattern that always fits.
static void bind_pattern(Simplifier *self, const Pattern *pattern, Expr *atom, Bindings *out) {
    guard_stack(pattern->location);
    if (pattern->kind == PATTERN_VARIABLE)
        bind(self, pattern->variable, atom, out);
    EACH(i, pattern->fields) {
        Expr *field = pattern->kind == PATTERN_TUPLE
                          ? simplify_field(self, field_step(atom, i))
                          : construction_of(self, atom)->operands.items[i];
        field->type = type_with_symbols(field->type, &self->symbols);
        bind_pattern(self, pattern->fields.items[i],
                     is_atom(field) ? field : bind_value(out, field), out);
    }
}

static Expr *simplify_match(Simplifier *self, Expr *step, const Expr *old, Bindings *out) {
    Expr *subject = step->operands.items[0];
    EACH(i, old->match.arms) {
        Arm arm = old->match.arms.items[i];
        Fit how = fit(self, arm.pattern, subject);
        if (how == FIT_PERHAPS)
            break;
        if (how == FIT_ALWAYS) {
            bind_pattern(self, arm.pattern, subject, out);
            return splice_body(self, arm.body, out);
        }
    }
    step->match.arms = (__typeof__(step->match.arms)){0};
    EACH(i, old->match.arms) {
        Pattern *pattern = copy_pattern(&self->copier, old->match.arms.items[i].pattern);
        Variables bound = {0};
        pattern_variables(old->match.arms.items[i].pattern, &bound);
        give_symbols(self, bound);
        PUSH(step->match.arms,
             (Arm){pattern, simplify_body(self, old->match.arms.items[i].body, false)});
    }
    join_results(step, arms_of(step));
    return step;
}

// What a loop's variables are taken to be. It only widens, also when an enclosing loop is gone
// through again, so the failed guesses of nested loops add up and do not multiply.
typedef struct Guess {
    const Type **types;
    int failures;
} Guess;

// Widens the guess to hold `values` too. Returns whether that changed it.
static bool widen_guess(Guess *guess, Variables declared, Exprs values) {
    bool has_changed = false;
    EACH(i, declared) {
        const Type *before = guess->types[i];
        const Type *after =
            type_narrow_to_both(declared.items[i]->type, before, values.items[i]->type);
        has_changed |= type_knows_more(before, after);
        guess->types[i] = after;
    }
    return has_changed;
}

static Guess *guess_for(Simplifier *self, const Expr *old, Exprs first_values) {
    Guess *guess = map_get_address(&self->guesses, old);
    if (!guess) {
        guess = NEW_WITH(Guess, .types = NEW_ARRAY(const Type *, first_values.count));
        EACH(i, first_values)
            guess->types[i] = first_values.items[i]->type;
        map_set_address(&self->guesses, old, guess);
    }
    widen_guess(guess, old->loop.variables, first_values);
    return guess;
}

// Guesses that the variables keep the shapes that they start with. If the body then continues with
// such shapes, that is so by induction; if not, it tries again with what both have in common.
static Expr *simplify_loop(Simplifier *self, Expr *step, const Expr *old) {
    Variables declared = old->loop.variables;
    Guess *guess = guess_for(self, old, step->operands);
    self->loop_depth++;
    for (bool has_failed = true; has_failed; guess->failures += has_failed) {
        bool gives_up = guess->failures >= GUESS_LIMIT || self->loop_depth > GUESSING_DEPTH_LIMIT;
        step->loop.variables = (Variables){0};
        EACH(i, declared) {
            const Variable *variable = declared.items[i];
            if (gives_up)
                guess->types[i] = variable->type;
            PUSH(step->loop.variables,
                 variable_new(variable->name, variable->location, guess->types[i]));
            map_set_address(&self->copier.atoms, variable,
                            expr_variable(LAST(step->loop.variables), variable->location));
        }
        give_symbols(self, declared);
        step->loop.body = simplify_body(self, old->loop.body, true);
        Exprs continues = continues_of(step->loop.body);
        has_failed = false;
        EACH(i, continues)
            has_failed |= widen_guess(guess, declared, continues.items[i]->operands);
    }
    self->loop_depth--;
    join_results(step, tails_of(&step->loop.body));
    return step;
}

static Expr *simplify_operator(Simplifier *self, Expr *step, Bindings *out) {
    if (!type_is_static(step->type))
        step->type = type_narrow(step->type, operator_result_type(step));
    Expr *simpler = expand_operator(&self->folder.steps, step, out);
    if (!simpler)
        simpler = fold_operator(&self->folder, step);
    if (!simpler)
        simpler = rewrite_operator(&self->folder.steps, step, out);
    return simpler ? simpler : step;
}

static Expr *simplify_tuple(Expr *step) {
    Types fields = {0};
    EACH(i, step->operands)
        PUSH(fields, step->operands.items[i]->type);
    step->type = type_narrow(step->type, type_tuple(fields));
    return step;
}

// The checks that a function's arguments agree have no place. They are what makes the symbols of
// `share_symbols` true, so they stay.
static bool is_needless(const Simplifier *self, const Expr *check) {
    bool has_shared = self->entry && self->entry->function.generics.count;
    return (check->location.source || !has_shared) &&
           type_satisfies(LAST(check->operands)->type, check->type);
}

static Expr *rebuild_step(Simplifier *self, const Expr *old, Bindings *out) {
    Expr *step = duplicate(old, sizeof *old);
    step->operands = operands_copy(old);
    for (size_t i = 0; i < (old->kind == EXPR_IF ? 1 : old->operands.count); i++)
        step->operands.items[i] = simplify_step(self, old->operands.items[i], out);
    switch (old->kind) {
    case EXPR_OPERATOR: return simplify_operator(self, step, out);
    case EXPR_TUPLE: return simplify_tuple(step);
    case EXPR_FIELD: return simplify_field(self, step);
    case EXPR_IF: return simplify_if(self, step, old, out);
    case EXPR_MATCH: return simplify_match(self, step, old, out);
    case EXPR_LOOP: return simplify_loop(self, step, old);
    case EXPR_FUNCTION: simplify_function(self, &step->function, old); break;
    case EXPR_CHECK: return is_needless(self, step) ? LAST(step->operands) : step;
    case EXPR_CALL:
    case EXPR_CONSTRUCT:
    case EXPR_REF_NEW:
    case EXPR_REF_READ:
    case EXPR_REF_WRITE:
    case EXPR_CONTINUE: break;
    case EXPR_CONSTANT:
    case EXPR_VARIABLE:
    case EXPR_GLOBAL:
    case EXPR_NAME:
    case EXPR_BLOCK: UNREACHABLE();
    }
    return step;
}

static Expr *simplify_step(Simplifier *self, const Expr *old, Bindings *out) {
    guard_stack(old->location);
    Expr *step = is_atom(old) ? simplify_atom(self, old) : rebuild_step(self, old, out);
    if (!is_atom(step) && step->kind != EXPR_CHECK && step->kind != EXPR_CONTINUE)
        step->type = type_with_symbols(step->type, &self->symbols);
    return step;
}

static void simplify_all(Module *module, bool folds_weights) {
    Simplifier self = {.folder = folder_new(folds_weights),
                       .symbols = {module->symbol_count, module->symbol_count}};
    self.entry = module->is_recursive ? NULL : module->definitions.items[0]->function;
    EACH(i, module->definitions) {
        Definition *definition = module->definitions.items[i];
        definition->function = simplify_step(&self, definition->function, &(Bindings){0});
    }
    module->symbol_count = self.symbols.count;
    remove_unused(module);
}

bool simplify_module(Module *module) {
    simplify_all(module, false);
    return true;
}

static bool is_tensor_constant(const Expr *expr) {
    return expr->kind == EXPR_CONSTANT && expr->constant.kind == VALUE_TENSOR;
}

bool fold_weights(Module *module) {
    bool has_tensor = module_has(module, is_tensor_constant);
    if (has_tensor)
        simplify_all(module, true);
    return has_tensor;
}
