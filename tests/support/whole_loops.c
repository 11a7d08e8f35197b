#include "tests/support/whole_loops.h"

#include "native/loops/whole.h"
#include "passes/passes.h"
#include "tests/support/native.h"

static LoopTally compare_on(Jit *jit, const char *text, const Value *arguments) {
    const Module *module = optimise(checked_main(text), NULL);
    Instance *instance = vm_instantiate(vm_compile(module), jit);
    Outcome expected = interpreted(module->definitions.items[0], arguments),
            found = outcome_of_instance(instance, arguments);
    require_same_outcome(text, expected, found);
    LoopTally tally = {.kernels = jit_compilations(jit), .obstacle = "", .faults = found.fault};
    for (size_t i = 0; i < vm_whole_site_count(instance); i++) {
        WholeReport report = whole_report(vm_whole_site(instance, i));
        tally.native_iterations += report.native_iterations;
        if (report.obstacle)
            tally.obstacle = report.obstacle->message;
    }
    jit_close(jit);
    return tally;
}

LoopTally compare_loops(const char *text, const Value *arguments) {
    return compare_on(jit_new(JIT_ALWAYS, NULL, 1), text, arguments);
}

LoopTally run_loop(int32_t iterations, LoopText loop) {
    const char *text = string_format(
        "type Order { Push(float32), Scale(Tensor[(3), float32]), Add }\n"
        "def @depth(%%k: List[int32]) -> int32 {\n"
        "  match (%%k) { Nil => 0, Cons(%%a, %%rest) => @depth(%%rest) - %%a }\n"
        "}\n"
        "def @main(%%n: int32) {\n"
        "  let %%rows = sin(reshape(cast(arange(0, %%n * 3, 1, "
        "dtype=\"int32\"), dtype=\"float32\"), newshape=[-1, 3]));\n%s\n"
        "  let %%go = fn (%%i: int32, %s) {\n"
        "    if (%%i < %%n) {\n%s\n    } else { %s }\n"
        "  };\n"
        "  %%go(0, %s)\n"
        "}\n",
        loop.before ? loop.before : "", loop.parameters, loop.body, loop.result, loop.first);
    Jit *jit = jit_new(JIT_ALWAYS, NULL, 1);
    jit->call_nanoseconds *= !loop.boxes_at_any_cost;
    return compare_on(jit, text, (Value[]){value_int32(iterations)});
}

void require_native_loop(LoopText loop) {
    LoopTally tally = run_loop(ITERATIONS, loop);
    if (tally.native_iterations < ITERATIONS - 2 || tally.faults || *tally.obstacle)
        fail(NOWHERE, "%s\ntook %lld native iterations: %s", loop.body,
             (long long)tally.native_iterations, tally.obstacle);
}
