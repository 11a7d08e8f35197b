#include "kernel/builder.h"

#include "kernel/half.h"

// The scalar that a load from a local buffer reads, if it was stored a short while ago; or NULL.
static Wire stored_scalar(const Builder *builder, const Instruction *load) {
    enum { SEARCHED = 200 };
    int64_t index, other;
    if (load->immediate >= 0 || load->lanes > 1 || !wire_is_known(load->a, &index))
        return NULL;
    size_t count = builder->kernel.instructions.count, rare_start = count;
    for (size_t i = count; i-- > 0 && i + SEARCHED > count;) {
        Wire earlier = builder->kernel.instructions.items[i];
        if (earlier->code == CODE_PLACE && earlier->a->immediate == LABEL_RARE)
            rare_start = earlier->a->position < rare_start ? earlier->a->position : rare_start;
        else if (earlier->code == CODE_PLACE || earlier->code == CODE_LOOP ||
                 earlier->code == CODE_END)
            return NULL;
        if (earlier->code != CODE_STORE || earlier->immediate != load->immediate)
            continue;
        if (i > rare_start || earlier->lanes > 1 || earlier->dtype != load->dtype ||
            !wire_is_known(earlier->a, &other))
            return NULL;
        if (other == index)
            return earlier->b;
    }
    return NULL;
}

Wire build(Builder *builder, Instruction instruction) {
    Wire stored = instruction.code == CODE_LOAD ? stored_scalar(builder, &instruction) : NULL;
    if (stored)
        return stored;
    instruction.position = builder->kernel.instructions.count;
    PUSH(builder->kernel.instructions, duplicate(&instruction, sizeof instruction));
    return LAST(builder->kernel.instructions);
}

Wire build_constant(Builder *builder, DType dtype, Element element) {
    return build(builder, (Instruction){CODE_CONSTANT, dtype, 1, .constant = element});
}

Wire build_index(Builder *builder, int64_t index) {
    return build_constant(builder, DTYPE_INT64, (Element){.integer = index});
}

Wire build_parameter(Builder *builder, KernelParameter parameter) {
    return build(builder, (Instruction){CODE_PARAMETER, DTYPE_INT64, 1, .immediate = parameter});
}

Wire build_like(Builder *builder, Wire like, double value) {
    return build_constant(builder, like->dtype, element_from_double(like->dtype, value));
}

bool wire_is_known(Wire wire, int64_t *value) {
    if (wire->code != CODE_CONSTANT || dtype_is_float(wire->dtype))
        return false;
    *value = wire->constant.integer;
    return true;
}

static bool wire_equals(Wire wire, int64_t expected) {
    int64_t value;
    return wire_is_known(wire, &value) && value == expected;
}

Wire build_splat(Builder *builder, Wire value, int lanes) {
    if (value->lanes == lanes)
        return value;
    return build(builder, (Instruction){CODE_SPLAT, value->dtype, lanes, .a = value});
}

// Gives the instruction, and each of its operands, the lanes of the widest operand.
static Wire build_lanewise(Builder *builder, Instruction instruction) {
    Wire *operands[] = {&instruction.a, &instruction.b, &instruction.c};
    for (size_t i = 0; i < COUNT_OF(operands); i++)
        if (*operands[i] && (*operands[i])->lanes > instruction.lanes)
            instruction.lanes = (*operands[i])->lanes;
    for (size_t i = 0; i < COUNT_OF(operands); i++)
        if (*operands[i])
            *operands[i] = build_splat(builder, *operands[i], instruction.lanes);
    return build(builder, instruction);
}

// The result of an operation on integers if it needs no instruction, or NULL.
static Wire fold(Builder *builder, ScalarOp op, DType result, Wire a, Wire b) {
    int64_t x, y;
    if (wire_is_known(a, &x) && wire_is_known(b, &y))
        return build_constant(builder, result,
                              scalar_apply(op, a->dtype, a->constant, b->constant));
    if ((op == SCALAR_ADD || op == SCALAR_SUBTRACT) && wire_equals(b, 0))
        return a;
    if (op == SCALAR_ADD && wire_equals(a, 0))
        return b;
    if (op == SCALAR_MULTIPLY && (wire_equals(a, 0) || wire_equals(b, 1)))
        return a;
    if (op == SCALAR_MULTIPLY && (wire_equals(b, 0) || wire_equals(a, 1)))
        return b;
    return NULL;
}

Wire build_primitive(Builder *builder, ScalarOp op, Wire a, Wire b) {
    DType dtype = scalar_traits(op)->gives_bool ? DTYPE_BOOL : a->dtype;
    Wire folded = b ? fold(builder, op, dtype, a, b) : NULL;
    if (folded)
        return folded;
    return build_lanewise(builder, (Instruction){CODE_PRIMITIVE, dtype, .a = a, .b = b, .op = op});
}

Wire build_library(Builder *builder, const char *function, Wire a, Wire b) {
    return build_lanewise(
        builder, (Instruction){CODE_LIBRARY, a->dtype, .a = a, .b = b, .function = function});
}

Wire build_multiply_add(Builder *builder, Wire a, Wire b, Wire c) {
    if (!dtype_is_float(a->dtype))
        return build_add(builder, build_multiply(builder, a, b), c);
    return build_lanewise(builder, (Instruction){CODE_FMA, a->dtype, .a = a, .b = b, .c = c});
}

Wire build_dot(Builder *builder, int dot, Wire a, Wire b, Wire c) {
    return build_lanewise(
        builder, (Instruction){CODE_DOT, DTYPE_INT32, .a = a, .b = b, .c = c, .immediate = dot});
}

Wire build_dot_total(Builder *builder, Wire partial) {
    return build_lanewise(builder, (Instruction){CODE_DOT_TOTAL, DTYPE_INT32, .a = partial});
}

Wire build_select(Builder *builder, Wire condition, Wire yes, Wire no) {
    int64_t holds;
    if (wire_is_known(condition, &holds))
        return holds ? yes : no;
    return build_lanewise(
        builder, (Instruction){CODE_SELECT, yes->dtype, .a = condition, .b = yes, .c = no});
}

Wire build_cast(Builder *builder, Wire value, DType dtype) {
    if (value->dtype == dtype)
        return value;
    if (value->code == CODE_CONSTANT)
        return build_constant(builder, dtype,
                              element_convert(value->constant, value->dtype, dtype));
    if (value->dtype == DTYPE_FLOAT16)
        return build_cast(builder, build_from_half(builder, value), dtype);
    if (dtype == DTYPE_FLOAT16)
        return build_to_half(builder, value);
    return build_lanewise(builder, (Instruction){CODE_CAST, dtype, .a = value});
}

Wire build_bits(Builder *builder, Wire value, DType dtype) {
    return build_lanewise(builder, (Instruction){CODE_BITS, dtype, .a = value});
}

Wire build_lesser(Builder *builder, Wire a, Wire b) {
    return build_select(builder, build_primitive(builder, SCALAR_LESS, a, b), a, b);
}

Wire build_whole_steps(Builder *builder, Wire begin, Wire end, int64_t step) {
    Wire length = build_subtract(builder, end, begin);
    Wire rest = build_primitive(builder, SCALAR_MOD, length, build_index(builder, step));
    return build_subtract(builder, end, rest);
}

Wire build_ramp(Builder *builder, Wire first, Wire stride, int lanes) {
    if (lanes == 1)
        return first;
    Wire lane = build(builder, (Instruction){CODE_LANE, first->dtype, .lanes = lanes});
    return build_multiply_add(builder, lane, stride, first);
}

// NULL if all of `lanes` are known to be active.
static Wire active_among(const Builder *builder, int lanes) {
    int64_t count;
    if (lanes == 1 || !builder->active ||
        (wire_is_known(builder->active, &count) && count >= lanes))
        return NULL;
    return builder->active;
}

Wire build_masked(Builder *builder, Wire value, Wire fill) {
    Wire active = active_among(builder, value->lanes);
    if (!active)
        return value;
    active = build_lesser(builder, active, build_index(builder, value->lanes));
    Wire lane = build(builder, (Instruction){CODE_LANE, DTYPE_INT32, .lanes = value->lanes});
    Wire is_active =
        build_primitive(builder, SCALAR_LESS, lane, build_cast(builder, active, DTYPE_INT32));
    return build_select(builder, is_active, value, fill);
}

static Wire lane_indexes(Builder *builder, Wire index, Wire stride, int lanes) {
    if (index->lanes == 1 && wire_equals(stride, 1))
        return index;
    return build_ramp(builder, index, stride, lanes);
}

// A load of stride 2, as two contiguous loads and a shuffle, which beats a gather. The loads
// overlap by one element, so that neither reads past the last one wanted.
static Wire load_every_other(Builder *builder, DType dtype, int lanes, int buffer, Wire index) {
    Wire active = builder->active, one = build_index(builder, 1), halves[2];
    for (int half = 0; half < 2; half++) {
        int start = half * (lanes - 1);
        if (active)
            builder->active = build_offset(builder, build_add(builder, active, active), -1 - start);
        halves[half] =
            build_load(builder, dtype, lanes, buffer, build_offset(builder, index, start), one);
    }
    builder->active = active;
    return build(builder,
                 (Instruction){CODE_ALTERNATE, dtype, lanes, .a = halves[0], .b = halves[1]});
}

Wire build_load(Builder *builder, DType dtype, int lanes, int buffer, Wire index, Wire stride) {
    if (index->lanes == 1 && lanes > 2 && wire_equals(stride, 2))
        return load_every_other(builder, dtype, lanes, buffer, index);
    if (index->lanes == 1 && wire_equals(stride, 0))
        lanes = 1;
    return build(builder,
                 (Instruction){CODE_LOAD, dtype, lanes,
                               .a = lane_indexes(builder, index, stride, lanes),
                               .active = active_among(builder, lanes), .immediate = buffer});
}

void build_store(Builder *builder, Wire value, int lanes, int buffer, Wire index, Wire stride) {
    value = build_splat(builder, value, lanes);
    build(builder, (Instruction){CODE_STORE, value->dtype, lanes,
                                 .a = lane_indexes(builder, index, stride, lanes), .b = value,
                                 .active = active_among(builder, lanes), .immediate = buffer});
}

void build_prefetch(Builder *builder, DType dtype, int buffer, Wire index) {
    build(builder, (Instruction){CODE_PREFETCH, dtype, 1, .a = index, .immediate = buffer});
}

void build_require(Builder *builder, Wire condition) {
    if (wire_equals(condition, true))
        return;
    condition = build_masked(builder, condition, build_like(builder, condition, true));
    build_lanewise(builder, (Instruction){CODE_REQUIRE, DTYPE_BOOL, .a = condition});
}

Wire build_accumulator(Builder *builder, Wire first, int lanes) {
    return build_lanewise(builder,
                          (Instruction){CODE_ACCUMULATOR, first->dtype, lanes, .a = first});
}

Wire build_spilled_accumulator(Builder *builder, Wire first, int lanes) {
    return build_lanewise(
        builder, (Instruction){CODE_ACCUMULATOR, first->dtype, lanes, .a = first, .immediate = 1});
}

Wire build_read(Builder *builder, Wire accumulator) {
    return build_lanewise(builder, (Instruction){CODE_READ, accumulator->dtype, .a = accumulator});
}

void build_write(Builder *builder, Wire accumulator, Wire value) {
    build_lanewise(builder, (Instruction){CODE_WRITE, value->dtype, .a = accumulator, .b = value});
}

Wire build_label(Builder *builder) {
    return build(builder, (Instruction){CODE_LABEL, DTYPE_BOOL, .lanes = 1});
}
void build_place(Builder *builder, Wire label) {
    build(builder, (Instruction){CODE_PLACE, DTYPE_BOOL, 1, .a = label});
}
void build_jump(Builder *builder, Wire label) {
    build(builder, (Instruction){CODE_JUMP, DTYPE_BOOL, 1, .a = label});
}

Wire build_any(Builder *builder, Wire condition) {
    if (condition->lanes == 1)
        return condition;
    return build(builder, (Instruction){CODE_ANY, DTYPE_BOOL, 1, .a = condition});
}

Wire build_rare_case(Builder *builder, Wire condition) {
    Wire done = build(builder, (Instruction){CODE_LABEL, DTYPE_BOOL, 1, .immediate = LABEL_RARE});
    Wire holds = build_any(builder, condition);
    build(builder,
          (Instruction){CODE_JUMP_UNLESS, DTYPE_BOOL, 1, .a = holds, .b = done, .immediate = 1});
    return done;
}

void build_end_case(Builder *builder, Wire rare_case) {
    build_jump(builder, rare_case);
    build_place(builder, rare_case);
}

void build_jump_unless(Builder *builder, Wire condition, Wire label) {
    build(builder, (Instruction){CODE_JUMP_UNLESS, DTYPE_BOOL, 1, .a = condition, .b = label});
}

Wire build_loop(Builder *builder, Wire begin, Wire end, int64_t step) {
    int64_t first, limit;
    if (wire_is_known(begin, &first) && wire_is_known(end, &limit) &&
        (builder->unrolls || limit - first <= step)) {
        if (first < limit)
            PUSH(builder->unrolled, (Unrolled){limit, step});
        return first < limit ? begin : NULL;
    }
    return build(builder,
                 (Instruction){CODE_LOOP, DTYPE_INT64, 1, .a = begin, .b = end, .immediate = step});
}

Wire build_end(Builder *builder, Wire counter) {
    if (counter->code == CODE_LOOP) {
        build(builder, (Instruction){CODE_END, DTYPE_INT64, 1, .a = counter, .b = counter->b,
                                     .immediate = counter->immediate});
        return NULL;
    }
    int64_t next = counter->constant.integer + LAST(builder->unrolled).step;
    if (next < LAST(builder->unrolled).end)
        return build_index(builder, next);
    builder->unrolled.count--;
    return NULL;
}
