// The commands, such as :type. One table feeds the dispatch, :help and completion.
#pragma once

#include "repl/session.h"

// What Tab offers behind a command.
typedef enum Completing {
    COMPLETES_CODE,
    COMPLETES_FILES,
    COMPLETES_BOTH, // code behind a sigil, and files otherwise
    COMPLETES_COMMANDS,
    COMPLETES_SETTINGS,
} Completing;

typedef struct ReplCommand {
    const char *name;      // without the colon
    const char *arguments; // as help shows them
    Completing completing;
    void (*run)(Request *request);
    const char *summary;
    const char *details; // for `:help NAME`
} ReplCommand;

// A row without a name ends it.
const ReplCommand *command_table(void);

// The first that starts with `name`, or NULL.
const ReplCommand *command_find(const char *name);

void command_run_line(Request *request);

// The arguments, without the spaces around them.
const char *request_arguments(const Request *request);

// The arguments as an entry; %it if there are none.
Entry request_entry(const Request *request);

// Fails with the command's usage.
_Noreturn void fail_usage(const Request *request);

// The words that may follow `:set`, or `:set NAME` if `name` is not NULL.
Names setting_words(const char *name);

// repl/command_look.c

void look_at_type(Request *request);
void look_at_doc(Request *request);
void look_at_members(Request *request);
void watch_variable(Request *request);

// repl/command_measure.c

void measure_time(Request *request);
void measure_profile(Request *request);
void show_bytecode(Request *request);
void show_drawing(Request *request);
void show_llvm(Request *request);
void show_assembly(Request *request);

// repl/command_files.c

void enter_typed(Request *request); // an entry, whose imports :reload follows again
void load_file(Request *request);
void reload_files(Request *request);
void input_arrays(Request *request);
void output_arrays(Request *request);
void save_script(Request *request);
void plot_value(Request *request);
