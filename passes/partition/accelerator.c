// Loads outside backends, checks what they declare, and reads their patterns.
#include "passes/partition/accelerator.h"

#include "base/error.h"

#include <dlfcn.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"

enum { NAME_LIMIT = 64, PATTERN_DEPTH_LIMIT = 12 };

static bool is_name(const char *name) {
    return name && *name && strlen(name) <= NAME_LIMIT && !name[strspn(name, NAME_CHARACTERS)];
}

// ---- Patterns

typedef struct Reader {
    const char *backend;
    const baton_composite *composite;
    const char *rest;
} Reader;

_Noreturn static void fail_pattern(const Reader *reader, const char *problem) {
    fail(NOWHERE, "the backend %s has a faulty pattern for %s: %s at column %td", reader->backend,
         reader->composite->name, problem, reader->rest - reader->composite->pattern + 1);
}

static char peek(Reader *reader) {
    reader->rest += strspn(reader->rest, " \t\n");
    return *reader->rest;
}

static bool take(Reader *reader, char sign) {
    bool is_there = peek(reader) == sign;
    reader->rest += is_there;
    return is_there;
}

static const char *read_name(Reader *reader) {
    peek(reader);
    size_t length = strspn(reader->rest, NAME_CHARACTERS);
    if (!length)
        fail_pattern(reader, "expected an operator, _ or const");
    reader->rest += length;
    return string_copy(reader->rest - length, length);
}

static const Operator *named_operator(const char *backend, const char *name) {
    const Operator *row = operator_find(name);
    if (row)
        return row;
    Suggestion suggestion = {.written = name};
    for (size_t i = 0; i < operator_count(); i++)
        suggestion_offer(&suggestion, operator_at(i)->name);
    fail(NOWHERE, "the backend %s takes %s, which is no operator%s", backend, name,
         suggestion_text(&suggestion, ""));
}

// pattern = "_" | "const" | operator ("|" operator)* ["?"] ["(" pattern ("," pattern)* ")"]
static OpPattern *read_pattern(Reader *reader, int depth) {
    if (depth > PATTERN_DEPTH_LIMIT)
        fail_pattern(reader, string_format("it is deeper than %d", PATTERN_DEPTH_LIMIT));
    const char *name = read_name(reader);
    if (string_equal(name, "_") || string_equal(name, "const"))
        return NEW_WITH(OpPattern, .kind = *name == '_' ? OP_PATTERN_ANY : OP_PATTERN_CONSTANT);
    OpPattern *pattern = NEW_WITH(OpPattern, .kind = OP_PATTERN_OPERATOR);
    PUSH(pattern->rows, named_operator(reader->backend, name));
    while (take(reader, '|'))
        PUSH(pattern->rows, named_operator(reader->backend, read_name(reader)));
    pattern->is_optional = take(reader, '?');
    if (!take(reader, '(')) {
        if (pattern->is_optional)
            fail_pattern(reader, "expected the operands of an optional operator");
        return pattern;
    }
    do
        PUSH(pattern->operands, read_pattern(reader, depth + 1));
    while (take(reader, ','));
    if (!take(reader, ')'))
        fail_pattern(reader, "expected a comma or a closing parenthesis");
    return pattern;
}

static Offer read_composite(const char *backend, const baton_composite *composite) {
    if (!is_name(composite->name) || !composite->pattern)
        fail(NOWHERE, "the backend %s has a composite without a valid name or a pattern", backend);
    Reader reader = {backend, composite, composite->pattern};
    const OpPattern *pattern = read_pattern(&reader, 1);
    if (peek(&reader))
        fail_pattern(&reader, "expected the end");
    if (pattern->kind != OP_PATTERN_OPERATOR)
        fail_pattern(&reader, "it has no operator");
    return (Offer){string_format("%s", composite->name), pattern};
}

// ---- Backends

// The version comes first, as it decides what the other members are.
static void check_backend(const baton_backend *backend, const char *origin) {
    if (backend->version < 1 || backend->version > BATON_BACKEND_VERSION)
        fail(NOWHERE, "%s is built for version %u of baton_backend.h, but this Baton has %d",
             origin, backend->version, BATON_BACKEND_VERSION);
    if (!is_name(backend->name))
        fail(NOWHERE, "%s needs a name of 1 to %d letters, digits, _, - and .", origin, NAME_LIMIT);
    if (!backend->set_up || !backend->run)
        fail(NOWHERE, "the backend %s has no %s function", backend->name,
             backend->run ? "set_up" : "run");
}

static const Accelerator *accelerator_new(const baton_backend *backend) {
    Accelerator *accelerator = NEW_WITH(Accelerator, .backend = *backend);
    const char *name = accelerator->backend.name = string_format("%s", backend->name);
    for (const baton_composite *next = backend->composites; next && next->name; next++)
        PUSH(accelerator->offers, read_composite(name, next));
    OpPattern *singles = NEW_WITH(OpPattern, .kind = OP_PATTERN_OPERATOR);
    for (const char *const *next = backend->operators; next && *next; next++)
        PUSH(singles->rows, named_operator(name, *next));
    PUSH(accelerator->offers, (Offer){NULL, singles});
    return accelerator;
}

static Accelerators add(Accelerators accelerators, const baton_backend *backend,
                        const char *origin) {
    check_backend(backend, origin);
    const Accelerator *namesake = accelerator_find(accelerators, backend->name);
    if (namesake && namesake->backend.run == backend->run &&
        namesake->backend.context == backend->context)
        return accelerators;
    if (namesake)
        fail(NOWHERE, "two backends have the name %s", backend->name);
    const Accelerator **items = NEW_ARRAY(const Accelerator *, accelerators.count + 1);
    EACH(i, accelerators)
        items[i] = accelerators.items[i];
    items[accelerators.count] = accelerator_new(backend);
    return (Accelerators){items, accelerators.count + 1};
}

Accelerators accelerators_with(Accelerators accelerators, const baton_backend *backend) {
    return add(accelerators, backend, "the backend");
}

// A plug-in is never unloaded, since its libraries may have started threads, as OpenMP does.
Accelerators accelerators_with_file(Accelerators accelerators, const char *path) {
    // Without a slash, dlopen would look in the system's folders and not in this one.
    void *library = dlopen(strchr(path, '/') ? path : string_format("./%s", path),
                           RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library)
        fail(NOWHERE, "cannot load the backend %s: %s", path, dlerror());
    const baton_backend *backend = dlsym(library, "baton_plugin");
    dlclose(library);
    if (!backend)
        fail(NOWHERE, "%s is no backend: it does not define baton_plugin", path);
    return add(accelerators, backend, path);
}

const Accelerator *accelerator_find(Accelerators accelerators, const char *name) {
    EACH(i, accelerators)
        if (name && string_equal(accelerators.items[i]->backend.name, name))
            return accelerators.items[i];
    return NULL;
}
