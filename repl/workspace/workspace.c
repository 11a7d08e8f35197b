// The workspace's names, and how an entry binds its variables.
#include "driver/imports.h"
#include "lang/print/printer.h"
#include "repl/workspace/parts.h"
#include "runtime/list.h"
#include "typecheck/typecheck.h"

#include <stdlib.h>

// How many parts of a list or a data value are searched for weights.
enum { MOST_PARTS_MARKED = 512 };

Location users_place(void) {
    static const Source source = {.name = "<workspace>", .text = ""};
    return (Location){.source = &source};
}

Workspace *workspace_new(RunOptions options, Stop *stop) {
    Workspace *workspace =
        NEW_WITH(Workspace, .scope = scope_new(), .options = options, .stop = stop);
    workspace->kernel_resources = resources_new();
    scope_use_journal(workspace->scope, &workspace->journal);
    return workspace;
}

RunOptions *workspace_options(Workspace *workspace) { return &workspace->options; }

Error *workspace_attempt(Workspace *workspace, void (*body)(void *context), void *context) {
    Error *error = protect(body, context);
    if (error) {
        explain_retired_types(workspace, error);
        journal_undo(&workspace->journal);
    }
    journal_commit(&workspace->journal);
    return error;
}

// ---- Members

Member member_new(Workspace *workspace, MemberKind kind, const char *name) {
    return (Member){.kind = kind, .name = name, .serial = ++workspace->serial};
}

void member_add(Workspace *workspace, const Member *member) {
    journal_set(&workspace->journal, &workspace->members[member->kind], member->name, member);
}

const Member *workspace_member(const Workspace *workspace, MemberKind kind, const char *name) {
    return map_get(&workspace->members[kind], name);
}

const DataType *workspace_data_type(Workspace *workspace, const char *name) {
    return scope_data_type(workspace->scope, name, users_place());
}

const Constructor *workspace_constructor(Workspace *workspace, const char *name) {
    return scope_constructor(workspace->scope, name, users_place());
}

bool member_is_current(const Workspace *workspace, const Member *member) {
    return member->name && workspace_member(workspace, member->kind, member->name) == member;
}

static int compare_serials(const void *left, const void *right) {
    const Member *a = *(const Member *const *)left, *b = *(const Member *const *)right;
    return (a->serial > b->serial) - (a->serial < b->serial);
}

void sort_by_serial(void *members, size_t count) {
    if (count)
        qsort(members, count, sizeof(Member *), compare_serials);
}

Members workspace_members(const Workspace *workspace) {
    Members members = {0};
    for (const Map *map = workspace->members; map <= &workspace->members[MEMBER_VARIABLE]; map++)
        for (size_t i = 0; i < map->capacity; i++)
            if (map->entries[i].value)
                PUSH(members, map->entries[i].value);
    sort_by_serial(members.items, members.count);
    return members;
}

// ---- Variables

static Value as_weights(Value value, int64_t *parts_left);

static Value *all_as_weights(const Value *values, size_t count, int64_t *parts_left) {
    Value *marked = NEW_ARRAY(Value, count);
    for (size_t i = 0; i < count; i++)
        marked[i] = as_weights(values[i], parts_left);
    return marked;
}

// Marks the tensors in it as constants, so that kernels may keep packed copies of them.
static Value as_weights(Value value, int64_t *parts_left) {
    if (value.kind == VALUE_TENSOR)
        return value_tensor(tensor_as_constant(value.tensor));
    if (--*parts_left < 0)
        return value;
    if (value.kind == VALUE_TUPLE)
        return value_tuple(
            tuple_new(value.tuple->count,
                      all_as_weights(value.tuple->fields, value.tuple->count, parts_left)));
    if (value.kind == VALUE_DATA)
        return value_data(
            data_new(value.data->tag,
                     all_as_weights(value.data->fields, value.data->tag->field_count, parts_left)));
    int64_t length = value.kind == VALUE_LIST ? list_length(value.list) : 0;
    if (!length || length > *parts_left)
        return value;
    return value_list(
        list_from_array(all_as_weights(list_to_array(value.list), length, parts_left), length));
}

static void set_value(Bound *bound, Value value, Location location) {
    value = as_weights(value, &(int64_t){MOST_PARTS_MARKED});
    bound->member.value = duplicate(&value, sizeof value);
    bound->variable =
        variable_new(bound->member.name, location, without_parameters(bound->member.type));
}

static void add_variable(Workspace *workspace, Bound *bound, Reply *reply) {
    Bound *old = map_get(&workspace->members[MEMBER_VARIABLE], bound->member.name);
    if (old && old->user && member_is_current(workspace, &old->user->member))
        PUSH(reply->remarks, string_format("%s keeps the earlier %s until it is defined again",
                                           name_string('@', old->user->member.name),
                                           name_string('%', old->member.name)));
    if (old && old->member.value) {
        JOURNAL_SAVE(&workspace->journal, *old);
        *old = (Bound){.member = old->member, .variable = old->variable};
    }
    member_add(workspace, &bound->member);
}

void bind_typed_value(Workspace *workspace, const char *name, Value value, const Type *type,
                      Reply *reply) {
    Bound *bound = NEW_WITH(Bound, .member = member_new(workspace, MEMBER_VARIABLE, name));
    bound->member.type = type;
    set_value(bound, value, NOWHERE);
    add_variable(workspace, bound, reply);
    PUSH(reply->answers, (Answer){.member = &bound->member, .is_closed = true});
}

void workspace_bind(Workspace *workspace, const char *name, Value value, Reply *reply) {
    bind_typed_value(workspace, name, value, type_of_value(value), reply);
}

// ---- Evaluation

// A binding on its way in. `thunk` is closed, has no parameters, and gives the bound value.
typedef struct Pending {
    Bound *bound;
    Definition *thunk;
    bool is_function; // it gets no value
} Pending;

static bool is_function_recipe(Workspace *workspace, const Bound *bound) {
    const Expr *value = bound->recipe;
    if (value->kind == EXPR_VARIABLE)
        return !bound->inputs.items[0]->member.value;
    if (value->kind != EXPR_NAME)
        return value->kind == EXPR_FUNCTION || value->kind == EXPR_GLOBAL;
    const Constructor *constructor = workspace_constructor(workspace, value->name);
    return !constructor || constructor->fields.count;
}

static Pending prepare(Workspace *workspace, Binding binding, const Map *unnamed) {
    Expr *value = binding.value;
    Bound *bound = NEW_WITH(Bound, .variable = binding.variable, .recipe = value);
    bound->member = member_new(workspace, MEMBER_VARIABLE, binding.variable->name);
    bound->inputs = capture_variables(workspace, value, binding.variable, unnamed);
    Bindings own = {0};
    PUSH(own, binding);
    Expr *body = expr_block(own, expr_variable(binding.variable, value->location));
    Definition *thunk = close_definition(
        definition_without_parameters("entry", value->location, body), bound->inputs);
    bound->mentions = mentions_of(thunk->function);
    return (Pending){bound, thunk, is_function_recipe(workspace, bound)};
}

// The parsed definition that the binding merely names, or NULL.
static const Definition *named_definition(Workspace *workspace, const Bound *bound) {
    const Expr *value = bound->recipe;
    return value->kind == EXPR_GLOBAL && !bound->variable->type
               ? scope_definition(workspace->scope, value->global.name, value->location)
               : NULL;
}

// The checked value of the binding in a checked thunk.
static Binding own_binding(const Definition *thunk) {
    const Expr *body = thunk->function->function.body;
    while (body->block.result->kind == EXPR_BLOCK)
        body = body->block.result;
    return LAST(body->block.bindings);
}

static void check_function(Workspace *workspace, Pending pending, Reply *reply) {
    const Definition *named = named_definition(workspace, pending.bound);
    Verdict verdict = check_alone(workspace->scope, named ? named : pending.thunk, false);
    Member *member = &pending.bound->member;
    member->is_open = !verdict.checked;
    member->type = named             ? verdict.type
                   : verdict.checked ? own_binding(verdict.checked).variable->type
                                     : function_type_result(verdict.type);
    if (verdict.warnings)
        PUSH(reply->warnings, verdict.warnings);
}

static const Definition *check_thunk(Workspace *workspace, Pending pending, Reply *reply) {
    Error *warnings = NULL;
    const Definition *checked =
        check_definitions(workspace->scope, (Definitions){&pending.thunk, 1, 1}, &warnings)
            ->definitions.items[0];
    if (warnings)
        PUSH(reply->warnings, warnings);
    pending.bound->member.type = function_type_result(checked->function->type);
    return checked;
}

// Whether a type parameter is in an input position, as in Ref[List[A]]. Later entries could then
// store values of two different types there.
static bool is_unsettled(const Type *type, bool takes_values) {
    guard_stack(type->location);
    EACH(i, type->parts)
        if (is_unsettled(type->parts.items[i],
                         takes_values || type_part_variance(type, i) != VARIANCE_OUT))
            return true;
    return takes_values && type->kind == TYPE_PARAMETER;
}

static bool is_unit(const Type *type) { return type->kind == TYPE_TUPLE && !type->parts.count; }

// Returns whether the value can be bound.
static bool evaluate_binding(Workspace *workspace, Pending pending, const Item *item,
                             Reply *reply) {
    Bound *bound = pending.bound;
    const Definition *checked = check_thunk(workspace, pending, reply);
    Location location = item->binding.variable->location;
    const Type *type = bound->member.type;
    bool is_settled = !is_unsettled(type, false);
    if (!is_settled && !item->is_expression)
        fail(location, "nothing settles the type %s, and a later entry cannot; annotate it",
             type_string(type));
    Value value = run_thunk(workspace, checked, bound, reply);
    set_value(bound, value, item->binding.value->location);
    return is_settled && !(item->is_expression && is_unit(type));
}

static void enter_binding(Workspace *workspace, const Item *item, Map *unnamed, Reply *reply) {
    Pending pending = prepare(workspace, item->binding, unnamed);
    Bound *bound = pending.bound;
    bool is_bound = true;
    if (pending.is_function)
        check_function(workspace, pending, reply);
    else
        is_bound = evaluate_binding(workspace, pending, item, reply);
    if (!bound->member.name) {
        map_set_address(unnamed, item->binding.variable, bound);
        return;
    }
    if (is_bound)
        add_variable(workspace, bound, reply);
    else
        bound->member.name = NULL;
    PUSH(reply->answers, (Answer){&bound->member, item->is_closed});
}

Entry workspace_parse(const Workspace *workspace, const Source *source, size_t start) {
    return parse_entry(source, start, &workspace->members[MEMBER_VARIABLE]);
}

typedef struct Importing {
    Workspace *workspace;
    const Joined *joined;
    Reply *reply;
} Importing;

static void declare_imported(void *context) {
    const Importing *importing = context;
    declare_all(importing->workspace, &importing->joined->module, &importing->joined->texts,
                importing->reply);
}

static void enter_imports(Workspace *workspace, Entry entry, Reply *reply) {
    Errors errors = {0};
    const Joined *joined =
        join_imports(entry.source, &(ParsedFile){.module = NEW(Module), .imports = entry.imports},
                     NULL, &errors);
    Error *error = errors.count
                       ? chain_errors(errors)
                       : speculate(declare_imported, &(Importing){workspace, joined, reply});
    explain_imports(joined, error);
    if (error)
        raise_error(error);
}

void workspace_enter(Workspace *workspace, Entry entry, Reply *reply) {
    if (entry.imports.count)
        enter_imports(workspace, entry, reply);
    Map unnamed = {0};
    EACH(i, entry.items) {
        stop_poll(workspace->stop);
        const Item *item = &entry.items.items[i];
        if (item->declarations)
            declare_all(workspace, item->declarations, &entry.texts, reply);
        else
            enter_binding(workspace, item, &unnamed, reply);
    }
}

static Pending prepare_expression(Workspace *workspace, Entry entry) {
    if (entry.imports.count || entry.items.count != 1 || !entry.items.items[0].is_expression)
        fail(NOWHERE, "one expression is expected here");
    return prepare(workspace, entry.items.items[0].binding, &(Map){0});
}

const Member *workspace_type_of(Workspace *workspace, Entry expression) {
    Pending pending = prepare_expression(workspace, expression);
    if (pending.is_function)
        check_function(workspace, pending, &(Reply){0});
    else
        check_thunk(workspace, pending, &(Reply){0});
    return &pending.bound->member;
}

Value workspace_evaluate(Workspace *workspace, Entry expression, Reply *reply) {
    Pending pending = prepare_expression(workspace, expression);
    return run_thunk(workspace, check_thunk(workspace, pending, reply), &(Bound){0}, reply);
}

Code workspace_code_of(Workspace *workspace, Entry expression) {
    Pending pending = prepare_expression(workspace, expression);
    const Definition *named = named_definition(workspace, pending.bound);
    if (!named)
        return code_of_thunk(check_thunk(workspace, pending, &(Reply){0}));
    const Definition *checked = check_alone(workspace->scope, named, false).checked;
    if (!checked)
        fail(pending.thunk->location,
             "the code of %s depends on the types of its arguments; give a call of it",
             name_string('@', named->name));
    return (Code){checked, NULL};
}
