// Primitives, casts and calls of the C library. No fast-math flag is ever set.
#include "codegen/emitter.h"

#include <stdio.h>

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
    [SCALAR_SHIFT_LEFT] = {NULL, false, 0, LLVMShl, LLVMShl},
    [SCALAR_SHIFT_RIGHT] = {NULL, false, 0, LLVMAShr, LLVMLShr},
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

static LLVMTypeRef library_type(const Emitter *emitter, const Instruction *call, int lanes) {
    LLVMTypeRef real = register_type(emitter, call->dtype, lanes);
    return LLVMFunctionType(real, (LLVMTypeRef[]){real, real}, call->b ? 2 : 1, false);
}

static LLVMValueRef call_function(LLVMBuilderRef builder, LLVMValueRef callee,
                                  LLVMValueRef *arguments) {
    return LLVMBuildCall2(builder, LLVMGlobalGetValueType(callee), callee, arguments,
                          LLVMCountParams(callee), "");
}

static LLVMValueRef library_function(const Emitter *emitter, const Instruction *call) {
    LLVMValueRef function = LLVMGetNamedFunction(emitter->module, call->function);
    return function
               ? function
               : LLVMAddFunction(emitter->module, call->function, library_type(emitter, call, 1));
}

// A helper that calls a scalar libm function for each lane. Inline, each call would spill the live
// vectors, which is slow to compile.
static LLVMValueRef lanewise_function(const Emitter *emitter, const Instruction *call) {
    char name[64];
    snprintf(name, sizeof name, "%s.%d", call->function, call->lanes);
    LLVMValueRef function = LLVMGetNamedFunction(emitter->module, name);
    if (function)
        return function;
    function = LLVMAddFunction(emitter->module, name, library_type(emitter, call, call->lanes));
    LLVMSetLinkage(function, LLVMInternalLinkage);
    LLVMBuilderRef builder = LLVMCreateBuilderInContext(emitter->context);
    LLVMPositionBuilderAtEnd(builder,
                             LLVMAppendBasicBlockInContext(emitter->context, function, ""));
    LLVMValueRef result = LLVMGetParam(function, 0);
    for (int lane = 0; lane < call->lanes; lane++) {
        LLVMValueRef index = constant_integer(emitter, DTYPE_INT32, lane), arguments[2];
        for (unsigned i = 0; i < (call->b ? 2 : 1); i++)
            arguments[i] = LLVMBuildExtractElement(builder, LLVMGetParam(function, i), index, "");
        LLVMValueRef element = call_function(builder, library_function(emitter, call), arguments);
        result = LLVMBuildInsertElement(builder, result, element, index, "");
    }
    LLVMBuildRet(builder, result);
    LLVMDisposeBuilder(builder);
    return function;
}

LLVMValueRef emit_library_call(const Emitter *emitter, const Instruction *instruction) {
    LLVMValueRef operands[] = {value_of(emitter, instruction->a),
                               value_of(emitter, instruction->b)};
    LLVMValueRef callee = instruction->lanes == 1 ? library_function(emitter, instruction)
                                                  : lanewise_function(emitter, instruction);
    return call_function(emitter->builder, callee, operands);
}

static LLVMValueRef choose(const Emitter *emitter, LLVMRealPredicate test, LLVMValueRef x,
                           LLVMValueRef bound, LLVMValueRef yes, LLVMValueRef no) {
    return LLVMBuildSelect(emitter->builder, LLVMBuildFCmp(emitter->builder, test, x, bound, ""),
                           yes, no, "");
}

// A saturating cast through int32, which x86 has for vectors. LLVM's own goes lane by lane.
static LLVMValueRef emit_saturated(const Emitter *emitter, const Instruction *cast) {
    LLVMValueRef x = value_of(emitter, cast->a);
    LLVMTypeRef real = register_type(emitter, cast->a->dtype, 1);
    bool is_signed = dtype_class(cast->dtype) == CLASS_SIGNED;
    int64_t most = ((int64_t)1 << (8 * dtype_size(cast->dtype) - is_signed)) - 1;
    LLVMValueRef low =
        emit_splat(emitter, LLVMConstReal(real, is_signed ? -1.0 - (double)most : 0), cast->lanes);
    LLVMValueRef high = emit_splat(emitter, LLVMConstReal(real, (double)most), cast->lanes);
    if (is_signed)
        x = choose(emitter, LLVMRealORD, x, x, x, LLVMConstNull(LLVMTypeOf(x)));
    x = choose(emitter, LLVMRealOGT, x, low, x, low);
    if (cast->dtype != DTYPE_INT32)
        x = choose(emitter, LLVMRealOLT, x, high, x, high);
    LLVMValueRef whole =
        LLVMBuildFPToSI(emitter->builder, x, register_type(emitter, DTYPE_INT32, cast->lanes), "");
    if (cast->dtype == DTYPE_INT32) // whose largest is no float32
        return choose(
            emitter, LLVMRealOLT, x, high, whole,
            emit_splat(emitter, constant_integer(emitter, DTYPE_INT32, most), cast->lanes));
    return LLVMBuildTrunc(emitter->builder, whole, register_type(emitter, cast->dtype, cast->lanes),
                          "");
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
    if (from == CLASS_FLOAT && emitter->features.is_x86 && instruction->lanes > 1 &&
        (dtype_size(instruction->dtype) < 4 || instruction->dtype == DTYPE_INT32))
        return emit_saturated(emitter, instruction);
    if (from == CLASS_FLOAT)
        return emit_intrinsic(emitter, to == CLASS_SIGNED ? "llvm.fptosi.sat" : "llvm.fptoui.sat",
                              (LLVMTypeRef[]){type, LLVMTypeOf(value)}, 2, &value, 1);
    if (to == CLASS_FLOAT)
        return LLVMBuildCast(builder, from == CLASS_SIGNED ? LLVMSIToFP : LLVMUIToFP, value, type,
                             "");
    return LLVMBuildIntCast2(builder, value, type, from == CLASS_SIGNED, "");
}
