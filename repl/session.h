// The state of one run of the REPL, and what its files share.
#pragma once

#include "repl/input.h"
#include "repl/repl.h"
#include "repl/workspace/workspace.h"
#include "runtime/files/file.h"

typedef enum OutputKind {
    OUTPUT_TEXT,
    OUTPUT_SVG,
    OUTPUT_DOT,
    OUTPUT_WARNING, // or a note
    OUTPUT_ERROR,
} OutputKind;

typedef struct Session {
    Workspace *workspace;
    Input *input;
    Stop *stop;
    VECTOR(const char *) loaded; // the files of :load
    FilesRead inputs;            // every file that an entry or a command has read
    Map outputs;                 // the paths that :output has written, and so may write again
    Imports imports;             // those that were typed
    const char *unfinished;      // the lines so far of the entry being typed
    ReportStyle error_style;
    DataOptions data;
    bool has_failed, is_over;
    bool is_notebook; // its plots are pictures
    void (*show)(struct Session *session, OutputKind kind, const char *text);
    Members entered; // what entries have bound or declared; only a notebook's session collects them
} Session;

// One entry or command under way. What it has to say is printed only if it succeeds.
typedef struct Request {
    Session *session;
    const Source *source;
    size_t start; // of a command's arguments
    Reply reply;
    Text shown_reply;
    Text out; // comes after the reply
    OutputKind out_kind;
} Request;

// repl/repl.c

Session *session_new(ReplOptions options);

// Takes one entry or command from the input, or a run of declarations, and shows what came of it.
void session_step(Session *session);

// repl/display.c

// `%x: int32`, `@f: fn () -> int32` or `type T`.
void display_heading(Text *out, const Member *member);

// Adds the answers and remarks.
void display_reply(Text *out, const Reply *reply);

void display_errors(Session *session, const Error *errors);

// repl/gather.c

// The lines of one entry, or of one command.
typedef struct Chunk {
    const char *text; // NULL at the end of the input
    size_t lines_before;
} Chunk;

// Reads lines until they are a whole entry, or one that no more lines can cure. Ctrl-C gives an
// empty one.
Chunk gather_chunk(Session *session);

// Whether the first line holds only a declaration's start, a directive, a comment, or nothing.
bool starts_declaration(const char *text);
bool is_command(const char *text);

// The letters, digits and `_` that `text` starts with.
const char *leading_word(const char *text);

// repl/complete.c

// Has readline complete from the session.
void completion_start(Session *session);
