// An operator with no instruction of its own for its element type gets OP_SCALAR, and any operator
// whose operands are not known to be scalars gets OP_APPLY.
#include "vm/select.h"

#include "ops/operator.h"
#include "ops/traits.h"

#define DTYPE_BIT(name) (1U << DTYPE_##name)

enum {
    INT32 = DTYPE_BIT(INT32),
    INT64 = DTYPE_BIT(INT64),
    FLOAT32 = DTYPE_BIT(FLOAT32),
    SIGNED = DTYPE_BIT(INT8) | DTYPE_BIT(INT16) | INT32 | INT64,
    INTEGER = SIGNED | DTYPE_BIT(BOOL) | DTYPE_BIT(UINT8) | DTYPE_BIT(UINT16) | DTYPE_BIT(UINT32),
};

typedef struct Choice {
    ScalarOp op;
    unsigned dtypes;
    Opcode compute;
    Opcode branch; // of a comparison
    bool is_swapped;
} Choice;

#define ARITHMETIC(name, types)                                                                    \
    { .op = SCALAR_##name, .dtypes = (types), .compute = OP_##name##_##types }
#define COMPARISON(name, types, as, is_swapped)                                                    \
    { SCALAR_##name, types, OP_##as##_##types, OP_JUMP_UNLESS_##as##_##types, is_swapped }

static const Choice choices[] = {
    ARITHMETIC(ADD, INT32),
    ARITHMETIC(ADD, INT64),
    ARITHMETIC(ADD, FLOAT32),
    ARITHMETIC(SUBTRACT, INT32),
    ARITHMETIC(SUBTRACT, INT64),
    ARITHMETIC(SUBTRACT, FLOAT32),
    ARITHMETIC(MULTIPLY, INT32),
    ARITHMETIC(MULTIPLY, INT64),
    ARITHMETIC(MULTIPLY, FLOAT32),
    ARITHMETIC(DIVIDE, FLOAT32),
    ARITHMETIC(DIVIDE, SIGNED),
    ARITHMETIC(MOD, SIGNED),
    COMPARISON(EQUAL, INTEGER, EQUAL, false),
    COMPARISON(EQUAL, FLOAT32, EQUAL, false),
    COMPARISON(NOT_EQUAL, INTEGER, NOT_EQUAL, false),
    COMPARISON(NOT_EQUAL, FLOAT32, NOT_EQUAL, false),
    COMPARISON(LESS, INTEGER, LESS, false),
    COMPARISON(LESS, FLOAT32, LESS, false),
    COMPARISON(LESS_EQUAL, INTEGER, LESS_EQUAL, false),
    COMPARISON(LESS_EQUAL, FLOAT32, LESS_EQUAL, false),
    COMPARISON(GREATER, INTEGER, LESS, true),
    COMPARISON(GREATER, FLOAT32, LESS, true),
    COMPARISON(GREATER_EQUAL, INTEGER, LESS_EQUAL, true),
    COMPARISON(GREATER_EQUAL, FLOAT32, LESS_EQUAL, true),
};

static DType operand_dtype(const Expr *call) { return call->operands.items[0]->type->tensor.dtype; }

// Whether `call` takes scalars of one element type, and gives a scalar.
static bool is_on_scalars(const Expr *call) {
    EACH(i, call->operands) {
        const Type *type = call->operands.items[i]->type;
        if (!type_is_scalar(type) || type->tensor.dtype != operand_dtype(call))
            return false;
    }
    return call->operands.count && type_is_scalar(call->type);
}

static const Choice *find_choice(const Expr *call) {
    if (!is_on_scalars(call))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(choices); i++)
        if (choices[i].op == call->op.row->scalar && choices[i].dtypes >> operand_dtype(call) & 1)
            return &choices[i];
    return NULL;
}

static Word add_operation(Assembler *assembler, const Expr *call) {
    Word index;
    ADD_TO_TABLE(index, assembler->executable->operations,
                 (Operation){call->op.row, call->op.settings, call});
    return index;
}

void emit_operator(Assembler *assembler, const Expr *call, Operands arguments, Operand result) {
    const Choice *choice = find_choice(call);
    if (choice) {
        EMIT(assembler, call->location, choice->compute, result,
             arguments.items[choice->is_swapped], arguments.items[!choice->is_swapped]);
        if (strchr(opcode_traits(choice->compute)->format, FORMAT_OPERATION))
            emit_word(assembler, add_operation(assembler, call));
    } else if (is_on_scalars(call) && call->op.row->scalar != SCALAR_NONE) {
        EMIT(assembler, call->location, OP_SCALAR, result, arguments.items[0], LAST(arguments),
             add_operation(assembler, call), operand_dtype(call));
    } else if (is_on_scalars(call) && has_trait(call, TRAIT_CAST)) {
        EMIT(assembler, call->location, OP_CAST, result, arguments.items[0],
             call->type->tensor.dtype);
    } else {
        EMIT(assembler, call->location, OP_APPLY, result, add_operation(assembler, call));
        emit_list(assembler, arguments);
    }
}

bool can_branch_on(const Expr *expr) {
    const Choice *choice = expr->kind == EXPR_OPERATOR ? find_choice(expr) : NULL;
    return choice && scalar_traits(choice->op)->gives_bool;
}

void emit_jump_unless(Assembler *assembler, const Expr *comparison, Operands arguments,
                      Label label) {
    const Choice *choice = find_choice(comparison);
    if (!choice)
        UNREACHABLE();
    EMIT(assembler, comparison->location, choice->branch, arguments.items[choice->is_swapped],
         arguments.items[!choice->is_swapped], use_label(assembler, label));
}
