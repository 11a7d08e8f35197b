#include "typecheck/scope.h"

#include "base/map.h"
#include "base/report.h"
#include "lang/parse/hints.h"
#include "lang/parse/parser.h"
#include "typecheck/repeats.h"

// One map from names for each PreludeKind.
typedef struct Namespace {
    Map by_kind[PRELUDE_CONSTRUCTOR + 1];
    Journal *journal;
} Namespace;

struct Scope {
    Namespace own, prelude;
    Map lost_globals, lost_types; // see Module
    size_t unknown_type_count;
    Map variants; // the endings, such as "float32_2_4", for which the program has asked
    Map kept;     // parsed Definition -> its checked copy
};

Scope *scope_new(void) { return NEW(Scope); }

void scope_use_journal(Scope *scope, Journal *journal) { scope->own.journal = journal; }

static void set_name(Namespace *names, PreludeKind kind, const char *name, const void *meaning) {
    journal_set(names->journal, &names->by_kind[kind], name, meaning);
}

static void name_type(Namespace *names, DataType *type) {
    type->is_list = !location_is_users(type->location) && string_equal(type->name, "List");
    type->variances = NEW_ARRAY(unsigned, type->parameters.count);
    set_name(names, PRELUDE_TYPE, type->name, type);
    EACH(i, type->constructors)
        set_name(names, PRELUDE_CONSTRUCTOR, type->constructors.items[i]->tag.name,
                 type->constructors.items[i]);
}

// A copy under its names, whose fields are still as they were written.
static DataType *register_type(Namespace *names, const DataType *parsed) {
    DataType *type = duplicate(parsed, sizeof *parsed);
    type->constructors.items = NEW_ARRAY(Constructor *, type->constructors.count);
    EACH(i, type->constructors) {
        Constructor *constructor = duplicate(parsed->constructors.items[i], sizeof *constructor);
        constructor->owner = type;
        type->constructors.items[i] = constructor;
    }
    name_type(names, type);
    return type;
}

static void forbid_holes(const Type *type) {
    if (type->kind == TYPE_HOLE)
        fail(type->location, "a constructor's field needs a complete type");
    EACH(i, type->parts)
        forbid_holes(type->parts.items[i]);
}

typedef struct Resolution {
    Scope *scope;
    const Type *type;
} Resolution;

static void resolve_field(void *context) {
    Resolution *field = context;
    forbid_holes(field->type);
    field->type = scope_resolve_type(field->scope, field->type);
}

// A faulty field becomes a hole, which takes anything.
static void resolve_fields(Scope *scope, DataType *type, Errors *errors) {
    EACH(i, type->constructors) {
        Constructor *constructor = type->constructors.items[i];
        Types fields = {0};
        EACH(j, constructor->fields) {
            Resolution field = {scope, constructor->fields.items[j]};
            Error *error = speculate(resolve_field, &field);
            if (error)
                PUSH(*errors, error);
            PUSH(fields, error ? NEW_WITH(Type, .kind = TYPE_HOLE) : field.type);
        }
        constructor->fields = fields;
    }
}

static unsigned compose_variances(unsigned outer, unsigned inner) {
    if (!outer || !inner)
        return 0;
    if (outer == VARIANCE_BOTH || inner == VARIANCE_BOTH)
        return VARIANCE_BOTH;
    return outer == inner ? VARIANCE_OUT : VARIANCE_IN;
}

// Notes how `field` uses the parameters of `owner`. Returns whether a variance changed.
static bool note_uses(DataType *owner, const Type *field, unsigned variance) {
    bool is_news = false;
    if (!owner->holds_functions &&
        (field->kind == TYPE_FUNCTION ||
         (field->kind == TYPE_DATA && field->data.declaration->holds_functions)))
        is_news = owner->holds_functions = true;
    EACH(i, owner->parameters) {
        if (field->kind != TYPE_PARAMETER || field->parameter != owner->parameters.items[i])
            continue;
        is_news |= (variance & ~owner->variances[i]) != 0;
        owner->variances[i] |= variance;
    }
    EACH(i, field->parts)
        is_news |= note_uses(owner, field->parts.items[i],
                             compose_variances(variance, type_part_variance(field, i)));
    return is_news;
}

// `users` leads from a data type to the DataTypes whose fields mention it.
static void add_user(Map *users, DataType *user, const Type *field) {
    if (field->kind == TYPE_DATA) {
        DataTypes *known = map_get_address(users, field->data.declaration);
        if (!known)
            map_set_address(users, field->data.declaration, known = NEW(DataTypes));
        if (!known->count || LAST(*known) != user)
            PUSH(*known, user);
    }
    EACH(i, field->parts)
        add_user(users, user, field->parts.items[i]);
}

static Types all_fields(const DataType *type) {
    Types fields = {0};
    EACH(i, type->constructors)
        EACH(j, type->constructors.items[i]->fields)
            PUSH(fields, type->constructors.items[i]->fields.items[j]);
    return fields;
}

// A type is looked at again only when one that it mentions has changed.
static void infer_variances(DataTypes types) {
    Map users = {0};
    DataTypes pending = {0};
    EACH(i, types) {
        add_user(&users, types.items[i], type_tuple(all_fields(types.items[i])));
        PUSH(pending, types.items[i]);
    }
    while (pending.count) {
        DataType *type = POP(pending);
        const DataTypes *affected = map_get_address(&users, type);
        if (note_uses(type, type_tuple(all_fields(type)), VARIANCE_OUT) && affected)
            EACH(i, *affected)
                PUSH(pending, affected->items[i]);
    }
    EACH(i, types) // an unused parameter still has to agree
        EACH(j, types.items[i]->parameters)
            if (!types.items[i]->variances[j])
                types.items[i]->variances[j] = VARIANCE_OUT;
}

static void declare(Scope *scope, Namespace *names, const Module *module, Errors *errors) {
    DataTypes types = {0};
    EACH(i, module->types)
        PUSH(types, register_type(names, module->types.items[i]));
    EACH(i, types)
        resolve_fields(scope, types.items[i], errors);
    infer_variances(types);
    EACH(i, module->definitions)
        set_name(names, PRELUDE_FUNCTION, module->definitions.items[i]->name,
                 module->definitions.items[i]);
}

void scope_adopt(Scope *scope, DataTypes types) {
    EACH(i, types)
        name_type(location_is_users(types.items[i]->location) ? &scope->own : &scope->prelude,
                  types.items[i]);
    infer_variances(types);
}

Module *scope_declare_leniently(Scope *scope, const Module *parsed, Errors *errors) {
    EACH(i, parsed->lost_globals)
        map_set(&scope->lost_globals, parsed->lost_globals.items[i], scope);
    EACH(i, parsed->lost_types)
        map_set(&scope->lost_types, parsed->lost_types.items[i], scope);
    scope->unknown_type_count = 0;
    Module *own = without_prelude_repeats(parsed);
    declare(scope, &scope->own, own, errors);
    return own;
}

Module *scope_declare(Scope *scope, const Module *parsed) {
    Errors errors = {0};
    Module *own = scope_declare_leniently(scope, parsed, &errors);
    if (errors.count)
        raise_error(chain_errors(errors));
    return own;
}

bool scope_has_lost(const Scope *scope, PreludeKind kind, const char *name) {
    return map_get(kind == PRELUDE_FUNCTION ? &scope->lost_globals : &scope->lost_types, name);
}

void scope_forget_type(Scope *scope, const DataType *type) {
    set_name(&scope->own, PRELUDE_TYPE, type->name, NULL);
    EACH(i, type->constructors) {
        const Constructor *constructor = type->constructors.items[i];
        if (map_get(&scope->own.by_kind[PRELUDE_CONSTRUCTOR], constructor->tag.name) == constructor)
            set_name(&scope->own, PRELUDE_CONSTRUCTOR, constructor->tag.name, NULL);
    }
}

void scope_keep(Scope *scope, const Definition *parsed, const Definition *checked) {
    journal_set_address(scope->own.journal, &scope->kept, parsed, checked);
}

Definition *scope_kept(const Scope *scope, const Definition *parsed) {
    return map_get_address(&scope->kept, parsed);
}

// Each costs some hundred times the bytes of its name.
enum { VARIANT_LIMIT = 1000 };

static void count_variant(Scope *scope, const char *name, Location mention) {
    const char *variant = location_is_users(mention) ? prelude_variant_of(name) : NULL;
    if (!variant || map_get(&scope->variants, variant))
        return;
    if (scope->variants.count == VARIANT_LIMIT)
        fail(mention,
             "the program's tensor arrays are past the limit of %d shapes; a List and @stack "
             "serve any shape",
             VARIANT_LIMIT);
    map_set(&scope->variants, variant, variant);
}

static const void *look_up(Scope *scope, PreludeKind kind, const char *name, Location mention) {
    const void *found =
        location_is_users(mention) ? map_get(&scope->own.by_kind[kind], name) : NULL;
    if (!found && location_is_users(mention) && scope_has_lost(scope, kind, name))
        return NULL;
    if (!found)
        found = map_get(&scope->prelude.by_kind[kind], name);
    if (found)
        return found;
    const Source *source = prelude_find(kind, name);
    if (!source)
        return NULL;
    count_variant(scope, name, mention);
    Errors errors = {0};
    declare(scope, &scope->prelude, parse_module(source), &errors);
    if (errors.count)
        raise_error(chain_errors(errors));
    return map_get(&scope->prelude.by_kind[kind], name);
}

const Definition *scope_definition(Scope *scope, const char *name, Location mention) {
    return look_up(scope, PRELUDE_FUNCTION, name, mention);
}

const DataType *scope_data_type(Scope *scope, const char *name, Location mention) {
    return look_up(scope, PRELUDE_TYPE, name, mention);
}

const Constructor *scope_constructor(Scope *scope, const char *name, Location mention) {
    return look_up(scope, PRELUDE_CONSTRUCTOR, name, mention);
}

const Constructor *scope_own_constructor(const Scope *scope, const char *name, Location mention) {
    return location_is_users(mention) ? map_get(&scope->own.by_kind[PRELUDE_CONSTRUCTOR], name)
                                      : NULL;
}

const Definition *scope_own_definition(const Scope *scope, const char *name) {
    return map_get(&scope->own.by_kind[PRELUDE_FUNCTION], name);
}

void scope_suggest(const Scope *scope, PreludeKind kind, Suggestion *suggestion) {
    const Map *own = &scope->own.by_kind[kind];
    for (size_t i = 0; i < own->capacity; i++)
        if (own->entries[i].value)
            suggestion_offer(suggestion, own->entries[i].key);
    Names names = prelude_names(kind, prelude_variant_of(suggestion->written));
    EACH(i, names)
        suggestion_offer(suggestion, names.items[i]);
}

// NULL for a type whose declaration did not parse.
static const DataType *resolve_name(Scope *scope, const Type *written) {
    const DataType *type = scope_data_type(scope, written->data.name, written->location);
    if (!type && scope_has_lost(scope, PRELUDE_TYPE, written->data.name))
        return NULL;
    if (!type) {
        Suggestion suggestion = {.written = written->data.name};
        if (scope->unknown_type_count++ < REPORT_LIMIT) // it reads every name
            scope_suggest(scope, PRELUDE_TYPE, &suggestion);
        for (int dtype = 0; dtype < DTYPE_COUNT; dtype++)
            suggestion_offer(&suggestion, dtype_name((DType)dtype));
        suggestion_offer(&suggestion, "Tensor");
        suggest_sized_type(&suggestion);
        fail(written->location, "unknown type %s%s", written->data.name,
             suggestion_text(&suggestion, ""));
    }
    if (written->parts.count != type->parameters.count)
        fail(written->location, "%s takes %zu type argument%s, but is given %zu", type->name,
             type->parameters.count, plural(type->parameters.count), written->parts.count);
    return type;
}

const Type *scope_resolve_type(Scope *scope, const Type *written) {
    if (written->kind != TYPE_DATA && !written->parts.count)
        return written;
    guard_stack(written->location);
    Type *type = duplicate(written, sizeof *written);
    if (type->kind == TYPE_DATA && !type->data.declaration)
        type->data.declaration = resolve_name(scope, written);
    if (type->kind == TYPE_DATA && !type->data.declaration)
        return NEW_WITH(Type, .kind = TYPE_HOLE, .location = written->location);
    type->parts = (Types){0};
    EACH(i, written->parts)
        PUSH(type->parts, scope_resolve_type(scope, written->parts.items[i]));
    return type;
}
