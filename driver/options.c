#include "driver/options.h"

#include <errno.h>
#include <stdlib.h>

int option_choice(const char *name, const char *choices, const char *value) {
    const char *rest = choices;
    for (int index = 0; *rest; index++) {
        size_t length = strcspn(rest, "|");
        if (string_equal(string_copy(rest, length), value))
            return index;
        rest += length + (rest[length] != 0);
    }
    fail(NOWHERE, "%s takes %s, not '%s'", name, choices, value);
}

static void add_parameters(LoadOptions *options, const char *value) {
    PUSH(options->parameter_files, value);
}

static void add_backend(LoadOptions *options, const char *value) {
    PUSH(options->backend_files, value);
}

static void set_threads(LoadOptions *options, const char *value) {
    char *end;
    double threads = strtod(value, &end);
    if (*end || !(threads >= 1 && threads <= THREAD_LIMIT) || threads != (int)threads)
        fail(NOWHERE, "threads takes a whole number from 1 to %d, not '%s'", THREAD_LIMIT, value);
    options->run.threads = (int)threads;
}

static void set_seed(LoadOptions *options, const char *value) {
    char *end;
    errno = 0;
    uint64_t seed = strtoull(value, &end, 10);
    if (*value < '0' || *value > '9' || *end || errno)
        fail(NOWHERE, "seed takes a whole number from 0 to 2^64 - 1, not '%s'", value);
    options->run.generator = NEW_WITH(Generator, .has_seed = true, .seed = seed);
}

static void set_target(LoadOptions *options, const char *value) { options->run.target = value; }

static void set_jit(LoadOptions *options, const char *value) {
    options->run.jit = (JitMode)option_choice("jit", JIT_CHOICES, value);
}

static void set_executor(LoadOptions *options, const char *value) {
    options->run.executor = (Executor)option_choice("executor", EXECUTOR_CHOICES, value);
}

static void set_weights(LoadOptions *options, const char *value) {
    options->run.weights.codes =
        (Codes)(CODES_INT4 + option_choice("weights", CODES_CHOICES, value));
}

static void add_kept(LoadOptions *options, const char *value) {
    PUSH(options->run.weights.kept, value + (*value == '%'));
}

static const struct {
    const char *name;
    void (*apply)(LoadOptions *options, const char *value);
} OPTIONS[] = {
    {"params", add_parameters}, {"threads", set_threads},   {"target", set_target},
    {"jit", set_jit},           {"executor", set_executor}, {"backend", add_backend},
    {"seed", set_seed},         {"weights", set_weights},   {"keep", add_kept},
};

void load_option(LoadOptions *options, const char *option) {
    const char *value = strchrnul(option, '=');
    Suggestion suggestion = {.written = string_copy(option, (size_t)(value - option))};
    for (size_t i = 0; i < COUNT_OF(OPTIONS); i++) {
        suggestion_offer(&suggestion, OPTIONS[i].name);
        if (!string_equal(OPTIONS[i].name, suggestion.written))
            continue;
        if (!*value)
            fail(NOWHERE, "%s needs a value, as in %s=VALUE", option, option);
        OPTIONS[i].apply(options, string_copy(value + 1, strlen(value + 1)));
        return;
    }
    fail(NOWHERE, "'%s' is no option%s", suggestion.written, suggestion_text(&suggestion, ""));
}

RunOptions load_backends(const LoadOptions *options) {
    RunOptions run = options->run;
    EACH(i, options->backend_files)
        run.accelerators =
            accelerators_with_file(run.accelerators, options->backend_files.items[i]);
    return run;
}
