// Writes a workspace as a program.
//
// @main makes each binding again by the expression that made it, as long as that would give the
// same value: nothing that it uses has been redefined or bound again, and it used no reference.
// Otherwise, and inside definitions, the value itself is written.
#include "driver/spelling.h"
#include "lang/parse/lexer.h"
#include "lang/parse/parser.h"
#include "lang/print/printer.h"
#include "lang/text/constants_file.h"
#include "lang/text/literal.h"
#include "repl/workspace/parts.h"
#include "runtime/files/file_kind.h"
#include "runtime/list.h"
#include "typecheck/typecheck.h"

#include <unistd.h>

#define SCRIPT_START "// Saved from Baton's REPL."
#define SCRIPT_ENDING ".relay"
#define CONSTANTS_ENDING ".constants.npz"
#define OPEN_REASON "it has neither annotations nor a use to give it a type"

typedef struct Script {
    Workspace *workspace;
    Reply *reply;
    Module module;
    Map missing;   // the mentions of what the script does not have -> the reason
    Text left_out; // their text, as comments
} Script;

// The bindings at the top of one function.
typedef struct Preface {
    const Script *script;
    bool is_main;
    Speller speller; // whose map also leads from a Bound to its Variable
} Preface;

// ---- Bindings

static const char *missing_mention(const Script *script, Mentions mentions) {
    EACH(i, mentions)
        if (map_get(&script->missing, mentions.items[i]))
            return mentions.items[i];
    return NULL;
}

static bool can_replay(const Preface *preface, const Bound *bound) {
    const Workspace *workspace = preface->script->workspace;
    if (!bound->recipe || has_changed_since(workspace, bound->mentions, bound->member.serial) ||
        missing_mention(preface->script, bound->mentions))
        return false;
    if (type_holds_functions(bound->member.type))
        return true; // a closure cannot be written as a value
    EACH(i, bound->inputs) {
        const Member *input = &bound->inputs.items[i]->member;
        if (input->name && !member_is_current(workspace, input))
            return false;
    }
    return preface->is_main && !bound->has_used_state && !type_holds_references(bound->member.type);
}

// Adds the binding behind those that it needs. Fails with the reason if it cannot be written.
static void add_binding(Preface *preface, const Bound *bound) {
    if (map_get_address(&preface->speller.made, bound))
        return;
    guard_stack(NOWHERE);
    const Member *member = &bound->member;
    const char *name = member->name ? name_string('%', member->name) : "a tuple in it";
    if (member->value && type_holds_retired(member->type))
        fail(NOWHERE, "%s has a type that was redefined", name);
    if (!preface->is_main && member->value && type_holds_references(member->type))
        fail(NOWHERE, "%s holds a reference, which a definition in a file cannot", name);
    if (!preface->is_main && bound->hides_references)
        fail(NOWHERE, "%s holds a closure with references, which a definition in a file cannot",
             name);
    Expr *value = bound->recipe;
    if (!member->value || can_replay(preface, bound)) {
        const char *missing = missing_mention(preface->script, bound->mentions);
        if (missing)
            fail(NOWHERE, "%s is left out", missing);
        EACH(i, bound->inputs)
            add_binding(preface, bound->inputs.items[i]);
    } else if (type_holds_functions(member->type)) {
        fail(NOWHERE, "%s holds a closure, and what made it has changed", name);
    } else {
        value = spell_value(&preface->speller, *member->value);
    }
    PUSH(preface->speller.bindings, (Binding){bound->variable, value});
    map_set_address(&preface->speller.made, bound, bound->variable);
}

static void leave_out(Script *script, const Member *member, const char *reason) {
    static const char *const sigils[] = {
        [MEMBER_TYPE] = "", [MEMBER_DEFINITION] = "@", [MEMBER_VARIABLE] = "%"};
    const char *name = string_format("%s%s", sigils[member->kind], member->name);
    map_set(&script->missing, name, reason);
    Error *warning = error_new(NOWHERE, "%s is left out: %s", name, reason);
    warning->is_warning = true;
    PUSH(script->reply->warnings, warning);
    if (!member->text.source)
        return;
    text_format(&script->left_out, "\n// Left out, as %s:\n", reason);
    print_comment(&script->left_out, string_copy(member->text.source->text + member->text.offset,
                                                 member->text.length));
}

// ---- Types and definitions

static void add_type(Script *script, const Member *member) {
    Workspace *workspace = script->workspace;
    const DataType *type = workspace_data_type(workspace, member->name);
    bool is_stale = data_type_holds_retired(type);
    if (!is_stale && has_own_constructors(workspace, type)) {
        PUSH(script->module.types, (DataType *)type);
        return;
    }
    leave_out(script, member,
              is_stale ? "it holds a type that was redefined"
                       : "a later type has taken one of its constructors' names");
    EACH(i, type->constructors) {
        const char *name = type->constructors.items[i]->tag.name;
        if (workspace_constructor(workspace, name)->owner == type)
            map_set(&script->missing, name, name);
    }
}

// One try at writing a member, which fails with the reason.
typedef struct Attempt {
    Preface *preface;
    const Member *member;
} Attempt;

static void write_inputs(void *context) {
    const Attempt *attempt = context;
    const Defined *defined = (const Defined *)attempt->member;
    const char *missing = missing_mention(attempt->preface->script, defined->mentions);
    if (defined->member.is_broken)
        fail(NOWHERE, "it does not check");
    if (missing)
        fail(NOWHERE, "%s is left out", missing);
    EACH(i, defined->inputs)
        add_binding(attempt->preface, defined->inputs.items[i]);
}

static bool is_missing(const Script *script, const Member *definition) {
    return map_get(&script->missing, string_format("@%s", definition->name));
}

// Returns whether none had to be left out. If one had, its callers are found in the next round.
static bool add_definitions(Script *script, Members members) {
    bool is_settled = true;
    script->module.definitions = (Definitions){0};
    EACH(i, members) {
        const Member *member = members.items[i];
        if (member->kind != MEMBER_DEFINITION || is_missing(script, member))
            continue;
        Preface preface = {.script = script, .speller.place = users_place()};
        const Error *error = speculate(write_inputs, &(Attempt){&preface, member});
        if (error)
            leave_out(script, member, error->message);
        else
            PUSH(script->module.definitions,
                 with_bindings(((const Defined *)member)->written, preface.speller.bindings));
        is_settled &= !error;
    }
    return is_settled;
}

// ---- @main

static void write_variable(void *context) {
    const Attempt *attempt = context;
    const Bound *bound = (const Bound *)attempt->member;
    if (!bound->member.value) {
        Expr *use = expr_variable(bound->variable, users_place());
        Bounds inputs = {(Bound **)&bound, 1, 1};
        Definition *thunk =
            close_definition(definition_without_parameters("entry", users_place(), use), inputs);
        if (!check_alone(attempt->preface->script->workspace->scope, thunk, false).checked)
            return; // it comes with the first binding that uses it, and so settles its type
    }
    add_binding(attempt->preface, bound);
}

// Returns the variable that it gives, or NULL if there is none and so no function is added.
static const Member *add_main(Script *script, Members members, const char *name) {
    Preface preface = {.script = script, .is_main = true, .speller.place = users_place()};
    const Member *latest = NULL;
    EACH(i, members) {
        const Member *member = members.items[i];
        if (member->kind != MEMBER_VARIABLE)
            continue;
        const Error *error = speculate(write_variable, &(Attempt){&preface, member});
        if (error)
            leave_out(script, member, error->message);
        else if (member->value && (!latest || !type_holds_functions(member->type)))
            latest = member;
    }
    EACH(i, members) {
        const Member *member = members.items[i];
        if (member->kind == MEMBER_VARIABLE && !map_get_address(&preface.speller.made, member) &&
            !map_get(&script->missing, string_format("%%%s", member->name)))
            leave_out(script, member, OPEN_REASON);
    }
    Expr *result = latest ? expr_variable(((const Bound *)latest)->variable, users_place())
                          : expr_new(EXPR_TUPLE, users_place(), NULL);
    if (preface.speller.bindings.count || string_equal(name, "main"))
        PUSH(script->module.definitions,
             definition_without_parameters(name, users_place(),
                                           expr_block(preface.speller.bindings, result)));
    return latest;
}

// In a file, a definition whose type is open checks only if something calls it.
static void drop_unused_open_definitions(Script *script) {
    Definitions all = script->module.definitions, used = {0};
    Map open = {0};
    EACH(i, all) {
        const Member *member =
            workspace_member(script->workspace, MEMBER_DEFINITION, all.items[i]->name);
        if (member && member->is_open)
            map_set(&open, member->name, all.items[i]);
        else
            PUSH(used, all.items[i]);
    }
    follow_mentions(&used, &open);
    script->module.definitions = (Definitions){0};
    EACH(i, all) {
        const char *name = all.items[i]->name;
        if (map_get(&open, name))
            leave_out(script, workspace_member(script->workspace, MEMBER_DEFINITION, name),
                      OPEN_REASON);
        else
            PUSH(script->module.definitions, all.items[i]);
    }
}

// ---- Files

typedef struct Output {
    const char *text, *constants_path;
    Values constants;
} Output;

// The script moves into place last, and only if its constants were written.
static void write_files(File file, void *context) {
    const Output *output = context;
    file_put(file, output->text, strlen(output->text));
    if (fflush(file.stream))
        fail_to_write(file.path);
    if (output->constants.count)
        constants_file_write(output->constants_path, output->constants);
}

// As a shell takes it for one word.
static const char *shell_word(const char *word) {
    Text quoted = {0};
    bool is_plain = true;
    for (const char *at = word; *at; at++) {
        is_plain &= is_word_character(*at) || strchr("./-+", *at);
        if (*at == '\'')
            text_add(&quoted, "'\\''");
        else
            text_add_bytes(&quoted, at, 1);
    }
    return is_plain ? word : string_format("'%s'", text_string(&quoted));
}

static const char *how_to_run(const char *path, const char *entry, const Member *result) {
    const char *flag = string_equal(entry, "main") ? "" : string_format(" --entry %s", entry);
    if (!result)
        return string_format("`baton run %s` runs its @main", shell_word(path));
    return string_format("`baton run %s%s` prints %s", shell_word(path), flag,
                         name_string('%', result->name));
}

static void load_file(void *path) { check_module(parse_module(source_read(path)), NULL); }

// A file is stricter than a workspace: it gives a definition without annotations one type for all
// its callers. The file is worth having even then, since it takes an annotation to mend it.
static void verify(const char *path, Reply *reply) {
    Error *error = speculate(load_file, (void *)path);
    if (!error)
        return;
    error->message = string_format("the saved program does not check: %s", error->message);
    error->is_warning = true;
    error->next = NULL;
    PUSH(reply->warnings, error);
}

// The file of constants is replaced only together with the script that names it in `line`. If that
// script has been renamed, it still needs them.
static void spare_other_constants(const char *path, const char *constants_path, const char *line) {
    if (access(constants_path, F_OK) == 0 &&
        (access(path, F_OK) != 0 || !strstr(source_read(path)->text, line)))
        fail_to_replace(constants_path, "the constants of another script");
}

void workspace_save(Workspace *workspace, const char *path, Reply *reply) {
    require_replaceable((OutputFile){path, FILE_RELAY, .signature = SCRIPT_START});
    Script script = {.workspace = workspace, .reply = reply};
    Members members = workspace_members(workspace);
    EACH(i, members)
        if (members.items[i]->kind == MEMBER_TYPE)
            add_type(&script, members.items[i]);
    while (!add_definitions(&script, members))
        stop_poll(workspace->stop);
    const char *entry = "main";
    for (int number = 1; workspace_member(workspace, MEMBER_DEFINITION, entry); number++)
        entry = number == 1 ? "bindings" : string_format("bindings%d", number);
    const Member *result = add_main(&script, members, entry);
    drop_unused_open_definitions(&script);

    Text body = {0}, text = {0};
    int stem =
        (int)(strlen(path) - (string_ends_with(path, SCRIPT_ENDING) ? strlen(SCRIPT_ENDING) : 0));
    Output output = {.constants_path = string_format("%.*s" CONSTANTS_ENDING, stem, path),
                     .constants = print_declarations(&body, &script.module)};
    text_format(&text, SCRIPT_START " %s.\n" VERSION_LINE,
                how_to_run(basename(path), entry, result));
    if (output.constants.count) {
        Text line = {0};
        text_add(&line, "#[constants = ");
        print_quoted(&line, basename(output.constants_path));
        text_add(&line, "]\n");
        spare_other_constants(path, output.constants_path, text_string(&line));
        text_add(&text, text_string(&line));
    }
    output.text = string_format("%s%s%s", text_string(&text), text_string(&body),
                                text_string(&script.left_out));
    file_write_with(path, write_files, &output);
    PUSH(reply->remarks, string_format("wrote %s%s%s", path, output.constants.count ? " and " : "",
                                       output.constants.count ? output.constants_path : ""));
    PUSH(reply->remarks, how_to_run(path, entry, result));
    verify(path, reply);
}
