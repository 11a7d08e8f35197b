// Primitives, casts and calls of the C library. No fast-math flag is ever set.
#include "codegen/emitter.h"

// How LLVM spells a primitive on floats, on signed integers and on the rest.
typedef struct Spelling {
    const char *intrinsic;
    bool is_comparison;
    int real, with_sign, without_sign; // opcodes or predicates
} Spelling;

static const Spelling spellings[] = {
    [SCALAR_ADD] = {NULL, false, LLVMFAdd, LLVMAdd, LLVMAdd},
    [SCALAR_SUBTRACT] = {NULL, false, LLVMFSub, LLVMSub, LLVMSub},
    [SCALAR_MULTIPLY] = {NULL, false, LLVMFMul, LLVMMul, LLVMMul},
    [SCALAR_DIVIDE] = {NULL, false, LLVMFDiv, LLVMSDiv, LLVMUDiv},
    [SCALAR_MOD] = {NULL, false, LLVMFRem, LLVMSRem, LLVMURem},
    [SCALAR_AND] = {NULL, false, 0, LLVMAnd, LLVMAnd},
    [SCALAR_OR] = {NULL, false, 0, LLVMOr, LLVMOr},
    [SCALAR_XOR] = {NULL, false, 0, LLVMXor, LLVMXor},
    [SCALAR_EQUAL] = {NULL, true, LLVMRealOEQ, LLVMIntEQ, LLVMIntEQ},
    [SCALAR_NOT_EQUAL] = {NULL, true, LLVMRealUNE, LLVMIntNE, LLVMIntNE},
    [SCALAR_LESS] = {NULL, true, LLVMRealOLT, LLVMIntSLT, LLVMIntULT},
    [SCALAR_LESS_EQUAL] = {NULL, true, LLVMRealOLE, LLVMIntSLE, LLVMIntULE},
    [SCALAR_GREATER] = {NULL, true, LLVMRealOGT, LLVMIntSGT, LLVMIntUGT},
    [SCALAR_GREATER_EQUAL] = {NULL, true, LLVMRealOGE, LLVMIntSGE, LLVMIntUGE},
    [SCALAR_ABS] = {.intrinsic = "llvm.fabs"},
    [SCALAR_FLOOR] = {.intrinsic = "llvm.floor"},
    [SCALAR_CEIL] = {.intrinsic = "llvm.ceil"},
    [SCALAR_TRUNC] = {.intrinsic = "llvm.trunc"},
    [SCALAR_ROUND] = {.intrinsic = "llvm.round"},
    [SCALAR_SQRT] = {.intrinsic = "llvm.sqrt"},
};

LLVMValueRef emit_primitive(const Emitter *emitter, const Instruction *instruction) {
    LLVMValueRef a = value_of(emitter, instruction->a);
    const Spelling *spelling = &spellings[instruction->op];
    if (instruction->op == SCALAR_NEGATE)
        return LLVMBuildFNeg(emitter->builder, a, "");
    if (spelling->intrinsic)
        return emit_intrinsic(emitter, spelling->intrinsic, (LLVMTypeRef[]){LLVMTypeOf(a)}, 1, &a,
                              1);
    LLVMValueRef b = value_of(emitter, instruction->b);
    DTypeClass class = dtype_class(instruction->a->dtype);
    int code = class == CLASS_FLOAT    ? spelling->real
               : class == CLASS_SIGNED ? spelling->with_sign
                                       : spelling->without_sign;
    if (!spelling->is_comparison)
        return LLVMBuildBinOp(emitter->builder, (LLVMOpcode)code, a, b, "");
    return class == CLASS_FLOAT ? LLVMBuildFCmp(emitter->builder, (LLVMRealPredicate)code, a, b, "")
                                : LLVMBuildICmp(emitter->builder, (LLVMIntPredicate)code, a, b, "");
}

LLVMValueRef emit_library_call(const Emitter *emitter, const Instruction *instruction) {
    LLVMBuilderRef builder = emitter->builder;
    unsigned count = instruction->b ? 2 : 1;
    LLVMTypeRef real = register_type(emitter, instruction->dtype, 1);
    LLVMTypeRef type = LLVMFunctionType(real, (LLVMTypeRef[]){real, real}, count, false);
    LLVMValueRef callee = LLVMGetNamedFunction(emitter->module, instruction->function);
    if (!callee)
        callee = LLVMAddFunction(emitter->module, instruction->function, type);
    LLVMValueRef operands[] = {value_of(emitter, instruction->a),
                               instruction->b ? value_of(emitter, instruction->b) : NULL};
    if (instruction->lanes == 1)
        return LLVMBuildCall2(builder, type, callee, operands, count, "");
    LLVMValueRef result = operands[0];
    for (int lane = 0; lane < instruction->lanes; lane++) {
        LLVMValueRef index = constant_integer(emitter, DTYPE_INT32, lane), arguments[2];
        for (unsigned i = 0; i < count; i++)
            arguments[i] = LLVMBuildExtractElement(builder, operands[i], index, "");
        LLVMValueRef element = LLVMBuildCall2(builder, type, callee, arguments, count, "");
        result = LLVMBuildInsertElement(builder, result, element, index, "");
    }
    return result;
}

LLVMValueRef emit_cast(const Emitter *emitter, const Instruction *instruction) {
    LLVMBuilderRef builder = emitter->builder;
    LLVMValueRef value = value_of(emitter, instruction->a), zero = LLVMConstNull(LLVMTypeOf(value));
    LLVMTypeRef type = register_type(emitter, instruction->dtype, instruction->lanes);
    DTypeClass from = dtype_class(instruction->a->dtype), to = dtype_class(instruction->dtype);
    if (to == CLASS_BOOL)
        return from == CLASS_FLOAT ? LLVMBuildFCmp(builder, LLVMRealUNE, value, zero, "")
                                   : LLVMBuildICmp(builder, LLVMIntNE, value, zero, "");
    if (from == CLASS_FLOAT && to == CLASS_FLOAT)
        return LLVMBuildFPCast(builder, value, type, "");
    if (from == CLASS_FLOAT)
        return emit_intrinsic(emitter, to == CLASS_SIGNED ? "llvm.fptosi.sat" : "llvm.fptoui.sat",
                              (LLVMTypeRef[]){type, LLVMTypeOf(value)}, 2, &value, 1);
    if (to == CLASS_FLOAT)
        return LLVMBuildCast(builder, from == CLASS_SIGNED ? LLVMSIToFP : LLVMUIToFP, value, type,
                             "");
    return LLVMBuildIntCast2(builder, value, type, from == CLASS_SIGNED, "");
}
