// The loop: it takes entries and commands, and prints what they did or why they failed.
#include "repl/repl.h"

#include "repl/commands.h"
#include "repl/spinner.h"
#include "repl/terminal.h"

#include <ctype.h>
#include <stdio.h>

// A pasted file whose declarations fail may not all have arrived; this is how long the rest may
// take.
enum { PASTE_MILLISECONDS = 100 };

// How often a run of declarations is tried as a whole, each time without one more that failed.
enum { MOST_JOINT_TRIES = 8 };

typedef VECTOR(Chunk) Chunks;

static void run_line(void *context) {
    Request *request = context;
    if (is_command(request->source->text))
        command_run_line(request);
    else
        enter_typed(request);
}

static void handle_request(void *context) {
    Request *request = context;
    with_reads_noted(&request->session->inputs, run_line, request);
    display_reply(&request->shown_reply, &request->reply);
}

// On a terminal each entry counts its lines from 1, so one that is a single definition is named for
// that: a profile's or a fault's "<@cell>:3" then says where to look.
static const char *entry_name(const char *text) {
    const char *name = string_after(text, "def @");
    if (!name || strstr(name, "def @"))
        return "<repl>";
    return string_format("<@%s>", leading_word(name));
}

static const Source *source_of(const Session *session, Chunk chunk) {
    bool is_terminal = input_is_terminal(session->input);
    const char *name = is_terminal ? entry_name(chunk.text) : input_title(session->input);
    Source *source = source_new(name, chunk.text, strlen(chunk.text));
    source->lines_before = is_terminal ? 0 : chunk.lines_before;
    return source;
}

// For an entry that is, or that assigns to, a bare word, as one in another language would be.
static void hint_at_sigil(const Session *session, const char *text, Error *error) {
    const char *start = string_after(text, "let ") ? string_after(text, "let ") : text;
    const char *word = leading_word(start), *rest = start + strlen(word);
    rest += strspn(rest, " ");
    if (!isalpha((unsigned char)*word))
        return;
    const ReplCommand *command = command_find(string_equal(word, "exit") ? "quit" : word);
    if ((*rest == '=' && rest[1] != '=') ||
        workspace_member(session->workspace, MEMBER_VARIABLE, word))
        error_note(error, NOWHERE, "a variable's name starts with %%, as in %%%s", word);
    else if (command && (!*rest || string_equal(rest, "()")))
        error_note(error, NOWHERE, "a command starts with a colon, as in :%s", command->name);
}

// Prints the outcome only if it is a success.
static Error *try_chunk(Session *session, Chunk chunk) {
    Request request = {.session = session, .source = source_of(session, chunk)};
    spinner_start();
    Error *error = workspace_attempt(session->workspace, handle_request, &request);
    spinner_stop();
    if (error) {
        hint_at_sigil(session, chunk.text, error);
        // Someone who reads a long input's errors needs to know whose they are.
        if (!error->location.source && !input_is_terminal(session->input))
            error->location =
                (Location){request.source, 0, (uint32_t)strcspn(request.source->text, "\n"), NULL};
        return error;
    }
    EACH(i, request.reply.warnings)
        display_errors(session, request.reply.warnings.items[i]);
    session->show(session, OUTPUT_TEXT, text_string(&request.shown_reply));
    session->show(session, request.out_kind, text_string(&request.out));
    for (size_t i = 0; session->is_notebook && i < request.reply.answers.count; i++)
        PUSH(session->entered, request.reply.answers.items[i].member);
    return NULL;
}

static void report_failure(Session *session, const Error *error) {
    session->has_failed |= error != NULL;
    if (!error || terminal_is_closed())
        return;
    if (session->stop->reason && input_is_terminal(session->input))
        fputs("\n", stderr); // the terminal has echoed ^C
    display_errors(session, error);
}

static Chunk joined(Chunks chunks, size_t first) {
    Text text = {0};
    for (size_t i = first; i < chunks.count; i++)
        text_format(&text, "%s%s", i > first ? "\n" : "", chunks.items[i].text);
    return (Chunk){text_string(&text), chunks.items[first].lines_before};
}

// Returns whether there were any.
static bool gather_declarations(Session *session, Chunks *chunks, int milliseconds) {
    size_t count = chunks->count;
    const char *next;
    while (!session->stop->reason && (next = input_peek(session->input, milliseconds)) &&
           starts_declaration(next)) {
        Chunk chunk = gather_chunk(session);
        if (!chunk.text)
            break;
        PUSH(*chunks, chunk);
        milliseconds = 0;
    }
    return chunks->count > count;
}

// Declarations that arrive together may mention each other, so they are entered as one. If that
// fails, only those that are at fault are lost.
static void enter_declarations(Session *session, Chunk first) {
    Chunks chunks = {0};
    PUSH(chunks, first);
    gather_declarations(session, &chunks, 0);
    const Error *joint;
    do
        joint = try_chunk(session, joined(chunks, 0));
    while (joint && gather_declarations(session, &chunks, PASTE_MILLISECONDS));
    if (!joint || chunks.count == 1 || session->stop->reason) {
        report_failure(session, joint);
        return;
    }

    int tries = 1;
    for (size_t i = 0; i < chunks.count && !session->stop->reason; i++) {
        const Error *error = try_chunk(session, chunks.items[i]);
        if (error && i && i + 1 < chunks.count && tries++ < MOST_JOINT_TRIES &&
            !try_chunk(session, joined(chunks, i)))
            return;
        report_failure(session, error);
    }
}

static void step(void *context) {
    Session *session = context;
    Chunk chunk = gather_chunk(session);
    if (!chunk.text)
        session->is_over = true;
    else if (*chunk.text && starts_declaration(chunk.text))
        enter_declarations(session, chunk);
    else if (*chunk.text)
        report_failure(session, try_chunk(session, chunk));
}

void session_step(Session *session) { report_failure(session, protect(step, session)); }

// The session is over if standard output fails.
static void show_in_terminal(Session *session, OutputKind kind, const char *text) {
    if (kind == OUTPUT_WARNING || kind == OUTPUT_ERROR) {
        fputs(text, stderr);
        return;
    }
    bool was_over = session->is_over;
    session->is_over = true;
    terminal_print(text, strlen(text));
    session->is_over = was_over;
}

Session *session_new(ReplOptions options) {
    Session *session = NEW_WITH(Session, .stop = NEW(Stop), .error_style = options.error_style,
                                .data = options.data, .show = show_in_terminal);
    session->workspace = workspace_new(options.run, session->stop);
    return session;
}

bool repl_run(const char *file, ReplOptions options) {
    Session *session = session_new(options);
    session->input = input_open(session->stop);
    bool is_terminal = input_is_terminal(session->input);
    if (is_terminal) {
        completion_start(session);
        puts("Baton's REPL for Relay. :help lists the commands, and Ctrl-D leaves.");
    }
    if (file)
        report_failure(session, try_chunk(session, (Chunk){string_format(":load %s", file), 0}));
    while (!session->is_over) {
        session_step(session);
        if (!atomic_exchange(&session->stop->reason, NULL))
            continue;
        input_discard(session->input);
        session->has_failed = true;
    }
    return is_terminal || !session->has_failed;
}
