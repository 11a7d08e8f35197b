// Matches and their patterns.
#include "typecheck/checker.h"

#include "base/report.h"
#include "lang/print/printer.h"

// One arm's pattern being copied. An annotated variable becomes a plain one and a `let` in the arm,
// where a check can go.
typedef struct ArmCopy {
    Checker *checker;
    Bindings annotated;
} ArmCopy;

static Variable *infer_pattern_variable(ArmCopy *arm, const Variable *parsed, Term *term) {
    Checker *checker = arm->checker;
    Variable *matched = bind_variable(checker, parsed, term)->variable;
    if (!parsed->type)
        return matched;
    Term *declared = annotation_term(checker, parsed->type);
    Typed value = typed(checker, expr_variable(matched, parsed->location), term);
    expect(checker, value, declared, name_string('%', parsed->name));
    PUSH(arm->annotated, (Binding){bind_variable(checker, parsed, declared)->variable, value.expr});
    return matched;
}

// The subject's parts if it has the structure of `model`; else it is reported and they are unknown.
static Terms parts_like(Checker *checker, Term *subject, Term *model, Location location) {
    bool fits = require_kind(checker, subject, model) &&
                subject->parts.count == model->parts.count &&
                (model->head.kind != TYPE_DATA ||
                 subject->head.data.declaration == model->head.data.declaration);
    if (fits)
        return subject->parts;
    Site *site = site_new(checker, location, "this pattern");
    site->from = model;
    site->to = subject;
    PUSH(checker->solver.mismatches, site);
    return model->parts;
}

static void reject_constructor(Checker *checker, const Pattern *pattern, size_t count) {
    if (scope_has_lost(checker->scope, PRELUDE_CONSTRUCTOR, pattern->name)) {
        excuse(checker, pattern->location);
        return;
    }
    Suggestion suggestion = {.written = pattern->name};
    if (checker->advised_names++ < REPORT_LIMIT)
        scope_suggest(checker->scope, PRELUDE_CONSTRUCTOR, &suggestion);
    if (!suggestion.best && !count && *pattern->name >= 'a') {
        suggestion.best = name_string('%', pattern->name);
        map_set(&checker->misnamed, pattern->name, pattern);
    }
    refuse(checker, pattern->location, "unknown constructor %s%s", pattern->name,
           suggestion_text(&suggestion, ""));
}

static Terms constructor_fields(Checker *checker, Pattern *pattern, size_t count, Term *subject) {
    const Constructor *constructor =
        scope_constructor(checker->scope, pattern->name, pattern->location);
    if (!constructor) {
        reject_constructor(checker, pattern, count);
        return unknown_terms(count);
    }
    if (constructor->fields.count != count) {
        refuse(checker, pattern->location, "%s has %zu field%s, but the pattern has %zu",
               pattern->name, constructor->fields.count, plural(constructor->fields.count), count);
        return unknown_terms(count);
    }
    pattern->constructor = constructor;
    Term *model =
        term_data(constructor->owner, unknown_terms(constructor->owner->parameters.count));
    Terms instance = parts_like(checker, subject, model, pattern->location), fields = {0};
    EACH(i, constructor->fields) {
        PUSH(fields, field_term(checker, constructor, i, instance));
        if (location_is_users(pattern->location) && !location_is_users(constructor->location) &&
            !instance.count)
            LAST(fields) = term_placed_at(&checker->solver, LAST(fields), pattern->location);
    }
    return fields;
}

static Pattern *infer_pattern(ArmCopy *arm, const Pattern *parsed, Term *subject) {
    guard_stack(parsed->location);
    Pattern *pattern =
        NEW_WITH(Pattern, .kind = parsed->kind, .location = parsed->location, .name = parsed->name);
    size_t count = parsed->fields.count;
    Terms fields = {0};
    switch (parsed->kind) {
    case PATTERN_WILDCARD: break;
    case PATTERN_VARIABLE:
        pattern->variable = infer_pattern_variable(arm, parsed->variable, subject);
        break;
    case PATTERN_CONSTRUCTOR:
        fields = constructor_fields(arm->checker, pattern, count, subject);
        break;
    case PATTERN_TUPLE:
        fields = parts_like(arm->checker, subject, term_compound(TYPE_TUPLE, unknown_terms(count)),
                            parsed->location);
        break;
    }
    EACH(i, fields)
        PUSH(pattern->fields, infer_pattern(arm, parsed->fields.items[i], fields.items[i]));
    return pattern;
}

Typed infer_match(Checker *checker, const Expr *parsed) {
    Typed subject = infer(checker, parsed->operands.items[0]);
    Expr *expr = expr_with(EXPR_MATCH, parsed->location, NULL, 1, &subject.expr);
    expr->match.is_partial = parsed->match.is_partial;
    Term *result = term_unknown();
    bool has_sound_patterns = true;
    EACH(i, parsed->match.arms) {
        ArmCopy arm = {.checker = checker};
        size_t faults = checker->solver.errors.count + checker->solver.mismatches.count;
        Pattern *pattern = infer_pattern(&arm, parsed->match.arms.items[i].pattern, subject.term);
        has_sound_patterns &=
            faults == checker->solver.errors.count + checker->solver.mismatches.count;
        Typed body = infer(checker, parsed->match.arms.items[i].body);
        if (arm.annotated.count)
            body = typed(checker, expr_block(arm.annotated, body.expr), body.term);
        expect(checker, body, result, "this arm");
        PUSH(expr->match.arms, (Arm){pattern, body.expr});
    }
    if (has_sound_patterns && location_is_users(expr->location))
        PUSH(checker->matches, expr);
    return typed(checker, expr, result);
}
