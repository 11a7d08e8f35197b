#include "codegen/emitter.h"

LLVMTypeRef register_type(const Emitter *emitter, DType dtype, int lanes) {
    unsigned bits = dtype == DTYPE_BOOL ? 1 : 8 * (unsigned)dtype_size(dtype);
    LLVMTypeRef type = dtype == DTYPE_FLOAT32   ? LLVMFloatTypeInContext(emitter->context)
                       : dtype == DTYPE_FLOAT64 ? LLVMDoubleTypeInContext(emitter->context)
                                                : LLVMIntTypeInContext(emitter->context, bits);
    return lanes == 1 ? type : LLVMVectorType(type, (unsigned)lanes);
}

LLVMValueRef constant_integer(const Emitter *emitter, DType dtype, int64_t value) {
    return LLVMConstInt(register_type(emitter, dtype, 1), (unsigned long long)value,
                        dtype_class(dtype) == CLASS_SIGNED);
}

LLVMValueRef constant_ramp(const Emitter *emitter, DType dtype, int first, int lanes) {
    LLVMValueRef numbers[LANE_LIMIT];
    for (int lane = 0; lane < lanes; lane++)
        numbers[lane] = constant_integer(emitter, dtype, first + lane);
    return LLVMConstVector(numbers, (unsigned)lanes);
}

LLVMValueRef emit_splat(const Emitter *emitter, LLVMValueRef scalar, int lanes) {
    LLVMValueRef blank = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(scalar), (unsigned)lanes));
    LLVMValueRef first = LLVMBuildInsertElement(emitter->builder, blank, scalar,
                                                constant_integer(emitter, DTYPE_INT32, 0), "");
    return LLVMBuildShuffleVector(emitter->builder, first, blank,
                                  LLVMConstNull(register_type(emitter, DTYPE_INT32, lanes)), "");
}

LLVMValueRef emit_lanes(const Emitter *emitter, LLVMValueRef vector, int first, int lanes) {
    int size = (int)LLVMGetVectorSize(LLVMTypeOf(vector));
    LLVMValueRef picks[LANE_LIMIT];
    for (int lane = 0; lane < lanes; lane++)
        picks[lane] =
            constant_integer(emitter, DTYPE_INT32, first + lane < size ? first + lane : size);
    return LLVMBuildShuffleVector(emitter->builder, vector, LLVMConstNull(LLVMTypeOf(vector)),
                                  LLVMConstVector(picks, (unsigned)lanes), "");
}

LLVMValueRef emit_alternate(const Emitter *emitter, LLVMValueRef a, LLVMValueRef b) {
    int lanes = (int)LLVMGetVectorSize(LLVMTypeOf(a));
    LLVMValueRef picks[LANE_LIMIT];
    for (int lane = 0; lane < lanes; lane++)
        picks[lane] = constant_integer(emitter, DTYPE_INT32, 2 * lane + (2 * lane >= lanes));
    return LLVMBuildShuffleVector(emitter->builder, a, b, LLVMConstVector(picks, (unsigned)lanes),
                                  "");
}

LLVMValueRef emit_intrinsic(const Emitter *emitter, const char *name, LLVMTypeRef *types,
                            size_t type_count, LLVMValueRef *arguments, unsigned count) {
    unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
    LLVMValueRef callee = LLVMGetIntrinsicDeclaration(emitter->module, id, types, type_count);
    return LLVMBuildCall2(emitter->builder, LLVMGlobalGetValueType(callee), callee, arguments,
                          count, "");
}
