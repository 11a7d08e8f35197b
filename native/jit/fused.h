// Where the VM meets native code: the calls of fused functions.
#pragma once

#include "base/resources.h"
#include "passes/partition/accelerator.h"

typedef enum JitMode { JIT_AUTO, JIT_ALWAYS, JIT_NEVER } JitMode;

// The compiled kernels of one program. Making one loads no code generator. It and its sites serve
// one thread at a time.
typedef struct Jit Jit;

// `target` is spelt as TVM spells it, "llvm -mcpu=NAME -libs=cblas"; NULL is this CPU. Fails on a
// target that is unknown, that this CPU cannot run, or whose library is missing. It uses at most
// `threads` threads, unless that is 0, and at most one for each core that the process may use.
Jit *jit_new(JitMode mode, const char *target, int threads);

// The same, but an entry from a shared object gets the kernels and the target that it came with,
// and needs no code generator in any mode. Then it fails if `target` asks for another.
Jit *jit_for_entry(const Definition *entry, JitMode mode, const char *target, int threads);

// A Jit for another thread, which shares the target and the compiled kernels. With `is_alone` it
// uses no thread pool, BLAS or outside backend, and keeps its working memory, and so never waits.
Jit *jit_sibling(const Jit *jit, JitMode mode, bool is_alone);

// The sites that are made from now on give their partitions to these backends. A partition for any
// other runs as its body.
void jit_offload(Jit *jit, Accelerators accelerators);

// Kernels that it has already stay in use.
void jit_set_mode(Jit *jit, JitMode mode);

// From now on the Jit and its sites store nothing: they compile no more, and plan any shapes that
// they have not seen anew for each call. So their calls may allocate from an arena.
void jit_freeze(Jit *jit);

// Says that the program will run for long, so that its sites need not wait to see that.
void jit_expect_work(Jit *jit);

// Says that a call of the program has ended, so that nothing is left in its working memory.
void jit_end_call(Jit *jit);

JitMode jit_mode(const Jit *jit);

// Why the code generator could not be loaded, once that has been tried; otherwise NULL. Only a
// program under JIT_ALWAYS fails for that. Any other goes on with stock kernels.
const char *jit_obstacle(const Jit *jit);

// How many kernels it has compiled, and the time that took.
size_t jit_compilations(const Jit *jit);
double jit_seconds(const Jit *jit);

// Whether the background compiler has yet to finish a kernel for it or a sibling.
bool jit_is_compiling(const Jit *jit);

// The collector cannot free machine code. What this Jit and its siblings make goes to `resources`,
// if they have compiled nothing yet; otherwise it is never freed.
void jit_entrust(Jit *jit, Resources *resources);

// The machine code that it has compiled, which may outlive it.
typedef struct Codegen Codegen;
Codegen *jit_codegen(const Jit *jit);

// Makes a new Jit use and add to those kernels, unless they are for another target or mode, or have
// become too many to keep.
void jit_inherit(Jit *jit, Codegen *kernels);

typedef struct FusedSite FusedSite;

// `function` has `is_fused` set: it takes tensors, and ends in a tuple of tensors.
FusedSite *fused_site_new(Jit *jit, const Function *function);

// Runs the function natively and stores the fields of its result. Returns false, having stored
// nothing, when the code has no lowering or would fault on these arguments; the caller
// then runs the function's operators itself, which gives a fault its message and its line.
bool fused_run(FusedSite *site, const Value *arguments, Value *results);

// The site of one operator, for when the VM runs a group step by step. All zeros has not run.
typedef struct LoneSite {
    FusedSite *site; // NULL if stock kernels do nothing for it
    bool is_settled;
} LoneSite;

// As `fused_run`, for a checked EXPR_OPERATOR. It uses stock kernels only.
bool lone_run(Jit *jit, LoneSite *lone, const Expr *use, const Value *arguments, Value *result);

// Compiles ahead for a site that has not run, if its types fix the shapes. `constants[i]` is
// argument i, or NULL if that is not a constant.
void fused_site_precompile(FusedSite *site, const Value *const *constants);

// For profiles and listings.

const Function *fused_site_function(const FusedSite *site);

// Who did the work of the last `fused_run` that succeeded, as interp/meter.h names runners.
const char *fused_site_runner(const FusedSite *site);

// Compiles what `fused_run` would, but reads only shapes. Returns whether a kernel serves them.
bool fused_site_prepare(FusedSite *site, const Value *arguments);

// The kernels that the site has compiled, oldest first, as LLVM IR or assembly.
size_t fused_site_kernel_count(const FusedSite *site);
void fused_site_listing(Text *out, const FusedSite *site, size_t index, bool wants_assembly);
