// Makes a loop over a list a loop over its indices.
//
//     loop (%xs = %list, %s = 0) {                 let %n = list.length(%list);
//       match (%xs) {                              loop (%t = 0, %s = 0) {
//         Cons((%a, _), %rest) =>         =>         if (%t < %n) {
//           continue(%rest, %s + %a),                  let %a = list.nth(%list, %t).0;
//         Nil => %s,                                   continue(%t + 1, %s + %a)
//       }                                            } else { %s }
//     }                                            }
#include "passes/batch/recount.h"

#include "base/error.h"
#include "passes/batch/counted.h"
#include "passes/tree/copy.h"
#include "passes/tree/normalise.h"
#include "passes/tree/tails.h"
#include "passes/tree/uses.h"

static Pattern *wildcard(const Expr *match) {
    return NEW_WITH(Pattern, PATTERN_WILDCARD, .location = match->location);
}

// The step `match? (%atom) { Constructor(_, %field, _) => %field }`, at the place of `match`.
static Expr *unwrap(const Expr *match, const Pattern *pattern, const Expr *atom, size_t index) {
    const Type *type = type_of_field(atom->type, pattern->constructor, index);
    Variable *field = variable_new(NULL, match->location, type);
    Pattern *flat = duplicate(pattern, sizeof *pattern);
    flat->fields = (__typeof__(flat->fields)){0};
    EACH(i, pattern->fields)
        PUSH(flat->fields, wildcard(match));
    *flat->fields.items[index] = (Pattern){PATTERN_VARIABLE, match->location, .variable = field};
    Expr *step = expr_with(EXPR_MATCH, match->location, type, 1, (Expr *[]){atom_at(atom, match)});
    step->match.is_partial = pattern->constructor->owner->constructors.count > 1;
    PUSH(step->match.arms, (Arm){flat, expr_variable(field, match->location)});
    return step;
}

// Whether it can become field reads. Only the outermost (`is_whole`) constructor may fail to match.
static bool can_spell_out(const Pattern *pattern, bool is_whole) {
    guard_stack(pattern->location);
    if (pattern->kind == PATTERN_CONSTRUCTOR &&
        (!pattern->fields.count ||
         (!is_whole && pattern->constructor->owner->constructors.count > 1)))
        return false;
    EACH(i, pattern->fields)
        if (!can_spell_out(pattern->fields.items[i], false))
            return false;
    return true;
}

// Binds the variable of a pattern to `step`, or those inside it to the parts of that.
static void spell_out(const Expr *match, const Pattern *pattern, Expr *step, Bindings *out) {
    guard_stack(pattern->location);
    if (pattern->kind == PATTERN_VARIABLE) {
        PUSH(*out, (Binding){pattern->variable, step});
        return;
    }
    Expr *atom = is_atom(step) ? step : bind_value(out, step);
    EACH(i, pattern->fields)
        spell_out(match, pattern->fields.items[i],
                  pattern->kind == PATTERN_TUPLE ? field_step(atom, i)
                                                 : unwrap(match, pattern, atom, i),
                  out);
}

static Expr *splice_step(Expr *step, Bindings *out);

// Appends the body's bindings to `out`, and returns the step that it ends in.
static Expr *splice_body(Expr *body, Bindings *out) {
    Bindings bindings = body_bindings(body);
    EACH(i, bindings)
        PUSH(*out,
             (Binding){bindings.items[i].variable, splice_step(bindings.items[i].value, out)});
    return splice_step(body_result(body), out);
}

// Replaces a match that has only one arm by that arm.
static Expr *splice_step(Expr *step, Bindings *out) {
    guard_stack(step->location);
    const Arm *arm =
        step->kind == EXPR_MATCH && step->match.arms.count == 1 ? step->match.arms.items : NULL;
    if (!arm || !arm->pattern->fields.count || is_atom(body_result(arm->body)) ||
        !can_spell_out(arm->pattern, true))
        return step;
    spell_out(step, arm->pattern, step->operands.items[0], out);
    return splice_body(arm->body, out);
}

static Expr *with_bindings(Bindings bindings, Expr *body) {
    Expr *result = splice_body(body, &bindings);
    return expr_block(bindings, result);
}

static bool is_cons(const Pattern *pattern) {
    return pattern->kind == PATTERN_CONSTRUCTOR && pattern->fields.count &&
           pattern->constructor->owner->is_list;
}

bool recognise_walk(Expr *loop, WalkedList *walk) {
    const Expr *match = loop->loop.body;
    if (match->kind != EXPR_MATCH || match->match.arms.count != 2 ||
        !find_loop_variable(loop, match->operands.items[0], &walk->variable))
        return false;
    size_t cons = !is_cons(match->match.arms.items[0].pattern);
    walk->cons = match->match.arms.items[cons];
    walk->nil = match->match.arms.items[1 - cons];
    const Pattern *nil = walk->nil.pattern;
    if (!is_cons(walk->cons.pattern) ||
        !can_spell_out(walk->cons.pattern->fields.items[0], false) || is_cons(nil) ||
        !(nil->kind == PATTERN_CONSTRUCTOR || (nil->kind == PATTERN_WILDCARD && !cons)))
        return false;
    const Variable *rest = walk->cons.pattern->fields.items[1]->variable;
    Exprs continues = continues_of(walk->cons.body);
    EACH(i, continues)
        if (referent(continues.items[i]->operands.items[walk->variable]) != rest)
            return false;
    Map uses = {0};
    tally_uses(&uses, match);
    return rest && !continues_of(walk->nil.body).count &&
           use_count(&uses, rest) == continues.count &&
           use_count(&uses, loop->loop.variables.items[walk->variable]) == 1;
}

static void count_items(Expr *loop, const WalkedList *walk, Bindings *before) {
    const Expr *match = loop->loop.body;
    Location location = match->location;
    Expr *list = loop->operands.items[walk->variable];
    Expr *zero = integer_constant(DTYPE_INT32, 0, location);
    Expr *counter = expr_variable(variable_new("index", location, zero->type), location);
    Expr *length = bind_value(
        before, operator_step("list.length", zero->type, location, OPERANDS(list), NO_ATTRIBUTES));
    Bindings header = {0}, work = {0};
    spell_out(match, walk->cons.pattern->fields.items[0],
              operator_step("list.nth", match->operands.items[0]->type->parts.items[0], location,
                            OPERANDS(list, counter), NO_ATTRIBUTES),
              &work);
    Expr *next = make_with_integer((Maker){&work, location}, SCALAR_ADD, counter, 1);
    Exprs continues = continues_of(walk->cons.body);
    EACH(i, continues)
        continues.items[i]->operands.items[walk->variable] = atom_at(next, next);
    Expr *test = make_scalar((Maker){&header, location}, SCALAR_LESS, counter, length);
    Expr *arms[] = {test, with_bindings(work, walk->cons.body), walk->nil.body};
    loop->loop.variables.items[walk->variable] = counter->variable;
    loop->operands.items[walk->variable] = zero;
    loop->loop.body = expr_block(header, expr_with(EXPR_IF, location, match->type, 3, arms));
}

Bindings recount_loop(Expr *loop) {
    Bindings before = {0};
    WalkedList walk;
    if (recognise_walk(loop, &walk))
        count_items(loop, &walk, &before);
    for (Expr **body = &loop->loop.body; body; body = working_arm(body_result(*body)))
        *body = with_bindings((Bindings){0}, *body);
    return before;
}
