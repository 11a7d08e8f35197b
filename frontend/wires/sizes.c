// A wire's `sizes` is an int64 tensor. An element that is not known is UNKNOWN_BASE plus the
// negative number that stands for a size, or plus SIZE_UNKNOWN if it may be anything.
#include "frontend/wires/sizes.h"

#define UNKNOWN_BASE (INT64_MIN / 2)
#define ANYTHING (UNKNOWN_BASE + SIZE_UNKNOWN)

static bool is_unknown(int64_t element) { return element < UNKNOWN_BASE; }

// NULL unless the wire is a short scalar or vector of the integers that sizes are kept in.
static Tensor *blank_sizes(const Wire *wire) {
    bool is_short =
        wire->rank == 0 || (wire->rank == 1 && wire->shape[0] >= 0 && wire->shape[0] <= RANK_LIMIT);
    if (wire->is_tuple || !is_short || (wire->dtype != DTYPE_INT64 && wire->dtype != DTYPE_INT32))
        return NULL;
    return tensor_new(DTYPE_INT64, wire->rank, wire->shape);
}

static const Tensor *sizes_of(const Wire *wire) {
    if (wire->sizes)
        return wire->sizes;
    Tensor *sizes = blank_sizes(wire);
    for (int64_t i = 0; sizes && i < sizes->count; i++) {
        int64_t element = wire->constant ? tensor_element(wire->constant, i).integer : ANYTHING;
        ((int64_t *)sizes->data)[i] = is_unknown(element) ? ANYTHING : element;
    }
    return sizes;
}

static bool is_among(const char *name, const char *words) {
    return strstr(words, string_format(" %s ", name)) != NULL;
}

static const Tensor *shape_as_sizes(const Wire *data) {
    Tensor *sizes = tensor_new(DTYPE_INT64, 1, &(int64_t){data->rank});
    for (int axis = 0; axis < data->rank; axis++)
        ((int64_t *)sizes->data)[axis] =
            data->shape[axis] + (data->shape[axis] < 0 ? UNKNOWN_BASE : 0);
    return sizes;
}

typedef struct Move {
    const Operator *row;
    const void *settings;
    Values arguments;
    const Tensor *result;
} Move;

static void apply_move(void *context) {
    Move *move = context;
    Values arguments = move->arguments;
    Value tuple = value_tuple(tuple_new(arguments.count, arguments.items));
    bool is_joined = move->row->style == OPERANDS_TUPLE;
    move->result = value_to_tensor(operator_apply(move->row, move->settings,
                                                  is_joined ? &tuple : arguments.items,
                                                  is_joined ? 1 : arguments.count));
}

// An operator that only moves elements about moves the unknown ones too.
static const Tensor *moved_sizes(const Operator *row, const void *settings, Wires operands) {
    Move move = {.row = row, .settings = settings};
    EACH(i, operands) {
        const Wire *operand = operands.items[i];
        const Tensor *known =
            i == 0 || row->style == OPERANDS_TUPLE ? sizes_of(operand) : operand->constant;
        if (!known)
            return NULL;
        PUSH(move.arguments, value_tensor(known));
    }
    return speculate(apply_move, &move) ? NULL : move.result;
}

void follow_sizes(const Operator *row, const void *settings, Wires operands, Wire *result) {
    if (!operands.count || !blank_sizes(result))
        return;
    const Tensor *sizes = NULL;
    if (string_equal(row->name, "shape_of"))
        sizes = shape_as_sizes(operands.items[0]);
    else if (string_equal(row->name, "cast"))
        sizes = operands.items[0]->sizes;
    else if (is_among(row->name, " concatenate stack take gather index strided_slice reshape "
                                 "expand_dims squeeze copy "))
        sizes = moved_sizes(row, settings, operands);
    if (!sizes)
        return;
    Tensor *constant = tensor_new(result->dtype, sizes->rank, sizes->shape);
    bool is_constant = true;
    for (int64_t i = 0; i < sizes->count; i++) {
        int64_t element = tensor_element(sizes, i).integer;
        Element narrow = element_from_integer(result->dtype, element);
        if (!is_unknown(element) && narrow.integer != element)
            return;
        is_constant &= !is_unknown(element);
        element_store(result->dtype, constant->data, i, narrow);
    }
    if (is_constant)
        result->constant = tensor_as_constant(constant);
    else
        result->sizes = sizes;
}

const int64_t *spelt_shape(const Wire *sizes) {
    if (!sizes->sizes)
        return NULL;
    int64_t *shape = NEW_ARRAY(int64_t, RANK_LIMIT);
    for (int64_t i = 0; i < sizes->sizes->count; i++) {
        int64_t element = tensor_element(sizes->sizes, i).integer;
        if (element < 0 && !is_unknown(element))
            return NULL;
        shape[i] = is_unknown(element) ? element - UNKNOWN_BASE : element;
    }
    return shape;
}

static bool keeps_size(const Wire *data, int axis, int64_t element) {
    return axis < data->rank && element != ANYTHING && data->shape[axis] < 0 &&
           element == UNKNOWN_BASE + data->shape[axis];
}

bool static_newshape(const Wire *data, const Wire *sizes, bool allows_zero, Ints *newshape) {
    const Tensor *elements = sizes->rank == 1 ? sizes_of(sizes) : NULL;
    if (!elements)
        return false;
    int inferred = 0, zeros = 0, replaced = 0;
    for (int axis = 0; axis < elements->count; axis++) {
        int64_t element = tensor_element(elements, axis).integer;
        if (element == ANYTHING || (element < -1 && !is_unknown(element)) ||
            (element == 0 && allows_zero))
            return false;
        if (keeps_size(data, axis, element))
            element = 0;
        else if (is_unknown(element))
            element = -1, replaced++;
        inferred += element == -1;
        zeros += element == 0;
        PUSH(*newshape, element);
    }
    // A size cannot be inferred beside one that may be zero.
    return inferred <= 1 && !(replaced && zeros);
}

void refine_reshaped(const Wire *data, const Wire *sizes, bool allows_zero, int64_t *shape) {
    for (int axis = 0; sizes->sizes && axis < sizes->sizes->count; axis++) {
        int64_t element = tensor_element(sizes->sizes, axis).integer;
        if (element > 0)
            shape[axis] = element;
        else if (keeps_size(data, axis, element) ||
                 (element == 0 && !allows_zero && axis < data->rank))
            shape[axis] = data->shape[axis];
    }
}
