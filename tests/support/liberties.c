#include "tests/support/liberties.h"

#include "interp/interp.h"
#include "ops/operator.h"
#include "runtime/list.h"
#include "tests/support/random.h"

#include <float.h>
#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>

// Well above what kernels err by, so that a nudge tips whatever their errors could tip.
enum { NUDGE_ULP = 32 };

// The operators whose floats compiled code may round otherwise. All others must give the same bits.
static const char APPROXIMATED[] =
    "@(exp|expm1|log|log1p|log2|log10|sigmoid|softplus|erf|erfc|hypot|power|atan2|"
    "?(a)@(sin|cos|tan)?(h))";
static const char REORDERED[] =
    "@(sum|prod|mean|variance|collapse_sum_like|nn.dense|nn.*matmul|"
    "einsum|logsumexp|nn.*softmax|nn.attend|nn.layer_norm|nn.conv*|nn.*avg_pool*)";
// And these may give either of 0 and -0, where both are the extreme.
static const char EXTREMES[] = "@(max|min|nn.?(adaptive_)max_pool*)";

static const char SHAPE_READERS[] = "@(shape_of|ndarray_size|*_like)";

typedef struct Taker {
    Observer observer;
    Liberties liberties;
    uint64_t state;
    const Definition *entry;
    const Value *arguments;
    bool has_guessed_rank, has_guessed_shape; // of a stand-in
    LibertyRun run;
} Taker;

static bool is_among(const Expr *call, const char *names) {
    return fnmatch(names, call->op.name, FNM_EXTMATCH) == 0;
}

// ---- Rounding

typedef struct Precision {
    double epsilon, least_normal;
} Precision;

static Precision precision_of(DType dtype) {
    return dtype == DTYPE_FLOAT64   ? (Precision){DBL_EPSILON, DBL_MIN}
           : dtype == DTYPE_FLOAT32 ? (Precision){FLT_EPSILON, FLT_MIN}
                                    : (Precision){0x1p-10 / NUDGE_ULP * 4, 0x1p-24};
}

// As that type of floats, with each element moved in proportion to its size plus `floor`, and a
// zero moved off zero.
static Value nudged(Taker *self, Value value, DType dtype, double floor) {
    const Tensor *from = value_to_tensor(value);
    Precision precision = precision_of(dtype);
    Tensor *to = tensor_new(dtype, from->rank, from->shape);
    for (int64_t i = 0; i < to->count; i++) {
        double x = element_to_double(from->dtype, tensor_element(from, i));
        double step =
            (fabs(x) + floor) * NUDGE_ULP * precision.epsilon + 2 * precision.least_normal;
        step *= (double)random_between(&self->state, 500, 1000) / 1000;
        step *= random_one_in(&self->state, 2) == (self->liberties.nudge > 0) ? 1 : -1;
        element_store(to->dtype, to->data, i,
                      element_from_double(to->dtype, isfinite(x) ? x + step : x));
    }
    return value_tensor(to);
}

static Value with_signed_zeros(const Taker *self, Value value) {
    const Tensor *from = value_to_tensor(value);
    Element zero = element_from_double(from->dtype, copysign(0, self->liberties.nudge));
    Tensor *to = tensor_new(from->dtype, from->rank, from->shape);
    for (int64_t i = 0; i < to->count; i++) {
        Element element = tensor_element(from, i);
        element_store(to->dtype, to->data, i,
                      element_to_double(to->dtype, element) == 0 ? zero : element);
    }
    return value_tensor(to);
}

static bool has_element_beyond(Value value, double limit, bool counts_finite) {
    const Tensor *tensor = value_to_tensor(value);
    for (int64_t i = 0; i < tensor->count; i++) {
        double x = element_to_double(tensor->dtype, tensor_element(tensor, i));
        if (!(fabs(x) <= limit) && (isfinite(x) != 0) == counts_finite)
            return true;
    }
    return false;
}

// Whether some of the factors, multiplied in some order, leave the range from 1 / `limit` to it.
static bool may_leave_range(Value value, double limit) {
    const Tensor *factors = value_to_tensor(value);
    double largest = 1, least = 1;
    for (int64_t i = 0; i < factors->count; i++) {
        double size = fabs(element_to_double(factors->dtype, tensor_element(factors, i)));
        if (isfinite(size) && size > 0)
            *(size > 1 ? &largest : &least) *= size;
    }
    return largest > limit || least < 1 / limit;
}

// Kernels accumulate in the element type, which may overflow where the reference's float64 does
// not. And their convolutions multiply by the zeros that they pad with, even what is not finite.
// An `einsum` becomes several steps, which may sum before they multiply, and each of which rounds.
static bool leaves_result_open(const Expr *call, const Value *operands, size_t count) {
    DType dtype = call->type->tensor.dtype;
    double largest = dtype == DTYPE_FLOAT64 ? DBL_MAX : FLT_MAX, limit = sqrt(largest) / 64;
    bool is_einsum = is_among(call, "einsum");
    if (is_einsum)
        limit = dtype == DTYPE_FLOAT16 ? 4 : cbrt(largest) / 64;
    for (size_t i = 0; i < count; i++)
        if (has_element_beyond(operands[i], limit, true) ||
            (is_einsum && has_element_beyond(operands[i], 0, false)))
            return true;
    return (is_among(call, "prod") && may_leave_range(operands[0], largest / 4)) ||
           (is_among(call, "nn.conv*") && has_element_beyond(operands[1], 0, false)) ||
           (is_among(call, "nn.conv*_transpose") && has_element_beyond(operands[0], 0, false));
}

// Of the finite elements.
static double largest_size(Value value) {
    double largest = 0;
    for (int64_t i = 0; i < value.tensor->count; i++) {
        double size = fabs(element_to_double(value.tensor->dtype, tensor_element(value.tensor, i)));
        largest = isfinite(size) ? fmax(largest, size) : largest;
    }
    return largest;
}

static Value apply_exactly(const Expr *call, const Value *operands) {
    return operator_apply(call->op.row, call->op.settings, operands, call->operands.count);
}

// A reordered sum is the exact sum of slightly different terms.
static Value apply_roughly(Taker *self, const Expr *call, const Value *operands) {
    if (call->type->kind != TYPE_TENSOR || !dtype_is_float(call->type->tensor.dtype))
        return apply_exactly(call, operands);
    DType dtype = call->type->tensor.dtype;
    if (is_among(call, APPROXIMATED))
        return nudged(self, apply_exactly(call, operands), dtype, 0);
    if (is_among(call, EXTREMES))
        return with_signed_zeros(self, apply_exactly(call, operands));
    if (is_among(call, "dense.*")) { // whose data is rounded exactly, and whose codes are no floats
        self->run.is_open |= leaves_result_open(call, operands, 1);
        return nudged(self, apply_exactly(call, operands), dtype, largest_size(operands[0]));
    }
    if (!is_among(call, REORDERED))
        return apply_exactly(call, operands);
    bool is_packed = call->op.row->style == OPERANDS_TUPLE;
    const Value *terms = is_packed ? operands->tuple->fields : operands;
    size_t count = is_packed ? operands->tuple->count : call->operands.count;
    self->run.is_open |= leaves_result_open(call, terms, count);
    Tuple *moved = tuple_new(count, NULL);
    for (size_t i = 0; i < count; i++)
        moved->fields[i] = nudged(self, terms[i], dtype, 0);
    Value packed = value_tuple(moved);
    // The logarithm of a sum near 1 has that sum's error, however small it is itself.
    return nudged(self, apply_exactly(call, is_packed ? &packed : moved->fields), dtype,
                  is_among(call, "@(nn.log_softmax|logsumexp)"));
}

// ---- Faults

static Value stand_in_tensor(Taker *self, const Tensor *header) {
    int64_t shape[RANK_LIMIT];
    int rank = header->rank == RANK_UNKNOWN ? 0 : header->rank;
    self->has_guessed_rank |= rank != header->rank;
    self->has_guessed_shape |= self->has_guessed_rank;
    for (int axis = 0; axis < rank; axis++) {
        self->has_guessed_shape |= header->shape[axis] < 0;
        shape[axis] = header->shape[axis] < 0 ? 1 : header->shape[axis];
    }
    Tensor like = {header->dtype, rank, .shape = shape};
    return random_integers(&(uint64_t){0}, &like, self->liberties.stand_in,
                           self->liberties.stand_in);
}

static Value stand_in_of_type(Taker *self, const Type *type) {
    if (type->kind == TYPE_TUPLE) {
        Tuple *tuple = tuple_new(type->parts.count, NULL);
        EACH(i, type->parts)
            tuple->fields[i] = stand_in_of_type(self, type->parts.items[i]);
        return value_tuple(tuple);
    }
    if (type->kind != TYPE_TENSOR) {
        self->run.is_open = true;
        fail(NOWHERE, "nothing can stand in for this value");
    }
    int64_t shape[RANK_LIMIT];
    for (int axis = 0; axis < type->tensor.rank; axis++)
        shape[axis] = type->tensor.dims[axis].size;
    return stand_in_tensor(self, &(Tensor){type->tensor.dtype, type->tensor.rank, .shape = shape});
}

typedef struct Application {
    Taker *taker;
    const Expr *call;
    const Value *operands;
    Value result;
} Application;

// Where the data was at fault, the rule still knows the shape, which the passes may know too.
static void infer_stand_in(void *context) {
    Application *application = context;
    const Expr *call = application->call;
    const Tensor **headers = NEW_ARRAY(const Tensor *, call->operands.count);
    EACH(i, call->operands) {
        Tensor *header = duplicate(value_to_tensor(application->operands[i]), sizeof *header);
        header->data = NULL;
        headers[i] = header;
    }
    Inference inference = {.operands = headers, .operand_count = call->operands.count};
    operator_infer(call->op.row, call->op.settings, &inference);
    application->result = stand_in_tensor(application->taker, inference.results);
}

static Value stand_in(Application *application) {
    const Expr *call = application->call;
    const Value *operands = application->operands;
    if (is_among(call, "list.update"))
        return operands[0];
    if (is_among(call, "list.nth") && operands[0].list)
        return list_to_array(operands[0].list)[0];
    bool has_rule = call->op.row->style == OPERANDS_TENSORS && call->type->kind == TYPE_TENSOR;
    if (has_rule && !protect(infer_stand_in, application))
        return application->result;
    return stand_in_of_type(application->taker, call->type);
}

static void apply_protected(void *context) {
    Application *self = context;
    self->result = self->taker->liberties.nudge
                       ? apply_roughly(self->taker, self->call, self->operands)
                       : apply_exactly(self->call, self->operands);
}

static Value apply(Observer *observer, const Expr *call, Location blame, const Value *operands) {
    (void)blame;
    Taker *self = (Taker *)observer;
    Application application = {self, call, .operands = operands};
    // The passes may know the shape that a value would have had, and need only that.
    self->run.is_open |= self->has_guessed_shape && is_among(call, SHAPE_READERS);
    Error *fault = protect(apply_protected, &application);
    if (!fault)
        return application.result;
    if (call->op.row->traits & TRAIT_EFFECT || self->liberties.excused_faults-- == 0) {
        self->run.may_excuse_more = !(call->op.row->traits & TRAIT_EFFECT);
        raise_error(fault);
    }
    return stand_in(&application);
}

static void run_to_end(void *context) {
    Taker *self = context;
    self->run.outcome.value =
        interpret_observed(self->entry, self->arguments, &(Stop){NULL}, &self->observer);
}

LibertyRun interpret_with_liberties(const Definition *entry, const Value *arguments,
                                    Liberties liberties) {
    Taker taker = {
        {.apply = apply}, liberties, abs(liberties.nudge), entry, .arguments = arguments};
    taker.run.outcome.fault = protect(run_to_end, &taker);
    // A check of the rank may fail on a stand-in, where the passes knew that it holds.
    taker.run.is_open |=
        taker.has_guessed_rank && taker.run.outcome.fault && !taker.run.may_excuse_more;
    return taker.run;
}
