// Sums of the products of four bytes, in the best instructions that the CPU has. All are exact.
#include "codegen/emitter.h"

#include <stdio.h>

typedef struct Factor {
    LLVMValueRef words;
    bool is_signed;
} Factor;

static int lanes_of(LLVMValueRef vector) { return (int)LLVMGetVectorSize(LLVMTypeOf(vector)); }

// The same bits, as a vector of another element type.
static LLVMValueRef viewed_as(const Emitter *emitter, LLVMValueRef vector, DType dtype) {
    int bits = lanes_of(vector) * (int)LLVMGetIntTypeWidth(LLVMGetElementType(LLVMTypeOf(vector)));
    LLVMTypeRef type = register_type(emitter, dtype, bits / 8 / (int)dtype_size(dtype));
    return LLVMBuildBitCast(emitter->builder, vector, type, "");
}

static LLVMValueRef filled_like(const Emitter *emitter, LLVMValueRef vector, int64_t value) {
    LLVMTypeRef element = LLVMGetElementType(LLVMTypeOf(vector));
    return emit_splat(emitter, LLVMConstInt(element, (unsigned long long)value, true),
                      lanes_of(vector));
}

// Byte `index` of each element of `dtype`, extended to that type.
static LLVMValueRef byte_of(const Emitter *emitter, Factor factor, DType dtype, int index) {
    LLVMBuilderRef builder = emitter->builder;
    LLVMValueRef bits = viewed_as(emitter, factor.words, dtype);
    int spare = 8 * ((int)dtype_size(dtype) - 1);
    if (spare > 8 * index)
        bits = LLVMBuildShl(builder, bits, filled_like(emitter, bits, spare - 8 * index), "");
    return LLVMBuildBinOp(builder, factor.is_signed ? LLVMAShr : LLVMLShr, bits,
                          filled_like(emitter, bits, spare), "");
}

static LLVMValueRef plain_dot(const Emitter *emitter, Factor a, Factor b, LLVMValueRef sum) {
    for (int index = 0; index < 4; index++) {
        LLVMValueRef left = byte_of(emitter, a, DTYPE_INT32, index);
        LLVMValueRef right = byte_of(emitter, b, DTYPE_INT32, index);
        sum = LLVMBuildAdd(emitter->builder, sum, LLVMBuildMul(emitter->builder, left, right, ""),
                           "");
    }
    return sum;
}

// ---- x86-64

// Its operands are passed as the types that this LLVM declares, which differ between releases.
static LLVMValueRef call_x86(const Emitter *emitter, const char *name, LLVMValueRef *operands,
                             unsigned count) {
    LLVMValueRef callee = LLVMGetIntrinsicDeclaration(
        emitter->module, LLVMLookupIntrinsicID(name, strlen(name)), NULL, 0);
    for (unsigned i = 0; i < count; i++)
        operands[i] = LLVMBuildBitCast(emitter->builder, operands[i],
                                       LLVMTypeOf(LLVMGetParam(callee, i)), "");
    return LLVMBuildCall2(emitter->builder, LLVMGlobalGetValueType(callee), callee, operands, count,
                          "");
}

// The products of int16s, added in pairs.
static LLVMValueRef pmaddwd(const Emitter *emitter, LLVMValueRef a, LLVMValueRef b) {
    int lanes = lanes_of(a);
    const char *name = lanes == 8    ? "llvm.x86.sse2.pmadd.wd"
                       : lanes == 16 ? "llvm.x86.avx2.pmadd.wd"
                                     : "llvm.x86.avx512.pmaddw.d.512";
    return call_x86(emitter, name, (LLVMValueRef[]){a, b}, 2);
}

static LLVMValueRef add_halves(const Emitter *emitter, LLVMValueRef pairs) {
    pairs = viewed_as(emitter, pairs, DTYPE_INT16);
    return pmaddwd(emitter, pairs, filled_like(emitter, pairs, 1));
}

// LLVM would regroup a chain of integer additions as a tree, and so run out of registers. An empty
// piece of assembly hides the chain from it.
static LLVMValueRef kept_in_order(const Emitter *emitter, LLVMValueRef sum) {
    char code[] = "", constraints[] = "=v,0";
    LLVMTypeRef vector = LLVMTypeOf(sum), type = LLVMFunctionType(vector, &vector, 1, false);
    LLVMValueRef nothing = LLVMGetInlineAsm(type, code, 0, constraints, sizeof constraints - 1,
                                            false, false, LLVMInlineAsmDialectATT, false);
    return LLVMBuildCall2(emitter->builder, type, nothing, &sum, 1, "");
}

// Whether narrow products go through pmaddubsw, which leaves two sums of 16 bits in each lane.
static bool sums_in_halves(const Emitter *emitter, int lanes) {
    Features features = emitter->features;
    return features.is_x86 && !features.has_dot && lanes >= 8 && 4 * lanes <= features.vector_bytes;
}

static LLVMValueRef x86_dot(const Emitter *emitter, Factor a, Factor b, LLVMValueRef sum, int dot) {
    LLVMBuilderRef builder = emitter->builder;
    int lanes = lanes_of(sum);
    LLVMValueRef unsigned_side = (a.is_signed ? b : a).words, other = (a.is_signed ? a : b).words;
    if (a.is_signed != b.is_signed && emitter->features.has_dot) {
        char name[64];
        snprintf(name, sizeof name, "llvm.x86.avx512.vpdpbusd.%d", 32 * lanes);
        return call_x86(emitter, name, (LLVMValueRef[]){sum, unsigned_side, other}, 3);
    }
    if (dot & DOT_NARROW && sums_in_halves(emitter, lanes)) {
        LLVMValueRef pairs = call_x86(
            emitter, lanes == 8 ? "llvm.x86.avx2.pmadd.ub.sw" : "llvm.x86.avx512.pmaddubs.w.512",
            (LLVMValueRef[]){unsigned_side, other}, 2);
        if (!(dot & DOT_PARTIAL))
            return kept_in_order(emitter,
                                 LLVMBuildAdd(builder, sum, add_halves(emitter, pairs), ""));
        pairs = LLVMBuildAdd(builder, viewed_as(emitter, sum, DTYPE_INT16), pairs, "");
        return kept_in_order(emitter, viewed_as(emitter, pairs, DTYPE_INT32));
    }
    for (int index = 0; index < 2; index++) {
        LLVMValueRef left = byte_of(emitter, a, DTYPE_INT16, index);
        sum = LLVMBuildAdd(builder, sum,
                           pmaddwd(emitter, left, byte_of(emitter, b, DTYPE_INT16, index)), "");
        sum = kept_in_order(emitter, sum);
    }
    return sum;
}

// ---- AArch64

static LLVMValueRef call_dot(const Emitter *emitter, bool is_signed, LLVMValueRef sum,
                             LLVMValueRef a, LLVMValueRef b) {
    return emit_intrinsic(emitter, is_signed ? "llvm.aarch64.neon.sdot" : "llvm.aarch64.neon.udot",
                          (LLVMTypeRef[]){LLVMTypeOf(sum), LLVMTypeOf(a)}, 2,
                          (LLVMValueRef[]){sum, a, b}, 3);
}

// Its operands have one signedness. An unsigned byte is a signed one plus 128.
static LLVMValueRef neon_dot(const Emitter *emitter, Factor a, Factor b, LLVMValueRef sum) {
    LLVMValueRef first = viewed_as(emitter, (a.is_signed ? b : a).words, DTYPE_INT8);
    LLVMValueRef second = viewed_as(emitter, (a.is_signed ? a : b).words, DTYPE_INT8);
    if (a.is_signed == b.is_signed)
        return call_dot(emitter, a.is_signed, sum, first, second);
    LLVMValueRef top = filled_like(emitter, first, INT8_MIN);
    sum = call_dot(emitter, true, sum, LLVMBuildXor(emitter->builder, first, top, ""), second);
    return LLVMBuildSub(emitter->builder, sum,
                        call_dot(emitter, true, LLVMConstNull(LLVMTypeOf(sum)), top, second), "");
}

// The product of two bytes fits in 16 bits.
static LLVMValueRef neon_pairs(const Emitter *emitter, Factor a, Factor b, LLVMValueRef sum) {
    const char *name =
        a.is_signed || b.is_signed ? "llvm.aarch64.neon.saddlp" : "llvm.aarch64.neon.uaddlp";
    for (int index = 0; index < 2; index++) {
        LLVMValueRef left = byte_of(emitter, a, DTYPE_INT16, index);
        LLVMValueRef products =
            LLVMBuildMul(emitter->builder, left, byte_of(emitter, b, DTYPE_INT16, index), "");
        LLVMTypeRef types[] = {LLVMTypeOf(sum), LLVMTypeOf(products)};
        sum = LLVMBuildAdd(emitter->builder, sum,
                           emit_intrinsic(emitter, name, types, 2, &products, 1), "");
    }
    return sum;
}

LLVMValueRef emit_dot(const Emitter *emitter, const Instruction *instruction) {
    int dot = (int)instruction->immediate;
    Factor a = {value_of(emitter, instruction->a), dot & DOT_SIGNED_LEFT};
    Factor b = {value_of(emitter, instruction->b), dot & DOT_SIGNED_RIGHT};
    LLVMValueRef sum = value_of(emitter, instruction->c);
    Features features = emitter->features;
    if (instruction->lanes < 4 || 4 * instruction->lanes > features.vector_bytes)
        return plain_dot(emitter, a, b, sum);
    if (features.is_x86)
        return x86_dot(emitter, a, b, sum, dot);
    return features.has_dot ? neon_dot(emitter, a, b, sum) : neon_pairs(emitter, a, b, sum);
}

LLVMValueRef emit_dot_total(const Emitter *emitter, const Instruction *instruction) {
    LLVMValueRef partial = value_of(emitter, instruction->a);
    return sums_in_halves(emitter, instruction->lanes) ? add_halves(emitter, partial) : partial;
}
