// The inside of a FusedSite, which the files of this folder share.
#pragma once

#include "native/jit/schedule.h"
#include "native/offload/offload.h"

// One kernel, which serves the plans that equal `plan` in all but the dynamic numbers. It is
// compiled plain or staged (for threads) as calls need, so the thread count never changes a result.
typedef struct Variant {
    const Plan *plan;
    const bool *is_dynamic;
    KernelEntry plain, staged;
} Variant;

// What a site does for one combination of argument shapes. The arrays lie behind it, in one block.
typedef struct CachedCall {
    bool is_served;
    KernelEntry entry;        // NULL if BLAS does it all
    const Schedule *schedule; // NULL if one call of the kernel does
    size_t kernels_seen;      // how many the site had when that was found
    double work;              // 0 if it has no lowering
    double saving;            // that a specialised kernel would bring, in nanoseconds
    int64_t calls;            // that a kernel with dynamic numbers has served
    int64_t scratch_bytes;
    size_t packing_count;
    const int64_t *key;
    const int64_t *numbers;
    const int64_t *results; // for each: the element type, the rank and the sizes
    const Packing *packings;
} CachedCall;

// A result that goes to working memory, and the tensor that it was last; or NULL.
typedef struct ReusedResult {
    Space *space;
    const Tensor *tensor;
} ReusedResult;

struct FusedSite {
    Jit *jit;
    const Function *function;
    size_t argument_count, result_count;
    OffloadSite *offload; // of a partition whose backend is loaded
    const CachedCall *last;
    const CachedCall **cache; // by the hash of the key; NULL until a second shape comes
    Lowering *lowering;
    VECTOR(int64_t) key; // for each argument: its `argument_tag`, then its sizes
    VECTOR(Variant) variants;
    VECTOR(size_t) kernels; // their numbers among the program's
    bool may_compile, is_lone;
    double saving;       // that a kernel would have brought since the last order
    int64_t stock_calls; // likewise
    Order *order;        // NULL unless one is under way
    size_t ordered_variant;
    bool is_order_staged;
    int64_t call_number;
    ReusedResult *reused; // for each result
};

typedef struct SiteCall {
    FusedSite *site;
    const Value *arguments;
    bool wants_exact;
} SiteCall;

// native/jit/variants.c

// The specialised kernel for the Jit's plan, which is compiled first under JIT_ALWAYS; or NULL.
KernelEntry kernel_for(FusedSite *site, bool is_staged);

// Whether a kernel with all of the numbers of the Jit's plan built in is yet to be had.
bool could_be_exact(const FusedSite *site);

// Counts a call that a better kernel could serve, and orders or collects that kernel.
void site_warm(FusedSite *site, const Value *arguments, CachedCall *cached);

// native/jit/call_cache.c

// What to do for the shapes of these arguments.
const CachedCall *find_cached(FusedSite *site, const Value *arguments);
