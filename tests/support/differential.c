// The interpreter is the reference twice over: on the program as written, for the printer and the
// passes; and on the optimised tree, for all that runs that tree. So each route is allowed only
// the differences that it can cause itself.
#include "tests/support/differential.h"

#include "base/report.h"
#include "base/resources.h"
#include "driver/compiled.h"
#include "driver/shared_object.h"
#include "lang/parse/parser.h"
#include "lang/print/printer.h"
#include "native/loops/whole.h"
#include "passes/weights/encode.h"
#include "tests/support/native.h"
#include "tests/support/optimised.h"
#include "tests/support/verify.h"

#include <stdlib.h>
#include <unistd.h>

static const char *const ROUTE_NAMES[ROUTE_COUNT] = {
    "printed text", "passes", "VM",           "stock kernels",  "native code",
    "two threads",  ".bvm",   ".bvm, native", ".bvm, its text", ".so",
};

enum { CALL_LIMIT = 5 };

// Linking is slow. This is a prime, so that the sample has every kind of program.
enum { SEEDS_PER_SHARED_OBJECT = 19 };

typedef struct Trial {
    const RandomProgram *program;
    const Pass *substitute;
    Tally *tally;
    const char *stage;
    const char *path; // of the .so
    Accelerators backends;
    const Definition *entry; // whose weights may be encoded, unlike those of `written`
    Module *module;          // optimised
    const Executable *executable;
    Reference written[CALL_LIMIT], optimised[CALL_LIMIT];
    Jit *jit; // whose siblings the routes use, so that no kernel is compiled twice
} Trial;

static void make_references(const Trial *trial, const Definition *entry, Reference *references) {
    for (int call = 0; call < trial->program->call_count; call++) {
        const Value *arguments = random_arguments(trial->program, call);
        references[call] = (Reference){entry, arguments, interpreted(entry, arguments)};
    }
}

static void require_allowed(Trial *trial, Route route, const Reference *references,
                            const Outcome *found, unsigned leeway) {
    for (int call = 0; call < trial->program->call_count; call++) {
        Judgement judgement = judge(&references[call], found[call], leeway);
        trial->tally->verdicts[route][judgement.verdict]++;
        if (judgement.verdict == VERDICT_WRONG)
            fail(NOWHERE, "call %d: %s", call, judgement.difference);
    }
}

static void compare_references(Trial *trial, Route route, const Reference *references,
                               unsigned leeway) {
    Outcome found[CALL_LIMIT];
    for (int call = 0; call < trial->program->call_count; call++)
        found[call] = references[call].outcome;
    require_allowed(trial, route, trial->written, found, leeway);
}

// ---- Printed text

static const char *reprinted(const char *text) {
    Text out = {0};
    print_module(&out, parse_module(source_new("test.relay", text, strlen(text))));
    return text_string(&out);
}

static void compare_printed(Trial *trial) {
    trial->stage = ROUTE_NAMES[ROUTE_PRINTED];
    const char *text = reprinted(trial->program->text);
    if (!string_equal(text, reprinted(text)))
        fail(NOWHERE, "this text prints otherwise when it is read back:\n%s", text);
    RandomProgram printed = *trial->program;
    printed.text = text;
    Reference references[CALL_LIMIT];
    make_references(trial, random_plain_entry(&printed), references);
    compare_references(trial, ROUTE_PRINTED, references, LEEWAY_PLACE);
}

// ---- Passes

static bool has_batched_tree(const Module *module) {
    EACH(i, module->definitions)
        if (count_operator(module->definitions.items[i]->function, "tree.walk"))
            return true;
    return false;
}

// Of several nodes of a batched tree that would fault, any may give the message its index.
static void compare_module(Trial *trial) {
    verify_module(trial->module);
    make_references(trial, trial->module->definitions.items[0], trial->optimised);
    if (rounds_its_data(trial->program)) // tests/cli/test_weights.py bounds what that changes
        return;
    compare_references(trial, ROUTE_PASSES, trial->optimised,
                       LEEWAY_ROUNDING | LEEWAY_UNUSED_FAULTS |
                           (has_batched_tree(trial->module) ? LEEWAY_MESSAGE_NUMBERS : 0));
}

static void run_passes(Trial *trial, bool compares_each) {
    trial->module = extract_program(trial->entry);
    trial->module->accelerators = &trial->backends;
    for (size_t i = 0; i < pass_count(); i++) {
        const Pass *pass = pass_at(i), *other = trial->substitute;
        trial->stage = string_format("the pass %s", pass->name);
        pass_run(other && string_equal(other->name, pass->name) ? other : pass, trial->module);
        if ((compares_each && !module_has_encoded(trial->module)) || i + 1 == pass_count())
            compare_module(trial);
    }
}

static void run_passes_unwatched(void *trial) { run_passes(trial, false); }

// Only once something is wrong is it worth finding out which pass did it.
static void compare_passes(Trial *trial) {
    Error *error = protect(run_passes_unwatched, trial);
    if (!error)
        return;
    trial->tally = NEW(Tally);
    run_passes(trial, true);
    raise_error(error);
}

// ---- Executors

// All calls are made before any is compared, which shows if one overwrites an earlier result.
static void compare_instance(Trial *trial, Route route, const Executable *executable, Jit *jit) {
    trial->stage = ROUTE_NAMES[route];
    if (route != ROUTE_THREADS) // which runs the partitions itself
        jit_offload(jit, trial->backends);
    Instance *instance = vm_instantiate(executable, jit);
    Outcome found[CALL_LIMIT];
    for (int call = 0; call < trial->program->call_count; call++)
        found[call] = outcome_of_instance(instance, random_arguments(trial->program, call));
    require_allowed(trial, route, trial->optimised, found,
                    route == ROUTE_VM || route == ROUTE_BVM ? 0 : LEEWAY_ROUNDING);
    trial->tally->kernel_calls += jit->calls;
    for (size_t i = 0; i < vm_whole_site_count(instance); i++)
        trial->tally->native_iterations +=
            whole_report(vm_whole_site(instance, i)).native_iterations;
}

// The seed picks the vector width, now and then BLAS, and whether loops use boxes at any cost.
static Jit *jit_for_seed(uint64_t seed) {
    Target target = test_target(random_below(&seed, TEST_TARGET_COUNT));
    target.uses_blas = random_one_in(&seed, 12);
    Jit *jit = jit_for_target(JIT_ALWAYS, target);
    jit->call_nanoseconds *= random_one_in(&seed, 3);
    return jit;
}

// The seed picks one of the levels that this CPU can run, and the threads.
static Jit *stock_jit(uint64_t seed) {
    Target target;
    do
        target = test_target(random_below(&seed, TEST_TARGET_COUNT));
    while (!stock_kernels_for(&target));
    return sharing_all(jit_for_target(JIT_NEVER, target), 1 + random_one_in(&seed, 2));
}

static Jit *native_jit(const Trial *trial, int threads) {
    return sharing_all(jit_sibling(trial->jit, JIT_ALWAYS, false), threads);
}

// ---- Compiled files

static Contents contents_of(const Trial *trial) {
    size_t count = trial->program->parameters.count;
    const char *text = trial->program->text;
    Contents contents = {program_load(source_new("test.relay", text, strlen(text))),
                         .accelerators = trial->backends};
    PUSH(contents.exports, (Export){trial->entry,
                                    trial->written[0].arguments,
                                    {random_weights(trial->program), count, count}});
    return contents;
}

static const Executable *executable_of(const Trial *trial, const Definition *entry) {
    return vm_compile(optimise_for(trial->backends, entry, NULL));
}

static const char *text_of(const Program *program) {
    Text text = {0};
    print_module(&text, program->parsed);
    return text_string(&text);
}

static void compare_bvm(Trial *trial) {
    trial->stage = ROUTE_NAMES[ROUTE_BVM];
    Contents contents = contents_of(trial);
    size_t size;
    const char *bytes = compiled_bytes(&contents, &size);
    const Program *loaded = compiled_load("test.bvm", bytes, size);
    const Definition *entry = program_entry(loaded, "main");
    const Executable *executable = executable_of(trial, entry);
    compare_instance(trial, ROUTE_BVM, executable, reference_jit());
    compare_instance(trial, ROUTE_BVM_NATIVE, executable, native_jit(trial, 1));

    trial->stage = ROUTE_NAMES[ROUTE_BVM_TEXT];
    Reference references[CALL_LIMIT];
    entry = program_entry(program_original(loaded), "main");
    if (module_has_encoded(extract_program(entry))) // its text has them decoded
        entry = checked_main(text_of(program_original(loaded)));
    make_references(trial, entry, references);
    compare_references(trial, ROUTE_BVM_TEXT, references, LEEWAY_PLACE);
}

// It has kernels for the shapes of the first call, and stock ones serve the others.
static void write_and_run_so(void *context) {
    Trial *trial = context;
    Contents contents = contents_of(trial);
    if (trial->optimised[0].outcome.fault || trial->program->seed % 3 == 0)
        contents.exports.items[0].arguments = NULL;
    shared_object_write(trial->path, &contents, (RunOptions){.threads = 1}, &(Stop){NULL});
    const Definition *entry = program_entry(shared_object_read(trial->path), "main");
    Jit *jit = jit_for_entry(entry, JIT_AUTO, NULL, 1);
    compare_instance(trial, ROUTE_SO, executable_of(trial, entry), jit);
    jit_close(jit);
}

static void compare_so(Trial *trial) {
    trial->stage = ROUTE_NAMES[ROUTE_SO];
    char folder[] = "/tmp/baton-differential-XXXXXX";
    if (!mkdtemp(folder))
        fail_to_write(folder);
    trial->path = string_format("%s/test.so", folder);
    Resources *resources = resources_new();
    Error *error = protect_with_resources(resources, write_and_run_so, trial);
    resources_release(resources);
    unlink(trial->path);
    rmdir(folder);
    if (error)
        raise_error(error);
}

// ---- All of them

static void run_trial(void *context) {
    Trial *trial = context;
    trial->backends = random_backends(trial->program);
    trial->entry = random_entry(trial->program);
    make_references(trial, random_plain_entry(trial->program), trial->written);
    for (int call = 0; call < trial->program->call_count; call++) {
        trial->tally->calls++;
        trial->tally->faults += trial->written[call].outcome.fault != NULL;
    }
    compare_printed(trial);
    compare_passes(trial);
    trial->stage = ROUTE_NAMES[ROUTE_VM];
    trial->executable = vm_compile(trial->module);
    compare_instance(trial, ROUTE_VM, trial->executable, reference_jit());
    if (trial->substitute)
        return;
    compare_instance(trial, ROUTE_STOCK, trial->executable, stock_jit(trial->program->seed));
    compare_instance(trial, ROUTE_NATIVE, trial->executable, native_jit(trial, 1));
    compare_instance(trial, ROUTE_THREADS, trial->executable, native_jit(trial, 2));
    compare_bvm(trial);
    if (trial->program->seed % SEEDS_PER_SHARED_OBJECT == 0)
        compare_so(trial);
}

const char *compare_routes(const RandomProgram *program, const Pass *substitute, Tally *tally) {
    Trial trial = {program, substitute, tally, .stage = "the checker",
                   .jit = jit_for_seed(program->seed)};
    tally->programs++;
    const Error *error = protect(run_trial, &trial);
    jit_close(trial.jit);
    if (!error)
        return NULL;
    Text report = {0};
    text_format(&report, "seed %llu, %s: ", (unsigned long long)program->seed, trial.stage);
    report_errors_as(&report, error, REPORT_TEXT);
    return text_string(&report);
}

void tally_print(Text *out, const Tally *tally) {
    text_format(out, "%zu programs, %zu calls, %zu of which fault\n", tally->programs, tally->calls,
                tally->faults);
    text_format(out, "%zu calls of kernels, %zu iterations of whole loops\n", tally->kernel_calls,
                tally->native_iterations);
    text_format(out, "%-16s %9s %9s %9s %9s\n", "calls", "same", "allowed", "undecided", "wrong");
    for (int route = 0; route < ROUTE_COUNT; route++) {
        text_format(out, "%-16s", ROUTE_NAMES[route]);
        for (int verdict = 0; verdict <= VERDICT_WRONG; verdict++)
            text_format(out, " %9zu", tally->verdicts[route][verdict]);
        text_add(out, "\n");
    }
}
