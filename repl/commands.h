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
    void (*run)(Turn *turn);
    const char *summary;
    const char *details; // for `:help NAME`
} ReplCommand;

// A row without a name ends it.
const ReplCommand *command_table(void);

// The first that starts with `name`, or NULL.
const ReplCommand *command_find(const char *name);

void command_run_line(Turn *turn);

// The arguments, without the spaces around them.
const char *turn_arguments(const Turn *turn);

// The arguments as an entry; %it if there are none.
Entry turn_entry(const Turn *turn);

// Fails with the command's usage.
_Noreturn void fail_usage(const Turn *turn);

// The words that may follow `:set`, or `:set NAME` if `name` is not NULL.
Names setting_words(const char *name);

// repl/command_look.c

void look_at_type(Turn *turn);
void look_at_doc(Turn *turn);
void look_at_members(Turn *turn);
void watch_variable(Turn *turn);

// repl/command_measure.c

void measure_time(Turn *turn);
void measure_profile(Turn *turn);
void show_bytecode(Turn *turn);
void show_llvm(Turn *turn);
void show_assembly(Turn *turn);

// repl/command_files.c

void enter_typed(Turn *turn); // an entry, whose imports :reload follows again
void load_file(Turn *turn);
void reload_files(Turn *turn);
void input_arrays(Turn *turn);
void output_arrays(Turn *turn);
void save_script(Turn *turn);
void plot_value(Turn *turn);
