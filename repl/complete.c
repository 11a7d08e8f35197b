// What Tab offers: names of every kind, an operator's attributes, commands, settings and files.
#include "inspect/vocabulary.h"
#include "lang/print/printer.h"
#include "repl/commands.h"

#include <stdio.h>
#include <stdlib.h>

#define _FUNCTION_DEF // NOLINT(bugprone-reserved-identifier): or readline declares its own Function
#include <readline/readline.h>

#define CODE_BREAKS " \t\n\"()[]{},;=+-*<>&|!"
#define FILE_BREAKS " \t\n\"="

typedef struct Completion {
    Session *session;
    const char *before; // the line up to the word
    const char *word;
    Names candidates;
    size_t handed; // to readline
} Completion;

// For readline's callbacks, which take no context.
static Completion the_completion;

static void offer(Completion *completion, const char *candidate) {
    if (string_after(candidate, completion->word))
        PUSH(completion->candidates, candidate);
}

static void offer_all(Completion *completion, const char *sigil, Names names) {
    EACH(i, names)
        offer(completion, string_format("%s%s", sigil, names.items[i]));
}

static void offer_commands(Completion *completion, const char *sigil) {
    for (const ReplCommand *command = command_table(); command->name; command++)
        offer(completion, string_format("%s%s", sigil, command->name));
}

static void offer_members(Completion *completion) {
    Workspace *workspace = completion->session->workspace;
    Members members = workspace_members(workspace);
    EACH(i, members) {
        const Member *member = members.items[i];
        if (member->kind != MEMBER_TYPE) {
            offer(completion,
                  name_string(member->kind == MEMBER_VARIABLE ? '%' : '@', member->name));
            continue;
        }
        const DataType *type = workspace_data_type(workspace, member->name);
        offer(completion, member->name);
        EACH(j, type->constructors)
            offer(completion, type->constructors.items[j]->tag.name);
    }
}

// Attributes come last in a call, and are few, so where one fits it is all that is offered.
static void offer_code(Completion *completion) {
    const char *before =
        string_format("%s\n%s", completion->session->unfinished, completion->before);
    offer_all(completion, "", attribute_words(before));
    if (completion->candidates.count)
        return;
    offer_members(completion);
    offer_all(completion, "", written_variables(before));
    offer_all(completion, "", built_in_words(completion->word));
}

// The first word of `text`, or NULL.
static const char *first_word(const char *text) {
    text += strspn(text, " \t");
    return *text ? string_copy(text, strcspn(text, " \t")) : NULL;
}

static const char *after_first_word(const char *text) {
    text += strspn(text, " \t");
    return text + strcspn(text, " \t");
}

// Behind `:watch @f`, the variables are those of that function.
static void offer_watched(Completion *completion, const char *function) {
    const Member *member =
        workspace_member(completion->session->workspace, MEMBER_DEFINITION, function + 1);
    Location text = member ? member->text : NOWHERE;
    if (text.source)
        offer_all(completion, "",
                  written_variables(string_copy(text.source->text + text.offset, text.length)));
}

static const ReplCommand *command_in(const char *line) {
    return is_command(line) ? command_find(first_word(line) + 1) : NULL;
}

// `rest` is the line from its last space to the cursor.
static bool completes_files(const ReplCommand *command, const char *rest) {
    return command && (command->completing == COMPLETES_FILES ||
                       (command->completing == COMPLETES_BOTH && !strpbrk(rest, "%@(")));
}

static bool is_at_file(void) {
    const char *line = string_copy(rl_line_buffer, (size_t)rl_point), *space = strrchr(line, ' ');
    return space && completes_files(command_in(line), space);
}

static void find_candidates(void *context) {
    Completion *completion = context;
    const ReplCommand *command = command_in(completion->before);
    const char *argument = first_word(after_first_word(completion->before));
    if (!first_word(completion->before) && *completion->word == ':')
        offer_commands(completion, ":");
    else if (command && command->completing == COMPLETES_COMMANDS)
        offer_commands(completion, *completion->word == ':' ? ":" : "");
    else if (command && command->completing == COMPLETES_SETTINGS)
        offer_all(completion, "", setting_words(argument));
    else if (command && command->run == watch_variable && argument)
        offer_watched(completion, argument);
    else
        offer_code(completion);
}

static char *next_candidate(const char *word, int state) {
    (void)word;
    (void)state;
    Completion *completion = &the_completion;
    return completion->handed < completion->candidates.count
               ? strdup(completion->candidates.items[completion->handed++])
               : NULL;
}

static char **complete(const char *word, int start, int end) {
    (void)end;
    if (is_at_file())
        return NULL; // readline's own completion takes over
    rl_attempted_completion_over = 1;
    the_completion = (Completion){.session = the_completion.session,
                                  .before = string_copy(rl_line_buffer, (size_t)start),
                                  .word = string_copy(word, strlen(word))};
    if (protect(find_candidates, &the_completion))
        return NULL;
    // A command or a setting is followed by a space, but a name as likely by a bracket.
    const ReplCommand *command = command_in(the_completion.before);
    rl_completion_suppress_append =
        *word != ':' && !(command && command->completing == COMPLETES_SETTINGS);
    return rl_completion_matches(word, next_candidate);
}

static char *word_breaks(void) { return is_at_file() ? FILE_BREAKS : CODE_BREAKS; }

void completion_start(Session *session) {
    the_completion.session = session;
    rl_attempted_completion_function = complete;
    rl_completion_word_break_hook = word_breaks;
}
