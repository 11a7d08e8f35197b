// Finds where an entry ends. Only the parser can tell, but parsing again after each line would take
// quadratic time. So it is not asked while the entry is plainly unfinished, as inside brackets.
#include "repl/session.h"

#include "lang/parse/lexer.h"

#define PROMPT "baton> "
#define MORE_PROMPT "  ...> "
#define METADATA_LINE "#[metadata]"

// An entry that is longer, and whose brackets are open, is parsed only when its length has doubled.
enum { SHORT_LINES = 128 };

static const char *after_spaces(const char *text) { return text + strspn(text, " \t"); }

const char *leading_word(const char *text) {
    size_t length = 0;
    while (is_word_character(text[length]))
        length++;
    return string_copy(text, length);
}

bool is_command(const char *text) { return *after_spaces(text) == ':'; }

bool starts_declaration(const char *text) {
    text = after_spaces(text);
    const char *word = leading_word(text);
    return strchr("#\n", *text) || string_after(text, "//") || string_equal(word, "def") ||
           string_equal(word, "type") || string_equal(word, "extern");
}

// How many more brackets the line opens than it closes.
static long bracket_balance(const char *line) {
    long balance = 0;
    bool is_in_string = false;
    for (; *line && (is_in_string || !string_after(line, "//")); line++) {
        if (*line == '\\' && line[1])
            line++;
        else if (*line == '"')
            is_in_string = !is_in_string;
        else if (!is_in_string)
            balance += (strchr("([{", *line) != NULL) - (strchr(")]}", *line) != NULL);
    }
    return balance;
}

typedef struct Gathering {
    Session *session;
    Text text;
    size_t lines;
    long open_brackets;
    bool awaits_metadata;
} Gathering;

static void parse(void *context) {
    const Gathering *gathering = context;
    const Text *text = &gathering->text;
    workspace_parse(gathering->session->workspace, source_new("", text_string(text), text->length),
                    0);
}

static bool plainly_continues(const Gathering *gathering, const char *next) {
    if (gathering->awaits_metadata)
        return true;
    if (gathering->open_brackets > 0)
        return strchr(" \t)]}", *next) ||
               (gathering->lines > SHORT_LINES && (gathering->lines & (gathering->lines - 1)));
    next = after_spaces(next);
    return *next && !string_after(next, "//") && !string_after(next, "/*") &&
           (strchr("+*/<>=&|;", *next) || string_after(next, "- ") || string_after(next, "!="));
}

static bool needs_more(Gathering *gathering) {
    const char *next = input_peek(gathering->session->input, 0);
    if (next && *next != ':' && plainly_continues(gathering, next))
        return true;
    const Error *error = speculate(parse, gathering);
    return error && error->is_incomplete;
}

// A constant has its value only in the section that ends the file.
static void note_line(Gathering *gathering, const char *line) {
    text_format(&gathering->text, "%s%s", gathering->lines++ ? "\n" : "", line);
    gathering->open_brackets += bracket_balance(line);
    if (string_after(line, METADATA_LINE))
        gathering->awaits_metadata = false;
    else if (!gathering->awaits_metadata && strstr(line, "meta["))
        gathering->awaits_metadata = input_holds_line(gathering->session->input, METADATA_LINE);
}

Chunk gather_chunk(Session *session) {
    Gathering gathering = {.session = session};
    Chunk chunk = {.lines_before = input_line_count(session->input)};
    const char *line;
    do {
        session->unfinished = text_string(&gathering.text);
        line = input_line(session->input, gathering.lines ? MORE_PROMPT : PROMPT);
        if (line && gathering.lines && *line == ':') {
            input_put_back(session->input);
            break;
        }
        if (line)
            note_line(&gathering, line);
    } while (line && !is_command(text_string(&gathering.text)) && needs_more(&gathering));
    if (session->stop->reason)
        chunk.text = "";
    else if (gathering.lines)
        chunk.text = text_string(&gathering.text);
    if (chunk.text && *after_spaces(chunk.text))
        input_remember(session->input, chunk.text);
    return chunk;
}
