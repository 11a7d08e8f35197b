#include "native/loops/serve.h"

#include "base/error.h"
#include "interp/interp.h"
#include "ops/operator.h"
#include "runtime/list.h"
#include "typecheck/guard.h"

// ---- From the kernel's memory to values, and back

// `shape` has room for its sizes.
static Tensor header_of(const Invocation *invocation, const Passed *passed, int64_t *shape) {
    Tensor tensor = passed->header;
    int64_t offset = passed->offset;
    if (passed->cells != NO_CELLS) {
        const int64_t *cell = (const int64_t *)invocation->buffers[BUFFER_WORK] + passed->cells;
        offset = *cell++;
        tensor.count = 1;
        for (int axis = 0; axis < tensor.rank; axis++) {
            shape[axis] = passed->varying_axes >> axis & 1 ? *cell++ : tensor.shape[axis];
            tensor.count *= shape[axis];
        }
        tensor.shape = shape;
    }
    // An empty slice may start outside its tensor.
    tensor.data = (char *)invocation->buffers[passed->buffer] +
                  (tensor.count ? offset : 0) * (int64_t)dtype_size(tensor.dtype);
    tensor.derived = NULL;
    return tensor;
}

// Copies the elements from that axis on, of a tensor that is laid out for `bounds`. Returns the
// end.
static char *copy_rows(char *to, const char *from, const Tensor *tensor, const int64_t *bounds,
                       int axis) {
    int64_t bytes = (int64_t)dtype_size(tensor->dtype);
    for (int inner = axis + 1; inner < tensor->rank; inner++)
        bytes *= bounds[inner];
    if (axis == tensor->rank - 1)
        return mempcpy(to, from, (size_t)(tensor->shape[axis] * bytes));
    for (int64_t i = 0; i < tensor->shape[axis]; i++)
        to = copy_rows(to, from + i * bytes, tensor, bounds, axis + 1);
    return to;
}

static Value tensor_value(const Invocation *invocation, const Passed *passed) {
    int64_t shape[RANK_LIMIT];
    Tensor tensor = header_of(invocation, passed, shape);
    if (!tensor.rank)
        return value_tensor(&tensor);
    if (passed->is_padded) {
        Tensor *copy = tensor_new(tensor.dtype, tensor.rank, tensor.shape);
        copy_rows(copy->data, tensor.data, &tensor, passed->header.shape, 0);
        return value_tensor(copy);
    }
    if (passed->sharing == SHARING_COPY)
        return value_tensor(tensor_copy(&tensor));
    const Tensor *whole =
        passed->sharing == SHARING_VIEW ? invocation->tensors[passed->buffer] : NULL;
    if (whole && whole->data == tensor.data && tensor_alike(whole, &tensor))
        return value_tensor(whole);
    tensor.buffer = whole ? whole->buffer : plain_buffer(OWNER_HOST);
    return value_tensor(tensor_view(&tensor, 0, tensor.rank, tensor.shape));
}

static Value value_of(const Invocation *invocation, const Passed *passed) {
    if (passed->kind == PASSED_TENSOR)
        return tensor_value(invocation, passed);
    if (passed->kind == PASSED_BOX)
        return invocation->boxes[passed->box];
    if (passed->kind == PASSED_VARIANT) {
        const Passed *const *field = passed->fields.items;
        size_t index = (size_t)tensor_value(invocation, *field++).scalar.integer;
        while ((*field)->tag->index != index)
            field++;
        return value_of(invocation, *field);
    }
    Value fields[passed->fields.count + 1];
    EACH(i, passed->fields)
        fields[i] = value_of(invocation, passed->fields.items[i]);
    if (passed->kind != PASSED_LIST)
        return passed->tag ? value_data(data_new(passed->tag, fields))
                           : value_tuple(tuple_new(passed->fields.count, fields));
    const List *list = NULL;
    for (size_t i = passed->fields.count; i-- > 0;)
        list = list_cons(fields[i], list);
    return value_list(list);
}

static void receive_fields(Invocation *invocation, const Passed *const *passed, size_t count,
                           const Value *values);

static void receive(Invocation *invocation, const Passed *passed, Value value) {
    if (passed->kind == PASSED_BOX) {
        invocation->boxes[passed->box] = value;
    } else if (passed->kind == PASSED_COMPOUND) {
        if (value_field_count(value) != passed->fields.count)
            UNREACHABLE();
        receive_fields(invocation, passed->fields.items, passed->fields.count, value_fields(value));
    } else {
        int64_t shape[RANK_LIMIT];
        Tensor scalar, place = header_of(invocation, passed, shape);
        if (!value_is_tensor(value) || !tensor_alike(&place, value_peek_tensor(&value, &scalar)))
            UNREACHABLE();
        if (value.kind == VALUE_SCALAR)
            element_store(value.dtype, place.data, 0, value.scalar);
        else
            memmove(place.data, value.tensor->data, tensor_bytes(&place));
    }
}

static void receive_fields(Invocation *invocation, const Passed *const *passed, size_t count,
                           const Value *values) {
    for (size_t i = 0; i < count; i++)
        receive(invocation, passed[i], values[i]);
}

// ---- Calls

typedef struct Calling {
    Invocation *invocation;
    const RuntimeCall *call;
    const Error *error;
} Calling;

static void compute(const Invocation *invocation, const RuntimeCall *call) {
    size_t count = call->operands.count + call->result->fields.count;
    Tensor tensors[count];
    int64_t shapes[count][RANK_LIMIT];
    const Tensor *operands[count];
    for (size_t i = 0; i < count; i++) {
        tensors[i] = header_of(invocation,
                               i < call->operands.count
                                   ? call->operands.items[i]
                                   : call->result->fields.items[i - call->operands.count],
                               shapes[i]);
        operands[i] = &tensors[i];
    }
    operator_compute(call->step->op.row, call->step->op.settings, operands, call->operands.count,
                     tensors + call->operands.count);
}

// The journal of the iteration at hand. Earlier ones can no longer be abandoned.
static Journal *journal_of(Invocation *invocation) {
    if (invocation->journal_iteration != invocation->progress.iterations)
        invocation->references.changes.count = 0;
    invocation->journal_iteration = invocation->progress.iterations;
    return &invocation->references;
}

// Where it has no kernel its operators run one by one, and may give a view of what was lent.
static Value call_fused(Callbacks *vm, const Expr *function, const Value *arguments) {
    Tuple *results = tuple_new(function->function.body->type->parts.count, NULL);
    if (fused_run(vm->site_of(vm, &function->function), arguments, results->fields))
        return value_tuple(results);
    Definition fused = {"fused", function->location, .function = (Expr *)function};
    const Value *fields = interpret(&fused, arguments, vm->stop).tuple->fields;
    for (size_t i = 0; i < results->count; i++)
        results->fields[i] = fields[i].kind == VALUE_TENSOR && tensor_is_borrowed(fields[i].tensor)
                                 ? value_tensor(tensor_copy(fields[i].tensor))
                                 : fields[i];
    return value_tuple(results);
}

static Value call_function(Invocation *invocation, const Expr *call, const Value *operands) {
    Callbacks *vm = invocation->launch->vm;
    const Expr *callee = call->operands.items[0];
    if (is_fused_call(call))
        return call_fused(vm, callee, operands);
    if (callee->kind != EXPR_GLOBAL)
        return vm->call(vm, operands->closure, operands + 1, journal_of(invocation));
    Closure direct = {.code = vm->code_of(vm, callee->global.definition->function)};
    return vm->call(vm, &direct, operands, journal_of(invocation));
}

static Value evaluate(Invocation *invocation, const Expr *step, const Value *operands,
                      size_t count) {
    Callbacks *vm = invocation->launch->vm;
    switch (step->kind) {
    case EXPR_OPERATOR: return operator_apply(step->op.row, step->op.settings, operands, count);
    case EXPR_CALL: return call_function(invocation, step, operands);
    case EXPR_GLOBAL:
    case EXPR_FUNCTION:
        step = step->kind == EXPR_GLOBAL ? step->global.definition->function : step;
        return value_closure(closure_new(vm->code_of(vm, step), count, operands));
    case EXPR_CONSTRUCT: return value_list(list_cons(operands[0], operands[1].list));
    case EXPR_FIELD: return operands->tuple->fields[step->field];
    case EXPR_CHECK: return guard_apply(step->guard, *operands);
    case EXPR_REF_NEW: return value_new_ref(*operands);
    case EXPR_REF_READ: return *operands->ref;
    case EXPR_REF_WRITE:
        save_reference(journal_of(invocation), operands->ref);
        *operands->ref = operands[1];
        return value_unit();
    default: UNREACHABLE();
    }
}

// The results are whether it matches at the top, and if so its fields.
static void match(Invocation *invocation, const RuntimeCall *call, Value value) {
    const Pattern *pattern = call->pattern;
    const Passed *const *results = call->result->fields.items;
    size_t count = pattern->fields.count;
    bool matches = value.kind == VALUE_LIST ? !value.list == !count
                   : value.kind == VALUE_DATA
                       ? value.data->tag->index == pattern->constructor->tag.index
                       : true;
    receive(invocation, *results, value_bool(matches));
    if (matches && count)
        receive_fields(invocation, results + 1, count,
                       value.kind == VALUE_LIST
                           ? (Value[]){list_head(value.list), value_list(list_tail(value.list))}
                           : value_fields(value));
}

static void make_call(void *context) {
    const Calling *calling = context;
    Invocation *invocation = calling->invocation;
    const RuntimeCall *call = calling->call;
    if (call->kind == CALL_COMPUTE) {
        compute(invocation, call);
        return;
    }
    size_t count = call->operands.count;
    Value operands[count + 1];
    operands[0] = value_unit();
    EACH(i, call->operands)
        operands[i] = value_of(invocation, call->operands.items[i]);
    if (call->kind == CALL_MOVE)
        receive_fields(invocation, call->result->fields.items, count, operands);
    else if (call->kind == CALL_MATCH)
        match(invocation, call, *operands);
    else
        receive(invocation, call->result, evaluate(invocation, call->step, operands, count));
}

static void try_call(void *context) { ((Calling *)context)->error = protect(make_call, context); }

KernelStatus serve_call(Invocation *invocation, int64_t call) {
    Calling calling = {invocation, &invocation->launch->blueprint->calls.items[call], NULL};
    memory_reenter(try_call, &calling);
    return calling.error ? KERNEL_FAULT : KERNEL_DONE;
}

// ---- Undoing

void save_reference(Journal *journal, Value *reference) {
    enum { MOST_WRITES = 1 << 12 }; // an iteration with more is long enough to be left to the VM
    if (journal->changes.count == MOST_WRITES)
        fail(NOWHERE, "too many writes to references for one iteration");
    JOURNAL_SAVE(journal, *reference);
}

void undo_writes(Invocation *invocation) {
    journal_undo(journal_of(invocation));
    const int64_t *log = invocation->buffers[BUFFER_LOG];
    for (int64_t end = invocation->progress.log_length; end > 0;) {
        int64_t label = log[end - 1];
        LoggedRun run = invocation->launch->blueprint->logged.items[label & (LOGGED_RUN_LIMIT - 1)];
        run.count = run.has_count ? log[end - 2] : run.count;
        end -= logged_words(run);
        int64_t first = label >> __builtin_ctz(LOGGED_RUN_LIMIT); // an empty run may start at -1
        for (int64_t i = 0; i < run.count; i++)
            memcpy((char *)invocation->buffers[run.buffer] +
                       (first + i * run.stride) * run.element_bytes,
                   (const char *)(log + end) + i * run.element_bytes, (size_t)run.element_bytes);
    }
}
