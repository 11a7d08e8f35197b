// The state of one translation, and the helpers that its files share.
#pragma once

#include "codegen/translate.h"

// The most lanes that a vector has.
enum { LANE_LIMIT = 64 };

typedef struct Emitter {
    LLVMContextRef context;
    LLVMModuleRef module;
    Features features;
    LLVMValueRef function;
    LLVMBuilderRef builder;
    LLVMBuilderRef entry; // at the end of the first block, for what is done once
    LLVMBasicBlockRef fault;
    LLVMValueRef *values;     // by position
    LLVMValueRef *locals;     // by the negated number of the buffer
    bool is_vectorised_later; // it has a loop for LLVM's vectoriser
} Emitter;

// NULL for an operand that is not there.
static inline LLVMValueRef value_of(const Emitter *emitter, const Instruction *instruction) {
    return instruction ? emitter->values[instruction->position] : NULL;
}

// A bool is one bit in a register.
LLVMTypeRef register_type(const Emitter *emitter, DType dtype, int lanes);
LLVMValueRef constant_integer(const Emitter *emitter, DType dtype, int64_t value);

// The vector first, first + 1, and so on.
LLVMValueRef constant_ramp(const Emitter *emitter, DType dtype, int first, int lanes);
LLVMValueRef emit_splat(const Emitter *emitter, LLVMValueRef scalar, int lanes);

// `lanes` lanes of `vector` from `first` on, with zeros past its end.
LLVMValueRef emit_lanes(const Emitter *emitter, LLVMValueRef vector, int first, int lanes);

// CODE_ALTERNATE.
LLVMValueRef emit_alternate(const Emitter *emitter, LLVMValueRef a, LLVMValueRef b);

// `types` are those that the intrinsic is overloaded on.
LLVMValueRef emit_intrinsic(const Emitter *emitter, const char *name, LLVMTypeRef *types,
                            size_t type_count, LLVMValueRef *arguments, unsigned count);

// codegen/arithmetic.c
LLVMValueRef emit_primitive(const Emitter *emitter, const Instruction *instruction);
LLVMValueRef emit_library_call(const Emitter *emitter, const Instruction *instruction);
LLVMValueRef emit_cast(const Emitter *emitter, const Instruction *instruction);

// codegen/dot.c
LLVMValueRef emit_dot(const Emitter *emitter, const Instruction *instruction);
LLVMValueRef emit_dot_total(const Emitter *emitter, const Instruction *instruction);

// codegen/access.c
LLVMValueRef emit_number(const Emitter *emitter, const Instruction *instruction);
LLVMValueRef emit_volatile_word(const Emitter *emitter, const Instruction *instruction);
LLVMValueRef emit_lookup(const Emitter *emitter, const Instruction *instruction);
LLVMValueRef emit_local(const Emitter *emitter, const Instruction *instruction);
LLVMValueRef emit_runtime_call(const Emitter *emitter, const Instruction *instruction);
LLVMValueRef emit_load(const Emitter *emitter, const Instruction *instruction);
LLVMValueRef emit_store(const Emitter *emitter, const Instruction *instruction);
LLVMValueRef emit_prefetch(const Emitter *emitter, const Instruction *instruction);
