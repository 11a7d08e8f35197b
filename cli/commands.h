// What each command does.
#pragma once

#include "cli/options.h"

void command_repl(const Options *options, Text *out);
void command_lsp(const Options *options, Text *out);
void command_run(const Options *options, Text *out);
void command_check(const Options *options, Text *out);
void command_print(const Options *options, Text *out);
void command_bench(const Options *options, Text *out);
void command_profile(const Options *options, Text *out);
void command_compile(const Options *options, Text *out);
void command_ops(const Options *options, Text *out);
