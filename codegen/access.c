// Loads and stores. Memory is aligned to its elements only, and a bool there is a byte.
#include "codegen/emitter.h"

#include <llvm/Config/llvm-config.h>

static DType stored_dtype(const Instruction *instruction) {
    return instruction->dtype == DTYPE_BOOL ? DTYPE_UINT8 : instruction->dtype;
}

static unsigned alignment_of(const Instruction *instruction) {
    return (unsigned)dtype_size(instruction->dtype);
}

static LLVMValueRef point_to(LLVMBuilderRef builder, LLVMValueRef pointer, LLVMTypeRef type) {
    return LLVMBuildPointerCast(builder, pointer, LLVMPointerType(type, 0), "");
}

static LLVMValueRef load_parameter(const Emitter *emitter, unsigned parameter, LLVMTypeRef type,
                                   int64_t position) {
    LLVMValueRef array = point_to(emitter->entry, LLVMGetParam(emitter->function, parameter), type);
    LLVMValueRef index = constant_integer(emitter, DTYPE_INT64, position);
    return LLVMBuildLoad2(emitter->entry, type,
                          LLVMBuildGEP2(emitter->entry, type, array, &index, 1, ""), "");
}

LLVMValueRef emit_number(const Emitter *emitter, const Instruction *instruction) {
    return load_parameter(emitter, PARAMETER_NUMBERS, register_type(emitter, DTYPE_INT64, 1),
                          instruction->immediate);
}

LLVMValueRef emit_volatile_word(const Emitter *emitter, const Instruction *instruction) {
    LLVMTypeRef word = register_type(emitter, DTYPE_INT64, 1);
    LLVMValueRef address = load_parameter(emitter, PARAMETER_BUFFERS, LLVMPointerType(word, 0),
                                          instruction->immediate);
    LLVMValueRef value = LLVMBuildLoad2(emitter->builder, word, address, "");
    LLVMSetVolatile(value, true);
    return value;
}

LLVMValueRef emit_lookup(const Emitter *emitter, const Instruction *instruction) {
    LLVMBuilderRef builder = emitter->builder;
    const Lookup *table = instruction->table;
    LLVMValueRef bytes = LLVMConstStringInContext(emitter->context, (const char *)table->items,
                                                  table->count * sizeof(double), true);
    LLVMValueRef global = LLVMAddGlobal(emitter->module, LLVMTypeOf(bytes), "table");
    LLVMSetInitializer(global, bytes);
    LLVMSetGlobalConstant(global, true);
    LLVMSetLinkage(global, LLVMPrivateLinkage);
    LLVMSetAlignment(global, sizeof(double));
    LLVMTypeRef real = register_type(emitter, DTYPE_FLOAT64, 1);
    LLVMValueRef start = LLVMBuildBitCast(builder, global, LLVMPointerType(real, 0), "");
    LLVMValueRef indices = value_of(emitter, instruction->a);
    if (instruction->lanes == 1)
        return LLVMBuildLoad2(builder, real, LLVMBuildGEP2(builder, real, start, &indices, 1, ""),
                              "");
    LLVMValueRef items = LLVMGetPoison(register_type(emitter, DTYPE_FLOAT64, instruction->lanes));
    for (int i = 0; i < instruction->lanes; i++) {
        LLVMValueRef lane = constant_integer(emitter, DTYPE_INT32, i);
        LLVMValueRef index = LLVMBuildExtractElement(builder, indices, lane, "");
        LLVMValueRef item =
            LLVMBuildLoad2(builder, real, LLVMBuildGEP2(builder, real, start, &index, 1, ""), "");
        items = LLVMBuildInsertElement(builder, items, item, lane, "");
    }
    return items;
}

LLVMValueRef emit_local(const Emitter *emitter, const Instruction *instruction) {
    enum { ALIGNMENT = 32 };
    LLVMTypeRef type = LLVMArrayType(register_type(emitter, DTYPE_UINT8, 1),
                                     (unsigned)instruction->a->constant.integer);
    LLVMValueRef local = emitter->locals[-instruction->immediate] =
        LLVMBuildAlloca(emitter->entry, type, "local");
    LLVMSetAlignment(local, ALIGNMENT);
    return local;
}

LLVMValueRef emit_runtime_call(const Emitter *emitter, const Instruction *instruction) {
    LLVMTypeRef bytes = LLVMPointerType(register_type(emitter, DTYPE_UINT8, 1), 0);
    LLVMTypeRef type =
        LLVMFunctionType(register_type(emitter, DTYPE_INT32, 1),
                         (LLVMTypeRef[]){bytes, register_type(emitter, DTYPE_INT64, 1)}, 2, false);
    LLVMTypeRef pointer = LLVMPointerType(type, 0);
    LLVMValueRef runtime =
        load_parameter(emitter, PARAMETER_BUFFERS, bytes, instruction->immediate);
    LLVMValueRef function =
        LLVMBuildLoad2(emitter->builder, pointer, point_to(emitter->builder, runtime, pointer), "");
    return LLVMBuildCall2(emitter->builder, type, function,
                          (LLVMValueRef[]){runtime, value_of(emitter, instruction->a)}, 2, "");
}

// A pointer to an element, or a vector of them.
static LLVMValueRef address_of(const Emitter *emitter, const Instruction *instruction) {
    LLVMTypeRef element = register_type(emitter, stored_dtype(instruction), 1);
    LLVMValueRef buffer =
        instruction->immediate < 0
            ? point_to(emitter->builder, emitter->locals[-instruction->immediate], element)
            : load_parameter(emitter, PARAMETER_BUFFERS, LLVMPointerType(element, 0),
                             instruction->immediate);
    LLVMValueRef index = value_of(emitter, instruction->a);
    return LLVMBuildGEP2(emitter->builder, element, buffer, &index, 1, "");
}

static LLVMValueRef mask_of(const Emitter *emitter, const Instruction *instruction) {
    LLVMBuilderRef builder = emitter->builder;
    int lanes = instruction->lanes;
    if (!instruction->active)
        return LLVMConstAllOnes(register_type(emitter, DTYPE_BOOL, lanes));
    LLVMValueRef count = value_of(emitter, instruction->active);
    LLVMValueRef all = constant_integer(emitter, DTYPE_INT64, lanes);
    count = LLVMBuildSelect(builder, LLVMBuildICmp(builder, LLVMIntSLT, count, all, ""), count, all,
                            "");
    count = LLVMBuildTrunc(builder, count, register_type(emitter, DTYPE_INT32, 1), "");
    return LLVMBuildICmp(builder, LLVMIntSLT, constant_ramp(emitter, DTYPE_INT32, 0, lanes),
                         emit_splat(emitter, count, lanes), "");
}

// How many adjacent elements an unmasked load or store moves, or 0 if it needs a mask. A constant
// count avoids the mask: on most CPUs a masked store is slow, and so is reading it back.
static int plain_count(const Instruction *instruction) {
    if (instruction->a->lanes > 1)
        return 0;
    if (!instruction->active)
        return instruction->lanes;
    bool is_known = instruction->active->code == CODE_CONSTANT;
    int64_t count = is_known ? instruction->active->constant.integer : 0;
    return count > 0 ? (int)count : 0;
}

// Calls a masked intrinsic whose arguments are: `value` if it stores, the address, the alignment,
// the mask, and zeros if it loads.
static LLVMValueRef emit_masked(const Emitter *emitter, const Instruction *instruction,
                                LLVMValueRef value) {
    static const char *const names[2][2] = {{"llvm.masked.load", "llvm.masked.store"},
                                            {"llvm.masked.gather", "llvm.masked.scatter"}};
    bool is_scattered = instruction->a->lanes > 1;
    LLVMTypeRef type = register_type(emitter, stored_dtype(instruction), instruction->lanes);
    LLVMValueRef address = address_of(emitter, instruction), arguments[4];
    if (!is_scattered)
        address = point_to(emitter->builder, address, type);
    unsigned count = 0;
    if (value)
        arguments[count++] = value;
    arguments[count++] = address;
    if (LLVM_VERSION_MAJOR < 22) // later ones take it from an attribute, or assume the least
        arguments[count++] = constant_integer(emitter, DTYPE_INT32, alignment_of(instruction));
    arguments[count++] = mask_of(emitter, instruction);
    if (!value)
        arguments[count++] = LLVMConstNull(type);
    return emit_intrinsic(emitter, names[is_scattered][value != NULL],
                          (LLVMTypeRef[]){type, LLVMTypeOf(address)}, 2, arguments, count);
}

static LLVMValueRef load_plainly(const Emitter *emitter, const Instruction *instruction,
                                 int count) {
    LLVMTypeRef type = register_type(emitter, stored_dtype(instruction), 1);
    if (instruction->lanes > 1)
        type = LLVMVectorType(type, (unsigned)count);
    LLVMValueRef address = point_to(emitter->builder, address_of(emitter, instruction), type);
    LLVMValueRef value = LLVMBuildLoad2(emitter->builder, type, address, "");
    LLVMSetAlignment(value, alignment_of(instruction));
    return count < instruction->lanes ? emit_lanes(emitter, value, 0, instruction->lanes) : value;
}

LLVMValueRef emit_load(const Emitter *emitter, const Instruction *instruction) {
    int count = plain_count(instruction);
    LLVMValueRef value =
        count ? load_plainly(emitter, instruction, count) : emit_masked(emitter, instruction, NULL);
    if (instruction->dtype != DTYPE_BOOL)
        return value;
    return LLVMBuildICmp(emitter->builder, LLVMIntNE, value, LLVMConstNull(LLVMTypeOf(value)), "");
}

LLVMValueRef emit_store(const Emitter *emitter, const Instruction *instruction) {
    LLVMBuilderRef builder = emitter->builder;
    LLVMValueRef value = value_of(emitter, instruction->b);
    if (instruction->dtype == DTYPE_BOOL)
        value = LLVMBuildZExt(builder, value,
                              register_type(emitter, DTYPE_UINT8, instruction->lanes), "");
    int count = plain_count(instruction);
    if (!count)
        return emit_masked(emitter, instruction, value);
    if (count < instruction->lanes)
        value = emit_lanes(emitter, value, 0, count);
    LLVMValueRef address = point_to(builder, address_of(emitter, instruction), LLVMTypeOf(value));
    LLVMValueRef store = LLVMBuildStore(builder, value, address);
    LLVMSetAlignment(store, alignment_of(instruction));
    return store;
}

LLVMValueRef emit_prefetch(const Emitter *emitter, const Instruction *instruction) {
    enum { FOR_READING = 0, INTO_SECOND_LEVEL = 2, DATA_CACHE = 1 };
    LLVMValueRef address = point_to(emitter->builder, address_of(emitter, instruction),
                                    register_type(emitter, DTYPE_UINT8, 1));
    LLVMValueRef arguments[] = {address, constant_integer(emitter, DTYPE_INT32, FOR_READING),
                                constant_integer(emitter, DTYPE_INT32, INTO_SECOND_LEVEL),
                                constant_integer(emitter, DTYPE_INT32, DATA_CACHE)};
    return emit_intrinsic(emitter, "llvm.prefetch", (LLVMTypeRef[]){LLVMTypeOf(address)}, 1,
                          arguments, COUNT_OF(arguments));
}
