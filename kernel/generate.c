#include "kernel/generate.h"

#include "kernel/math.h"
#include "kernel/stage.h"

#include <math.h>
#include <string.h>

Wire stage_address(const StageWriter *writer, const Access *access, const Wire *index) {
    Wire address = writer->numbers[access->offset];
    for (int axis = 0; axis < writer->stage->rank; axis++)
        if (access->strides[axis])
            address = build_multiply_add(writer->builder, index[axis],
                                         writer->numbers[access->strides[axis]], address);
    return address;
}

static Wire lane_stride(const StageWriter *writer, const Access *access) {
    return writer->numbers[access->strides[writer->stage->rank - 1]];
}

static Wire load_shifted(const StageWriter *writer, const Access *access, DType dtype, Wire shift) {
    Wire address = build_add(writer->builder, stage_address(writer, access, writer->index), shift);
    return build_load(writer->builder, dtype, writer->lanes, access->buffer, address,
                      lane_stride(writer, access));
}

Wire stage_load(const StageWriter *writer, const Access *access, DType dtype) {
    return load_shifted(writer, access, dtype, writer->numbers[0]);
}

void stage_store(const StageWriter *writer, const Access *access, Wire value) {
    build_store(writer->builder, value, writer->lanes, access->buffer,
                stage_address(writer, access, writer->index), lane_stride(writer, access));
}

static Wire position(const StageWriter *writer, const Step *step) {
    Builder *builder = writer->builder;
    Wire first = stage_address(writer, &step->access, writer->index);
    Wire stride = build_cast(builder, lane_stride(writer, &step->access), step->dtype);
    return build_ramp(builder, build_cast(builder, first, step->dtype), stride, writer->lanes);
}

static Wire scatter(const StageWriter *writer, const Step *step, Wire value, Wire shift) {
    Builder *builder = writer->builder;
    const Access *access = &step->access;
    if (step->op)
        value = build_operation(builder, step->op, load_shifted(writer, access, step->dtype, shift),
                                value);
    build_store(builder, value, writer->lanes, access->buffer,
                build_add(builder, stage_address(writer, access, writer->index), shift),
                writer->numbers[1]);
    return value;
}

static Wire step_value(const StageWriter *writer, const Step *step) {
    Builder *builder = writer->builder;
    Wire operands[NODE_OPERAND_LIMIT] = {0};
    for (int i = 0; i < NODE_OPERAND_LIMIT && step->operands[i] != NO_STEP; i++)
        operands[i] = writer->values[step->operands[i]];
    switch (step->kind) {
    case NODE_LITERAL: return build_constant(builder, step->dtype, step->literal);
    case NODE_POSITION: return position(writer, step);
    case NODE_VIEW: return step->is_shifted ? NULL : stage_load(writer, &step->access, step->dtype);
    case NODE_APPLY: return build_operation(builder, step->op, operands[0], operands[1]);
    case NODE_CAST: return build_cast(builder, operands[0], step->dtype);
    case NODE_BITS: return build_bits(builder, operands[0], step->dtype);
    case NODE_SELECT: return build_select(builder, operands[0], operands[1], operands[2]);
    case NODE_REQUIRE: build_require(builder, operands[0]); return operands[1];
    case NODE_LOOKUP:
        return load_shifted(writer, &writer->steps[step->operands[0]].access, step->dtype,
                            operands[1]);
    case NODE_SCATTER: return scatter(writer, step, operands[0], operands[1]);
    case NODE_ATTENTION:
    case NODE_REDUCE: break;
    case NODE_PRODUCT: return writer->values[0];
    }
    return NULL;
}

void stage_compute(StageWriter *writer) {
    for (int i = 0; i < writer->stage->step_count; i++) {
        const Step *step = &writer->steps[i];
        writer->values[i] = step_value(writer, step);
        if (step->is_stored && step->kind != NODE_REDUCE && step->kind != NODE_SCATTER)
            stage_store(writer, &step->access, writer->values[i]);
    }
}

static Span part_of(Builder *builder, Span span, int64_t step, Wire part, Wire parts) {
    int64_t length;
    Wire distance = build_subtract(builder, span.end, span.begin);
    if (wire_is_known(distance, &length) && length <= 0)
        return span;
    Wire size = build_index(builder, step), bounds[2];
    Wire steps = build_divide(builder, build_offset(builder, distance, step - 1), size);
    for (int side = 0; side < 2; side++) {
        Wire before = build_multiply(builder, steps, build_offset(builder, part, side));
        bounds[side] =
            build_multiply_add(builder, build_divide(builder, before, parts), size, span.begin);
    }
    return (Span){bounds[0], build_lesser(builder, bounds[1], span.end)};
}

Span stage_share(const StageWriter *writer, Span span, int64_t step) {
    Builder *builder = writer->builder;
    if (!writer->shared_axis)
        return span;
    return part_of(builder, span, step, build_parameter(builder, PARAMETER_PART),
                   build_parameter(builder, PARAMETER_PARTS));
}

Span stage_share_along(const StageWriter *writer, ProductAxis axis, Span span, int64_t step) {
    Builder *builder = writer->builder;
    if (!writer->shared_axis || writer->stage->extents[axis] == 1)
        return span;
    Wire is_cut =
        build_primitive(builder, SCALAR_EQUAL, writer->shared_axis, build_index(builder, axis));
    Wire part = build_parameter(builder, PARAMETER_PART);
    Wire parts = build_parameter(builder, PARAMETER_PARTS);
    return part_of(builder, span, step, build_select(builder, is_cut, part, writer->numbers[0]),
                   build_select(builder, is_cut, parts, writer->numbers[1]));
}

static Wire build_number(Builder *builder, size_t slot) {
    return build(builder, (Instruction){CODE_NUMBER, DTYPE_INT64, 1, .immediate = (int64_t)slot});
}

static Wire build_size(Builder *builder, Size size) {
    SizeTerms terms = size_terms(size);
    Wire constant = build_index(builder, terms.constant);
    return terms.symbol ? build_multiply_add(builder, build_number(builder, (size_t)terms.symbol),
                                             build_index(builder, terms.factor), constant)
                        : constant;
}

static Wire *build_numbers(Builder *builder, const Plan *plan, const bool *is_dynamic) {
    Wire *numbers = NEW_ARRAY(Wire, plan->numbers.count);
    EACH(slot, plan->numbers)
        numbers[slot] = slot > 1 && is_dynamic && is_dynamic[slot]
                            ? build_number(builder, slot)
                            : build_index(builder, plan->numbers.items[slot]);
    EACH(i, plan->symbolic)
        numbers[plan->symbolic.items[i].slot] = build_size(builder, plan->symbolic.items[i].size);
    EACH(i, plan->conditions) {
        Condition condition = plan->conditions.items[i];
        Wire a = build_size(builder, condition.a);
        build_require(builder,
                      build_primitive(builder, condition.op, a, build_size(builder, condition.b)));
    }
    return numbers;
}

static void write_stage(StageWriter writer, const Plan *plan, size_t stage) {
    writer.stage = &plan->stages.items[stage];
    writer.steps = &plan->steps.items[writer.stage->first_step];
    writer.values = NEW_ARRAY(Wire, (size_t)writer.stage->step_count);
    if (writer.steps[0].kind == NODE_PRODUCT)
        write_tiles(&writer);
    else
        write_loops(&writer);
}

static Kernel write_stages(Builder builder, const Plan *plan, const bool *is_dynamic,
                           const Target *target) {
    StageWriter writer = {&builder, target, .numbers = build_numbers(&builder, plan, is_dynamic)};
    EACH(stage, plan->stages)
        write_stage(writer, plan, stage);
    return builder.kernel;
}

Kernel generate_kernel(const Plan *plan, const bool *is_dynamic, const Target *target) {
    return write_stages((Builder){0}, plan, is_dynamic, target);
}

// About how many vector operations the plan takes.
static double vector_steps(const Plan *plan, const Target *target) {
    double steps = 0, lanes = (double)target->vector_bytes / sizeof(float);
    EACH(i, plan->stages) {
        const Stage *stage = &plan->stages.items[i];
        double vectors = ceil((double)plan->numbers.items[stage->extents[stage->rank - 1]] / lanes);
        for (int axis = 0; axis + 1 < stage->rank; axis++)
            vectors *= (double)plan->numbers.items[stage->extents[axis]];
        steps += vectors * (stage->step_count + plan_terms(plan, stage));
    }
    return steps;
}

Kernel generate_inline_kernel(const Plan *plan, const Target *target) {
    enum { UNROLLED_STEPS = 400 };
    return write_stages((Builder){.unrolls = vector_steps(plan, target) <= UNROLLED_STEPS}, plan,
                        NULL, target);
}

// What follows the plan's own numbers.
enum { NUMBER_STAGE, NUMBER_AXIS, STAGED_NUMBER_COUNT };

Kernel generate_staged_kernel(const Plan *plan, const bool *is_dynamic, const Target *target) {
    Builder builder = {0};
    StageWriter writer = {&builder, target, .numbers = build_numbers(&builder, plan, is_dynamic)};
    writer.shared_axis = build_number(&builder, plan->numbers.count + NUMBER_AXIS);
    Wire chosen = build_number(&builder, plan->numbers.count + NUMBER_STAGE);
    EACH(stage, plan->stages) {
        if (stage_is_foreign(&plan->stages.items[stage]))
            continue;
        Wire next = build_label(&builder), number = build_index(&builder, (int64_t)stage);
        build_jump_unless(&builder, build_primitive(&builder, SCALAR_EQUAL, chosen, number), next);
        write_stage(writer, plan, stage);
        build_jump(&builder, next);
        build_place(&builder, next);
    }
    return builder.kernel;
}

const int64_t *staged_numbers(const Plan *plan, size_t stage, ProductAxis axis) {
    size_t count = plan->numbers.count;
    int64_t *numbers = allocate_data((count + STAGED_NUMBER_COUNT) * sizeof *numbers);
    memcpy(numbers, plan->numbers.items, count * sizeof *numbers);
    numbers[count + NUMBER_STAGE] = (int64_t)stage;
    numbers[count + NUMBER_AXIS] = axis;
    return numbers;
}
