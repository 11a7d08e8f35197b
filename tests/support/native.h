// Running Relay text on native kernels, against the interpreter.
#pragma once

#include "native/jit/jit.h"
#include "tests/support/random.h"
#include "vm/vm.h"

// SSE2's registers, NEON's, AVX2's and AVX-512's. The code is for this CPU, whatever the tiles.
enum { TEST_TARGET_COUNT = 4 };
Target test_target(size_t index);

// It leaves all work to the reference kernels, so the VM gives the interpreter's very bits.
Jit *reference_jit(void);

typedef struct Native {
    const char *text;
    const Definition *entry;
    Jit *jit;
    Instance *instance;
    // Under JIT_ALWAYS, if this CPU has stock kernels for the target: the same program on those.
    // The checks below are made of it too, and it must run as many of its groups natively.
    const struct Native *stock;
} Native;

Native native_program(const char *text, JitMode mode, Target target);

// Frees its machine code. Its sites return false from then on.
void jit_close(Jit *jit);

// Makes it share every stage that can be shared: however small, whatever the cores.
Jit *sharing_all(Jit *jit, int threads);

// Under JIT_ALWAYS, and sharing all.
Native threaded_program(const char *text, Target target, int threads);

// The result on the VM.
Value native_run(const Native *native, const Value *arguments);

// Fails unless the VM gives the interpreter's result or fault. Floats may differ by `tolerance`
// times one more than their size; at 0, even their signs must agree. Returns how many kernels ran.
size_t native_check(const Native *native, const Value *arguments, double tolerance);

// Fails unless the two give the same bits, or the same fault.
void native_check_alike(const Native *native, const Native *other, const Value *arguments);
