// How the REPL prints what an entry did.
#include "lang/print/printer.h"
#include "repl/session.h"
#include "repl/terminal.h"
#include "runtime/show/show.h"

#include <unistd.h>

#define BOLD "1"
#define FAINT "2"
#define CYAN "36"

static void add_styled(Text *out, const char *style, const char *text) {
    if (terminal_has_colour(STDOUT_FILENO))
        text_format(out, "\033[%sm%s\033[0m", style, text);
    else
        text_add(out, text);
}

void display_heading(Text *out, const Member *member) {
    if (member->kind == MEMBER_TYPE) {
        text_add(out, "type ");
        add_styled(out, BOLD, member->name);
        return;
    }
    char sigil = member->kind == MEMBER_DEFINITION ? '@' : '%';
    add_styled(out, BOLD, member->name ? name_string(sigil, member->name) : "_");
    text_add(out, ": ");
    add_styled(out, CYAN, type_string(member->type));
}

static void add_remark(Text *out, const char *lead, const char *remark) {
    text_add(out, lead);
    add_styled(out, FAINT, string_format("// %s", remark));
}

// The shape of a tensor whose type does not say it all, or NULL.
static const char *unstated_shape(const Member *member) {
    Value value = *member->value;
    return value.kind != VALUE_TENSOR || type_equal(member->type, type_of_value(value))
               ? NULL
               : string_format("shape %s", shape_string(value.tensor->rank, value.tensor->shape));
}

// A value of several lines starts on a line of its own, and a `;` behind the entry hides it.
static void add_value(Text *out, Answer answer) {
    Text shown = {0};
    show_value(&shown, *answer.member->value);
    bool is_long = strchr(text_string(&shown), '\n');
    const char *shape = unstated_shape(answer.member);
    if (!is_long)
        text_format(out, " = %s", text_string(&shown));
    else if (!answer.is_closed)
        text_add(out, " =");
    if (shape && is_long)
        add_remark(out, "  ", shape);
    if (is_long && !answer.is_closed)
        text_format(out, "\n%s", text_string(&shown));
}

static void add_answer(Text *out, Answer answer) {
    const Member *member = answer.member;
    if (!member->name && member->type->kind == TYPE_TUPLE && !member->type->parts.count) {
        text_add(out, answer.is_closed ? "" : "()\n");
        return;
    }
    display_heading(out, member);
    if (member->value)
        add_value(out, answer);
    if (member->is_open)
        add_remark(out, "  ", "each use settles the rest");
    text_add(out, "\n");
}

void display_reply(Text *out, const Reply *reply) {
    EACH(i, reply->answers)
        add_answer(out, reply->answers.items[i]);
    EACH(i, reply->remarks) {
        add_remark(out, "", reply->remarks.items[i]);
        text_add(out, "\n");
    }
}

void display_errors(Session *session, const Error *errors) {
    Text report = {0};
    report_errors_as(&report, errors, session->error_style);
    session->show(session, errors && errors->is_warning ? OUTPUT_WARNING : OUTPUT_ERROR,
                  text_string(&report));
}
