#include "codegen/translate.h"

#include "codegen/emitter.h"

#include <llvm-c/DebugInfo.h>
#include <stdlib.h>

static LLVMBasicBlockRef new_block(const Emitter *emitter, const char *name) {
    return LLVMAppendBasicBlockInContext(emitter->context, emitter->function, name);
}

static LLVMValueRef emit_constant(const Emitter *emitter, const Instruction *instruction) {
    if (instruction->dtype == DTYPE_FLOAT16)
        return constant_integer(emitter, DTYPE_UINT16, instruction->constant.float16);
    if (!dtype_is_float(instruction->dtype))
        return constant_integer(emitter, instruction->dtype, instruction->constant.integer);
    return LLVMConstReal(register_type(emitter, instruction->dtype, 1),
                         instruction->dtype == DTYPE_FLOAT32 ? instruction->constant.float32
                                                             : instruction->constant.float64);
}

static LLVMValueRef emit_half(const Emitter *emitter, const Instruction *instruction) {
    LLVMValueRef whole = value_of(emitter, instruction->a);
    int first = (int)instruction->immediate * instruction->lanes;
    if (instruction->lanes > 1)
        return emit_lanes(emitter, whole, first, instruction->lanes);
    return LLVMBuildExtractElement(emitter->builder, whole,
                                   constant_integer(emitter, DTYPE_INT32, first), "");
}

// Goes on in a new block if `condition` holds.
static LLVMValueRef continue_if(const Emitter *emitter, LLVMValueRef condition,
                                LLVMBasicBlockRef otherwise) {
    LLVMBasicBlockRef next = new_block(emitter, "next");
    LLVMValueRef branch = LLVMBuildCondBr(emitter->builder, condition, next, otherwise);
    LLVMPositionBuilderAtEnd(emitter->builder, next);
    return branch;
}

// The test stands before the loop and at its end, so the body is one block. The counter is its phi.
static LLVMValueRef emit_loop(const Emitter *emitter, const Instruction *loop) {
    LLVMValueRef begin = value_of(emitter, loop->a), end = value_of(emitter, loop->b);
    LLVMBasicBlockRef before = LLVMGetInsertBlock(emitter->builder);
    continue_if(emitter, LLVMBuildICmp(emitter->builder, LLVMIntSLT, begin, end, ""),
                new_block(emitter, "after"));
    LLVMValueRef counter = LLVMBuildPhi(emitter->builder, LLVMTypeOf(begin), "i");
    LLVMAddIncoming(counter, &begin, &before, 1);
    return counter;
}

bool has_simd_loop(const Kernel *kernel) {
    bool is_simple = false; // since the last such label
    EACH(i, kernel->instructions) {
        const Instruction *next = kernel->instructions.items[i];
        if (next->code == CODE_JUMP_UNLESS && next->b->immediate == LABEL_SIMD && is_simple)
            return true;
        is_simple = next->code == CODE_PLACE && next->a->immediate == LABEL_SIMD
                        ? true
                        : is_simple && next->lanes == 1 && next->code != CODE_REQUIRE;
    }
    return false;
}

// Keeps LLVM's vectoriser away from the loop that this branch closes.
static void mark_as_vectorised(const Emitter *emitter, LLVMValueRef branch) {
    static const char KIND[] = "llvm.loop", NAME[] = "llvm.loop.isvectorized";
    LLVMContextRef context = emitter->context;
    LLVMMetadataRef hint[] = {LLVMMDStringInContext2(context, NAME, sizeof NAME - 1),
                              LLVMValueAsMetadata(constant_integer(emitter, DTYPE_INT32, 1))};
    LLVMMetadataRef parts[] = {LLVMTemporaryMDNode(context, NULL, 0), // a loop's node lists itself
                               LLVMMDNodeInContext2(context, hint, COUNT_OF(hint))};
    LLVMMetadataRef node = LLVMMDNodeInContext2(context, parts, COUNT_OF(parts));
    LLVMMetadataReplaceAllUsesWith(parts[0], node);
    LLVMSetMetadata(branch, LLVMGetMDKindIDInContext(context, KIND, sizeof KIND - 1),
                    LLVMMetadataAsValue(context, node));
}

static LLVMValueRef emit_end(const Emitter *emitter, const Instruction *end) {
    LLVMBuilderRef builder = emitter->builder;
    LLVMValueRef counter = value_of(emitter, end->a);
    LLVMValueRef first_test = LLVMGetBasicBlockTerminator(LLVMGetIncomingBlock(counter, 0));
    LLVMBasicBlockRef last = LLVMGetInsertBlock(builder), after = LLVMGetSuccessor(first_test, 1);
    LLVMValueRef next = LLVMBuildNSWAdd(builder, counter,
                                        constant_integer(emitter, DTYPE_INT64, end->immediate), "");
    LLVMAddIncoming(counter, &next, &last, 1);
    LLVMValueRef goes_on = LLVMBuildICmp(builder, LLVMIntSLT, next, value_of(emitter, end->b), "");
    LLVMValueRef branch = LLVMBuildCondBr(builder, goes_on, LLVMGetSuccessor(first_test, 0), after);
    if (emitter->is_vectorised_later)
        mark_as_vectorised(emitter, branch);
    LLVMMoveBasicBlockAfter(after, last);
    LLVMPositionBuilderAtEnd(builder, after);
    return branch;
}

// An integer with a bit for each lane of the bools in the operand a.
static LLVMValueRef lane_bits(const Emitter *emitter, const Instruction *instruction) {
    LLVMTypeRef word = LLVMIntTypeInContext(emitter->context, (unsigned)instruction->a->lanes);
    return LLVMBuildBitCast(emitter->builder, value_of(emitter, instruction->a), word, "");
}

static LLVMValueRef emit_require(const Emitter *emitter, const Instruction *instruction) {
    LLVMValueRef bits = lane_bits(emitter, instruction), all = LLVMConstAllOnes(LLVMTypeOf(bits));
    return continue_if(emitter, LLVMBuildICmp(emitter->builder, LLVMIntEQ, bits, all, ""),
                       emitter->fault);
}

// Code that is known to be rare is moved out of the way, and registers are spilled only there.
static LLVMValueRef emit_jump_unless(const Emitter *emitter, const Instruction *jump) {
    LLVMValueRef branch = continue_if(emitter, value_of(emitter, jump->a),
                                      LLVMValueAsBasicBlock(value_of(emitter, jump->b)));
    if (jump->immediate == 1) {
        static const char KIND[] = "prof", NAME[] = "branch_weights";
        LLVMContextRef context = emitter->context;
        LLVMMetadataRef parts[] = {
            LLVMMDStringInContext2(context, NAME, sizeof NAME - 1),
            LLVMValueAsMetadata(constant_integer(emitter, DTYPE_INT32, 1)),
            LLVMValueAsMetadata(constant_integer(emitter, DTYPE_INT32, 2000))};
        LLVMSetMetadata(
            branch, LLVMGetMDKindIDInContext(context, KIND, sizeof KIND - 1),
            LLVMMetadataAsValue(context, LLVMMDNodeInContext2(context, parts, COUNT_OF(parts))));
    }
    return branch;
}

// LLVM moves a variable to registers unless its loads and stores are volatile.
static LLVMValueRef access_to(const Instruction *accumulator, LLVMValueRef access) {
    LLVMSetVolatile(access, accumulator->immediate == 1);
    return access;
}

static LLVMValueRef emit_accumulator(const Emitter *emitter, const Instruction *accumulator) {
    LLVMValueRef first = value_of(emitter, accumulator->a);
    LLVMValueRef variable = LLVMBuildAlloca(emitter->entry, LLVMTypeOf(first), "sum");
    access_to(accumulator, LLVMBuildStore(emitter->builder, first, variable));
    return variable;
}

static LLVMValueRef emit_place(const Emitter *emitter, LLVMBasicBlockRef block) {
    LLVMMoveBasicBlockAfter(block, LLVMGetInsertBlock(emitter->builder));
    LLVMPositionBuilderAtEnd(emitter->builder, block);
    return NULL;
}

static LLVMValueRef continue_if_zero(const Emitter *emitter, LLVMValueRef value) {
    return continue_if(emitter, LLVMBuildIsNull(emitter->builder, value, ""), emitter->fault);
}

static LLVMValueRef emit_recursion(const Emitter *emitter) {
    LLVMValueRef function = emitter->function, arguments[PARAMETER_PARTS + 1];
    LLVMGetParams(function, arguments);
    return LLVMBuildCall2(emitter->builder, LLVMGlobalGetValueType(function), function, arguments,
                          COUNT_OF(arguments), "");
}

static LLVMValueRef emit(Emitter *emitter, const Instruction *instruction) {
    LLVMBuilderRef builder = emitter->builder;
    LLVMTypeRef type = register_type(emitter, instruction->dtype, instruction->lanes);
    LLVMValueRef a = value_of(emitter, instruction->a);
    LLVMValueRef b = value_of(emitter, instruction->b);
    LLVMValueRef c = value_of(emitter, instruction->c);
    switch (instruction->code) {
    case CODE_CONSTANT: return emit_constant(emitter, instruction);
    case CODE_NUMBER: return emit_number(emitter, instruction);
    case CODE_PARAMETER: return LLVMGetParam(emitter->function, (unsigned)instruction->immediate);
    case CODE_LANE: return constant_ramp(emitter, instruction->dtype, 0, instruction->lanes);
    case CODE_SPLAT: return emit_splat(emitter, a, instruction->lanes);
    case CODE_ALTERNATE:
        return emit_alternate(emitter, value_of(emitter, instruction->a),
                              value_of(emitter, instruction->b));
    case CODE_HALF: return emit_half(emitter, instruction);
    case CODE_PRIMITIVE: return emit_primitive(emitter, instruction);
    case CODE_LIBRARY: return emit_library_call(emitter, instruction);
    case CODE_LOOKUP: return emit_lookup(emitter, instruction);
    case CODE_FMA:
        return emit_intrinsic(emitter, "llvm.fmuladd", &type, 1, (LLVMValueRef[]){a, b, c}, 3);
    case CODE_DOT: return emit_dot(emitter, instruction);
    case CODE_DOT_TOTAL: return emit_dot_total(emitter, instruction);
    case CODE_WIDEN: {
        LLVMTypeRef half = LLVMHalfTypeInContext(emitter->context);
        a = LLVMBuildBitCast(builder, a, LLVMVectorType(half, (unsigned)instruction->lanes), "");
        return LLVMBuildFPExt(builder, a, type, "");
    }
    case CODE_SELECT: return LLVMBuildSelect(builder, a, b, c, "");
    case CODE_CAST: return emit_cast(emitter, instruction);
    case CODE_BITS: return LLVMBuildBitCast(builder, a, type, "");
    case CODE_ANY: return LLVMBuildIsNotNull(builder, lane_bits(emitter, instruction), "");
    case CODE_LOAD: return emit_load(emitter, instruction);
    case CODE_STORE: return emit_store(emitter, instruction);
    case CODE_PREFETCH: return emit_prefetch(emitter, instruction);
    case CODE_ACCUMULATOR: return emit_accumulator(emitter, instruction);
    case CODE_READ: return access_to(instruction->a, LLVMBuildLoad2(builder, type, a, ""));
    case CODE_WRITE: return access_to(instruction->a, LLVMBuildStore(builder, b, a));
    case CODE_LOOP: return emit_loop(emitter, instruction);
    case CODE_END: return emit_end(emitter, instruction);
    case CODE_REQUIRE: return emit_require(emitter, instruction);
    case CODE_LABEL: return LLVMBasicBlockAsValue(new_block(emitter, "label"));
    case CODE_PLACE: return emit_place(emitter, LLVMValueAsBasicBlock(a));
    case CODE_JUMP: return LLVMBuildBr(builder, LLVMValueAsBasicBlock(a));
    case CODE_JUMP_UNLESS: return emit_jump_unless(emitter, instruction);
    case CODE_POLL: return continue_if_zero(emitter, emit_volatile_word(emitter, instruction));
    case CODE_RECURSE: return continue_if_zero(emitter, emit_recursion(emitter));
    case CODE_CALL: return continue_if_zero(emitter, emit_runtime_call(emitter, instruction));
    case CODE_CATCH: emitter->fault = LLVMValueAsBasicBlock(a); break;
    case CODE_LOCAL: return emit_local(emitter, instruction);
    }
    return NULL;
}

static void emit_return(const Emitter *emitter, KernelStatus status) {
    LLVMBuildRet(emitter->builder, constant_integer(emitter, DTYPE_INT32, status));
}

static void emit_body(Emitter *emitter, const Kernel *kernel) {
    LLVMPositionBuilderAtEnd(emitter->entry, new_block(emitter, "entry"));
    emitter->fault = new_block(emitter, "fault");
    LLVMPositionBuilderAtEnd(emitter->builder, emitter->fault);
    emit_return(emitter, KERNEL_FAULT);

    LLVMBasicBlockRef start = new_block(emitter, "start");
    LLVMPositionBuilderAtEnd(emitter->builder, start);
    EACH(i, kernel->instructions)
        emitter->values[i] = emit(emitter, kernel->instructions.items[i]);
    emit_return(emitter, KERNEL_DONE);
    LLVMBuildBr(emitter->entry, start);
}

LLVMValueRef translate_kernel(LLVMModuleRef module, Features features, const Kernel *kernel,
                              const char *name) {
    LLVMValueRef *values = calloc(2 * kernel->instructions.count + 1, sizeof *values);
    if (!values)
        return NULL;
    LLVMContextRef context = LLVMGetModuleContext(module);
    LLVMTypeRef pointer = LLVMPointerType(LLVMInt8TypeInContext(context), 0);
    LLVMTypeRef integer = LLVMInt64TypeInContext(context);
    LLVMTypeRef parameters[] = {pointer, pointer, integer, integer, integer};
    LLVMTypeRef type =
        LLVMFunctionType(LLVMInt32TypeInContext(context), parameters, COUNT_OF(parameters), false);
    Emitter emitter = {
        .context = context,
        .module = module,
        .features = features,
        .function = LLVMAddFunction(module, name, type),
        .builder = LLVMCreateBuilderInContext(context),
        .entry = LLVMCreateBuilderInContext(context),
        .values = values,
        .locals = values + kernel->instructions.count,
        .is_vectorised_later = has_simd_loop(kernel),
    };
    emit_body(&emitter, kernel);
    LLVMDisposeBuilder(emitter.builder);
    LLVMDisposeBuilder(emitter.entry);
    free(values);
    return emitter.function;
}
