// Adds types and definitions to a workspace, and checks again what their names meant before.
//
// A redefinition is never refused for the sake of its callers, or no function could change its
// type. A caller that no longer checks is *broken*: it keeps its text, each use of it fails with
// the reason, and it is whole again as soon as it checks.
#include "lang/print/printer.h"
#include "repl/workspace/parts.h"
#include "typecheck/repeats.h"
#include "typecheck/typecheck.h"

#include <stdlib.h>

// Marks a redefined type, as in Shape@1. No name that a user can write contains it.
#define RETIRED_MARK "@"

enum { MOST_NAMES_LISTED = 6 };

typedef struct User {
    Defined *defined; // which may have been replaced since
    const struct User *next;
} User;

typedef VECTOR(Defined *) Defineds;

// One run of declarations.
typedef struct Run {
    Workspace *workspace;
    Reply *reply;
    const Map *texts;
    Members members;
    Defineds added;
    Mentions changed;
} Run;

static Member declared_member(Run *run, MemberKind kind, const char *name, const void *parsed) {
    Member member = member_new(run->workspace, kind, name);
    const Location *text = map_get_address(run->texts, parsed);
    member.text = text ? *text : NOWHERE;
    return member;
}

static void note_change(Run *run, const char *mention) {
    Workspace *workspace = run->workspace;
    journal_set(&workspace->journal, &workspace->changes, mention,
                duplicate(&workspace->serial, sizeof workspace->serial));
    PUSH(run->changed, mention);
}

bool has_changed_since(const Workspace *workspace, Mentions mentions, size_t serial) {
    EACH(i, mentions) {
        const size_t *change = map_get(&workspace->changes, mentions.items[i]);
        if (change && *change > serial)
            return true;
    }
    return false;
}

// ---- Types

static bool data_type_is_retired(const DataType *type) { return strstr(type->name, RETIRED_MARK); }

static bool is_retired(const Type *type) {
    return type->kind == TYPE_DATA && type->data.declaration &&
           data_type_is_retired(type->data.declaration);
}

bool type_holds_retired(const Type *type) { return type_holds(type, is_retired); }

bool data_type_holds_retired(const DataType *type) {
    if (type->alias)
        return type_holds_retired(type->alias);
    return type_holds_retired(&(Type){.kind = TYPE_DATA, .data = {type->name, type}});
}

bool has_own_constructors(Workspace *workspace, const DataType *type) {
    EACH(i, type->constructors) {
        const Constructor *constructor = type->constructors.items[i];
        if (workspace_constructor(workspace, constructor->tag.name) != constructor)
            return false;
    }
    return true;
}

// A type that is declared just as before stays the same type, so its values stay usable.
static Module without_unchanged_types(Workspace *workspace, const Module *parsed) {
    Module rest = {.definitions = parsed->definitions};
    Map changed = {0};
    size_t known;
    do {
        known = changed.count;
        EACH(i, parsed->types) {
            DataType *type = parsed->types.items[i];
            const DataType *old = workspace_data_type(workspace, type->name);
            bool is_own = workspace_member(workspace, MEMBER_TYPE, type->name);
            if (!map_get(&changed, type->name) &&
                (!old || !is_declared_alike(type, old, &changed) ||
                 (is_own &&
                  (data_type_holds_retired(old) || !has_own_constructors(workspace, old)))))
                map_set(&changed, type->name, type);
        }
    } while (changed.count > known);
    EACH(i, parsed->types) {
        DataType *type = parsed->types.items[i];
        // The scope must see what repeats the prelude, to know a dump of TVM's.
        if (map_get(&changed, type->name) || !workspace_member(workspace, MEMBER_TYPE, type->name))
            PUSH(rest.types, type);
    }
    return rest;
}

static void note_type_change(Run *run, const char *name, const DataType *type) {
    note_change(run, name);
    EACH(i, type->constructors)
        note_change(run, type->constructors.items[i]->tag.name);
}

static void rename_type(Workspace *workspace, const DataType *type, const char *name) {
    DataType *own = (DataType *)type; // the scope's copy, which only this workspace sees
    JOURNAL_SAVE(&workspace->journal, own->name);
    own->name = name;
}

static void retire(Run *run, const DataType *old) {
    Workspace *workspace = run->workspace;
    const char *name = old->name, *stem = string_format("%s" RETIRED_MARK, name);
    size_t number = 1;
    for (const Retired *retired = workspace->retired; retired; retired = retired->next)
        number += string_after(retired->type->name, stem) != NULL;
    note_type_change(run, name, old);
    rename_type(workspace, old, string_format("%s%zu", stem, number));
    JOURNAL_SAVE(&workspace->journal, workspace->retired);
    workspace->retired = NEW_WITH(Retired, old, workspace->retired);
    PUSH(run->reply->remarks,
         string_format("values of the earlier %s keep that type, now called %s", name, old->name));
}

void explain_retired_types(const Workspace *workspace, Error *errors) {
    for (Error *error = errors; error; error = error->next)
        for (const Retired *retired = workspace->retired; retired; retired = retired->next) {
            const DataType *type = retired->type;
            if (data_type_is_retired(type) && strstr(error->message, type->name))
                error_note(error, location_is_users(type->location) ? type->location : NOWHERE,
                           "%s is what %.*s meant before it was redefined", type->name,
                           (int)strcspn(type->name, RETIRED_MARK), type->name);
        }
}

// Returns the module without what repeats the workspace's types or the prelude.
static const Module *declare_in_scope(Run *run, const Module *parsed) {
    Workspace *workspace = run->workspace;
    Module module = without_unchanged_types(workspace, parsed);
    const DataType **earlier = NEW_ARRAY(const DataType *, module.types.count);
    EACH(i, module.types) {
        const char *name = module.types.items[i]->name;
        earlier[i] = workspace_data_type(workspace, name);
        if (workspace_member(workspace, MEMBER_TYPE, name))
            scope_forget_type(workspace->scope, earlier[i]);
        journal_set(&workspace->journal, &workspace->members[MEMBER_TYPE], name, NULL);
    }
    const Module *own = scope_declare(workspace->scope, &module);
    EACH(i, module.types) {
        const char *name = module.types.items[i]->name;
        const DataType *type = workspace_data_type(workspace, name);
        if (type == earlier[i])
            continue;
        if (earlier[i] && !earlier[i]->alias)
            retire(run, earlier[i]);
        rename_type(workspace, type, name); // the prelude's may have been retired
        note_type_change(run, name, type);
    }
    return own;
}

static void add_types(Run *run, const Module *parsed) {
    EACH(i, parsed->types) {
        const DataType *type = parsed->types.items[i];
        if (!location_is_users(workspace_data_type(run->workspace, type->name)->location))
            continue;
        Member member = declared_member(run, MEMBER_TYPE, type->name, type);
        PUSH(run->members, duplicate(&member, sizeof member));
        member_add(run->workspace, LAST(run->members));
    }
}

// ---- Definitions

// Lists of users and the scope's map still point at it, so it lets go of the values that it holds.
static void forget_definition(Workspace *workspace, Defined *old) {
    scope_keep(workspace->scope, old->closed, NULL);
    JOURNAL_SAVE(&workspace->journal, old->closed->function);
    old->closed->function = old->written->function;
    JOURNAL_SAVE(&workspace->journal, old->inputs);
    old->inputs = (Bounds){0};
}

static void add_definition(Run *run, Defined *defined) {
    Workspace *workspace = run->workspace;
    Journal *journal = &workspace->journal;
    Defined *old = map_get(&workspace->members[MEMBER_DEFINITION], defined->member.name);
    if (old)
        forget_definition(workspace, old);
    member_add(workspace, &defined->member);
    defined->mentions = mentions_of(defined->closed->function);
    EACH(i, defined->mentions) {
        const char *mention = defined->mentions.items[i];
        journal_set(journal, &workspace->users, mention,
                    NEW_WITH(User, defined, map_get(&workspace->users, mention)));
    }
    EACH(i, defined->inputs) {
        JOURNAL_SAVE(journal, defined->inputs.items[i]->user);
        defined->inputs.items[i]->user = defined;
    }
    note_change(run, string_format("@%s", defined->member.name));
    PUSH(run->added, defined);
    PUSH(run->members, &defined->member);
}

// Drops the checked copies of the earlier definitions that mention, however indirectly, a name that
// has changed. Returns them in the order of entering.
static Defineds invalidate_users(Run *run) {
    Workspace *workspace = run->workspace;
    Defineds stale = {0};
    Map seen = {0};
    EACH(i, run->added)
        map_set_address(&seen, run->added.items[i], run);
    EACH(i, run->changed) {
        for (const User *user = map_get(&workspace->users, run->changed.items[i]); user;
             user = user->next) {
            Defined *defined = user->defined;
            if (!member_is_current(workspace, &defined->member) || !map_add_address(&seen, defined))
                continue;
            scope_keep(workspace->scope, defined->closed, NULL);
            JOURNAL_SAVE(&workspace->journal, defined->member);
            note_change(run, string_format("@%s", defined->member.name));
            PUSH(stale, defined);
        }
    }
    sort_by_serial(stale.items, stale.count);
    return stale;
}

typedef struct Check {
    Workspace *workspace;
    Defined *defined;
    Error *warnings;
} Check;

static void check_one(void *context) {
    Check *check = context;
    Member *member = &check->defined->member;
    Verdict verdict = check_alone(check->workspace->scope, check->defined->closed, true);
    member->type = verdict.type;
    member->is_open = !verdict.checked;
    member->is_broken = false;
    check->warnings = verdict.warnings;
}

// The others may have errors of their own, which are best reported at once.
_Noreturn static void fail_to_check(Run *run, size_t failed, Error *error) {
    Definitions rest = {0};
    for (size_t i = failed; i < run->added.count; i++)
        if (i == failed ||
            has_annotated_parameters(&run->added.items[i]->closed->function->function))
            PUSH(rest, run->added.items[i]->closed);
    if (rest.count > 1)
        check_definitions(run->workspace->scope, rest, NULL);
    raise_error(error);
}

// One at a time, so that each has the type that it would have had as an entry of its own.
static void check_added(Run *run) {
    EACH(i, run->added) {
        stop_poll(run->workspace->stop);
        Check check = {run->workspace, run->added.items[i], NULL};
        Error *error = speculate(check_one, &check);
        if (error)
            fail_to_check(run, i, error);
        if (check.warnings)
            PUSH(run->reply->warnings, check.warnings);
    }
}

static const char *listed_names(Defineds definitions) {
    Strings names = {0};
    EACH(i, definitions)
        PUSH(names, name_string('@', definitions.items[i]->member.name));
    return strings_listed(names, MOST_NAMES_LISTED);
}

static void warn_of_breakage(Run *run, const Defined *defined, const Error *error) {
    Error *warning = duplicate(error, sizeof *error);
    warning->message = string_format("%s no longer checks: %s",
                                     name_string('@', defined->member.name), error->message);
    warning->is_warning = true;
    warning->next = NULL;
    explain_retired_types(run->workspace, warning);
    PUSH(run->reply->warnings, warning);
}

static void check_again(Run *run, Defineds stale) {
    Defineds whole = {0}, broken = {0};
    Map broken_names = {0};
    EACH(i, stale) {
        stop_poll(run->workspace->stop);
        Defined *defined = stale.items[i];
        bool calls_broken = false, was_broken = defined->member.is_broken;
        EACH(j, defined->mentions)
            calls_broken |= map_get(&broken_names, defined->mentions.items[j]) != NULL;
        Error *error =
            calls_broken ? NULL : speculate(check_one, &(Check){run->workspace, defined, NULL});
        if (!calls_broken && !error) {
            PUSH(whole, defined);
            continue;
        }
        if (error && !was_broken)
            warn_of_breakage(run, defined, error);
        defined->member.is_broken = true;
        map_set(&broken_names, string_format("@%s", defined->member.name), defined);
        PUSH(broken, defined);
    }
    if (whole.count)
        PUSH(run->reply->remarks, string_format("checked again: %s", listed_names(whole)));
    if (broken.count)
        PUSH(run->reply->remarks,
             string_format("broken until %s again: %s",
                           broken.count > 1 ? "they check" : "it checks", listed_names(broken)));
}

static int compare_texts(const void *left, const void *right) {
    const Member *a = *(const Member *const *)left, *b = *(const Member *const *)right;
    return (a->text.offset > b->text.offset) - (a->text.offset < b->text.offset);
}

void declare_all(Workspace *workspace, const Module *parsed, const Map *texts, Reply *reply) {
    Run run = {.workspace = workspace, .reply = reply, .texts = texts};
    workspace->serial++;
    Module closed = {.types = parsed->types};
    Map by_closed = {0};
    EACH(i, parsed->definitions) {
        Definition *written = parsed->definitions.items[i];
        Defined *defined = NEW_WITH(Defined, .written = written);
        defined->inputs = capture_variables(workspace, written->function, NULL, &(Map){0});
        defined->closed = close_definition(written, defined->inputs);
        PUSH(closed.definitions, defined->closed);
        map_set_address(&by_closed, defined->closed, defined);
    }
    const Module *own = declare_in_scope(&run, &closed);
    add_types(&run, parsed);
    EACH(i, own->definitions) {
        Defined *defined = map_get_address(&by_closed, own->definitions.items[i]);
        defined->member =
            declared_member(&run, MEMBER_DEFINITION, defined->written->name, defined->written);
        add_definition(&run, defined);
    }
    Defineds stale = invalidate_users(&run);
    check_added(&run);
    check_again(&run, stale);
    if (run.members.count)
        qsort(run.members.items, run.members.count, sizeof(Member *), compare_texts);
    EACH(i, run.members)
        PUSH(reply->answers, (Answer){.member = run.members.items[i]});
}
