#include "typecheck/advice.h"

#include "base/report.h"
#include "lang/print/printer.h"
#include "lang/text/literal.h"
#include "lang/text/notation.h"

#include <stdlib.h>

// ---- Names

#define PRODUCT "a matrix product is nn.matmul(a, b), or nn.dense(a, b) with b's transpose"

// What Python, numpy and PyTorch call things.
static const struct {
    const char *name, *advice;
} FOREIGN_NAMES[] = {
    {"matmul", PRODUCT},
    {"mm", PRODUCT},
    {"dot", PRODUCT},
    {"linear", "did you mean nn.dense?"},
    {"bmm", "did you mean nn.batch_matmul?"},
    {"cat", "did you mean concatenate?"},
    {"concat", "did you mean concatenate, or @concat for lists?"},
    {"chunk", "did you mean split?"},
    {"unsqueeze", "did you mean expand_dims?"},
    {"permute", "did you mean transpose?"},
    {"view", "did you mean reshape?"},
    {"clamp", "did you mean clip?"},
    {"pow", "did you mean power?"},
    {"range", "did you mean arange?"},
    {"randn", "did you mean random.normal?"},
    {"rand", "did you mean random.uniform?"},
    {"shape", "did you mean shape_of?"},
    {"len", "a list has a @length, and a tensor's first size is shape_of(%x)[0]"},
    {"float", "a conversion is spelt cast(%x, dtype=\"float32\")"},
    {"int", "a conversion is spelt cast(%x, dtype=\"int32\")"},
    {"true", "did you mean True?"},
    {"false", "did you mean False?"},
    {"not", "'not' is spelt !"},
    {"return", "there is no return: a block's value is its last expression"},
    {"inv", "did you mean inverse?"},
};

static const char *last_word(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

static bool has_local(const Checker *checker, const char *name) {
    const Map *locals = &checker->unit->locals;
    for (size_t i = 0; i < locals->capacity; i++) {
        const Variable *variable = locals->entries[i].key;
        if (variable && variable->name && string_equal(variable->name, name))
            return true;
    }
    return false;
}

// The same word as another kind of name, or in another of the operators' families.
static const char *find_namesake(Checker *checker, const char *name, Location mention) {
    if (has_local(checker, name))
        return name_string('%', name);
    if (scope_definition(checker->scope, name, mention))
        return name_string('@', name);
    if (operator_find(last_word(name)) || scope_constructor(checker->scope, name, mention))
        return last_word(name);
    for (size_t i = 0; i < operator_count(); i++)
        if (string_equal(last_word(operator_at(i)->name), last_word(name)) &&
            !string_after(operator_at(i)->name, "list."))
            return operator_at(i)->name;
    return NULL;
}

const char *advise_on_name(Checker *checker, const char *sigil, const char *name,
                           Location mention) {
    if (checker->advised_names++ >= REPORT_LIMIT) // each search reads every name
        return "";
    for (size_t i = 0; !has_local(checker, name) && i < COUNT_OF(FOREIGN_NAMES); i++)
        if (string_equal(FOREIGN_NAMES[i].name, last_word(name)) &&
            !scope_own_definition(checker->scope, name))
            return string_format("; %s", FOREIGN_NAMES[i].advice);
    Suggestion suggestion = {.written = name, .best = find_namesake(checker, name, mention)};
    if (suggestion.best)
        return suggestion_text(&suggestion, "");
    scope_suggest(checker->scope, *sigil ? PRELUDE_FUNCTION : PRELUDE_CONSTRUCTOR, &suggestion);
    for (size_t i = 0; !*sigil && i < operator_count(); i++)
        suggestion_offer(&suggestion, operator_at(i)->name);
    return suggestion_text(&suggestion, sigil);
}

void advise_on_usage(Error *error, const Operator *row) {
    Text usage = {0};
    operator_describe(&usage, row);
    const char *text = text_string(&usage), *attributes = strchr(text, '\n');
    error_note(error, NOWHERE, "%s", row->help);
    if (attributes)
        error_note(error, NOWHERE, "its attributes go by name: %s",
                   attributes + strspn(attributes, "\n "));
}

// ---- Values

// Spells a number with the other element type, if that loses nothing that was written.
static bool advise_on_literal(Error *error, const Expr *value, DType wanted) {
    if (!value || value->kind != EXPR_CONSTANT || value->constant.kind != VALUE_SCALAR ||
        value->constant.dtype == DTYPE_BOOL || wanted == DTYPE_BOOL)
        return false;
    DType dtype = value->constant.dtype;
    Element converted = element_convert(value->constant.scalar, dtype, wanted);
    if (dtype_is_float(dtype) && dtype_is_float(wanted)) {
        Text digits = {0};
        element_print(&digits, dtype, value->constant.scalar);
        converted = element_from_double(wanted, strtod(text_string(&digits), NULL));
    } else if (element_to_double(wanted, converted) !=
               element_to_double(dtype, value->constant.scalar)) {
        return false;
    }
    Text spelling = {0};
    print_literal(&spelling, wanted, converted);
    error_note(error, value->location, "numbers are never converted; as %s, this one is spelt %s",
               dtype_name(wanted), text_string(&spelling));
    return true;
}

static void advise_cast(Error *error, DType wanted) {
    error_note(error, NOWHERE,
               "element types are never converted; cast(..., dtype=\"%s\") does that",
               dtype_name(wanted));
}

static void advise_on_tensors(Error *error, const Site *site) {
    DType given = site->from->head.tensor.dtype, wanted = site->to->head.tensor.dtype;
    bool wants_truth = wanted == DTYPE_BOOL && site->to->shape->rank == 0;
    if (wants_truth && given != DTYPE_BOOL)
        error_note(error, NOWHERE, "a number is no truth value; compare it, as in %%x != 0");
    else if (wants_truth)
        error_note(error, NOWHERE, "any(...) and all(...) make one truth value of many");
    else if (given != wanted && !advise_on_literal(error, site->value, wanted))
        advise_cast(error, wanted);
}

// The flow that gave a term its structure, if the user wrote that.
static const Site *users_reason(const Term *term) {
    const Site *reason = term->reason;
    return reason && !reason->inside && location_is_users(reason->location) ? reason : NULL;
}

static void note_reason(Error *error, const char *type, const Site *reason) {
    error_note(error, reason->location, "%s comes from %s%s", type,
               string_equal(reason->subject, "this value") ? "the use of " : "", reason->subject);
}

void advise_on_site(Error *error, const Site *site) {
    const Term *from = site->from, *to = site->to;
    const Site *reason = to->reason;
    Location written = to->shape ? to->shape->rank_origin : to->head.location;
    if (users_reason(to) && reason != site)
        note_reason(error, "the expected type", reason);
    else if (!reason && !error->notes.count && (!to->shape || to->shape->is_fixed) &&
             location_is_users(written) && !site->inside)
        error_note(error, written, "the expected type is written here");

    if (site->inside)
        return;
    if (from->shape && to->shape)
        advise_on_tensors(error, site);
    else if (from->shape && term_is_list(to))
        error_note(error, NOWHERE,
                   "[a, b] is a tensor; Cons(a, Cons(b, Nil)) and @unstack(...) make lists");
    else if (term_is_list(from) && to->shape)
        error_note(error, NOWHERE, "@stack(...) makes one tensor of a list");
}

static void advise_on_element_types(Error *error, const Relation *relation) {
    Exprs operands = relation->expr->operands;
    if (relation->expr->op.row->scalar == SCALAR_NONE || operands.count != 2)
        return;
    DType left = relation->arguments.items[0]->head.tensor.dtype;
    DType right = relation->arguments.items[1]->head.tensor.dtype;
    if (left == right || left == DTYPE_BOOL || right == DTYPE_BOOL ||
        advise_on_literal(error, operands.items[1], left) ||
        advise_on_literal(error, operands.items[0], right))
        return;
    advise_cast(error, dtype_is_float(right) && !dtype_is_float(left) ? right : left);
}

void advise_on_relation(Error *error, const Relation *relation) {
    if (relation->site->inside || !relation->arguments.count)
        return;
    const Expr *expr = relation->expr;
    const Term *first = relation->arguments.items[0];
    for (size_t i = 0; !relation->is_reading && i < relation->arguments.count; i++) {
        const Term *argument = relation->arguments.items[i];
        if (users_reason(argument) && (!argument->shape || relation->arguments.count == 1))
            note_reason(error, string_format("the type of operand %zu", i + 1), argument->reason);
    }
    bool is_index = expr->kind == EXPR_OPERATOR && string_equal(expr->op.name, INDEX_OPERATOR);
    if (expr->kind == EXPR_FIELD && first->shape)
        error_note(error, NOWHERE, "a tensor is indexed as in %%x[%zu]", expr->field);
    else if ((is_index || expr->kind == EXPR_FIELD) && term_is_list(first))
        error_note(error, NOWHERE, "a list's items are read with @nth(%%xs, 0) or match");
    else if (is_index && first->head.kind == TYPE_TUPLE)
        error_note(error, NOWHERE, "a tuple's fields are read as in %%pair.0");
    else if (expr->kind == EXPR_OPERATOR && relation->is_reading)
        advise_on_element_types(error, relation);
    else if (expr->kind == EXPR_OPERATOR && expr->op.row->style == OPERANDS_TUPLE &&
             !term_is_unknown(first))
        error_note(error, NOWHERE, "%s",
                   term_is_list(first) ? "for a list there are @stack and list.concatenate"
                                       : "a tuple goes in round brackets: (a, b)");
}
