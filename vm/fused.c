// The sites where fused functions are called.
#include "vm/fused.h"

struct Jit {
    JitMode mode;
    size_t compilations;
    double seconds;
};

struct FusedSite {
    Jit *jit;
    const Function *function;
};

Jit *jit_new(JitMode mode, const char *target, int threads) {
    (void)target, (void)threads;
    return NEW_WITH(Jit, .mode = mode);
}

size_t jit_compilations(const Jit *jit) { return jit->compilations; }
double jit_seconds(const Jit *jit) { return jit->seconds; }

FusedSite *fused_site_new(Jit *jit, const Function *function) {
    return NEW_WITH(FusedSite, .jit = jit, .function = function);
}

// No operator has a form in the loop IR.
bool fused_run(FusedSite *site, const Value *arguments, Value *results) {
    (void)site, (void)arguments, (void)results;
    return false;
}
