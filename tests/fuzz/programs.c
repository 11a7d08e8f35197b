// What is done with a program, whichever reader it came from.
#include "driver/callable.h"
#include "interp/interp.h"
#include "lang/parse/parser.h"
#include "lang/print/printer.h"
#include "migration/verify.h"
#include "passes/passes.h"
#include "runtime/list.h"
#include "runtime/show/show.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/random.h"
#include "typecheck/typecheck.h"

static const char *printed(const Module *module) {
    Text text = {0};
    print_module(&text, module);
    return text_string(&text);
}

void require_reading_back(const Module *parsed) {
    const char *text = printed(parsed);
    const Module *again = parse_module(source_new("printed.relay", text, strlen(text)));
    if (!string_equal(printed(again), text))
        fail(NOWHERE, "the text\n%s\nreads back as\n%s", text, printed(again));
    check_module(again, NULL);
}

// ---- Running

enum { UNKNOWN_SIZE_IS = 2, DEEPEST_ARGUMENT = 8, MOST_DEFINITIONS_RUN = 3 };

static Value made_up(const Type *type, int depth, uint64_t *state);

static Value made_up_tensor(const Type *type, uint64_t *state) {
    int rank = type->tensor.rank;
    int64_t shape[RANK_LIMIT] = {UNKNOWN_SIZE_IS};
    for (int axis = 0; axis < rank; axis++) {
        int64_t size = type->tensor.dims[axis].size;
        shape[axis] = size == SIZE_UNKNOWN ? UNKNOWN_SIZE_IS : size;
    }
    return random_tensor(state, type->tensor.dtype, rank == RANK_UNKNOWN ? 1 : rank, shape);
}

static Value made_up_data(const Type *type, int depth, uint64_t *state) {
    const DataType *declaration = type->data.declaration;
    if (declaration->is_list)
        return value_list(list_repeat(made_up(type->parts.items[0], depth, state), 2));
    if (!declaration->constructors.count)
        fail(NOWHERE, "the type has no values");
    const Constructor *constructor =
        declaration->constructors.items[random_below(state, declaration->constructors.count)];
    Data *data = data_new(&constructor->tag, NULL);
    EACH(i, constructor->fields)
        data->fields[i] = made_up(type_of_field(type, constructor, i), depth, state);
    return value_data(data);
}

static Value made_up(const Type *type, int depth, uint64_t *state) {
    if (++depth > DEEPEST_ARGUMENT)
        fail(NOWHERE, "the argument is too deep");
    switch (type->kind) {
    case TYPE_TENSOR: return made_up_tensor(type, state);
    case TYPE_DATA: return made_up_data(type, depth, state);
    case TYPE_REF: return value_new_ref(made_up(type->parts.items[0], depth, state));
    case TYPE_PARAMETER: return value_int32(1);
    case TYPE_TUPLE: {
        Tuple *tuple = tuple_new(type->parts.count, NULL);
        EACH(i, type->parts)
            tuple->fields[i] = made_up(type->parts.items[i], depth, state);
        return value_tuple(tuple);
    }
    case TYPE_FUNCTION:
    case TYPE_HOLE: break;
    }
    fail(NOWHERE, "no such argument can come from outside");
}

typedef struct Trial {
    const Definition *entry;
    const Module *optimised; // NULL if the passes ran out of memory
    const Executable *executable;
    const char *wanted, *found; // the results of the interpreter and the VM, as shown; or NULL
} Trial;

static const Value *made_up_arguments(const Definition *entry) {
    uint64_t state = 0;
    Variables parameters = entry->function->function.parameters;
    Value *arguments = NEW_ARRAY(Value, parameters.count);
    EACH(i, parameters)
        arguments[i] = made_up(parameters.items[i]->type, 0, &state);
    return arguments;
}

static const char *shown(Value value) {
    Text text = {0};
    show_value(&text, value);
    return text_string(&text);
}

static void run_in_interpreter(void *context) {
    Trial *trial = context;
    const Definition *entry = interpretable(trial->entry);
    trial->wanted = shown(interpret(entry, made_up_arguments(entry), brief_stop()));
}

static void run_on_vm(void *context) {
    Trial *trial = context;
    Instance *instance = vm_instantiate(trial->executable, jit_new(JIT_NEVER, NULL, 1));
    trial->found = shown(vm_run(instance, made_up_arguments(trial->entry), brief_stop()));
}

// The passes may drop a fault and round floats otherwise, but they may not add a fault or change
// any other result.
static void require_agreement(const Trial *trial, const Error *fault) {
    const char *wanted = trial->wanted, *found = fault ? fault->message : trial->found;
    if (wanted && found && (fault || !strchr(wanted, '.')) && !string_equal(wanted, found))
        fail(NOWHERE, "the interpreter gives %s, but the VM: %s", wanted, found);
}

static void optimise_entry(void *context) {
    Trial *trial = context;
    trial->optimised = optimise(trial->entry, NULL);
}

static void try_entry(const Definition *entry) {
    Trial trial = {.entry = entry};
    run_briefly(run_in_interpreter, &trial);
    run_briefly(optimise_entry, &trial);
    if (trial.optimised) {
        verify_tree(trial.optimised); // the passes must keep a tree well typed
        trial.executable = vm_compile(trial.optimised);
    }
    const Error *fault = trial.executable ? run_briefly(run_on_vm, &trial) : NULL;
    if (trial.optimised && !entry->is_optimised) // whose types may lie about shapes
        require_agreement(&trial, fault);
}

// The last ones, since they tend to call the others.
void try_running(const Program *program) {
    size_t count = program->parsed->definitions.count;
    for (size_t i = 1; i <= count && i <= MOST_DEFINITIONS_RUN; i++) {
        const Definition *entry = program->checked->definitions.items[count - i];
        try_entry(entry);
        if (string_equal(entry->name, "main"))
            break;
    }
}
