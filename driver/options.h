// The options of `baton_load`, which are also flags of the command line.
#pragma once

#include "driver/callable.h"
#include "driver/named_arrays.h"

enum { THREAD_LIMIT = 1024 };

// All zeros is the default.
typedef struct LoadOptions {
    RunOptions run;
    Paths parameter_files, backend_files;
} LoadOptions;

// Takes one NAME=VALUE. The message of a failure starts with the name.
void load_option(LoadOptions *options, const char *option);

// The options of a run, with the plug-ins loaded.
RunOptions load_backends(const LoadOptions *options);

// The place of `value` among choices such as "vm|interp". Fails if it is none of them.
int option_choice(const char *name, const char *choices, const char *value);

#define EXECUTOR_CHOICES "vm|interp"
#define JIT_CHOICES "auto|always|never"
