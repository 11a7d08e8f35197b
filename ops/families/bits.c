// Operators on the bits of elements.
#include "ops/elements.h"

// ---- left_shift, right_shift

static void rule_shift(Call *call) {
    require_same_dtype(call, 0, 1);
    require_class(call, 0, ON_INTEGERS, "the operands");
    give(call, operand_dtype(call, 0),
         shape_broadcast(call, operand_shape(call, 0), operand_shape(call, 1)));
}

// Elements are held extended to 64 bits. A negative count is a huge one, and shifts every bit out.
static uint64_t shifted(uint64_t bits, uint64_t count, bool goes_left, bool is_signed) {
    if (goes_left)
        return count < 64 ? bits << count : 0;
    uint64_t fill = is_signed && (int64_t)bits < 0 ? UINT64_MAX : 0;
    return count < 64 ? ((bits ^ fill) >> count) ^ fill : fill;
}

static void shift(const Call *call, Tensor *result, bool goes_left) {
    const Tensor *a = call->operands[0], *b = call->operands[1];
    bool is_signed = dtype_class(a->dtype) == CLASS_SIGNED;
    Walk walk;
    walk_over(&walk, result->rank, result->shape, 2,
              (Layout[]){layout_of(a, result->rank), layout_of(b, result->rank)});
    int64_t done = 0;
    do {
        for (int64_t i = 0; i < walk.run.size; i++) {
            uint64_t bits =
                shifted(tensor_element(a, walk_offset(&walk, 0, i)).integer,
                        tensor_element(b, walk_offset(&walk, 1, i)).integer, goes_left, is_signed);
            set_element(result, done++, element_from_integer(a->dtype, (int64_t)bits));
        }
    } while (walk_next(&walk));
}

static void compute_left_shift(const Call *call, Tensor *result) { shift(call, result, true); }
static void compute_right_shift(const Call *call, Tensor *result) { shift(call, result, false); }

// ---- reinterpret

typedef struct Reinterpret {
    DType dtype;
} Reinterpret;

static const AttributeSpec reinterpret_specs[] = {SPEC_REQUIRED(Reinterpret, dtype)};

static void rule_reinterpret(Call *call) {
    DType from = operand_dtype(call, 0), to = ((const Reinterpret *)call->settings)->dtype;
    if (from == DTYPE_BOOL || to == DTYPE_BOOL || dtype_size(from) != dtype_size(to))
        reject(call, "%s and %s are not numbers of one width", dtype_name(from), dtype_name(to));
    give(call, to, operand_shape(call, 0));
}

static const Operator rows[] = {
    {
        .name = "left_shift",
        .help = "left_shift(a, b): the bits of a, b places higher",
        ARGUMENTS(2),
        .traits = TRAIT_TOTAL | TRAIT_ELEMENTWISE,
        .rule = rule_shift,
        .compute = compute_left_shift,
    },
    {
        .name = "right_shift",
        .help = "right_shift(a, b): the bits of a, b places lower; the sign is kept",
        ARGUMENTS(2),
        .traits = TRAIT_TOTAL | TRAIT_ELEMENTWISE,
        .rule = rule_shift,
        .compute = compute_right_shift,
    },
    {
        .name = "reinterpret",
        .help = "reinterpret(data): the same bits, as another type of the same width",
        ARGUMENTS(1),
        .traits = TRAIT_TOTAL | TRAIT_ELEMENTWISE,
        ATTRIBUTES(Reinterpret, reinterpret_specs),
        .rule = rule_reinterpret,
        .compute = compute_same_elements,
    },
};

const Family bits_family = {rows, COUNT_OF(rows)};
