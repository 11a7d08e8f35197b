// The commands that look at names and variables.
#include "lang/parse/lexer.h"
#include "lang/print/printer.h"
#include "ops/operator.h"
#include "repl/commands.h"
#include "repl/terminal.h"

#include <stdlib.h>
#include <unistd.h>

void look_at_type(Request *request) {
    const Member *member = workspace_type_of(request->session->workspace, request_entry(request));
    text_format(&request->out, "%s\n", type_string(member->type));
}

void look_at_members(Request *request) {
    Members members = workspace_members(request->session->workspace);
    EACH(i, members) {
        display_heading(&request->out, members.items[i]);
        text_add(&request->out, members.items[i]->is_broken ? "  // broken\n" : "\n");
    }
    if (!members.count)
        PUSH(request->reply.remarks, "nothing is defined yet; :doc lists what is built in");
}

// ---- :doc

static void add_member_doc(Text *out, const Member *member) {
    if (!member)
        return;
    if (member->kind != MEMBER_TYPE) {
        display_heading(out, member);
        text_add(out, "\n");
    }
    Location text = member->text;
    if (text.source)
        text_format(out, "%.*s\n", (int)text.length, text.source->text + text.offset);
}

// The user's name hides the prelude's.
static void add_doc(Request *request, const Member *own, PreludeKind kind, const char *name) {
    const Source *source = own ? NULL : prelude_find(kind, name);
    add_member_doc(&request->out, own);
    text_add(&request->out, source ? source->text : "");
}

static void add_plain_name_docs(Request *request, const char *name) {
    Workspace *workspace = request->session->workspace;
    const Operator *row = operator_find(name);
    if (row) {
        operator_describe(&request->out, row);
        text_add(&request->out, "\n");
    }
    const Constructor *constructor = workspace_constructor(workspace, name);
    const char *type = constructor ? constructor->owner->name : name;
    add_doc(request, workspace_member(workspace, MEMBER_TYPE, type), PRELUDE_TYPE, type);
}

static int compare_names(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static void add_wrapped(Text *out, const char *heading, const char *sigil, Names names) {
    size_t width = (size_t)terminal_columns(STDOUT_FILENO), column = width;
    if (names.count)
        qsort(names.items, names.count, sizeof *names.items, compare_names);
    text_add(out, heading);
    EACH(i, names) {
        size_t length = 1 + strlen(sigil) + strlen(names.items[i]);
        if (column + length >= width) {
            text_add(out, "\n ");
            column = 1;
        }
        text_format(out, " %s%s", sigil, names.items[i]);
        column += length;
    }
    text_add(out, "\n");
}

static void add_index(Text *out) {
    Names operators = {0};
    for (size_t i = 0; i < operator_count(); i++)
        PUSH(operators, operator_at(i)->name);
    add_wrapped(out, "Operators:", "", operators);
    add_wrapped(out, "Functions:", "@", prelude_names(PRELUDE_FUNCTION, NULL));
    add_wrapped(out, "Types:", "", prelude_names(PRELUDE_TYPE, NULL));
    text_add(out, "Tensor arrays are made for the shape in their name, as in "
                  ":doc @tensor_array_stack_float32_2_4\n");
}

// One line for each operator and function whose name or description holds the word.
static void add_matches(Text *out, Suggestion *suggestion) {
    const char *word = suggestion->written;
    for (size_t i = 0; i < operator_count(); i++) {
        suggestion_offer(suggestion, operator_at(i)->name);
        if (strcasestr(operator_at(i)->help, word))
            text_format(out, "%s\n", operator_at(i)->help);
    }
    Names functions = prelude_names(PRELUDE_FUNCTION, prelude_variant_of(word));
    EACH(i, functions) {
        const char *name = functions.items[i], *text = prelude_find(PRELUDE_FUNCTION, name)->text;
        text += strspn(text, "/ ");
        const char *line = string_format("@%s: %.*s", name, (int)strcspn(text, "\n"), text);
        suggestion_offer(suggestion, string_format("@%s", name));
        if (strcasestr(line, word))
            text_format(out, "%s\n", line);
    }
}

void look_at_doc(Request *request) {
    const Workspace *workspace = request->session->workspace;
    const char *word = request_arguments(request), *name = word + (*word == '@' || *word == '%');
    if (!*word) {
        add_index(&request->out);
        return;
    }
    if (name == word)
        add_plain_name_docs(request, name);
    if (*word == '@' || (name == word && !request->out.length))
        add_doc(request, workspace_member(workspace, MEMBER_DEFINITION, name), PRELUDE_FUNCTION,
                name);
    if (*word == '%')
        add_member_doc(&request->out, workspace_member(workspace, MEMBER_VARIABLE, name));
    Suggestion suggestion = {.written = word};
    if (!request->out.length)
        add_matches(&request->out, &suggestion);
    if (!request->out.length)
        fail(NOWHERE, "nothing is called %s%s", word, suggestion_text(&suggestion, ""));
}

// ---- :watch

void watch_variable(Request *request) {
    Token function = lex_token(request->source, request->start), names[3], previous = function;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        previous = names[i] =
            lex_token(request->source, previous.location.offset + previous.location.length);
    bool has_target = names[1].kind == TOKEN_LOCAL;
    if (function.kind != TOKEN_GLOBAL || names[0].kind != TOKEN_LOCAL ||
        names[1 + has_target].kind != TOKEN_END)
        fail_usage(request);
    const char *target = names[has_target].text;
    workspace_watch(request->session->workspace, function.text, names[0].text, target);
    PUSH(request->reply.remarks,
         string_format("the next evaluation that reaches %s binds %s",
                       name_string('@', function.text), name_string('%', target)));
}
