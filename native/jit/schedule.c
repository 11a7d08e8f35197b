#include "native/jit/schedule.h"

#include "base/clock.h"
#include "base/text.h"
#include "interp/meter.h"
#include "kernel/generate.h"
#include "runtime/limits.h"

#include <stdatomic.h>

// Where an operand of a product starts.
typedef struct Origin {
    int buffer;
    int64_t offset;
} Origin;

typedef struct BlasCall {
    BlasProduct product;
    Origin left, right, result;
} BlasCall;

// How one stage is run: by a kernel, with these numbers, or else by BLAS.
typedef struct StageCall {
    Share share;
    bool alternates;
    KernelEntry stock_entry; // it takes the place of the plan's kernel, unless it is NULL
    const int64_t *numbers;
    const BlasCall *blas_call;
} StageCall;

struct Schedule {
    const Blas *blas; // NULL if it has no use for it
    Backoff *backoff;
    bool needs_kernel;
    size_t bytes;
    const char *runner;
    VECTOR(StageCall) calls;
};

// ---- Making one

static BlasMatrices matrices_of(const Plan *plan, const Access *access, Origin *origin) {
    const int64_t *numbers = plan->numbers.items;
    *origin = (Origin){access->buffer, numbers[access->offset]};
    return (BlasMatrices){NULL, numbers[access->strides[0]], numbers[access->strides[1]],
                          numbers[access->strides[2]]};
}

static StageCall blas_call(const Jit *jit, const Plan *plan, const Stage *stage) {
    const int64_t *numbers = plan->numbers.items;
    const Step *step = &plan->steps.items[stage->first_step];
    BlasCall call = {0};
    call.product = (BlasProduct){
        .dtype = step->dtype,
        .batches = numbers[stage->extents[AXIS_BATCH]],
        .rows = numbers[stage->extents[AXIS_ROW]],
        .columns = numbers[stage->extents[AXIS_COLUMN]],
        .depth = numbers[stage->depth],
        .left = matrices_of(plan, &stage->left, &call.left),
        .right = matrices_of(plan, &stage->right, &call.right),
        .result = matrices_of(plan, &step->access, &call.result),
    };
    return (StageCall){share_pieces(plan, stage, &jit->graph.target, jit->threading,
                                    blas_piece_count(&call.product)),
                       .blas_call = duplicate(&call, sizeof call)};
}

static StageCall kernel_call(const Jit *jit, const Plan *plan, size_t index) {
    const Stage *stage = &plan->stages.items[index];
    Share share = share_stage(plan, stage, &jit->graph.target, jit->threading);
    return (StageCall){share, stage->tiling.alternates,
                       .numbers = staged_numbers(plan, index, share.axis)};
}

static StageCall stock_call(const Jit *jit, const Plan *plan, const Stage *stage, size_t *bytes) {
    Share share = share_stage(plan, stage, &jit->graph.target, jit->threading);
    StockStage stock = stock_stage(jit->stock, plan, stage, share.axis);
    *bytes += stock.bytes;
    return (StageCall){share, .stock_entry = stock.entry, .numbers = stock.numbers};
}

// A bound says little about the work at hand. But rows are multiplied by the same matrix however
// few they are.
static bool has_unknown_work(const Plan *plan, const Stage *stage) {
    bool is_product = stage_is_product(plan, stage);
    bool is_unknown = plan_is_symbolic(plan, stage->depth);
    for (int axis = 0; axis < stage->rank; axis++)
        is_unknown |=
            plan_is_symbolic(plan, stage->extents[axis]) && !(is_product && axis == AXIS_ROW);
    return is_unknown;
}

// Most plans are small, and this allocates nothing for them.
static bool is_plain(const Jit *jit, const Plan *plan) {
    EACH(i, plan->stages) {
        const Stage *stage = &plan->stages.items[i];
        if (stage_is_foreign(stage))
            return false;
        if ((jit->threading.threads == 1 && plan->work < jit->threading.round_nanoseconds) ||
            has_unknown_work(plan, stage))
            continue;
        Share share = share_stage(plan, stage, &jit->graph.target, jit->threading);
        if (share.threads > 1 || share.rounds > 1)
            return false;
    }
    return true;
}

const Schedule *schedule_new(const Jit *jit, const Plan *plan) {
    return is_plain(jit, plan) ? NULL : schedule_of_stages(jit, plan);
}

static const Schedule *schedule_all(const Jit *jit, const Plan *plan, bool is_stock) {
    Schedule *schedule = NEW_WITH(Schedule, .backoff = jit->backoff);
    int threads = 1;
    bool uses_stock = false;
    EACH(i, plan->stages) {
        const Stage *stage = &plan->stages.items[i];
        if (stage->tiling.uses_blas) {
            PUSH(schedule->calls, blas_call(jit, plan, stage));
            schedule->blas = jit->blas;
        } else if (is_stock || stage->attends) {
            PUSH(schedule->calls, stock_call(jit, plan, stage, &schedule->bytes));
            uses_stock = true;
        } else {
            PUSH(schedule->calls, kernel_call(jit, plan, i));
            schedule->needs_kernel = true;
        }
        if (LAST(schedule->calls).share.threads > threads)
            threads = LAST(schedule->calls).share.threads;
    }
    const char *who = schedule->needs_kernel ? RUNNER_LLVM : RUNNER_STOCK;
    if (schedule->blas)
        who = schedule->needs_kernel || uses_stock ? string_format(RUNNER_BLAS " and %s", who)
                                                   : RUNNER_BLAS;
    schedule->runner = threads > 1 ? string_format("%s, %d threads", who, threads) : who;
    return schedule;
}

const Schedule *schedule_of_stages(const Jit *jit, const Plan *plan) {
    return schedule_all(jit, plan, false);
}

const Schedule *schedule_of_stock(const Jit *jit, const Plan *plan) {
    return schedule_all(jit, plan, true);
}

size_t schedule_bytes(const Schedule *schedule) { return schedule->bytes; }
bool schedule_uses_blas(const Schedule *schedule) { return schedule->blas; }
bool schedule_needs_kernel(const Schedule *schedule) { return schedule->needs_kernel; }
const char *schedule_runner(const Schedule *schedule) { return schedule->runner; }

// ---- Running it

// It is on the caller's stack, which keeps alive all that the workers touch.
typedef struct Run {
    const Blas *blas;
    KernelEntry entry;
    void *const *buffers;
    int64_t call_number;
    const StageCall *call;
    Share share; // the call's, or one part to a round
    int round;
    atomic_bool has_faulted;
} Run;

static int64_t parts_in_a_round(const Run *run) {
    return (int64_t)run->share.threads * run->share.parts_each;
}

static void run_kernel_part(void *context, int part) {
    Run *run = context;
    Share share = run->share;
    // On odd calls the kernel walks each part backwards, so a thread's parts are reversed too.
    if (run->call->alternates && run->call_number & 1)
        part += share.parts_each - 1 - 2 * (part % share.parts_each);
    int64_t parts = parts_in_a_round(run);
    KernelEntry entry = run->call->stock_entry ? run->call->stock_entry : run->entry;
    if (entry(run->buffers, run->call->numbers, run->call_number, run->round * parts + part,
              share.rounds * parts) != KERNEL_DONE)
        run->has_faulted = true;
}

static void *address_of(const Run *run, Origin origin) {
    return (char *)run->buffers[origin.buffer] +
           origin.offset * (int64_t)dtype_size(run->call->blas_call->product.dtype);
}

static void run_blas_part(void *context, int part) {
    const Run *run = context;
    const BlasCall *call = run->call->blas_call;
    BlasProduct product = call->product;
    product.left.data = address_of(run, call->left);
    product.right.data = address_of(run, call->right);
    product.result.data = address_of(run, call->result);
    int64_t pieces = blas_piece_count(&product), parts = run->share.rounds * parts_in_a_round(run);
    int64_t own = run->round * parts_in_a_round(run) + part;
    for (int64_t piece = pieces * own / parts; piece < pieces * (own + 1) / parts; piece++)
        blas_multiply_piece(run->blas, &product, piece);
}

static void run_round(Run *run, Backoff *backoff) {
    PoolTask task = run->call->numbers ? run_kernel_part : run_blas_part;
    if (run->share.threads == 1) {
        task(run, 0);
        return;
    }
    PoolTimes times = pool_run(task, run, run->share.threads, run->share.parts_each);
    if (backoff)
        backoff_update(backoff, times);
}

static void run_stage(Run *run, const StageCall *call, Backoff *backoff) {
    if (call->stock_entry && call->share.threads == 1 && call->share.rounds == 1) {
        if (call->stock_entry(run->buffers, call->numbers, run->call_number, 0, 1) != KERNEL_DONE)
            run->has_faulted = true;
        return;
    }
    run->call = call;
    run->share = call->share;
    if (call->share.threads > 1 && backoff && clock_seconds() < backoff->resumes_at)
        run->share.threads = run->share.parts_each = 1;
    for (run->round = 0; run->round < run->share.rounds && !run->has_faulted; run->round++)
        if (run->round > 0 && stop_is_asked())
            run->has_faulted = true;
        else
            run_round(run, backoff);
}

KernelStatus schedule_run(const Schedule *schedule, KernelEntry entry, void *const *buffers,
                          int64_t call_number) {
    Run run = {schedule->blas, entry, buffers, .call_number = call_number};
    EACH(i, schedule->calls) {
        run_stage(&run, &schedule->calls.items[i], schedule->backoff);
        if (run.has_faulted)
            return KERNEL_FAULT;
    }
    return KERNEL_DONE;
}
