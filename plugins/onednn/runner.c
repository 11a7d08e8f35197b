// Makes oneDNN's primitives, and moves tensors between Baton's layout and the one that they want.
#include "runner.h"

#include <stdlib.h>

// oneDNN takes its number of threads from OpenMP, whose header not every compiler has.
int omp_get_max_threads(void);
void omp_set_num_threads(int threads);

enum { PLAN_LIMIT = 8, PACKING_LIMIT = 4 };

// Less is done before another thread has woken.
#define MULTIPLICATIONS_WORTH_A_THREAD 250e3

#define TRY(call)                                                                                  \
    do {                                                                                           \
        dnnl_status_t status_ = (call);                                                            \
        if (status_ != dnnl_success)                                                               \
            return status_;                                                                        \
    } while (0)

typedef enum Role { ROLE_DATA, ROLE_WEIGHT, ROLE_BIAS, ROLE_RESULT, ROLE_COUNT } Role;

// How one tensor reaches a primitive. The last two are NULL if it takes Baton's layout.
typedef struct Passage {
    dnnl_memory_t plain; // points to Baton's elements
    dnnl_memory_t blocked;
    dnnl_primitive_t reorder;
} Passage;

typedef struct Plan {
    dnnl_memory_desc_t layouts[ROLE_COUNT]; // Baton's
    int threads;
    dnnl_primitive_desc_t description;
    dnnl_primitive_t primitive;
    Passage passages[ROLE_COUNT];
    dnnl_memory_t packed_weight; // one of the runner's, in place of that passage; or NULL
    dnnl_memory_t scratch;
} Plan;

struct Runner {
    Layer layer;
    bool has_constant_weight;
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    Plan plans[PLAN_LIMIT];
    size_t plans_made;
    // The constant weight in each layout that a primitive has wanted; usually there is one.
    dnnl_memory_t packings[PACKING_LIMIT];
};

Runner *runner_new(const Layer *layer, bool has_constant_weight, dnnl_engine_t engine,
                   dnnl_stream_t stream) {
    Runner *runner = calloc(1, sizeof *runner);
    if (runner) {
        runner->layer = *layer;
        runner->has_constant_weight = has_constant_weight;
        runner->engine = engine;
        runner->stream = stream;
    }
    return runner;
}

static void clear_plan(Plan *plan) {
    for (Role role = 0; role < ROLE_COUNT; role++) {
        dnnl_memory_destroy(plan->passages[role].plain);
        dnnl_memory_destroy(plan->passages[role].blocked);
        dnnl_primitive_destroy(plan->passages[role].reorder);
    }
    dnnl_memory_destroy(plan->scratch);
    dnnl_primitive_destroy(plan->primitive);
    dnnl_primitive_desc_destroy(plan->description);
    *plan = (Plan){0};
}

void runner_free(Runner *runner) {
    for (size_t i = 0; runner && i < PLAN_LIMIT; i++)
        clear_plan(&runner->plans[i]);
    for (size_t i = 0; runner && i < PACKING_LIMIT; i++)
        dnnl_memory_destroy(runner->packings[i]);
    free(runner);
}

// ---- Baton's layouts

static size_t element_count(const dnnl_memory_desc_t *plain) {
    return dnnl_memory_desc_get_size(plain) / sizeof(float);
}

// The leading axes of a product's operand count as one.
static dnnl_status_t describe_matrix(dnnl_memory_desc_t *layout, Operand operand,
                                     const int64_t *shape) {
    dnnl_dims_t sizes = {1, shape[operand.rank - 1]};
    for (int axis = 0; axis < operand.rank - 1; axis++)
        sizes[0] *= shape[axis];
    return dnnl_memory_desc_init_by_tag(layout, 2, sizes, dnnl_f32, dnnl_ab);
}

// With several groups, those are an axis in front of a weight's own.
static dnnl_status_t describe_image(dnnl_memory_desc_t *layout, Operand operand,
                                    const int64_t *shape, dnnl_dim_t groups) {
    dnnl_dims_t sizes, strides;
    int first = groups > 1;
    for (int axis = 0; axis < operand.rank; axis++) {
        sizes[first + axis] = shape[operand.axes[axis]];
        strides[first + axis] = 1;
        for (int later = operand.axes[axis] + 1; later < operand.rank; later++)
            strides[first + axis] *= shape[later];
        if (first && axis == 0) {
            sizes[0] = groups;
            sizes[1] /= groups;
            strides[0] = strides[1] * sizes[1];
        }
    }
    return dnnl_memory_desc_init_by_strides(layout, first + operand.rank, sizes, dnnl_f32, strides);
}

static const Operand *operand_for(const Layer *layer, Role role) {
    const Operand *operands[] = {&layer->data, &layer->weight, &layer->bias, &layer->result};
    return operands[role];
}

static dnnl_status_t describe_operands(dnnl_memory_desc_t *layouts, const Layer *layer,
                                       const int64_t *const *shapes) {
    for (Role role = 0; role < ROLE_COUNT; role++) {
        Operand operand = *operand_for(layer, role);
        if (role != ROLE_BIAS)
            TRY(layer->spatial_rank
                    ? describe_image(&layouts[role], operand, shapes[operand.tensor],
                                     role == ROLE_WEIGHT ? layer->groups : 1)
                    : describe_matrix(&layouts[role], operand, shapes[operand.tensor]));
    }
    dnnl_dims_t channels = {layouts[ROLE_RESULT].dims[1]};
    return dnnl_memory_desc_init_by_tag(&layouts[ROLE_BIAS], 1, channels, dnnl_f32, dnnl_a);
}

// ---- Primitives

static dnnl_memory_desc_t any_layout(const dnnl_memory_desc_t *plain) {
    dnnl_memory_desc_t any;
    dnnl_memory_desc_init_by_tag(&any, plain->ndims, plain->dims, dnnl_f32, dnnl_format_tag_any);
    return any;
}

static void pad_to_same(Layer *layer, const dnnl_memory_desc_t *layouts) {
    const dnnl_memory_desc_t *weight = &layouts[ROLE_WEIGHT];
    for (int axis = 0; axis < layer->spatial_rank; axis++) {
        dnnl_dim_t taps = weight->dims[weight->ndims - layer->spatial_rank + axis];
        dnnl_dim_t total = (layouts[ROLE_RESULT].dims[2 + axis] - 1) * layer->strides[axis] +
                           (taps - 1) * (layer->gaps[axis] + 1) + 1 -
                           layouts[ROLE_DATA].dims[2 + axis];
        total = total > 0 ? total : 0;
        layer->before[axis] = layer->padding == PADDING_SAME_UPPER ? total / 2 : total - total / 2;
        layer->after[axis] = total - layer->before[axis];
    }
}

typedef union Operation {
    dnnl_inner_product_desc_t product;
    dnnl_convolution_desc_t convolution;
} Operation;

// A product is bound by reading its weight, so one that would need reordering each time stays
// plain.
static dnnl_status_t describe_operation(Operation *operation, const Runner *runner,
                                        const dnnl_memory_desc_t *plain) {
    Layer layer = runner->layer;
    const dnnl_memory_desc_t *bias = layer.bias.tensor == NO_TENSOR ? NULL : &plain[ROLE_BIAS];
    dnnl_memory_desc_t weight = any_layout(&plain[ROLE_WEIGHT]);
    if (!layer.spatial_rank)
        return dnnl_inner_product_forward_desc_init(
            &operation->product, dnnl_forward_inference, &plain[ROLE_DATA],
            runner->has_constant_weight ? &weight : &plain[ROLE_WEIGHT], bias, &plain[ROLE_RESULT]);
    if (layer.padding != PADDING_GIVEN)
        pad_to_same(&layer, plain);
    dnnl_memory_desc_t data = any_layout(&plain[ROLE_DATA]);
    dnnl_memory_desc_t result = any_layout(&plain[ROLE_RESULT]);
    return dnnl_dilated_convolution_forward_desc_init(
        &operation->convolution, dnnl_forward_inference, dnnl_convolution_direct, &data, &weight,
        bias, &result, layer.strides, layer.gaps, layer.before, layer.after);
}

// oneDNN's own scratch space would tie a primitive to the thread that made it.
static dnnl_status_t set_attributes(dnnl_primitive_attr_t attributes, const Layer *layer) {
    TRY(dnnl_primitive_attr_set_scratchpad_mode(attributes, dnnl_scratchpad_mode_user));
    if (layer->activation == dnnl_alg_kind_undef)
        return dnnl_success;
    dnnl_post_ops_t steps;
    TRY(dnnl_post_ops_create(&steps));
    dnnl_status_t status =
        dnnl_post_ops_append_eltwise(steps, 1, layer->activation, layer->slope, 0);
    if (status == dnnl_success)
        status = dnnl_primitive_attr_set_post_ops(attributes, steps);
    dnnl_post_ops_destroy(steps);
    return status;
}

static dnnl_status_t make_primitive(const Runner *runner, Plan *plan) {
    Operation operation;
    TRY(describe_operation(&operation, runner, plan->layouts));
    dnnl_primitive_attr_t attributes;
    TRY(dnnl_primitive_attr_create(&attributes));
    dnnl_status_t status = set_attributes(attributes, &runner->layer);
    if (status == dnnl_success)
        status = dnnl_primitive_desc_create(&plan->description, &operation, attributes,
                                            runner->engine, NULL);
    dnnl_primitive_attr_destroy(attributes);
    TRY(status);
    return dnnl_primitive_create(&plan->primitive, plan->description);
}

static const dnnl_memory_desc_t *wanted_layout(const Plan *plan, Role role) {
    static const dnnl_query_t queries[] = {dnnl_query_src_md, dnnl_query_weights_md,
                                           dnnl_query_weights_md, dnnl_query_dst_md};
    return dnnl_primitive_desc_query_md(plan->description, queries[role], role == ROLE_BIAS);
}

static dnnl_status_t open_passage(const Runner *runner, Plan *plan, Role role) {
    Passage *passage = &plan->passages[role];
    const dnnl_memory_desc_t *plain = &plan->layouts[role], *wanted = wanted_layout(plan, role);
    TRY(dnnl_memory_create(&passage->plain, plain, runner->engine, DNNL_MEMORY_NONE));
    if (dnnl_memory_desc_equal(plain, wanted))
        return dnnl_success;
    TRY(dnnl_memory_create(&passage->blocked, wanted, runner->engine, DNNL_MEMORY_ALLOCATE));
    bool is_result = role == ROLE_RESULT;
    dnnl_primitive_desc_t reorder;
    TRY(dnnl_reorder_primitive_desc_create(&reorder, is_result ? wanted : plain, runner->engine,
                                           is_result ? plain : wanted, runner->engine, NULL));
    dnnl_status_t status = dnnl_primitive_create(&passage->reorder, reorder);
    dnnl_primitive_desc_destroy(reorder);
    return status;
}

static dnnl_status_t cross(const Runner *runner, const Passage *passage, Role role) {
    if (!passage->reorder)
        return dnnl_success;
    bool is_result = role == ROLE_RESULT;
    dnnl_exec_arg_t arguments[] = {{is_result ? DNNL_ARG_TO : DNNL_ARG_FROM, passage->plain},
                                   {is_result ? DNNL_ARG_FROM : DNNL_ARG_TO, passage->blocked}};
    return dnnl_primitive_execute(passage->reorder, runner->stream, 2, arguments);
}

// Gives the plan one of the runner's packings if it can, and else a passage like the others.
static dnnl_status_t pack_weight(Runner *runner, Plan *plan, float *elements) {
    size_t slot = 0;
    for (; slot < PACKING_LIMIT && runner->packings[slot]; slot++) {
        const dnnl_memory_desc_t *layout;
        TRY(dnnl_memory_get_memory_desc(runner->packings[slot], &layout));
        if (dnnl_memory_desc_equal(layout, wanted_layout(plan, ROLE_WEIGHT))) {
            plan->packed_weight = runner->packings[slot];
            return dnnl_success;
        }
    }
    Passage *passage = &plan->passages[ROLE_WEIGHT];
    TRY(open_passage(runner, plan, ROLE_WEIGHT));
    if (!passage->blocked || slot == PACKING_LIMIT)
        return dnnl_success;
    TRY(dnnl_memory_set_data_handle(passage->plain, elements));
    TRY(cross(runner, passage, ROLE_WEIGHT));
    plan->packed_weight = runner->packings[slot] = passage->blocked;
    passage->blocked = NULL;
    return dnnl_success;
}

static dnnl_status_t make_plan(Runner *runner, Plan *plan, float *weight) {
    TRY(make_primitive(runner, plan));
    for (Role role = 0; role < ROLE_COUNT; role++) {
        if (role == ROLE_WEIGHT && runner->has_constant_weight)
            TRY(pack_weight(runner, plan, weight));
        else if (operand_for(&runner->layer, role)->tensor != NO_TENSOR)
            TRY(open_passage(runner, plan, role));
    }
    return dnnl_memory_create(
        &plan->scratch,
        dnnl_primitive_desc_query_md(plan->description, dnnl_query_scratchpad_md, 0),
        runner->engine, DNNL_MEMORY_ALLOCATE);
}

static int useful_threads(const dnnl_memory_desc_t *layouts, int most) {
    const dnnl_memory_desc_t *result = &layouts[ROLE_RESULT];
    double positions = (double)element_count(result) / (double)result->dims[1];
    double threads =
        positions * (double)element_count(&layouts[ROLE_WEIGHT]) / MULTIPLICATIONS_WORTH_A_THREAD;
    return threads < 1 ? 1 : threads < most ? (int)threads : most;
}

// Also sets the number of threads, which a primitive must be run with as it was made with.
static dnnl_status_t find_plan(Runner *runner, Plan **found, float *weight,
                               const int64_t *const *shapes, int threads) {
    Plan wanted = {0};
    TRY(describe_operands(wanted.layouts, &runner->layer, shapes));
    wanted.threads = useful_threads(wanted.layouts, threads);
    omp_set_num_threads(wanted.threads);
    for (Plan *plan = runner->plans; plan < runner->plans + PLAN_LIMIT; plan++) {
        *found = plan;
        if (plan->primitive && plan->threads == wanted.threads &&
            dnnl_memory_desc_equal(&plan->layouts[ROLE_DATA], &wanted.layouts[ROLE_DATA]) &&
            dnnl_memory_desc_equal(&plan->layouts[ROLE_WEIGHT], &wanted.layouts[ROLE_WEIGHT]))
            return dnnl_success;
    }
    Plan *plan = *found = &runner->plans[runner->plans_made++ % PLAN_LIMIT];
    clear_plan(plan);
    *plan = wanted;
    dnnl_status_t status = make_plan(runner, plan, weight);
    if (status != dnnl_success)
        clear_plan(plan);
    return status;
}

// ---- Calls

static void clamp(float *elements, size_t count, float low, float high) {
#pragma omp simd
    for (size_t i = 0; i < count; i++) {
        float raised = elements[i] < low ? low : elements[i];
        elements[i] = raised > high ? high : raised;
    }
}

static dnnl_status_t run_plan(const Runner *runner, const Plan *plan, float *const *elements) {
    static const int names[] = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS, DNNL_ARG_DST};
    dnnl_exec_arg_t arguments[ROLE_COUNT + 1] = {{DNNL_ARG_SCRATCHPAD, plan->scratch}};
    int count = 1;
    for (Role role = 0; role < ROLE_COUNT; role++) {
        const Passage *passage = &plan->passages[role];
        int tensor = operand_for(&runner->layer, role)->tensor;
        if (role == ROLE_WEIGHT && plan->packed_weight) {
            arguments[count++] = (dnnl_exec_arg_t){names[role], plan->packed_weight};
        } else if (tensor != NO_TENSOR) {
            TRY(dnnl_memory_set_data_handle(passage->plain, elements[tensor]));
            if (role != ROLE_RESULT)
                TRY(cross(runner, passage, role));
            arguments[count++] = (dnnl_exec_arg_t){names[role], passage->blocked ? passage->blocked
                                                                                 : passage->plain};
        }
    }
    TRY(dnnl_primitive_execute(plan->primitive, runner->stream, count, arguments));
    TRY(cross(runner, &plan->passages[ROLE_RESULT], ROLE_RESULT));
    TRY(dnnl_stream_wait(runner->stream));
    if (runner->layer.is_clamped)
        clamp(elements[runner->layer.result.tensor], element_count(&plan->layouts[ROLE_RESULT]),
              runner->layer.low, runner->layer.high);
    return dnnl_success;
}

dnnl_status_t runner_run(Runner *runner, float *const *elements, const int64_t *const *shapes,
                         int threads) {
    int hosts_threads = omp_get_max_threads();
    Plan *plan;
    dnnl_status_t status =
        find_plan(runner, &plan, elements[runner->layer.weight.tensor], shapes, threads);
    if (status == dnnl_success)
        status = run_plan(runner, plan, elements);
    omp_set_num_threads(hosts_threads);
    return status;
}
