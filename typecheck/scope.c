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
    Map variants;     // the endings, such as "float32_2_4", for which the program has asked
    Map kept;         // parsed Definition -> its checked copy
    Map open_aliases; // the DataType of an alias that has yet to be resolved -> OpenAlias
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

static void forbid_holes(const Type *type, const char *what) {
    if (type->kind == TYPE_HOLE)
        fail(type->location, "%s needs a complete type", what);
    EACH(i, type->parts)
        forbid_holes(type->parts.items[i], what);
}

typedef struct Resolution {
    Scope *scope;
    const Type *type;
    const char *what;
} Resolution;

static void resolve_complete(void *context) {
    Resolution *resolution = context;
    forbid_holes(resolution->type, resolution->what);
    resolution->type = scope_resolve_type(resolution->scope, resolution->type);
}

// A faulty type becomes a hole, which takes anything.
static const Type *resolve_leniently(Resolution resolution, Errors *errors) {
    Error *error = speculate(resolve_complete, &resolution);
    if (error)
        PUSH(*errors, error);
    return error ? NEW_WITH(Type, .kind = TYPE_HOLE) : resolution.type;
}

typedef struct OpenAlias {
    DataType *type;
    Errors *errors;
    bool is_started;
} OpenAlias;

// Aliases may mention each other in any order, so each is resolved when it is first needed.
static void resolve_alias(Scope *scope, const DataType *type, Location mention) {
    OpenAlias *open = map_get_address(&scope->open_aliases, type);
    if (!open)
        return;
    if (open->is_started)
        fail(mention, "the alias %s contains itself; only a type with constructors can",
             type->name);
    open->is_started = true;
    open->type->alias =
        resolve_leniently((Resolution){scope, type->alias, "an alias"}, open->errors);
    map_set_address(&scope->open_aliases, type, NULL);
}

static void resolve_fields(Scope *scope, DataType *type, Errors *errors) {
    EACH(i, type->constructors) {
        Constructor *constructor = type->constructors.items[i];
        Types fields = {0};
        EACH(j, constructor->fields) {
            Resolution field = {scope, constructor->fields.items[j], "a constructor's field"};
            PUSH(fields, resolve_leniently(field, errors));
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
        PUSH_ALL(fields, type->constructors.items[i]->fields);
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
        if (types.items[i]->alias)
            map_set_address(&scope->open_aliases, types.items[i],
                            NEW_WITH(OpenAlias, types.items[i], errors, false));
    EACH(i, types) {
        resolve_alias(scope, types.items[i], NOWHERE);
        resolve_fields(scope, types.items[i], errors);
    }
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

// Each alias in a chain may double the size.
enum { ALIAS_PART_LIMIT = 10000 };

static void count_parts(const Type *type, int *parts_left, Location mention) {
    guard_stack(mention);
    if (--*parts_left < 0)
        fail(mention, "what this alias stands for is past the limit of %d parts", ALIAS_PART_LIMIT);
    EACH(i, type->parts)
        count_parts(type->parts.items[i], parts_left, mention);
}

static const Type *expand_alias(Scope *scope, const Type *use) {
    const DataType *declaration = use->data.declaration;
    resolve_alias(scope, declaration, use->location);
    const Type *type = type_substitute(declaration->alias, declaration->parameters, use->parts);
    count_parts(type, &(int){ALIAS_PART_LIMIT}, use->location);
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
    return type->kind == TYPE_DATA && type->data.declaration->alias ? expand_alias(scope, type)
                                                                    : type;
}
