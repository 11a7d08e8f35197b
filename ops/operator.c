// Finds rows, and drives their functions for the checker and for the executors.
#include "ops/operator.h"

#include "ops/family.h"
#include "runtime/list.h"

#define FAMILY_ADDRESS(name) &name##_family,
static const Family *const families[] = {FAMILIES(FAMILY_ADDRESS)};
static const Family *const internal_families[] = {INTERNAL_FAMILIES(FAMILY_ADDRESS)};
#undef FAMILY_ADDRESS

// A call with no more operands and results than these allocates nothing but its results.
enum { USUAL_OPERANDS = 8, USUAL_RESULTS = 4 };

size_t operator_count(void) {
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(families); i++)
        count += families[i]->count;
    return count;
}

const Operator *operator_at(size_t index) {
    for (size_t i = 0; i < COUNT_OF(families); index -= families[i++]->count)
        if (index < families[i]->count)
            return &families[i]->rows[index];
    UNREACHABLE();
}

static const Operator *find_among(const Family *const *list, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++) {
        const Operator *rows = list[i]->rows;
        for (const Operator *row = rows; row < rows + list[i]->count; row++)
            if (row->name[0] == name[0] && string_equal(row->name, name))
                return row;
    }
    return NULL;
}

const Operator *operator_find(const char *name) {
    return find_among(families, COUNT_OF(families), name);
}

const Operator *operator_find_any(const char *name) {
    const Operator *row = operator_find(name);
    return row ? row : find_among(internal_families, COUNT_OF(internal_families), name);
}

static void require_operands(const Call *call) {
    const Operator *row = call->row;
    size_t count = call->operand_count;
    if (row->style == OPERANDS_TUPLE && count == 0)
        reject(call, "the tuple of operands is empty");
    if (row->style == OPERANDS_TENSORS &&
        (count < (size_t)row->least_arguments || count > (size_t)row->most_arguments))
        reject(call, "it cannot take %zu operand%s", count, plural(count));
    for (size_t i = 0; i < count; i++)
        if (call->operands[i]->rank > RANK_LIMIT)
            reject(call, "rank %d is past the limit of %d", call->operands[i]->rank, RANK_LIMIT);
}

// Fails if the result can only be past the limit on bytes. `count` is 0 unless it is known.
static Tensor describe_outcome(const Outcome *outcome, bool is_unlimited) {
    const Shape *shape = &outcome->shape;
    Tensor result = {.dtype = outcome->dtype, .rank = shape->rank};
    bool is_complete = has_rank(*shape);
    for (int axis = 0; axis < shape->rank; axis++)
        is_complete &= is_known(shape->sizes[axis]);
    if (is_complete && !is_unlimited)
        result.count = shape_count(outcome->dtype, shape->rank, shape->sizes);
    if (has_rank(*shape))
        result.shape = duplicate(shape->sizes, shape->rank * sizeof(int64_t));
    return result;
}

void operator_infer(const Operator *row, const void *settings, Inference *inference) {
    Outcome usual[USUAL_RESULTS];
    Call call = {.row = row,
                 .settings = settings,
                 .operands = inference->operands,
                 .contents = inference->contents,
                 .operand_count = inference->operand_count,
                 .is_variadic = inference->is_variadic,
                 .outcomes = {usual, 0, USUAL_RESULTS}};
    require_operands(&call);
    row->rule(&call);
    inference->results = NEW_ARRAY(Tensor, call.outcomes.count);
    inference->result_count = call.outcomes.count;
    inference->gives_tuple = call.gives_tuple;
    EACH(i, call.outcomes)
        inference->results[i] = describe_outcome(&call.outcomes.items[i], inference->is_unlimited);
}

static Value make_result(const Call *call) {
    const Operator *row = call->row;
    DType dtype = call->outcomes.items[call->field].dtype;
    const Shape *shape = &call->outcomes.items[call->field].shape;
    Element element = {0};
    Tensor wanted = {.dtype = dtype, .rank = shape->rank, .count = 1, .shape = shape->sizes};
    if (shape->rank == 0) {
        wanted.data = &element;
        row->compute(call, &wanted);
        return value_tensor(&wanted);
    }
    if (row->share) {
        wanted.count = shape_count(dtype, shape->rank, shape->sizes);
        bool may_share = wanted.count && call->operands[0]->rank;
        const Tensor *shared = may_share ? row->share(call, &wanted) : NULL;
        if (shared)
            return value_tensor(shared);
    }
    Tensor *result = tensor_new(dtype, shape->rank, shape->sizes);
    if (result->count)
        row->compute(call, result);
    return value_tensor(result);
}

static Value make_all_results(const Call *call) {
    Tuple *tuple = tuple_new(call->outcomes.count, NULL);
    Tensor results[USUAL_RESULTS] = {0};
    EACH(i, call->outcomes) {
        const Outcome *outcome = &call->outcomes.items[i];
        const Tensor *result =
            tensor_new(outcome->dtype, outcome->shape.rank, outcome->shape.sizes);
        tuple->fields[i] = value_tensor(result);
        results[i] = *result;
    }
    if (results[0].count)
        call->row->compute_all(call, results);
    return value_tuple(tuple);
}

static Value apply_to_tensors(const Operator *row, const void *settings, const Value *values,
                              size_t count) {
    const Tensor *usual_operands[USUAL_OPERANDS];
    Tensor usual_scalars[USUAL_OPERANDS];
    Outcome usual_outcomes[USUAL_RESULTS];
    const Tensor **operands =
        count <= USUAL_OPERANDS ? usual_operands : NEW_ARRAY(const Tensor *, count);
    for (size_t i = 0; i < count; i++)
        operands[i] = i < USUAL_OPERANDS ? value_peek_tensor(&values[i], &usual_scalars[i])
                                         : value_to_tensor(values[i]);
    Call call = {.row = row,
                 .settings = settings,
                 .operands = operands,
                 .operand_count = count,
                 .outcomes = {usual_outcomes, 0, USUAL_RESULTS}};
    row->rule(&call);
    if (!call.gives_tuple)
        return make_result(&call);
    if (row->compute_all)
        return make_all_results(&call);
    Tuple *results = tuple_new(call.outcomes.count, NULL);
    for (; call.field < results->count; call.field++)
        results->fields[call.field] = make_result(&call);
    return value_tuple(results);
}

static Value apply_to_list(const Operator *row, const void *settings, const Value *list) {
    Value result = row->evaluate ? row->evaluate(settings, list) : value_unit();
    return value_is_tensor(result) ? result
                                   : apply_to_tensors(row, settings, list_to_array(list->list),
                                                      list_length(list->list));
}

Value operator_apply(const Operator *row, const void *settings, const Value *arguments,
                     size_t count) {
    if (row->scalar != SCALAR_NONE && arguments[0].kind == VALUE_SCALAR &&
        arguments[count - 1].kind == VALUE_SCALAR) {
        DType dtype = arguments[0].dtype;
        return value_scalar(
            scalar_traits(row->scalar)->gives_bool ? DTYPE_BOOL : dtype,
            scalar_apply(row->scalar, dtype, arguments[0].scalar, arguments[count - 1].scalar));
    }
    switch (row->style) {
    case OPERANDS_TENSORS: return apply_to_tensors(row, settings, arguments, count);
    case OPERANDS_TUPLE:
        return apply_to_tensors(row, settings, arguments->tuple->fields, arguments->tuple->count);
    case OPERANDS_LIST: return apply_to_list(row, settings, arguments);
    case OPERANDS_VALUES: return row->evaluate(settings, arguments);
    }
    UNREACHABLE();
}

void operator_compute(const Operator *row, const void *settings, const Tensor *const *operands,
                      size_t operand_count, Tensor *results) {
    Outcome usual[USUAL_RESULTS];
    Call call = {.row = row,
                 .settings = settings,
                 .operands = operands,
                 .operand_count = operand_count,
                 .outcomes = {usual, 0, USUAL_RESULTS}};
    row->rule(&call);
    bool is_joint = call.gives_tuple && row->compute_all;
    for (; call.field < call.outcomes.count; call.field++) {
        const Outcome *outcome = &call.outcomes.items[call.field];
        if (!tensor_alike(&results[call.field], &(Tensor){outcome->dtype, outcome->shape.rank,
                                                          .shape = outcome->shape.sizes}))
            reject(&call, "its result does not have the shape that was expected");
        if (results[call.field].count && !is_joint)
            row->compute(&call, &results[call.field]);
    }
    if (is_joint && results[0].count)
        row->compute_all(&call, results);
}

static const Tensor *share_updated(const Call *call, const Tensor *wanted) {
    (void)wanted;
    call->row->update(call, (Tensor *)call->operands[0]);
    return call->operands[0];
}

const Operator *operator_in_place(const Operator *row) {
    Operator *changed = duplicate(row, sizeof *row);
    changed->traits |= TRAIT_IN_PLACE;
    changed->share = share_updated;
    return changed;
}
